//! The changes that add a node, remove it, or move it to another shard.

use super::change::{Notice, invalid};
use super::{
    Feature, Identity, Join, Node, NodeId, Reassignment, Refusal, Shard, ShardId, Topology, ranges,
};

impl Topology {
    pub fn has_removed(&self, id: NodeId) -> bool {
        self.removed.contains(&id) || self.released.contains(&id)
    }

    /// Why a node that is no member could not join, if anything speaks against it.
    pub fn admit(&self, identity: &Identity) -> Result<(), Refusal> {
        if self.has_removed(identity.process.node) {
            return invalid("it was removed from the cluster; CLUSTER RESET makes it a new node");
        }
        self.require_level_of(identity)?;
        let is_laid_out = self.has(Feature::Databases) && !self.nodes.is_empty();
        if let Some(database) = self.database_against(identity).filter(|_| is_laid_out) {
            return invalid(format!(
                "it has cluster-databases {}, but database {database} of the cluster is whole. \
                 Start it without that option, or run `slotwise database {database} --spread`",
                identity.cluster_databases()
            ));
        }
        Ok(())
    }

    pub(super) fn join(&mut self, join: &Join) -> Result<Notice, Refusal> {
        let Join { identity, replica_of, slots } = join;
        if self.node(identity.process.node).is_some() {
            return Ok(None);
        }
        self.admit(identity)?;
        let (shard, role) = match replica_of {
            Some(_) if !slots.is_empty() => return invalid("a replica cannot bring slots"),
            Some(other) => (self.known(*other)?.shard, "a replica"),
            None => {
                self.require_unassigned(slots)?;
                self.epoch += 1;
                let id = self.shards.last().map_or(0, |last| last.id).max(self.last_shard()) + 1;
                let mut shard =
                    Shard { id, epoch: self.epoch, primary: identity.process, ..Shard::default() };
                ranges::insert(&mut shard.slots, slots);
                self.shards.push(shard);
                (id, "a primary")
            }
        };
        if self.nodes.is_empty() {
            self.spread_first(identity.cluster_databases());
        }
        self.nodes.push(Node { identity: identity.clone(), shard, down: false });
        Ok(Some(("joined", format!("{} joined as {role}", identity.address))))
    }

    pub(super) fn remove(&mut self, id: NodeId) -> Result<Notice, Refusal> {
        if self.has_removed(id) {
            return Ok(None);
        }
        let name = self.name(id);
        self.dismiss(id)?;
        self.removed.push(id);
        Ok(Some(("removed", format!("{name} was removed"))))
    }

    pub(super) fn dismiss(&mut self, id: NodeId) -> Result<(), Refusal> {
        let home = self.known(id)?.shard;
        let others = self.shards.iter().map(|shard| shard.id).filter(|&shard| shard != home);
        self.leave_shard(id, others.min_by_key(|&shard| self.members(shard).count()))?;
        self.nodes.retain(|node| node.id() != id);
        Ok(())
    }

    pub(super) fn reassign(&mut self, change: &Reassignment) -> Result<Notice, Refusal> {
        let &Reassignment { node: id, shard } = change;
        self.shard_index(shard)?;
        if self.known(id)?.shard == shard {
            return Ok(None);
        }
        self.leave_shard(id, Some(shard))?;
        self.nodes.iter_mut().filter(|node| node.id() == id).for_each(|node| node.shard = shard);
        Ok(Some(("reassigned", format!("{} became a replica in shard {shard}", self.name(id)))))
    }

    fn known(&self, id: NodeId) -> Result<&Node, Refusal> {
        self.node(id).map_or_else(|| invalid(format!("Unknown node {id}")), Ok)
    }

    /// A primary can leave only a shard without slots, which then ends. Its replicas go to `refuge`.
    fn leave_shard(&mut self, id: NodeId, refuge: Option<ShardId>) -> Result<(), Refusal> {
        let (name, index) = (self.name(id), self.shard_index(self.known(id)?.shard)?);
        let shard = &self.shards[index];
        if shard.primary.node != id {
            // A handover may be waiting for this node, for the sake of what it holds.
            if shard.handover.is_some() && shard.in_sync.iter().any(|it| it.node == id) {
                return invalid(format!("shard {} is changing its primary; try again", shard.id));
            }
            self.shards[index].in_sync.retain(|replica| replica.node != id);
            self.shards[index].version += 1;
        } else if !shard.slots.is_empty() || self.expects_slots(shard.id) {
            return invalid(format!(
                "{name} is a primary with slots; `slotwise remove-node` moves them away first"
            ));
        } else if refuge.is_none() && self.members(shard.id).count() > 1 {
            return invalid(format!("{name} is a primary with replicas; remove them first"));
        } else {
            let ended = self.shards.remove(index).id;
            self.last_shard = Some(ended.max(self.last_shard()));
            let members = self.nodes.iter_mut().filter(|node| node.shard == ended);
            members.for_each(|node| node.shard = refuge.unwrap_or(ended));
        }
        Ok(())
    }

    fn expects_slots(&self, shard: ShardId) -> bool {
        self.migrations.iter().any(|open| open.target == shard)
            || self.reshards.iter().any(|job| job.target == shard)
    }
}
