//! The overview as the page reads it. The two change together, so this is no interface for others.

use serde_json::{Value, json};
use slotwise_topology::{Event, Migration, Node, Reshard, Shard, SlotRange, shares};
use slotwise_transport::control::unix_ms;
use slotwise_transport::security;
use slotwise_wire::slot::Slot;

use super::verdict::{self, Verdict};
use crate::doctor::{Finding, beyond_health};
use crate::health::{self, Code, Problem};
use crate::info::{Follower, Info};
use crate::overview::{Answer, NodeView, Overview};

const EVENTS_SHOWN: usize = 60;
/// A slot that is used only now and then shows on the map, but never as hot.
const FAINT_MICROS: f64 = 100.0;

pub fn overview(overview: &Overview) -> Value {
    let topology = &overview.topology;
    let mut problems = health::problems(overview);
    problems.sort_by_key(verdict::urgency);
    let coordinators = overview.coordinators().map(|(address, state)| {
        json!({ "address": address.to_string(), "state": state.name(), "tone": state.tone() })
    });
    let databases = overview.databases().into_iter();
    let databases = databases.filter(|it| it.number == 0 || it.is_in_use() || it.closed);
    let by_hand = topology.migrations.iter().filter(|it| topology.reshard_of(it.slot).is_none());
    let moves =
        topology.reshards.iter().map(|job| reshard(overview, job)).chain(by_hand.map(migration));
    let events = overview.events.iter().rev().take(EVENTS_SHOWN);
    let events = events.map(|Event { unix_ms, kind, shard, text }| {
        json!({ "unix_ms": unix_ms, "kind": kind, "shard": shard, "text": text })
    });
    // Findings name keys, which the nodes would not show to a caller without a password.
    let is_guarded =
        |view: &NodeView| view.pulses.back().is_some_and(|info| info.text("auth_required") == "1");
    let may_tell =
        security::current().password.is_some() || !overview.nodes.values().any(is_guarded);
    json!({
        "unix_ms": unix_ms(),
        "revision": topology.revision,
        "verdict": Verdict::of_cluster(overview, &problems),
        "is_standby": overview.is_standby(),
        "databases": Vec::from_iter(databases),
        "colocated": topology.colocated_prefixes().unwrap_or_default(),
        "companions": overview.companions(),
        "last_backup": overview.last_backup(),
        "spares": Vec::from_iter(overview.spares().iter().map(ToString::to_string)),
        "failure_timeout_ms": topology.settings.failure_timeout_ms,
        "durability": topology.settings.durability().as_str_name().to_lowercase(),
        "coordinators": Vec::from_iter(coordinators),
        "shards": Vec::from_iter(topology.shards.iter().map(|it| shard(overview, it, &problems))),
        "moves": Vec::from_iter(moves),
        "events": Vec::from_iter(events),
        "findings": may_tell.then(|| beyond_health(overview)),
        "problems": Vec::from_iter(problems.into_iter().map(Finding::from)),
        "examined": overview.is_examined(),
    })
}

/// For each slot, the microseconds of each second that its commands take.
pub fn load(overview: &Overview) -> Value {
    let mut load = vec![0.0; Slot::COUNT];
    for of_node in overview.nodes.values().filter_map(|view| view.slot_load.given()) {
        for (sum, slot) in load.iter_mut().zip(of_node) {
            let micros = slot.steady().max(slot.mean().min(FAINT_MICROS));
            *sum += (micros * 10.0).round() / 10.0;
        }
    }
    load.into()
}

/// The slots that one more shard would take.
pub fn growth(overview: &Overview) -> Value {
    json!(ranges(&shares::of_new_shard(&overview.topology.shards)))
}

fn ranges(slots: &[SlotRange]) -> Vec<[u32; 2]> {
    slots.iter().map(|range| [range.first, range.last]).collect()
}

fn shard(overview: &Overview, shard: &Shard, problems: &[Problem]) -> Value {
    let mut members: Vec<_> = overview.topology.members(shard.id).collect();
    members.sort_by_key(|node| node.id() != shard.primary.node);
    let nodes: Vec<_> = members.iter().map(|member| node(overview, shard, member)).collect();
    json!({
        "id": shard.id,
        "epoch": shard.epoch,
        "slots": ranges(&shard.slots),
        "verdict": Verdict::of_shard(overview, shard, problems),
        "is_down": verdict::has(problems, shard, Code::ShardDown),
        "is_unprotected": verdict::has(problems, shard, Code::NoReplicaInSync),
        "nodes": nodes,
    })
}

fn node(overview: &Overview, shard: &Shard, node: &Node) -> Value {
    let unknown = NodeView::default();
    let view = overview.nodes.get(&node.id()).unwrap_or(&unknown);
    let is_there = view.state != Answer::Missing;
    let (info, pulse) =
        (view.pulses.back().filter(|_| is_there), view.pulse().filter(|_| is_there));
    let figure = |field| info.map(|info| info.number(field));
    let primary = overview.nodes.get(&shard.primary.node).and_then(|view| view.pulses.back());
    let follower = primary.and_then(|primary| as_follower(primary, node));
    json!({
        "address": node.address().to_string(),
        "role": if shard.primary.node == node.id() { "primary" } else { "replica" },
        "state": overview.standing(node).name(),
        "tone": overview.standing(node).tone(),
        "host": node.identity.machine(),
        "zone": node.identity.zone,
        "version": node.identity.version,
        "is_drained": overview.topology.is_drained(&node.identity),
        "keys": view.state.given().map(|state| state.keys),
        "commands": pulse.map(|pulse| pulse.rate(Info::commands)),
        "cpu": pulse.map(|pulse| pulse.rate(Info::engine_seconds)),
        "memory": figure("used_memory"),
        "maxmemory": figure("maxmemory"),
        "clients": figure("connected_clients"),
        "lag_ms": follower.map(|follower| follower.lag.as_millis() as u64),
    })
}

/// A primary knows its replicas by IP address, and the topology may know them by name.
fn as_follower<'a>(primary: &'a Info, node: &Node) -> Option<Follower<'a>> {
    let on_port = || primary.followers().filter(|it| it.port == node.address().port);
    let is_alone =
        on_port().count() == 1 && node.address().host.parse::<std::net::IpAddr>().is_err();
    on_port().find(|follower| is_alone || follower.ip == node.address().host)
}

fn reshard(overview: &Overview, job: &Reshard) -> Value {
    let source = overview.topology.shard(job.source).map(|shard| shard.primary.node);
    let state = source.and_then(|id| overview.nodes.get(&id)?.state.given());
    let progress = state.and_then(|it| it.progress.as_ref()).filter(|it| it.reshard == job.id);
    let phase = progress.map_or("waiting", |progress| progress.phase().as_str_name());
    json!({
        "source": job.source,
        "target": job.target,
        "slots": ranges(&job.slots),
        "mode": job.mode().as_str_name().to_lowercase(),
        "phase": phase.to_lowercase().replace('_', " "),
        "keys": progress.map(|progress| progress.keys),
        "total_keys": progress.map(|progress| progress.total_keys.max(progress.keys)),
        "bytes": progress.map(|progress| progress.bytes),
        "obstacle": progress.and_then(|progress| progress.obstacle.as_ref()),
    })
}

fn migration(&Migration { slot, source, target }: &Migration) -> Value {
    json!({ "source": source, "target": target, "slots": [[slot, slot]], "mode": "keys", "phase": "open" })
}
