//! Ending a migration, one way or the other.
//!
//! Whichever node is asked, the primary that is to own the slot holds it and calls the other, which
//! checks that it is empty and commits. So neither redirects to a node that would redirect back.

use std::time::Duration;

use slotwise_engine::Outcome;
use slotwise_proto::control::{Backoff, SlotTransfer, Update};
use slotwise_proto::slot::Slot;
use slotwise_proto::topology::{ShardId, SlotMove, SlotRange, Slots, Step, Topology};
use tokio::time::timeout;
use tonic::{Response, Status};

use super::{Hold, await_replicas, parse_slot, reply_for, share_scripts, status_for, when_serving};
use crate::cluster::Cluster;
use crate::cluster::changes::{Failure, adopt, commit, primary_of};
use crate::node::{Node, Shared};

const RELEASE_LIMIT: Duration = Duration::from_secs(10);

/// The shard that must give `slot` up for `winner` to have it alone.
fn loser(topology: &Topology, slot: u32, winner: ShardId) -> Option<ShardId> {
    match (topology.owner(slot).map(|owner| owner.id), topology.migration(slot)) {
        (Some(owner), _) if owner != winner => Some(owner),
        (_, migration) => migration.map(|open| open.target),
    }
}

fn is_settled(topology: &Topology, slot: u32, winner: ShardId) -> bool {
    topology.owner(slot).is_some() && loser(topology, slot, winner).is_none()
}

/// Makes `to_shard` the only shard concerned with `slot`.
pub async fn assign(node: &Shared, slot: Slot, to_shard: ShardId) -> Outcome {
    let (topology, ours) =
        (node.borrow().cluster().topology.clone(), node.borrow().cluster().shard.id);
    let (cluster_id, revision) = (topology.cluster_id, topology.revision);
    let transfer = SlotTransfer { cluster_id, slot: slot.number().into(), to_shard, revision };
    if is_settled(&topology, transfer.slot, to_shard) {
        return Ok(());
    }
    let outcome = match to_shard == ours {
        true => claim(node, transfer).await.map(drop),
        false => {
            async { learn(node, primary_of(node, to_shard).await?.claim(transfer).await?).await }
                .await
        }
    };
    outcome.map_err(reply_for)
}

/// On the primary that is to own the slot.
pub async fn claim(node: &Shared, transfer: SlotTransfer) -> Result<Topology, Status> {
    let hold = hold(node, transfer).await?;
    let topology = topology_of(node);
    if topology.owner(transfer.slot).is_none() {
        let ranges = vec![SlotRange::single(transfer.slot)];
        let add = |cluster: &Cluster| {
            Ok((!cluster.owns(hold.slot)).then(|| Step::AddSlots(Slots { ranges: ranges.clone() })))
        };
        commit(node, add).await.map_err(status_for)?;
    } else if let Some(loser) = loser(&topology, transfer.slot, transfer.to_shard) {
        let transfer = SlotTransfer { revision: topology.revision, ..transfer };
        let call = async { primary_of(node, loser).await?.release(transfer).await };
        let answer = timeout(RELEASE_LIMIT, call).await;
        learn(
            node,
            answer.map_err(|_| {
                Status::unavailable("the slot's other node did not answer in time")
            })??,
        )
        .await?;
    }
    Ok(topology_of(node))
}

/// On the primary that gives the slot up. Once it has proposed, it takes no key of the slot until it
/// knows the outcome.
pub async fn release(node: &Shared, transfer: SlotTransfer) -> Result<Topology, Status> {
    let (hold, SlotTransfer { slot, to_shard, .. }) = (hold(node, transfer).await?, transfer);
    if node.borrow().db.count_in_slot(hold.slot) > 0 {
        let complaint = format!(
            "Can't assign hashslot {slot} to a different node while I still hold keys for this hash slot."
        );
        return Err(status_for(complaint));
    }
    share_scripts(node, to_shard).await.map_err(status_for)?;
    await_replicas(node, hold.epoch).await?;
    let step = |cluster: &Cluster| match is_settled(&cluster.topology, slot, to_shard) {
        true => Ok(None),
        false if cluster.shard.epoch != hold.epoch => Err("the shard changed its primary".into()),
        false => Ok(Some(Step::YieldSlot(SlotMove { slot, to_shard }))),
    };
    let mut backoff = Backoff::default();
    loop {
        match commit(node, step).await {
            Ok(()) => return Ok(topology_of(node)),
            Err(Failure::Refused(error)) => return Err(status_for(error)),
            Err(Failure::Unknown(_)) => backoff.wait().await,
        }
    }
}

async fn hold(node: &Shared, transfer: SlotTransfer) -> Result<Hold, Status> {
    let slot = parse_slot(transfer.slot)?;
    let take =
        |node: &mut Node| (!node.cluster().moves.is_held(slot)).then(|| node.hold_slot(slot));
    when_serving(node, transfer.revision, take).await
}

async fn learn(node: &Shared, answer: Response<Update>) -> Result<(), Status> {
    adopt(node, answer.into_inner().topology.ok_or_else(|| Status::internal("no topology"))?).await;
    Ok(())
}

fn topology_of(node: &Shared) -> Topology {
    Topology::clone(&node.borrow().cluster().topology)
}
