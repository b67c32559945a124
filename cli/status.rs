//! `slotwise status`

use serde::Serialize;
use slotwise_admin::cluster::Cluster;
use slotwise_topology::{Node, Reshard, Shard, SlotRange, Topology};
use slotwise_transport::control::NodeState;

use crate::access::Access;
use crate::database::{self, Database};
use crate::output::{Colour, list, paint, say, table};
use crate::reshard;

#[derive(Serialize)]
struct Status {
    cluster_id: String,
    revision: u64,
    failure_timeout_ms: u64,
    durability: String,
    sentinel_name: Option<String>,
    shards: Vec<ShardStatus>,
    coordinators: Vec<CoordinatorStatus>,
    databases: Vec<Database>,
    reshards: Vec<ReshardStatus>,
    problems: Vec<String>,
}

#[derive(Serialize)]
struct ReshardStatus {
    id: u64,
    source: u32,
    target: u32,
    mode: String,
    /// Those that have yet to move.
    slots: Vec<[u32; 2]>,
    /// This and the counts are absent while the source is not working on the job.
    phase: Option<String>,
    keys: Option<u64>,
    total_keys: Option<u64>,
    bytes: Option<u64>,
    #[serde(skip)]
    text: String,
}

#[derive(Serialize)]
struct ShardStatus {
    id: u32,
    epoch: u64,
    slots: Vec<[u32; 2]>,
    #[serde(skip)]
    slot_text: String,
    /// The primary comes first.
    nodes: Vec<NodeStatus>,
}

#[derive(Serialize)]
struct NodeStatus {
    id: String,
    address: String,
    role: &'static str,
    state: &'static str,
    keys: Option<u64>,
    offset: Option<u64>,
}

#[derive(Serialize)]
struct CoordinatorStatus {
    address: String,
    state: &'static str,
}

pub async fn run(access: Access) -> anyhow::Result<()> {
    let status = gather(Cluster::reach(&access.cluster).await?).await;
    match access.json {
        true => say(serde_json::to_string_pretty(&status)?),
        false => print(&status),
    }
    Ok(())
}

async fn gather(mut cluster: Cluster) -> Status {
    let states = cluster.survey_coordinators().await;
    let describe = |(address, leading): (_, Option<bool>)| CoordinatorStatus {
        address: ToString::to_string(address),
        state: leading
            .map_or("unreachable", |leading| if leading { "leading" } else { "following" }),
    };
    let leading = states.iter().map(|state| state.as_ref().map(|state| state.leading));
    let coordinators: Vec<_> =
        cluster.coordinators.addresses().iter().zip(leading).map(describe).collect();

    let (states, topology) = (cluster.survey_nodes().await, &cluster.topology);
    let describe = |shard: &Shard| {
        let members = topology.nodes.iter().zip(&states).filter(|(node, _)| node.shard == shard.id);
        let mut nodes: Vec<_> =
            members.map(|(node, state)| node_status(shard, node, state.as_ref())).collect();
        nodes.sort_by_key(|node| node.role);
        let slots = shard.slots.iter().map(|range| [range.first, range.last]).collect();
        ShardStatus {
            id: shard.id,
            epoch: shard.epoch,
            slots,
            slot_text: list(&shard.slots, ","),
            nodes,
        }
    };
    let shards: Vec<_> = topology.shards.iter().map(describe).collect();
    let describe = |job: &Reshard| {
        let primary = topology.shard(job.source).map(|shard| shard.primary);
        reshard_status(job, states.iter().flatten().find(|it| Some(it.identity.process) == primary))
    };
    let databases = database::describe(topology, &states);
    let mut problems = problems(topology, &shards, &coordinators);
    problems.extend(databases.iter().filter_map(Database::problem));
    Status {
        databases,
        reshards: topology.reshards.iter().map(describe).collect(),
        cluster_id: format!("{:016x}", topology.cluster_id),
        revision: topology.revision,
        failure_timeout_ms: topology.settings.failure_timeout_ms,
        durability: topology.settings.durability().as_str_name().to_lowercase(),
        sentinel_name: topology.sentinel_name.clone(),
        problems,
        shards,
        coordinators,
    }
}

fn reshard_status(job: &Reshard, source: Option<&NodeState>) -> ReshardStatus {
    let progress = source.and_then(|it| it.progress.as_ref()).filter(|it| it.reshard == job.id);
    ReshardStatus {
        id: job.id,
        source: job.source,
        target: job.target,
        mode: job.mode().as_str_name().to_lowercase(),
        slots: job.slots.iter().map(|range| [range.first, range.last]).collect(),
        phase: progress.map(|it| it.phase().as_str_name().to_lowercase()),
        keys: progress.map(|it| it.keys),
        total_keys: progress.map(|it| it.total_keys),
        bytes: progress.map(|it| it.bytes),
        text: format!("{job}: {}", reshard::describe(job, source)),
    }
}

