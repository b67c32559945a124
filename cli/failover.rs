//! `slotwise failover`

use std::time::Instant;

use anyhow::{Context, ensure};
use serde_json::json;
use slotwise_admin::cluster::Cluster;
use slotwise_admin::failover::{find_shard, hand_over};
use slotwise_topology::ShardId;

use crate::access::Access;
use crate::output::say;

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
    let home = successor.or(cluster.entry).and_then(|id| cluster.topology.node(id));
    let is_drained =
        successor.and(home).is_some_and(|it| cluster.topology.is_drained(&it.identity));
    ensure!(!is_drained, "that node is drained; `slotwise drain --undo` lets it be a primary");
    let home = home.map(|node| node.shard);
    let id = shard.or(home).context("say which shard, with --shard or --to")?;
    ensure!(successor.is_none() || home == Some(id), "that node is not in shard {id}");

    let (start, before) = (Instant::now(), find_shard(&cluster, id)?);
    if successor != Some(before.primary.node) {
        hand_over(&mut cluster, id, successor, force).await?;
    }
    let after = find_shard(&cluster, id)?;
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
    } else if from == to && after.primary.node != before.primary.node {
        format!("Shard {id}: the new node at {to} took over, without the data of the one before.")
    } else {
        format!("Shard {id}: {to} took over from {from} in {took_ms} ms.")
    });
    Ok(())
}
