//! `slotwise create`, and the part of `slotwise up` that makes running processes into a cluster.

use std::time::Duration;

use anyhow::{Context, ensure};
use clap::builder::BoolishValueParser;
use slotwise_proto::control::{Coordinators, NodeState};
use slotwise_proto::topology::{Address, ChangeKind, Durability, Join, Settings, SlotRange};

use crate::cluster::{Access, Cluster, POLL_INTERVAL, describe_node};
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
    policy: Policy,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// The settings that the coordinators keep for the whole cluster.
#[derive(Clone, Copy, clap::Args)]
pub struct Policy {
    /// How long a silent primary keeps its shard
    #[arg(long, default_value = "1s", value_parser = humantime::parse_duration, value_name = "TIME")]
    pub failure_timeout: Duration,
    /// Whether a reply waits until every in-sync replica has the write
    #[arg(long, default_value = "async")]
    #[arg(value_parser = parse_durability, value_name = "async|replicated")]
    pub durability: Durability,
    /// Take a refused connection as proof that a primary is dead
    #[arg(long, default_value = "yes", value_name = "yes|no", action = clap::ArgAction::Set)]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub fast_failover: bool,
}

fn parse_durability(text: &str) -> Result<Durability, &'static str> {
    Durability::from_str_name(&text.to_uppercase()).ok_or("choose async or replicated")
}

impl From<Policy> for Settings {
    fn from(Policy { failure_timeout, durability, fast_failover }: Policy) -> Self {
        let failure_timeout_ms = failure_timeout.as_millis().try_into().unwrap_or(u64::MAX);
        Settings { failure_timeout_ms, fast_failover, durability: durability.into() }
    }
}

pub async fn run(Arguments { nodes, replicas, policy, json }: Arguments) -> anyhow::Result<()> {
    let copies = usize::from(replicas) + 1;
    ensure!(
        nodes.len() % copies == 0,
        "{} nodes do not divide into shards of {copies}",
        nodes.len()
    );
    let mut cluster = form(&nodes, nodes.len() / copies, policy).await?;
    let ready = tokio::time::timeout(PATIENCE, await_ready(&mut cluster)).await;
    status::run(Access { cluster: nodes[0].clone(), json }).await?;
    ready.context("the nodes have joined, but not all are ready")
}

/// Joins those of `nodes` that are not members yet. The first `shards` become primaries, and the
/// rest are dealt out as replicas.
pub async fn form(nodes: &[Address], shards: usize, policy: Policy) -> anyhow::Result<Cluster> {
    ensure!(shards <= SlotRange::ALL.count() as usize, "there cannot be more shards than slots");
    ensure!(
        policy.durability == Durability::Async || nodes.len() > shards,
        "--durability replicated needs replicas"
    );
    let mut states: Vec<NodeState> = Vec::new();
    for address in nodes {
        let state = describe_node(address.clone()).await?;
        ensure!(!state.coordinators.is_empty(), "{address} was started without --coordinators");
        ensure!(
            states.iter().all(|other| other.identity != state.identity),
            "{address} is listed twice"
        );
        ensure!(state.topology.cluster_id != 0 || state.keys == 0, "{address} already holds keys");
        states.push(state);
    }
    let known = states.iter().map(|state| state.topology.cluster_id).max().unwrap_or(0);
    for (address, state) in nodes.iter().zip(&states) {
        ensure!(
            [0, known].contains(&state.topology.cluster_id),
            "{address} belongs to another cluster"
        );
    }

    let coordinators = Coordinators::new(states[0].coordinators.clone());
    let verdict = coordinators.propose(known, ChangeKind::Configure(policy.into()).into()).await?;
    verdict.outcome()?;
    let entry = states[0].identity.process.node;
    let mut cluster = Cluster { entry, coordinators, topology: verdict.topology };
    for (index, NodeState { identity, .. }) in states.iter().enumerate() {
        if cluster.topology.node(identity.process.node).is_some() {
            continue;
        }
        let (replica_of, slots) = match index < shards {
            true => (None, vec![SlotRange::share(index as u32, shards as u32)]),
            false => (Some(states[index % shards].identity.process.node), Vec::new()),
        };
        let joined = cluster
            .commit(ChangeKind::Join(Join { identity: identity.clone(), replica_of, slots }))
            .await;
        joined.with_context(|| {
            format!("{} is new to these coordinators and cannot join", identity.address)
        })?;
    }
    Ok(cluster)
}

/// Waits until every primary serves, every replica is in sync and every node knows it.
pub async fn await_ready(cluster: &mut Cluster) {
    loop {
        cluster.survey_coordinators().await;
        let topology = &cluster.topology;
        let is_ready = |state: &Option<NodeState>| {
            let Some(NodeState { identity, topology: theirs, serving, .. }) = state else {
                return false;
            };
            let shard = topology.shard_of(identity.process.node).filter(|_| theirs == topology);
            shard.is_some_and(|shard| *serving || shard.in_sync.contains(&identity.process))
        };
        if cluster.survey_nodes().await.iter().all(is_ready) {
            return;
        }
        tokio::time::sleep(POLL_INTERVAL * 3).await;
    }
}
