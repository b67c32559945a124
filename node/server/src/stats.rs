//! Counters for `INFO`, which `CONFIG RESETSTAT` clears.

use std::collections::{BTreeMap, VecDeque};

use slotwise_wire::command::CommandId;

use crate::clock::Moment;
use crate::histogram::Histogram;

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
    pub commands: PerCommand,
    pub commands_processed: u64,
    pub connections_received: u64,
    pub connections_rejected: u64,
    pub input_bytes: u64,
    pub output_bytes: u64,
    pub error_replies: u64,
    pub errors: BTreeMap<String, u64>,
    pub input_limit_disconnections: u64,
    pub output_limit_disconnections: u64,
    /// By [`Reason`](crate::acl::Reason).
    pub denials: [u64; 4],
    pub evicted_scripts: u64,
    pub full_syncs: u64,
    pub partial_syncs: u64,
    pub refused_partial_syncs: u64,
    /// Recent readings of commands, input bytes and output bytes.
    samples: VecDeque<(Moment, [u64; 3])>,
}

pub struct PerCommand(pub Box<[CommandStats; CommandId::COUNT]>);

impl Default for PerCommand {
    fn default() -> PerCommand {
        PerCommand(Box::new(std::array::from_fn(|_| CommandStats::default())))
    }
}

impl Stats {
    #[inline]
    pub fn command(&mut self, id: CommandId) -> &mut CommandStats {
        &mut self.commands.0[id as usize]
    }

    /// Counts an error reply under the code that starts its `text`.
    pub fn count_error(&mut self, text: &str) {
        self.error_replies += 1;
        let is_code = |code: &&str| {
            code.len() <= 32 && code.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
        };
        let code = text.split_once(' ').map(|(code, _)| code).filter(is_code).unwrap_or("ERR");
        if self.errors.len() < MAX_ERROR_CODES || self.errors.contains_key(code) {
            *self.errors.entry(code.into()).or_default() += 1;
        }
    }

    pub fn sample(&mut self, now: Moment) {
        self.samples.truncate(RATE_SAMPLES - 1);
        self.samples
            .push_front((now, [self.commands_processed, self.input_bytes, self.output_bytes]));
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
}
