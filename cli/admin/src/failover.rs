//! Handing a shard to another of its members.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use slotwise_topology::{Cause, Failover, Node, NodeId, Process, Shard, ShardId, Step};

use crate::cluster::{Cluster, POLL_INTERVAL, describe_member};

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
    let primary = topology.primary_of(id).context("the shard has no members")?;
    let is_gone = shard.failover().is_some() || describe_member(primary).await.is_none();
    let primary = primary.address();
    let step = if force && is_gone {
        let cause = Cause::Operator.into();
        Step::BeginFailover(Failover { cause, forced: true, ..Failover::default() })
    } else {
        let mut replicas = match successor {
            Some(id) => topology.in_sync_replicas(&shard).filter(|it| it.id() == id).collect(),
            None => topology.successors(&shard),
        };
        // The coordinators would hand the shard straight back.
        let is_drained = |node: &&Node| topology.is_drained(&node.identity);
        if !is_gone && replicas.first().is_some_and(is_drained) {
            bail!(
                "the replicas of shard {id} are drained; `slotwise drain --undo` lets one take over"
            );
        }
        replicas.retain(|node| is_gone || !is_drained(node));
        match (choose_successor(replicas).await?, successor) {
            (Some(replica), _) => Step::BeginSwitchover(replica),
            (None, Some(node)) => {
                bail!("{} is not in sync; wait for it to catch up", topology.name(node))
            }
            (None, None) if is_gone => bail!(
                "{primary} does not answer and no replica is in sync; --force accepts the loss of data"
            ),
            (None, None) => bail!("shard {id} has no replica in sync that may take over"),
        }
    };
    cluster.commit(shard.change(step)).await
}

/// The first of `replicas` that could take writes. It is an error if there are some and none could.
pub async fn choose_successor(replicas: Vec<&Node>) -> anyhow::Result<Option<Process>> {
    let mut unfit = Vec::new();
    for node in replicas {
        match describe_member(node).await {
            Some(state) if state.disk_is_failing() => unfit.push(node.address().to_string()),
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
            && describe_member(primary).await.is_some_and(|state| state.serving)
        {
            return Ok(());
        }
        tokio::time::sleep(POLL_INTERVAL).await;
        cluster.survey_coordinators().await;
    }
}
