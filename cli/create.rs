//! `slotwise create`

use std::time::Duration;

use anyhow::{Context, ensure};
use slotwise_admin::formation::{IfShaped, await_ready, form};
use slotwise_topology::{Address, Topology, placement};
use tokio::time::timeout;

use crate::access::Access;
use crate::policy::PolicyOptions;
use crate::sentinel_name::SentinelName;
use crate::status;

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Arguments {
    /// Nodes started with `--cluster-enabled yes --coordinators ...`; the first become primaries
    #[arg(required = true, value_name = "HOST:PORT")]
    nodes: Vec<Address>,
    /// Replicas per shard
    #[arg(long, default_value_t = 1, value_name = "N")]
    replicas: u16,
    #[command(flatten)]
    policy: PolicyOptions,
    #[command(flatten)]
    sentinel_name: SentinelName,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let Arguments { nodes, replicas, policy, sentinel_name, json } = arguments;
    let copies = usize::from(replicas) + 1;
    ensure!(
        nodes.len() % copies == 0,
        "{} nodes do not divide into shards of {copies}; --replicas says how many each primary gets",
        nodes.len()
    );
    sentinel_name.check_shards(nodes.len() / copies)?;
    let mut cluster = form(&nodes, nodes.len() / copies, policy.into(), IfShaped::Refuse).await?;
    warn_of_neighbours(&cluster.topology);
    let ready = timeout(PATIENCE, await_ready(&mut cluster)).await;
    sentinel_name.apply(&mut cluster).await?;
    status::run(Access { cluster: nodes[0].clone().into(), json }).await?;
    ready.context("the nodes have joined, but not all are ready")
}

/// Says on standard error which shards one failure could take out whole, if others are spread.
pub fn warn_of_neighbours(topology: &Topology) {
    for (shard, place) in placement::crowded_shards(topology) {
        eprintln!("slotwise: all of shard {shard} is in one {place}");
    }
}
