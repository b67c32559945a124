//! `slotwise reshard`, and how other commands have slots moved.

use std::io::{IsTerminal, stderr};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use serde_json::json;
use slotwise_admin::cluster::{Cluster, describe_node};
use slotwise_topology::{
    Address, ChangeKind, Mode, Reshard, ReshardOrders, ReshardStep, SlotMove, SlotRange, Topology,
};
use slotwise_transport::control::reshard_progress::Phase;
use slotwise_transport::control::{Follower, NodeState, ReshardProgress};
use tokio::task::JoinSet;
use tokio::time::timeout_at;

use crate::access::Access;
use crate::output::{list, say};

#[derive(clap::Args)]
#[command(after_help = "The move goes on if this command is interrupted, and the same command \
    waits for it again.\n\nExample:\n  slotwise reshard --slots 0-999 --to 127.0.0.1:7002")]
pub struct Arguments {
    #[command(flatten)]
    access: Access,
    /// The slots to move, from whichever shards have them
    #[arg(long, value_delimiter = ',', value_name = "A-B,...", required_unless_present = "cancel")]
    slots: Vec<SlotRange>,
    /// Any node of the shard that is to get them, by id or address
    #[arg(long, value_name = "NODE", required_unless_present = "cancel")]
    to: Option<String>,
    #[command(flatten)]
    manner: Manner,
    /// Return once the move has been ordered
    #[arg(long)]
    no_wait: bool,
    /// Stop the moves that concern --slots, or all of them
    #[arg(long, conflicts_with_all = ["to", "mode", "rate"])]
    cancel: bool,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Manner {
    /// All slots at once after copying them, or key by key with ASK redirections
    #[arg(long, default_value = "atomic", value_parser = parse_mode, value_name = "atomic|keys")]
    mode: Mode,
    /// The most that each source sends per second, such as 20mb [default: no limit]
    #[arg(long, value_parser = parse_rate, value_name = "SIZE")]
    rate: Option<u64>,
}

fn parse_mode(text: &str) -> Result<Mode, &'static str> {
    Mode::from_str_name(&text.to_uppercase()).ok_or("choose atomic or keys")
}

fn parse_rate(text: &str) -> Result<u64, &'static str> {
    let bytes = slotwise_server::parse_size(text.trim().trim_end_matches("/s"));
    bytes.filter(|&bytes| bytes > 0).ok_or("write a size above 0, such as 500kb or 20mb")
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let Arguments { access, slots, to, manner, no_wait, .. } = arguments;
    let mut cluster = Cluster::reach(&access.cluster).await?;
    cluster.survey_coordinators().await;
    let slots = SlotRange::merged(slots);
    let Some(to) = to else { return cancel(&mut cluster, &slots, no_wait, access.json).await };
    let to_shard = cluster.node(&to)?.shard;
    let (start, moves) = (Instant::now(), vec![SlotMove { slots: slots.clone(), to_shard }]);
    let moved = slots_astray(&cluster.topology, &moves);
    let jobs = order(&mut cluster, &moves, manner).await?;
    if !no_wait {
        await_moves(&mut cluster, &moves, &jobs).await?;
    }
    let (took_ms, slots) = (start.elapsed().as_millis() as u64, SlotRange::describe(&slots));
    say(if access.json {
        json!({ "shard": to_shard, "slots": moved, "reshards": jobs, "took_ms": took_ms })
            .to_string()
    } else if moved == 0 {
        format!("Shard {to_shard} already has {slots}.")
    } else if no_wait {
        format!("Moving {slots} to shard {to_shard}; `slotwise status` shows how far that is.")
    } else {
        format!("Moved {slots} to shard {to_shard} in {took_ms} ms.")
    });
    Ok(())
}

