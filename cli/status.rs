//! `slotwise status`

use serde::Serialize;
use slotwise_admin::cluster::Cluster;
use slotwise_monitor::companions::{Backup, Companion};
use slotwise_monitor::databases::Database;
use slotwise_monitor::doctor::Finding;
use slotwise_monitor::health::{self, Code, Problem, Severity};
use slotwise_monitor::{Overview, Tone, survey};
use slotwise_topology::{Drain, Migration, Node, Reshard, Shape, Shard, Topology};
use slotwise_transport::control::NodeState;

use crate::access::Access;
use crate::database;
use crate::doctor::FOUND;
use crate::output::{Colour, list, paint, say, table};
use crate::reshard;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    access: Access,
    /// Exit with 3 if the cluster refuses writes, could not fail over or lacks a member
    #[arg(long)]
    check: bool,
}

#[derive(Serialize)]
struct Status {
    cluster_id: String,
    revision: u64,
    failure_timeout_ms: u64,
    durability: String,
    is_standby: bool,
    sentinel_name: Option<String>,
    shape: Option<ShapeStatus>,
    spares: Vec<String>,
    drains: Vec<DrainStatus>,
    shards: Vec<ShardStatus>,
    coordinators: Vec<CoordinatorStatus>,
    databases: Vec<Database>,
    reshards: Vec<ReshardStatus>,
    companions: Vec<Companion>,
    last_backup: Option<Backup>,
    problems: Vec<String>,
    #[serde(skip)]
    warnings: Vec<String>,
    findings: Vec<Finding>,
    #[serde(skip)]
    passes_check: bool,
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
    host: String,
    zone: Option<String>,
    version: Option<String>,
    priority: u32,
    role: &'static str,
    state: &'static str,
    #[serde(skip)]
    tone: Tone,
    keys: Option<u64>,
    offset: Option<u64>,
}

#[derive(Serialize)]
struct CoordinatorStatus {
    address: String,
    state: &'static str,
    #[serde(skip)]
    tone: Tone,
}

#[derive(Serialize)]
struct ShapeStatus {
    shards: u32,
    replicas: u32,
    #[serde(skip)]
    text: String,
}

#[derive(Serialize)]
struct DrainStatus {
    kind: String,
    name: String,
    /// It has been undone, and primaries are returning.
    ending: bool,
}

pub async fn check(Arguments { access, check }: Arguments) -> anyhow::Result<()> {
    if !show(access).await?.passes_check && check {
        std::process::exit(FOUND);
    }
    Ok(())
}

pub async fn run(access: Access) -> anyhow::Result<()> {
    show(access).await.map(drop)
}

async fn show(access: Access) -> anyhow::Result<Status> {
    let cluster = Cluster::reach(&access.cluster).await?;
    let status =
        describe(&survey(cluster.coordinators.addresses(), cluster.topology.clone()).await);
    match access.json {
        true => say(serde_json::to_string_pretty(&status)?),
        false => print(&status),
    }
    Ok(status)
}

