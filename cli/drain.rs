//! `slotwise drain`

use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use serde_json::json;
use slotwise_admin::cluster::{Cluster, POLL_INTERVAL};
use slotwise_topology::{ChangeKind, DrainChange, DrainStep, Node, Place, PlaceKind, Topology};

use crate::access::Access;
use crate::consent::Consent;
use crate::output::{list, say};

#[derive(clap::Args)]
#[command(after_help = "Its nodes go on as replicas, and can then be stopped. The coordinators \
    keep primaries out of it until the drain is undone.")]
#[command(group(clap::ArgGroup::new("place").required(true)))]
pub struct Arguments {
    #[command(flatten)]
    access: Access,
    /// As `slotwise status` shows it
    #[arg(long, value_name = "NAME", group = "place")]
    host: Option<String>,
    /// An availability-zone
    #[arg(long, value_name = "NAME", group = "place")]
    zone: Option<String>,
    /// End the drain, and give its primaries their shards back
    #[arg(long)]
    undo: bool,
    /// How long to wait for the shards to change hands
    #[arg(long, default_value = "60s", value_parser = humantime::parse_duration, value_name = "TIME")]
    timeout: Duration,
    #[command(flatten)]
    consent: Consent,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let Arguments { access, host, zone, undo, timeout, consent } = arguments;
    let kind = if host.is_some() { PlaceKind::Host } else { PlaceKind::Zone };
    let place = Place { kind: kind.into(), name: host.or(zone).unwrap_or_default() };
    let mut cluster = Cluster::reach_leader(&access.cluster).await?;
    let before = cluster.topology.clone();
    if undo {
        let is_known = before.nodes.iter().any(|node| place.holds(&node.identity));
        ensure!(is_known || before.drain(&place).is_some(), "no node is in {place}");
    } else {
        consent.obtain(risks(&before, &place)?)?;
    }
    let step = if undo { DrainStep::Undo } else { DrainStep::Begin };
    cluster
        .commit(ChangeKind::Drain(DrainChange { place: place.clone(), step: step.into() }))
        .await?;

    let start = Instant::now();
    while let waiting @ [_, ..] = &pending(&cluster.topology, &place)[..] {
        ensure!(
            start.elapsed() < timeout,
            "{} {} a primary; the coordinators keep trying, and `slotwise status` says what is wrong",
            list(waiting.iter().map(|node| node.address()), ", "),
            if undo { "is not yet" } else { "is still" },
        );
        tokio::time::sleep(POLL_INTERVAL * 5).await;
        cluster.survey_coordinators().await;
    }
    cluster.await_agreement().await;

    let after = &cluster.topology;
    let changed = after.shards.iter().filter_map(|shard| {
        let (from, to) = (before.shard(shard.id)?.primary.node, shard.primary.node);
        (from != to).then(|| (shard.id, before.name(from), after.name(to)))
    });
    if access.json {
        let handovers =
            changed.map(|(shard, from, to)| json!({ "shard": shard, "from": from, "to": to }));
        say(json!({ "drained": !undo, "handovers": Vec::from_iter(handovers) }));
        return Ok(());
    }
    changed
        .for_each(|(shard, from, to)| say(format!("Shard {shard}: {to} took over from {from}.")));
    say(format!("The {place} {}.", if undo { "is not drained" } else { "has no primaries" }));
    Ok(())
}

/// The nodes that have yet to hand their shards over, or to get them back.
fn pending<'a>(topology: &'a Topology, place: &Place) -> Vec<&'a Node> {
    let Some(drain) = topology.drain(place) else { return Vec::new() };
    let is_pending = |node: &&Node| match topology.primary_of(node.shard) == Some(node) {
        true => !drain.is_ending && place.holds(&node.identity),
        false => drain.is_ending && drain.primaries.contains(&node.id()),
    };
    topology.nodes.iter().filter(is_pending).collect()
}

/// What stopping the place would mean. It is an error if a shard has nowhere to go.
fn risks(topology: &Topology, place: &Place) -> anyhow::Result<Vec<String>> {
    let mut exposed = Vec::new();
    for shard in &topology.shards {
        let is_outside = |node: &&Node| !place.holds(&node.identity) && !node.down;
        let is_fit = |node: &&Node| is_outside(node) && !topology.is_drained(&node.identity);
        if topology.primary_of(shard.id).is_some_and(|it| place.holds(&it.identity))
            && !topology.successors(shard).iter().any(is_fit)
        {
            bail!(
                "shard {} has no replica in sync outside {place} that is not drained and may take over",
                shard.id
            );
        }
        let mut members = topology.members(shard.id);
        let outside = topology.members(shard.id).filter(is_outside);
        if outside.filter(|node| shard.trusts(node.process())).count() < 2
            && members.any(|node| place.holds(&node.identity))
        {
            exposed.push(shard.id);
        }
    }
    let harm = if topology.settings.is_replicated() { "refuse writes" } else { "cannot fail over" };
    let shards = list(&exposed, ", ");
    let risk = format!(
        "while the nodes of {place} are stopped, these shards have no replica and {harm}: {shards}"
    );
    Ok(Vec::from_iter((!exposed.is_empty()).then_some(risk)))
}