async fn cancel(
    cluster: &mut Cluster,
    slots: &[SlotRange],
    no_wait: bool,
    as_json: bool,
) -> anyhow::Result<()> {
    let is_meant = |job: &&Reshard| slots.is_empty() || overlap(&job.slots, slots);
    let jobs: Vec<_> = cluster.topology.reshards.iter().filter(is_meant).cloned().collect();
    for job in &jobs {
        cluster.commit(job.change(ReshardStep::Stop("an operator cancelled it".into()))).await?;
    }
    let ids: Vec<_> = jobs.iter().map(|job| job.id).collect();
    if !no_wait {
        await_end(cluster, &ids).await;
    }
    say(describe_cancellation(&cluster.topology, &jobs, as_json));
    Ok(())
}

/// A job may have finished before the order to stop reached it, so only the topology can tell.
fn describe_cancellation(topology: &Topology, jobs: &[Reshard], as_json: bool) -> String {
    let (finished, cancelled): (Vec<&Reshard>, Vec<&Reshard>) = jobs.iter().partition(|job| {
        slots_astray(topology, &[SlotMove { slots: job.slots.clone(), to_shard: job.target }]) == 0
    });
    if as_json {
        let ids = |jobs: &[&Reshard]| jobs.iter().map(|job| job.id).collect::<Vec<_>>();
        return json!({ "cancelled": ids(&cancelled), "finished": ids(&finished) }).to_string();
    }
    if jobs.is_empty() {
        return "No such slots are moving.".into();
    }
    let stopped = cancelled.iter().map(|job| format!("Cancelled {job}."));
    let late = finished.iter().map(|job| format!("Too late for {job}: those slots have moved."));
    list(stopped.chain(late), "\n")
}

fn overlap(some: &[SlotRange], others: &[SlotRange]) -> bool {
    some.iter().any(|range| others.iter().any(|other| range.overlap(*other).is_some()))
}

/// How many slots are not yet where `moves` put them.
fn slots_astray(topology: &Topology, moves: &[SlotMove]) -> usize {
    let astray = |SlotMove { slots, to_shard }: &SlotMove| {
        let owned = topology.shard(*to_shard).map(|shard| shard.slots.iter().collect());
        let owned: slotwise_wire::slot::SlotSet = owned.unwrap_or_default();
        SlotRange::each(slots).filter(|&slot| !owned.contains(slot)).count()
    };
    moves.iter().map(astray).sum()
}

/// Lets the moves of an earlier, interrupted command end, so that a new plan starts from rest.
pub async fn await_all(cluster: &mut Cluster) {
    let jobs: Vec<_> = cluster.topology.reshards.iter().map(|job| job.id).collect();
    await_end(cluster, &jobs).await;
}

/// Has slots moved, and returns when they have.
pub async fn move_slots(
    cluster: &mut Cluster,
    moves: &[SlotMove],
    manner: Manner,
) -> anyhow::Result<()> {
    if moves.is_empty() {
        return Ok(());
    }
    let jobs = order(cluster, moves, manner).await?;
    await_moves(cluster, moves, &jobs).await
}

/// Returns the jobs that carry `moves` out.
async fn order(
    cluster: &mut Cluster,
    moves: &[SlotMove],
    manner: Manner,
) -> anyhow::Result<Vec<u64>> {
    let Manner { mode, rate: bytes_per_second } = manner;
    let orders = ReshardOrders {
        moves: moves.into(),
        mode: mode.into(),
        bytes_per_second,
        allow_eviction: None,
    };
    cluster.commit(ChangeKind::BeginReshards(orders)).await?;
    let is_ours = |job: &&Reshard| moves.iter().any(|it| overlap(&it.slots, &job.slots));
    Ok(cluster.topology.reshards.iter().filter(is_ours).map(|job| job.id).collect())
}

async fn await_moves(
    cluster: &mut Cluster,
    moves: &[SlotMove],
    jobs: &[u64],
) -> anyhow::Result<()> {
    await_end(cluster, jobs).await;
    if slots_astray(&cluster.topology, moves) == 0 {
        cluster.await_agreement().await;
        return Ok(());
    }
    let events = cluster.events().await.unwrap_or_default();
    let is_ours = |text: &str| jobs.iter().any(|id| text.starts_with(&format!("reshard {id} ")));
    let stops = events.iter().filter(|it| it.kind == "reshard-stopped" && is_ours(&it.text));
    let reasons = list(stops.map(|event| &event.text), "; ");
    ensure!(!reasons.is_empty(), "not all slots have moved; `slotwise events` says why");
    bail!("{reasons}. Those slots stay where they were, with all their keys")
}

