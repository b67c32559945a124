//! Counters for `INFO`, which `CONFIG RESETSTAT` clears.

use std::collections::{BTreeMap, VecDeque};

use slotwise_engine::Args;
use slotwise_wire::command::{self, CommandId, Spec};
use slotwise_wire::resp::Reply;

use super::histogram::Histogram;
use super::report::Report;
use crate::platform::Moment;

/// Scripts can invent error codes without end.
const MAX_ERROR_CODES: usize = 128;
const RATE_SAMPLES: usize = 16;

#[derive(Clone, Default, PartialEq, Eq)]
pub struct CommandStats {
    pub calls: u64,
    pub nanos: u64,
    pub rejected: u64,
    pub failed: u64,
    pub times: Histogram,
}

#[derive(Default)]
pub struct Stats {
    commands: PerCommand,
    pub commands_processed: u64,
    pub connections_received: u64,
    pub connections_rejected: u64,
    pub input_bytes: u64,

    pub error_replies: u64,
    pub errors: BTreeMap<String, u64>,
    pub input_limit_disconnections: u64,

    pub evicted_scripts: u64,
    /// When no room could be made under `maxmemory`.
    pub last_out_of_memory: Option<Moment>,

    /// Recent readings of commands, input bytes and output bytes.
    samples: VecDeque<(Moment, [u64; 3])>,
}

struct PerCommand(Box<[CommandStats; CommandId::COUNT]>);

impl Default for PerCommand {
    fn default() -> PerCommand {
        PerCommand(Box::new(std::array::from_fn(|_| CommandStats::default())))
    }
}

impl Stats {
    pub fn commands(&self) -> impl Iterator<Item = (&'static Spec, &CommandStats)> {
        command::all().iter().zip(&*self.commands.0)
    }

    #[inline]
    pub fn command(&mut self, id: CommandId) -> &mut CommandStats {
        &mut self.commands.0[id as usize]
    }

    /// Counts an error reply under the code that starts its `text`.
    pub fn count_error(&mut self, text: &str) {
        self.error_replies += 1;
        let code = error_code(text);
        if self.errors.len() < MAX_ERROR_CODES || self.errors.contains_key(code) {
            *self.errors.entry(code.into()).or_default() += 1;
        }
    }

    pub fn sample(&mut self, now: Moment, output_bytes: u64) {
        self.samples.truncate(RATE_SAMPLES - 1);
        self.samples.push_front((now, [self.commands_processed, self.input_bytes, output_bytes]));
    }

    /// Commands, input bytes and output bytes per second, lately.
    pub fn rates(&self) -> [f64; 3] {
        match (self.samples.front(), self.samples.back()) {
            (Some((end, last)), Some((start, first))) if end > start => {
                [0, 1, 2].map(|n| (last[n] - first[n]) as f64 / end.since(*start).as_secs_f64())
            }
            _ => [0.0; 3],
        }
    }

    pub(crate) fn report_commands(&self, report: &mut Report) {
        let used = self.commands().filter(|(_, stats)| **stats != Default::default());
        for (spec, &CommandStats { calls, nanos, rejected, failed, .. }) in used {
            let (micros, mean) = (nanos / 1000, nanos as f64 / 1000.0 / calls.max(1) as f64);
            report.add(
            format_args!("cmdstat_{}", spec.name),
            format_args!("calls={calls},usec={micros},usec_per_call={mean:.2},rejected_calls={rejected},failed_calls={failed}"),
        );
        }
    }

    pub(crate) fn report_latencies(&self, percentiles: &[f64], report: &mut Report) {
        let timed = self.commands().map(|(spec, stats)| (spec, &stats.times));
        for (spec, times) in timed.filter(|(_, times)| times.count() > 0) {
            let percentiles = percentiles.iter();
            let shown =
                |&percent| format!("p{percent}={:.3}", times.percentile(percent) as f64 / 1000.0);
            report.add(
                format_args!("latency_percentiles_usec_{}", spec.name),
                percentiles.map(shown).collect::<Vec<_>>().join(","),
            );
        }
    }

    pub(crate) fn report_errors(&self, report: &mut Report) {
        for (code, count) in &self.errors {
            report.add(format_args!("errorstat_{code}"), format_args!("count={count}"));
        }
    }

    /// LATENCY HISTOGRAM [command...]
    pub(crate) fn show_histograms(&self, args: &mut Args, reply: &mut Reply) {
        let names = args.rest();
        let is_named =
            |spec: &Spec| names.iter().any(|name| name.eq_ignore_ascii_case(spec.name.as_bytes()));
        let is_wanted = |spec: &Spec| {
            names.is_empty() || is_named(spec) || spec.container().is_some_and(is_named)
        };
        let all = self.commands().map(|(spec, stats)| (spec, &stats.times));
        let wanted: Vec<_> =
            all.filter(|(spec, times)| times.count() > 0 && is_wanted(spec)).collect();

        reply.map(wanted.len());
        for (spec, times) in wanted {
            // A microsecond counts as 1,024 nanoseconds here, as it does in Redis.
            let doubling =
                |(nanos, total): (u64, u64)| ((nanos / 1024 + 1).next_power_of_two(), total);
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
    }
}

/// The first word of an error, unless a script has made up something that is no code.
pub fn error_code(text: &str) -> &str {
    let is_code = |code: &&str| {
        code.len() <= 32 && code.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
    };
    text.split_once(' ').map(|(code, _)| code).filter(is_code).unwrap_or("ERR")
}
