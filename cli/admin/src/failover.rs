//! Handing a shard to another of its members.

use std::time::Duration;

use anyhow::{Context, bail};
use slotwise_topology::{Cause, Failover, NodeId, Shard, ShardId, Step};

use crate::cluster::{Cluster, POLL_INTERVAL, describe_node};

const PATIENCE: Duration = Duration::from_secs(30);

/// Returns once another primary serves.
pub async fn hand_over(
    cluster: &mut Cluster,
    id: ShardId,
    successor: Option<NodeId>,
    force: bool,
) -> anyhow::Result<()> {
    let epoch = find_shard(cluster, id)?.epoch;
    while !begin(cluster, id, epoch, successor, force).await? {}
    tokio::time::timeout(PATIENCE, await_outcome(cluster, id, epoch)).await.with_context(|| {
        format!("shard {id} still has no serving primary; `slotwise status` says why")
    })?
}

pub fn find_shard(cluster: &Cluster, id: ShardId) -> anyhow::Result<Shard> {
    let shard = cluster.topology.shard(id).cloned();
    shard.with_context(|| format!("there is no shard {id}; `slotwise status` lists them"))
}

/// Opens a handover, unless one has opened or ended since `epoch`. Returns false to be called again.
async fn begin(
    cluster: &mut Cluster,
    id: ShardId,
    epoch: u64,
    successor: Option<NodeId>,
    force: bool,
) -> anyhow::Result<bool> {
    let (shard, topology) = (find_shard(cluster, id)?, &cluster.topology);
    if shard.epoch != epoch || (shard.handover.is_some() && !force) {
        return Ok(true);
    }
    let primary = topology.primary_of(id).context("the shard has no members")?.address();
    let is_gone = shard.failover().is_some() || describe_node(primary.clone()).await.is_err();
    let mut eligible = shard.in_sync.iter().filter(|&&replica| topology.is_current(replica));
    let step = match (
        eligible.find(|replica| successor.is_none_or(|it| it == replica.node)),
        successor,
    ) {
        _ if force && is_gone => Step::BeginFailover(Failover {
            cause: Cause::Operator.into(),
            forced: true,
            ..Failover::default()
        }),
        (Some(&replica), _) => Step::BeginSwitchover(replica),
        (None, Some(node)) => {
            bail!("{} is not in sync; wait for it to catch up", topology.name(node))
        }
        (None, None) if is_gone => {
            bail!(
                "{primary} does not answer and no replica is in sync; --force accepts the loss of data"
            )
        }
        (None, None) => bail!("shard {id} has no replica in sync to take over"),
    };
    cluster.commit(shard.change(step)).await
}

/// Waits until a primary of a later epoch serves.
async fn await_outcome(cluster: &mut Cluster, id: ShardId, epoch: u64) -> anyhow::Result<()> {
    loop {
        let shard = find_shard(cluster, id)?;
        if shard.epoch == epoch && shard.handover.is_none() {
            bail!("the switchover was called off and nothing changed; `slotwise events` says why");
        }
        if let Some(primary) = cluster.topology.primary_of(id).filter(|_| shard.epoch > epoch)
            && describe_node(primary.address().clone()).await.is_ok_and(|state| state.serving)
        {
            return Ok(());
        }
        tokio::time::sleep(POLL_INTERVAL).await;
        cluster.survey_coordinators().await;
    }
}
