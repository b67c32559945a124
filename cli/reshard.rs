//! `slotwise reshard`, and the options and progress of every command that moves slots.

use std::io::{IsTerminal, stderr};
use std::time::{Duration, Instant};

use serde_json::json;
use slotwise_admin::cluster::Cluster;
use slotwise_planning::moves::{self, Observer, slots_left};
use slotwise_topology::{Mode, Reshard, SlotMove, SlotRange, Topology};
use slotwise_transport::control::reshard_progress::Phase;
use slotwise_transport::control::{NodeState, ReshardProgress};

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
    options: MoveOptions,
    /// Return once the move has been ordered
    #[arg(long)]
    no_wait: bool,
    /// Stop the moves that concern --slots, or all of them
    #[arg(long, conflicts_with_all = ["to", "mode", "rate", "allow_eviction"])]
    cancel: bool,
}

#[derive(Clone, Copy, clap::Args)]
pub struct MoveOptions {
    /// All slots at once after copying them, or key by key with ASK redirections
    #[arg(long, default_value = "atomic", value_parser = parse_mode, value_name = "atomic|keys")]
    mode: Mode,
    /// The most that each source sends per second, such as 20mb [default: no limit]
    #[arg(long, value_parser = parse_rate, value_name = "SIZE")]
    rate: Option<u64>,
    /// Let a shard evict keys, by its maxmemory-policy, to make room for those that arrive
    #[arg(long)]
    allow_eviction: bool,
}

impl From<MoveOptions> for moves::Options {
    fn from(MoveOptions { mode, rate, allow_eviction }: MoveOptions) -> Self {
        moves::Options { mode, bytes_per_second: rate, allow_eviction }
    }
}

fn parse_mode(text: &str) -> Result<Mode, &'static str> {
    Mode::from_str_name(&text.to_uppercase()).ok_or("choose atomic or keys")
}

fn parse_rate(text: &str) -> Result<u64, &'static str> {
    let bytes = slotwise_server::parse_size(text.trim().trim_end_matches("/s"));
    bytes.filter(|&bytes| bytes > 0).ok_or("write a size above 0, such as 500kb or 20mb")
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let Arguments { access, slots, to, options, no_wait, .. } = arguments;
    let mut cluster = Cluster::reach(&access.cluster).await?;
    cluster.survey_coordinators().await;
    let slots = SlotRange::merged(slots);
    let Some(to) = to else { return cancel(&mut cluster, &slots, no_wait, access.json).await };
    let to_shard = cluster.node(&to)?.shard;
    let (start, moves) = (Instant::now(), vec![SlotMove { slots: slots.clone(), to_shard }]);
    let moved = slots_left(&cluster.topology, &moves);
    let jobs = moves::order(&mut cluster, &moves, options.into()).await?;
    if !no_wait {
        moves::await_moves(&mut cluster, &moves, &jobs, &ProgressLine).await?;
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
    let jobs = moves::cancel(cluster, slots).await?;
    let ids: Vec<_> = jobs.iter().map(|job| job.id).collect();
    if !no_wait {
        moves::await_end(cluster, &ids, &ProgressLine).await;
    }
    say(describe_cancellation(&cluster.topology, &jobs, as_json));
    Ok(())
}

/// A job may have finished before the order to stop reached it, so only the topology can tell.
fn describe_cancellation(topology: &Topology, jobs: &[Reshard], as_json: bool) -> String {
    let (finished, cancelled): (Vec<&Reshard>, Vec<&Reshard>) = jobs.iter().partition(|job| {
        slots_left(topology, &[SlotMove { slots: job.slots.clone(), to_shard: job.target }]) == 0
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

/// Shows progress on standard error, in one line if that is a terminal.
pub struct ProgressLine;

impl Observer for ProgressLine {
    fn interval(&self) -> Duration {
        Duration::from_millis(if stderr().is_terminal() { 200 } else { 2000 })
    }

    fn progress(&self, job: &Reshard, source: Option<&NodeState>, other_jobs: usize) {
        let more = if other_jobs > 0 { format!(" ({other_jobs} more to come)") } else { "".into() };
        let line = format!("{job}: {}{more}", describe(job, source));
        if stderr().is_terminal() { eprint!("\r{line}\x1b[K") } else { eprintln!("{line}") }
    }

    fn finished(&self) {
        if stderr().is_terminal() {
            eprint!("\r\x1b[K");
        }
    }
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
