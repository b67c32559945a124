//! Changing the topology from the engine thread, and calling other nodes.

use std::time::Duration;

use slotwise_engine::Error;
use slotwise_proto::control::node_client::NodeClient;
use slotwise_proto::control::{Channel, channel};
use slotwise_proto::topology::{Cause, Failover, Refusal, Shard, ShardId, Step, Topology};
use tokio::time::{sleep, timeout};
use tonic::Status;

use super::member::Duty;
use super::{Cluster, until};
use crate::node::Shared;

/// How long a stopping primary tries to hand its shard over.
const HANDOVER_LIMIT: Duration = Duration::from_secs(4);
/// How long it then goes on redirecting, so that busy clients hear of it instead of finding it gone.
const REDIRECTING: Duration = Duration::from_millis(200);

pub enum Failure {
    Refused(Error),
    /// The coordinators did not answer, so the change may still be committed.
    Unknown(Error),
}

impl From<Failure> for Error {
    fn from((Failure::Refused(error) | Failure::Unknown(error)): Failure) -> Error {
        error
    }
}

/// Commits a step for our shard. `step` is asked again whenever the shard has changed first, and
/// returns `None` if there is nothing left to do. On return this node knows the outcome.
pub async fn commit(
    node: &Shared,
    mut step: impl FnMut(&Cluster) -> Result<Option<Step>, Error>,
) -> Result<(), Failure> {
    loop {
        let (control, change) = {
            let node = node.borrow();
            let cluster = node.cluster();
            let Some(step) = step(cluster).map_err(Failure::Refused)? else { return Ok(()) };
            (cluster.control.clone(), cluster.shard.change(step))
        };
        let verdict = control.propose(change.into()).await;
        let verdict = verdict.map_err(|error| Failure::Unknown(format!("ERR {error}").into()))?;
        let outcome = verdict.outcome();
        adopt(node, verdict.topology).await;
        match outcome {
            Ok(()) => return Ok(()),
            Err(Refusal::Invalid(reason)) => {
                return Err(Failure::Refused(format!("ERR {reason}").into()));
            }
            Err(Refusal::Outdated) => {}
        }
    }
}

/// Returns once the engine routes by `topology` or a later one.
pub async fn adopt(node: &Shared, topology: Topology) {
    let (control, revision) = (node.borrow().cluster().control.clone(), topology.revision);
    control.learn(topology).await;
    until(node, |node| (node.cluster().topology.revision >= revision).then_some(())).await;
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
    commit(node, |cluster| {
        let Cluster { shard, topology, .. } = cluster;
        let is_fit = |replica: &&_| {
            topology.is_current(**replica) && (cluster.is_primary() || **replica == cluster.me())
        };
        match shard.in_sync.iter().find(is_fit) {
            _ if shard.epoch != epoch || shard.handover.is_some() => Ok(None),
            Some(&successor) => Ok(Some(Step::BeginSwitchover(successor))),
            None if cluster.is_primary() => Err("ERR No replica is in sync to take over".into()),
            None => Err("ERR This replica is not in sync with its master".into()),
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
    commit(node, |cluster| {
        Ok((cluster.shard.epoch == epoch).then_some(Step::BeginFailover(failover)))
    })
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
