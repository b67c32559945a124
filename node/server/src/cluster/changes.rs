//! Changing the topology from the engine thread, and calling other nodes.

use std::time::Duration;

use slotwise_engine::Error;
use slotwise_topology::{Cause, Failover, Shard, ShardId, Step, Topology};
use slotwise_transport::control::node_client::NodeClient;
use slotwise_transport::control::{Channel, channel};
use tokio::time::{sleep, timeout};
use tonic::Status;

use super::member::Duty;
use super::migration::{self, View, refusal};
use super::site::{Here, reply_for};
use super::{Cluster, until};
use crate::node::Shared;

/// How long a stopping primary tries to hand its shard over.
const HANDOVER_LIMIT: Duration = Duration::from_secs(4);
/// How long it then goes on redirecting, so that busy clients hear of it instead of finding it gone.
const REDIRECTING: Duration = Duration::from_millis(200);

/// See [`migration::commit`]. On success this node knows the outcome.
pub async fn commit(
    node: &Shared,
    mut step: impl FnMut(View) -> Result<Option<Step>, Status>,
) -> Result<(), Error> {
    migration::commit(&Here(node.clone()), |node| step(node.cluster().view()))
        .await
        .map_err(reply_for)
}

/// Returns once the engine routes by `topology` or a later one.
pub async fn adopt(node: &Shared, topology: Topology) {
    let Topology { cluster_id, revision, .. } = topology;
    let (control, me) = (node.borrow().cluster().control.clone(), node.borrow().cluster().me());
    control.learn(topology).await;
    until(node, |node| {
        let Cluster { topology: ours, .. } = node.cluster();
        let is_known = match ours.cluster_id == cluster_id {
            true => ours.revision >= revision,
            // Unless we are about to join, the node has moved on to another life.
            false => ours.cluster_id != 0,
        };
        (is_known || node.cluster().me() != me).then_some(())
    })
    .await;
}

/// A client for the primary of `shard`.
pub async fn primary_of(node: &Shared, shard: ShardId) -> Result<NodeClient<Channel>, Status> {
    let (address, known) = {
        let node = node.borrow();
        let Cluster { topology, peers, .. } = node.cluster();
        let address =
            topology.primary_of(shard).ok_or_else(|| Status::not_found("no such shard"))?.address();
        (address.clone(), peers.get(address).cloned())
    };
    if let Some(channel) = known {
        return Ok(NodeClient::new(channel));
    }
    let channel = channel(&address)
        .await
        .map_err(|_| Status::unavailable(format!("cannot reach {address}")))?;
    node.borrow_mut().cluster_mut().peers.insert(address, channel.clone());
    Ok(NodeClient::new(channel))
}

/// Hands the shard to this replica, or from this primary to any replica that is in sync.
pub async fn switch_over(node: &Shared) -> Result<(), Error> {
    let epoch = node.borrow().cluster().shard.epoch;
    commit(node, |view| {
        let View { shard, topology, me, .. } = view;
        let is_fit =
            |replica: &&_| topology.is_current(**replica) && (view.is_primary() || **replica == me);
        match shard.in_sync.iter().find(is_fit) {
            _ if shard.epoch != epoch || shard.handover.is_some() => Ok(None),
            Some(&successor) => Ok(Some(Step::BeginSwitchover(successor))),
            None if view.is_primary() => Err(refusal("No replica is in sync to take over")),
            None => Err(refusal("This replica is not in sync with its master")),
        }
    })
    .await?;
    match await_handover(node).await.epoch > epoch {
        true => Ok(()),
        false => Err("ERR The switchover was called off; `slotwise events` says why".into()),
    }
}

/// Replaces a primary that does not answer.
pub async fn fail_over(node: &Shared, forced: bool) -> Result<(), Error> {
    let epoch = node.borrow().cluster().shard.epoch;
    let failover = Failover { cause: Cause::Operator.into(), forced, ..Failover::default() };
    commit(node, |view| Ok((view.shard.epoch == epoch).then_some(Step::BeginFailover(failover))))
        .await?;
    await_handover(node).await;
    Ok(())
}

async fn await_handover(node: &Shared) -> Shard {
    until(node, |node| {
        Some(&node.cluster().shard).filter(|shard| shard.handover.is_none()).cloned()
    })
    .await
}

/// What a node does when asked to stop, before it saves.
pub async fn hand_over(node: &Shared) {
    let has_successor =
        |cluster: &Cluster| cluster.is_primary() && !cluster.shard.in_sync.is_empty();
    if !node.borrow().cluster.as_ref().is_some_and(has_successor) {
        return;
    }
    let attempt = async {
        switch_over(node).await?;
        // The successor cannot serve before it has had a lease from us.
        until(node, |node| matches!(node.cluster().duty, Duty::Follow { .. }).then_some(())).await;
        sleep(REDIRECTING).await;
        Ok::<_, Error>(())
    };
    match timeout(HANDOVER_LIMIT, attempt).await {
        Ok(Ok(())) => tracing::info!("handed the shard over"),
        Ok(Err(error)) => tracing::info!(
            "stopping without a handover: {}",
            error.text().trim_start_matches("ERR ")
        ),
        Err(_) => tracing::warn!("stopping without a handover, which took too long"),
    }
}
