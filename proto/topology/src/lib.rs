//! Who serves which slots: the one value that the coordinators replicate and every node watches.
//!
//! The types come from `schema/topology.proto`. [`Topology::apply`] is the only way to change one.

#[expect(hidden_glob_reexports, reason = "what prost puts under this name is renamed below")]
mod change;
mod clients;
mod colocation;
pub mod control;
mod databases;
mod delta;
mod drains;
mod events;
mod group;
#[expect(hidden_glob_reexports, reason = "as for `change`")]
mod handover;
mod levels;
mod membership;
mod names;
mod options;
pub mod placement;
mod ranges;
mod resharding;
mod sentinel;
mod shape;
pub mod shares;
#[cfg(test)]
mod tests;
mod users;

use std::time::Duration;

pub use change::Refusal;
pub use clients::{DRILL_CLIENT, SLOW_CLIENTS};
pub use delta::{DeltaCache, Mismatch, UpdateReader, UpdateWriter};
pub use generated::{
    change::Kind as ChangeKind, database_change::Step as DatabaseStep,
    drain_change::Step as DrainStep, failover::Cause, handover::Kind as HandoverKind,
    place::Kind as PlaceKind, regroup::Step as RegroupStep, reshard::Mode,
    reshard_change::Step as ReshardStep, settings::Durability, shard_change::Step, *,
};
pub use levels::{Feature, LEVEL};
pub use names::{CONTROL_PORT_OFFSET, InvalidName};
pub use sentinel::check_sentinel_name;
pub use users::Users;

mod generated {
    include!(concat!(env!("OUT_DIR"), "/slotwise.topology.v1.rs"));
}

/// Names a shard for as long as it exists.
pub type ShardId = u32;

impl Topology {
    pub fn node(&self, id: NodeId) -> Option<&Node> {
        self.nodes.iter().find(|node| node.id() == id)
    }

    pub fn shard(&self, id: ShardId) -> Option<&Shard> {
        self.shards.get(self.shard_index(id).ok()?)
    }

    /// The shard in which a node is primary or replica.
    pub fn shard_of(&self, id: NodeId) -> Option<&Shard> {
        self.shard(self.node(id)?.shard)
    }

    /// The primary and all replicas of a shard, in the order in which they joined.
    pub fn members(&self, shard: ShardId) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(move |node| node.shard == shard)
    }

    pub fn primary_of(&self, shard: ShardId) -> Option<&Node> {
        self.node(self.shard(shard)?.primary.node)
    }

    pub fn owner(&self, slot: u32) -> Option<&Shard> {
        self.shards.iter().find(|shard| shard.owns(slot))
    }

    pub fn reshard(&self, id: u64) -> Option<&Reshard> {
        self.reshards.iter().find(|reshard| reshard.id == id)
    }

    /// The job that has yet to move a slot.
    pub fn reshard_of(&self, slot: u32) -> Option<&Reshard> {
        self.reshards.iter().find(|reshard| SlotRange::any_contains(&reshard.slots, slot))
    }

    /// Whether this attempt at an atomic move can still be committed.
    pub fn is_open(&self, reshard: u64, attempt: u64) -> bool {
        self.reshard(reshard).is_some_and(|reshard| reshard.attempt == attempt)
    }

    pub fn migration(&self, slot: u32) -> Option<&Migration> {
        self.migrations.iter().find(|migration| migration.slot == slot)
    }

    /// Whether no later run of the same node has registered.
    pub fn is_current(&self, process: Process) -> bool {
        self.node(process.node).is_some_and(|node| node.process() == process)
    }

    /// A node as messages name it: by its address.
    pub fn name(&self, id: NodeId) -> String {
        self.node(id).map_or_else(|| id.to_string(), |node| node.address().to_string())
    }
}

impl Node {
    pub fn id(&self) -> NodeId {
        self.identity.process.node
    }

    pub fn process(&self) -> Process {
        self.identity.process
    }

    pub fn address(&self) -> &Address {
        &self.identity.address
    }

    /// The address and port for clients that have come by IPv6, or by IPv4.
    pub fn client_address(&self, is_ipv6: bool) -> (&str, u32) {
        let Identity { address, client_ipv4, client_ipv6, client_port, .. } = &self.identity;
        let ip = if is_ipv6 { client_ipv6 } else { client_ipv4 };
        (ip.as_ref().unwrap_or(&address.host), client_port.unwrap_or(address.port))
    }

    /// The same, with any host name in place of the address if `by_name`.
    pub fn client_endpoint(&self, by_name: bool, is_ipv6: bool) -> (&str, u32) {
        let (ip, port) = self.client_address(is_ipv6);
        (self.identity.hostname.as_deref().filter(|_| by_name).unwrap_or(ip), port)
    }

    /// The host of its address, or any host name if `by_name`.
    pub fn endpoint(&self, by_name: bool) -> &str {
        self.identity.hostname.as_ref().filter(|_| by_name).unwrap_or(&self.address().host)
    }
}

impl Identity {
    /// Its host, as far as failures go.
    pub fn machine(&self) -> &str {
        self.host.as_ref().unwrap_or(&self.address.host)
    }

    pub fn may_be_promoted(&self) -> bool {
        self.priority() > 0
    }
}

impl Shard {
    /// The open failover and its round.
    pub fn failover(&self) -> Option<(u64, &Failover)> {
        match self.handover.as_ref()? {
            Handover { round, kind: Some(HandoverKind::Failover(failover)), .. } => {
                Some((*round, failover))
            }
            _ => None,
        }
    }

    /// The round of the open switchover, and the replica that is to take over.
    pub fn switchover(&self) -> Option<(u64, Process)> {
        match self.handover? {
            Handover { round, kind: Some(HandoverKind::Switchover(successor)), .. } => {
                Some((round, successor))
            }
            _ => None,
        }
    }

    /// Whether the process is the primary or an in-sync replica.
    pub fn trusts(&self, process: Process) -> bool {
        self.primary == process || self.in_sync.contains(&process)
    }

    pub fn owns(&self, slot: u32) -> bool {
        SlotRange::any_contains(&self.slots, slot)
    }

    pub fn slot_count(&self) -> u32 {
        SlotRange::total(&self.slots)
    }

    pub fn has_every_slot(&self) -> bool {
        self.slots == [SlotRange::ALL]
    }

    /// A change that applies only if nothing else changes this shard first.
    pub fn change(&self, step: Step) -> ShardChange {
        ShardChange { shard: self.id, version: self.version, step: Some(step) }
    }
}

impl Reshard {
    pub fn change(&self, step: ReshardStep) -> Change {
        ChangeKind::Reshard(ReshardChange { id: self.id, step: Some(step) }).into()
    }
}

impl Settings {
    pub fn failure_timeout(&self) -> Duration {
        Duration::from_millis(self.failure_timeout_ms)
    }

    pub fn is_replicated(&self) -> bool {
        self.durability() == Durability::Replicated
    }
}

impl From<ChangeKind> for Change {
    fn from(kind: ChangeKind) -> Self {
        Change { kind: Some(kind) }
    }
}

impl From<ShardChange> for Change {
    fn from(change: ShardChange) -> Self {
        ChangeKind::Shard(change).into()
    }
}
