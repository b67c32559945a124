//! Handing a shard to another of its members.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use slotwise_topology::{Cause, Failover, NodeId, Process, Shard, ShardId, Step, Topology};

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
    let step = if force && is_gone {
        let cause = Cause::Operator.into();
        Step::BeginFailover(Failover { cause, forced: true, ..Failover::default() })
    } else {
        let is_wanted = |node| successor.is_none_or(|it| it == node);
        match (choose_successor(topology, &shard, is_wanted).await?, successor) {
            (Some(replica), _) => Step::BeginSwitchover(replica),
            (None, Some(node)) => {
                bail!("{} is not in sync; wait for it to catch up", topology.name(node))
            }
            (None, None) if is_gone => bail!(
                "{primary} does not answer and no replica is in sync; --force accepts the loss of data"
            ),
            (None, None) => bail!("shard {id} has no replica in sync to take over"),
        }
    };
    cluster.commit(shard.change(step)).await
}

/// An in-sync replica that is wanted, if there is one. It is an error if all of those would refuse
/// writes.
pub async fn choose_successor(
    topology: &Topology,
    shard: &Shard,
    is_wanted: impl Fn(NodeId) -> bool,
) -> anyhow::Result<Option<Process>> {
    let mut unfit = Vec::new();
    for node in topology.in_sync_replicas(shard).filter(|node| is_wanted(node.id())) {
        match describe_node(node.address().clone()).await {
            Ok(state) if state.disk_is_failing() => unfit.push(node.address().to_string()),
            _ => return Ok(Some(node.process())),
        }
    }
    ensure!(
        unfit.is_empty(),
        "{} cannot write to disk, and as a primary would refuse writes; make room there, or add a replica",
        unfit.join(", ")
    );
    Ok(None)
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