/// Shows progress on standard error meanwhile.
pub async fn await_end(cluster: &mut Cluster, jobs: &[u64]) {
    let is_terminal = stderr().is_terminal();
    let period = Duration::from_millis(if is_terminal { 200 } else { 2000 });
    let mut next_line = Instant::now() + period;
    let follower = Follower::default();
    let mut news = follower.topology();
    let follow = |address: &Address| {
        let (follower, address) = (follower.clone(), address.clone());
        async move { follower.follow(&address).await }
    };
    let _following: JoinSet<_> = cluster.coordinators.addresses().iter().map(follow).collect();
    while let Some(job) = jobs.iter().find_map(|&id| cluster.topology.reshard(id)).cloned() {
        if Instant::now() >= next_line {
            let state = source_state(&cluster.topology, &job).await.ok();
            let left = jobs.iter().filter(|&&id| cluster.topology.reshard(id).is_some()).count();
            let more = if left > 1 { format!(" ({} more to come)", left - 1) } else { "".into() };
            let line = format!("{job}: {}{more}", describe(&job, state.as_ref()));
            if is_terminal {
                eprint!("\r{line}\x1b[K")
            } else {
                eprintln!("{line}")
            }
            next_line = Instant::now() + period;
        }
        match timeout_at(next_line.into(), news.changed()).await {
            Ok(_) => cluster.learn(&news.borrow_and_update()),
            // The coordinators that we follow may have been replaced.
            Err(_) => drop(cluster.survey_coordinators().await),
        }
    }
    if is_terminal {
        eprint!("\r\x1b[K");
    }
}

async fn source_state(topology: &Topology, job: &Reshard) -> anyhow::Result<NodeState> {
    describe_node(topology.primary_of(job.source).context("no source")?.address().clone()).await
}

/// How far a job is, given the state of its source's primary.
pub fn describe(job: &Reshard, source: Option<&NodeState>) -> String {
    let progress = source.and_then(|it| it.progress.as_ref()).filter(|it| it.reshard == job.id);
    let Some(progress @ ReshardProgress { keys, total_keys, bytes, .. }) = progress else {
        return match source {
            Some(NodeState { serving: true, .. }) => "waiting for its turn".into(),
            _ => format!("waiting for shard {} to have a primary", job.source),
        };
    };
    let phase = match progress.phase() {
        _ if job.stopping.is_some() => "finishing its open slots",
        Phase::Preparing => "preparing the target",
        Phase::Copying => "copying",
        Phase::Saving => "waiting for the target to save",
        Phase::HandingOver => "handing over",
    };
    let (total, megabytes) = (total_keys.max(keys), *bytes as f64 / 1e6);
    let obstacle = progress.obstacle.as_ref().map(|it| format!("; held up: {it}"));
    format!("{phase}, {keys} of {total} keys, {megabytes:.1} MB{}", obstacle.unwrap_or_default())
}

#[test]
fn a_job_that_finished_first_is_not_called_cancelled() {
    use slotwise_topology::Shard;

    let slots = |slot: u32| vec![SlotRange::single(slot)];
    let shards = [1, 2].map(|id| Shard { id, slots: slots(id), ..Shard::default() });
    let topology = Topology { shards: shards.into(), ..Topology::default() };
    let jobs = [1, 2].map(|slot: u32| Reshard {
        id: slot.into(),
        source: 1,
        target: 2,
        slots: slots(slot),
        ..Reshard::default()
    });
    assert_eq!(
        describe_cancellation(&topology, &jobs, true),
        r#"{"cancelled":[1],"finished":[2]}"#
    );
    assert!(describe_cancellation(&topology, &jobs[1..], false).starts_with("Too late"));
}