fn describe(overview: &Overview) -> Status {
    let topology = overview.topology();
    let coordinators = overview.coordinators().map(|(address, it)| CoordinatorStatus {
        address: address.to_string(),
        state: it.name(),
        tone: it.tone(),
    });
    let job = |job: &Reshard| {
        reshard_status(job, topology.primary_of(job.source).and_then(|it| overview.state_of(it)))
    };
    let drain = |Drain { place, is_ending, .. }: &Drain| DrainStatus {
        kind: place.kind().as_str_name().to_lowercase(),
        name: place.name.clone(),
        ending: *is_ending,
    };
    let shape =
        |it: Shape| ShapeStatus { shards: it.shards, replicas: it.replicas, text: it.to_string() };
    let (databases, found) = (overview.databases(), health::problems(overview));
    // Scripts wait for `problems` to be empty, also where a spare copy is missing or never was.
    let (grave, mild): (Vec<_>, Vec<_>) =
        found.iter().partition(|it| it.severity == Severity::Critical && it.code != Code::NodeDown);
    let sentences = |it: &Problem| format!("{} {}", it.evidence, it.remedy);
    let unfinished = open_slots(topology).chain(databases.iter().filter_map(Database::problem));
    Status {
        problems: grave.into_iter().map(sentences).chain(unfinished).collect(),
        warnings: mild.into_iter().map(sentences).collect(),
        // Probes and scripts wait on the check, and an archive or a follower is no member.
        passes_check: found.iter().all(|it| it.code.is_of_copy()),
        findings: found.into_iter().map(Finding::from).collect(),
        databases,
        companions: overview.companions(),
        last_backup: overview.last_backup(),
        reshards: topology.reshards.iter().map(job).collect(),
        cluster_id: format!("{:016x}", topology.cluster_id),
        revision: topology.revision,
        failure_timeout_ms: topology.settings.failure_timeout_ms,
        durability: topology.settings.durability().as_str_name().to_lowercase(),
        is_standby: overview.is_standby(),
        sentinel_name: topology.sentinel_name.clone(),
        shape: topology.maintained_shape().map(shape),
        spares: overview.spares().iter().map(ToString::to_string).collect(),
        drains: topology.drains.iter().map(drain).collect(),
        shards: topology.shards.iter().map(|shard| shard_status(overview, shard)).collect(),
        coordinators: coordinators.collect(),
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

fn shard_status(overview: &Overview, shard: &Shard) -> ShardStatus {
    let describe = |node: &Node| {
        let (identity, answer) = (&node.identity, overview.state_of(node));
        NodeStatus {
            id: node.id().to_string(),
            address: node.address().to_string(),
            host: identity.machine().into(),
            zone: identity.zone.clone().filter(|zone| !zone.is_empty()),
            version: identity.version.clone(),
            priority: identity.priority(),
            role: if shard.primary.node == node.id() { "primary" } else { "replica" },
            state: overview.standing(node).name(),
            tone: overview.standing(node).tone(),
            keys: answer.map(|answer| answer.keys),
            offset: answer.and_then(|answer| Some(answer.position?.offset)),
        }
    };
    let mut nodes = Vec::from_iter(overview.topology().members(shard.id).map(describe));
    nodes.sort_by_key(|node| node.role);
    ShardStatus {
        id: shard.id,
        epoch: shard.epoch,
        slots: shard.slots.iter().map(|range| [range.first, range.last]).collect(),
        slot_text: list(&shard.slots, ","),
        nodes,
    }
}

fn open_slots(topology: &Topology) -> impl Iterator<Item = String> {
    let by_hand = topology.migrations.iter().filter(|it| topology.reshard_of(it.slot).is_none());
    by_hand.map(|Migration { slot, source, target }| {
        format!("Slot {slot} is part of the way from shard {source} to shard {target}.")
    })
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
            [
                id,
                slots,
                node.address.clone(),
                node.role.into(),
                keys,
                offset,
                painted(node.state, node.tone),
            ]
        })
    });
    table(["SHARD", "SLOTS", "NODE", "ROLE", "KEYS", "OFFSET", "STATE"], rows);
    say("");
    let rows = status.shards.iter().flat_map(|shard| &shard.nodes).map(|node| {
        let text =
            |text: &Option<String>| text.as_deref().unwrap_or("-").escape_debug().to_string();
        let (host, priority) = (node.host.escape_debug().to_string(), node.priority.to_string());
        [
            node.address.clone(),
            node.id.clone(),
            host,
            text(&node.zone),
            text(&node.version),
            priority,
        ]
    });
    table(["NODE", "ID", "HOST", "ZONE", "VERSION", "PRIORITY"], rows);
    if status.databases.iter().skip(1).any(Database::is_in_use) {
        say("");
        database::print(status.databases.iter().filter(|it| it.is_in_use()));
    }
    if !status.coordinators.is_empty() {
        say("");
        let rows =
            status.coordinators.iter().map(|it| [it.address.clone(), painted(it.state, it.tone)]);
        table(["COORDINATOR", "STATE"], rows);
    }
    if !status.companions.is_empty() {
        say("");
        let row = |Companion { kind, host, subject, version, state, tone, .. }: &Companion| {
            let [subject, host, version] =
                [subject, host, version].map(|it| it.escape_debug().to_string());
            [kind.clone(), subject, host, version, painted(state, *tone)]
        };
        table(["PROCESS", "FOR", "HOST", "VERSION", "STATE"], status.companions.iter().map(row));
    }
    if let Some(Backup { keys, directory, age, .. }) = &status.last_backup {
        say(format!("\nLast backup: {age} ago, {keys} keys, in {}", directory.escape_debug()));
    }
    if let Some(shape) = &status.shape {
        say(format!("\nShape: {}", shape.text));
        let spares =
            if status.spares.is_empty() { "none".into() } else { list(&status.spares, ", ") };
        say(format!("Spares: {spares}"));
    }
    if !status.drains.is_empty() {
        let describe = |DrainStatus { kind, name, ending }: &DrainStatus| {
            format!(
                "{kind} {}{}",
                name.escape_debug(),
                if *ending { " (being undone)" } else { "" }
            )
        };
        say(format!("\nDrained: {}", list(status.drains.iter().map(describe), ", ")));
    }
    if status.is_standby {
        say("\nStandby: clients' writes are refused");
    }
    if let Some(name) = &status.sentinel_name {
        say(format!("\nSentinel name: {name}"));
    }
    if !status.reshards.is_empty() {
        say(format!("\n{}", list(status.reshards.iter().map(|job| &job.text), "\n")));
    }
    for (lines, colour) in [(&status.problems, Colour::Red), (&status.warnings, Colour::Yellow)] {
        if !lines.is_empty() {
            say(format!("\n{}", paint(&lines.join("\n"), colour)));
        }
    }
}

fn painted(state: &str, tone: Tone) -> String {
    match tone {
        Tone::Plain => state.into(),
        Tone::Good => paint(state, Colour::Green),
        Tone::Warn => paint(state, Colour::Yellow),
        Tone::Bad => paint(state, Colour::Red),
    }
}
