//! Changing who leads this node's shard.

use std::time::Duration;

use slotwise_engine::Error;
use slotwise_topology::{Cause, Failover, Shard, Step};

use super::Handle;
use crate::cluster::Cluster;
use crate::failure::Failure;
use crate::member::Duty;
use crate::migration::{self, View};

/// How long a stopping primary tries to hand its shard over.
const HANDOVER_LIMIT: Duration = Duration::from_secs(4);

/// How long it then goes on redirecting, so that busy clients hear of it instead of finding it gone.
const REDIRECTING: Duration = Duration::from_millis(200);

/// See [`migration::commit`]. On success this node knows the outcome.
pub async fn commit(
    node: &Handle,
    mut step: impl FnMut(View) -> Result<Option<Step>, Failure>,
) -> Result<(), Error> {
    Ok(migration::commit(node, |node| step(node.cluster().view())).await?)
}

/// Hands the shard to this replica, or from this primary to any replica that is in sync.
pub async fn switch_over(node: &Handle) -> Result<(), Error> {
    let epoch = node.inspect(|node| node.cluster().shard().epoch);
    commit(node, |view| {
        let View { shard, topology, me, .. } = view;
        let own = || topology.in_sync_replicas(shard).find(|replica| replica.process() == me);
        let successor =
            if view.is_primary() { topology.successors(shard).first().copied() } else { own() };
        match successor {
            _ if shard.epoch != epoch || shard.handover.is_some() => Ok(None),
            Some(successor) => Ok(Some(Step::BeginSwitchover(successor.process()))),
            None if view.is_primary() => {
                Err(Failure::refused("No replica is in sync to take over"))
            }
            None => Err(Failure::refused("This replica is not in sync with its master")),
        }
    })
    .await?;
    match await_handover(node).await.epoch > epoch {
        true => Ok(()),
        false => Err("ERR The switchover was called off; `slotwise events` says why".into()),
    }
}

/// Replaces a primary that does not answer.
pub async fn fail_over(node: &Handle, forced: bool) -> Result<(), Error> {
    let epoch = node.inspect(|node| node.cluster().shard().epoch);
    let failover = Failover { cause: Cause::Operator.into(), forced, ..Failover::default() };
    commit(node, |view| Ok((view.shard.epoch == epoch).then_some(Step::BeginFailover(failover))))
        .await?;
    await_handover(node).await;
    Ok(())
}

async fn await_handover(node: &Handle) -> Shard {
    node.until(|node| {
        Some(node.cluster().shard()).filter(|shard| shard.handover.is_none()).cloned()
    })
    .await
}

/// What a node does when asked to stop, before it saves.
pub async fn hand_over(node: &Handle) {
    let has_successor =
        |cluster: &Cluster| cluster.is_primary() && !cluster.shard().in_sync.is_empty();
    if !node.inspect(|node| node.cluster.as_ref().is_some_and(has_successor)) {
        return;
    }
    let attempt = async {
        switch_over(node).await?;
        // The successor cannot serve before it has had a lease from us.
        node.until(|node| matches!(node.cluster().duty(), Duty::Follow { .. }).then_some(())).await;
        node.runtime().sleep(REDIRECTING).await;
        Ok::<_, Error>(())
    };
    match node.runtime().within(HANDOVER_LIMIT, attempt).await {
        Some(Ok(())) => tracing::info!("handed the shard over"),
        Some(Err(error)) => tracing::info!(
            "stopping without a handover: {}",
            error.text().trim_start_matches("ERR ")
        ),
        None => tracing::warn!("stopping without a handover, which took too long"),
    }
}
