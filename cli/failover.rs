//! `slotwise failover`

use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use serde_json::json;
use slotwise_topology::{Cause, Failover, NodeId, Shard, ShardId, Step};

use crate::cluster::{Access, Cluster, POLL_INTERVAL, describe_node};
use crate::output::say;

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    access: Access,
    /// The shard [default: that of --to, or else of the --cluster node]
    #[arg(long, value_name = "N")]
    shard: Option<ShardId>,
    /// The replica to promote, by address or id [default: any that is in sync]
    #[arg(long, value_name = "NODE")]
    to: Option<String>,
    /// If the primary is gone, promote the best member that can be reached, even if that loses data
    #[arg(long, conflicts_with = "to")]
    force: bool,
}

pub async fn run(Arguments { access, shard, to, force }: Arguments) -> anyhow::Result<()> {
    let mut cluster = Cluster::reach(&access.cluster).await?;
    cluster.survey_coordinators().await;
    let successor = to.map(|name| cluster.node(&name).map(|node| node.id())).transpose()?;
    let home = cluster.topology.node(successor.unwrap_or(cluster.entry)).map(|node| node.shard);
    let id = shard.or(home).context("the node is in no shard")?;
    ensure!(successor.is_none() || home == Some(id), "that node is not in shard {id}");

    let (start, before) = (Instant::now(), find(&cluster, id)?);
    if successor != Some(before.primary.node) {
        hand_over(&mut cluster, id, successor, force).await?;
    }
    let after = find(&cluster, id)?;
    let (from, to) =
        (cluster.topology.name(before.primary.node), cluster.topology.name(after.primary.node));
    ensure!(
        successor.is_none_or(|it| it == after.primary.node),
        "a failover made {to} primary instead"
    );
    let took_ms = start.elapsed().as_millis() as u64;
    say(if access.json {
        json!({ "shard": id, "from": from, "to": to, "epoch": after.epoch, "took_ms": took_ms })
            .to_string()
    } else if after.epoch == before.epoch {
        format!("{to} is already the primary of shard {id}.")
    } else {
        format!("Shard {id}: {to} took over from {from} in {took_ms} ms.")
    });
    Ok(())
}

/// Returns once another primary serves.
pub async fn hand_over(
    cluster: &mut Cluster,
    id: ShardId,
    successor: Option<NodeId>,
    force: bool,
) -> anyhow::Result<()> {
    let epoch = find(cluster, id)?.epoch;
    while !begin(cluster, id, epoch, successor, force).await? {}
    tokio::time::timeout(PATIENCE, await_outcome(cluster, id, epoch)).await.with_context(|| {
        format!("shard {id} still has no serving primary; `slotwise status` says why")
    })?
}

fn find(cluster: &Cluster, id: ShardId) -> anyhow::Result<Shard> {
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
    let (shard, topology) = (find(cluster, id)?, &cluster.topology);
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
        let shard = find(cluster, id)?;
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
