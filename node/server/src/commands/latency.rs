//! LATENCY: what has held up the engine, and how long commands take.

use std::collections::{BTreeMap, VecDeque};

use slotwise_engine::Outcome;
use slotwise_wire::command::{self, CommandId, Spec};

use crate::dispatch::{Request, ServerHandler};
use crate::node::Node;

const KEPT_SAMPLES: usize = 160;

/// Something that keeps the engine from its other clients.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Delay {
    Command,
    FastCommand,
    Background,
    AppendOnlyWrite,
}

impl Delay {
    fn name(self) -> &'static str {
        ["command", "fast-command", "background-cycle", "aof-write"][self as usize]
    }

    fn advice(self) -> &'static str {
        match self {
            Delay::Command => {
                "SLOWLOG GET names the commands; prefer those that work in pieces, such as SCAN."
            }
            Delay::FastCommand | Delay::Background => {
                "This work is short by itself, so look for a busy host, swapping or very large values."
            }
            Delay::AppendOnlyWrite => "The disk is slow; use a faster one, or another appendfsync.",
        }
    }
}

/// The worst milliseconds of each second that had a delay, oldest first.
#[derive(Default)]
struct Series {
    samples: VecDeque<(i64, i64)>,
    worst: i64,
}

#[derive(Default)]
pub struct Delays(BTreeMap<Delay, Series>);

impl Delays {
    fn named(&self, name: &[u8]) -> Option<&Series> {
        self.0.iter().find(|(delay, _)| delay.name().as_bytes() == name).map(|(_, series)| series)
    }
}

impl Node {
    pub fn note_delay(&mut self, delay: Delay, nanos: u64) {
        let (millis, now) = ((nanos / 1_000_000) as i64, self.clock.unix_seconds());
        if !(1..=millis).contains(&self.config.latency_monitor_threshold) {
            return;
        }
        let Series { samples, worst } = self.delays.0.entry(delay).or_default();
        let earlier = samples.pop_back_if(|(second, _)| *second == now);
        samples.push_back((now, earlier.map_or(millis, |(_, earlier)| earlier.max(millis))));
        samples.drain(..samples.len().saturating_sub(KEPT_SAMPLES));
        *worst = millis.max(*worst);
    }
}

pub fn handler(id: CommandId) -> Option<ServerHandler> {
    Some(match id {
        CommandId::LatencyDoctor => doctor,
        CommandId::LatencyGraph => graph,
        CommandId::LatencyHistogram => histogram,
        CommandId::LatencyHistory => history,
        CommandId::LatencyHotkeys => crate::hot_keys::hot_keys,
        CommandId::LatencyLatest => latest,
        CommandId::LatencyReset => reset,
        _ => return None,
    })
}

/// LATENCY LATEST
fn latest(Request { node, client, .. }: &mut Request) -> Outcome {
    client.reply.array(node.delays.0.len());
    for (delay, Series { samples, worst }) in &node.delays.0 {
        let (second, millis) = samples.back().copied().unwrap_or_default();
        client.reply.array(4);
        client.reply.bulk(delay.name());
        [second, millis, *worst].into_iter().for_each(|number| client.reply.integer(number));
    }
    Ok(())
}

/// LATENCY HISTORY event
fn history(Request { node, client, args, .. }: &mut Request) -> Outcome {
    let samples = node.delays.named(args.bytes()?).map(|series| series.samples.clone());
    client.reply.array(samples.as_ref().map_or(0, VecDeque::len));
    for (second, millis) in samples.into_iter().flatten() {
        client.reply.array(2);
        [second, millis].into_iter().for_each(|number| client.reply.integer(number));
    }
    Ok(())
}

/// LATENCY RESET [event...]
fn reset(Request { node, client, args, .. }: &mut Request) -> Outcome {
    let (names, before) = (args.rest(), node.delays.0.len());
    node.delays.0.retain(|delay, _| !names.is_empty() && !names.contains(&delay.name().as_bytes()));
    client.reply.count(before - node.delays.0.len());
    Ok(())
}

/// LATENCY GRAPH event
fn graph(Request { node, client, args, .. }: &mut Request) -> Outcome {
    const WIDTH: i64 = 50;
    let name = args.text()?;
    let Series { samples, worst } = node
        .delays
        .named(name.as_bytes())
        .ok_or_else(|| format!("ERR No samples available for event '{name:.128}'"))?;
    let millis = || samples.iter().map(|(_, millis)| *millis);
    let (high, low) = (millis().max().unwrap_or(1), millis().min().unwrap_or(1));
    let mut text = format!("{name} - high {high} ms, low {low} ms (all time high {worst} ms)\n");
    for (second, millis) in samples {
        let (age, bar) = (
            node.clock.unix_seconds() - second,
            "#".repeat((millis * WIDTH / high).max(1) as usize),
        );
        text += &format!("{age:>7} s ago {millis:>6} ms {bar}\n");
    }
    client.reply.verbatim(b"txt", text);
    Ok(())
}

/// LATENCY DOCTOR
fn doctor(Request { node, client, .. }: &mut Request) -> Outcome {
    let finding = |(delay, Series { samples, worst }): (&Delay, &Series)| {
        let (name, seconds) = (delay.name(), samples.len());
        format!(
            "{name}: delays in {seconds} seconds, the worst of {worst} ms. {}\n",
            delay.advice()
        )
    };
    let text = match node.config.latency_monitor_threshold {
        _ if !node.delays.0.is_empty() => node.delays.0.iter().map(finding).collect(),
        0 => {
            "Delays are not recorded. CONFIG SET latency-monitor-threshold 5 starts that.\n".into()
        }
        millis => format!("Nothing has held the engine for {millis} ms.\n"),
    };
    client.reply.verbatim(b"txt", text);
    Ok(())
}

/// LATENCY HISTOGRAM [command...]
fn histogram(Request { node, client, args, .. }: &mut Request) -> Outcome {
    let names = args.rest();
    let is_named =
        |spec: &Spec| names.iter().any(|name| name.eq_ignore_ascii_case(spec.name.as_bytes()));
    let is_wanted =
        |spec: &Spec| names.is_empty() || is_named(spec) || spec.container().is_some_and(is_named);
    let all = command::all().iter().zip(node.stats.commands.0.iter().map(|stats| &stats.times));
    let wanted: Vec<_> = all.filter(|(spec, times)| times.count() > 0 && is_wanted(spec)).collect();
    let reply = &mut client.reply;
    reply.map(wanted.len());
    for (spec, times) in wanted {
        // A microsecond counts as 1,024 nanoseconds here, as it does in Redis.
        let doubling = |(nanos, total): (u64, u64)| ((nanos / 1024 + 1).next_power_of_two(), total);
        let buckets: BTreeMap<_, _> = times.cumulative().map(doubling).collect();
        reply.bulk(spec.name);
        reply.map(2);
        reply.bulk("calls");
        reply.integer(times.count() as i64);
        reply.bulk("histogram_usec");
        reply.map(buckets.len());
        buckets
            .into_iter()
            .flat_map(<[u64; 2]>::from)
            .for_each(|number| reply.integer(number as i64));
    }
    Ok(())
}
