//! How a node comes to be in a cluster, and on its own again.

use anyhow::Context;
use slotwise_topology::{ChangeKind, Identity, Join, LEVEL, SlotRange, Topology};
use slotwise_transport::control::{Enlistment, NodeState};
use tokio::sync::oneshot;
use tonic::Status;

use super::mailbox::{Input, Mailbox};
use super::status::refusal;

impl Mailbox {
    pub fn require_coordinators(&self) -> Result<(), Status> {
        match self.coordinators().addresses() {
            [] => Err(refusal("the node was started without --coordinators")),
            _ => Ok(()),
        }
    }

    /// Does nothing to a member of that cluster. Returns a topology that has this node.
    pub async fn enlist(&self, enlistment: Enlistment) -> Result<Topology, Status> {
        let Enlistment { cluster_id, replica_of, slots } = enlistment;
        let NodeState { identity, topology, keys, key_counts, .. } = self.describe().await?;
        self.require_coordinators()?;
        let ours = topology.cluster_id;
        if ours != 0 && ![0, ours].contains(&cluster_id) {
            return Err(refusal("it belongs to another cluster"));
        } else if ours == 0 && keys > 0 && slots.is_empty() {
            return Err(refusal("it holds keys, which would be lost"));
        }
        let in_later_databases = key_counts.iter().flat_map(|it| it.visible.iter().skip(1));
        if ours == 0 && in_later_databases.sum::<u64>() > 0 && slots != [SlotRange::ALL] {
            return Err(refusal("it holds keys outside database 0, which would be lost"));
        }
        let coordinators = self.coordinators();
        let join = ChangeKind::Join(Join { identity, replica_of, slots });
        let verdict = coordinators.propose(cluster_id.max(ours), join.into()).await;
        let verdict = verdict.map_err(|error| Status::unavailable(error.to_string()))?;
        verdict.outcome().map_err(|reason| refusal(reason.to_string()))?;
        self.learn(verdict.topology.clone()).await;
        Ok(verdict.topology)
    }

    /// Makes this a new node, on its own.
    pub async fn start_afresh(&self) -> anyhow::Result<()> {
        let (answer, outcome) = oneshot::channel();
        self.post(Input::StartAfresh(answer)).await;
        outcome.await?.context("cannot write the node's state file")
    }
}

/// A node on its own appoints itself at every start, and keeps the slots that it had.
pub(super) fn lone_topology(identity: &Identity, stored: &Topology) -> anyhow::Result<Topology> {
    let slots = stored.shards.iter().flat_map(|shard| &shard.slots).copied().collect();
    let join = Join { identity: identity.clone(), replica_of: None, slots };
    // Otherwise it has one database, as a Redis node has.
    let level = (identity.cluster_databases() > 1).then_some(LEVEL);
    let mut topology = Topology { level, ..Topology::default() };
    topology.apply(&ChangeKind::Join(join).into(), 0)?;
    Ok(topology)
}