fn node_status(shard: &Shard, node: &Node, answer: Option<&NodeState>) -> NodeStatus {
    let is_primary = shard.primary.node == node.id();
    NodeStatus {
        id: node.id().to_string(),
        address: node.address().to_string(),
        role: if is_primary { "primary" } else { "replica" },
        state: slotwise_monitor::standing(shard, node, answer),
        keys: answer.map(|answer| answer.keys),
        offset: answer.and_then(|answer| Some(answer.position?.offset)),
    }
}

fn problems(
    topology: &Topology,
    shards: &[ShardStatus],
    coordinators: &[CoordinatorStatus],
) -> Vec<String> {
    let mut problems = Vec::new();
    for (shard, ShardStatus { id, nodes, .. }) in topology.shards.iter().zip(shards) {
        let absent = nodes.iter().filter(|node| matches!(node.state, "unreachable" | "loading"));
        let absent = list(absent.map(|node| &node.address), ", ");
        let is_stranded =
            nodes.iter().all(|node| !matches!(node.state, "serving" | "holding" | "in sync"));
        if !absent.is_empty() && (shard.failover().is_some() || is_stranded) {
            problems.push(format!(
                "Shard {id} has no primary and waits for {absent}, which may hold its newest data. \
                 `slotwise failover --shard {id} --force` goes on without."
            ));
        } else if nodes.iter().all(|node| node.state != "serving") {
            problems.push(format!(
                "Shard {id} holds requests: it is changing its primary, or that lacks a lease."
            ));
        } else if nodes.len() > 1 && nodes.iter().all(|node| node.state != "in sync") {
            problems.push(format!("Shard {id} has no replica in sync, so it cannot fail over."));
        }
    }
    for migration in topology.migrations.iter().filter(|it| topology.reshard_of(it.slot).is_none())
    {
        let (slot, source, target) = (migration.slot, migration.source, migration.target);
        problems
            .push(format!("Slot {slot} is part of the way from shard {source} to shard {target}."));
    }
    match SlotRange::ALL.count() - topology.shards.iter().map(Shard::slot_count).sum::<u32>() {
        0 => {}
        unassigned => problems.push(format!("{unassigned} slots have no owner.")),
    }
    if !coordinators.is_empty() && coordinators.iter().all(|it| it.state != "leading") {
        problems
            .push("No coordinator leads, so nothing can fail over until a majority runs.".into());
    }
    problems
}

fn print(status: &Status) {
    let Status { cluster_id, failure_timeout_ms, durability, .. } = status;
    say(format!(
        "Cluster {cluster_id}, failure timeout {failure_timeout_ms} ms, durability {durability}\n"
    ));
    let number = |number: Option<u64>| number.map_or("-".into(), |number| number.to_string());
    let rows = status.shards.iter().flat_map(|shard| {
        shard.nodes.iter().enumerate().map(move |(index, node)| {
            let once = |text: String| if index == 0 { text } else { String::new() };
            let (id, slots) = (once(shard.id.to_string()), once(shard.slot_text.clone()));
            let (keys, offset) = (number(node.keys), number(node.offset));
            [id, slots, node.address.clone(), node.role.into(), keys, offset, painted(node.state)]
        })
    });
    table(["SHARD", "SLOTS", "NODE", "ROLE", "KEYS", "OFFSET", "STATE"], rows);
    if status.databases.iter().skip(1).any(Database::is_in_use) {
        say("");
        database::print(status.databases.iter().filter(|it| it.is_in_use()));
    }
    if !status.coordinators.is_empty() {
        say("");
        let rows = status.coordinators.iter().map(|it| [it.address.clone(), painted(it.state)]);
        table(["COORDINATOR", "STATE"], rows);
    }
    if let Some(name) = &status.sentinel_name {
        say(format!("\nSentinel name: {name}"));
    }
    if !status.reshards.is_empty() {
        say(format!("\n{}", list(status.reshards.iter().map(|job| &job.text), "\n")));
    }
    if !status.problems.is_empty() {
        say(format!("\n{}", paint(&status.problems.join("\n"), Colour::Yellow)));
    }
}

fn painted(state: &str) -> String {
    match state {
        "serving" | "in sync" | "leading" | "following" => paint(state, Colour::Green),
        "unreachable" => paint(state, Colour::Red),
        _ => paint(state, Colour::Yellow),
    }
}
