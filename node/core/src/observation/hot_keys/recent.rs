//! A running sample of the keys that commands name, which nobody has to start.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use slotwise_engine::{Args, Db, Outcome};
use slotwise_wire::command::Spec;

use crate::platform::Moment;
use crate::session::{Kind, Session};

/// The gaps are random, so that a workload's own rhythm cannot hide a key.
const MEAN_GAP: u32 = 128;
const SAMPLES: usize = 256;
/// Longer keys are told apart by this much, their length and their slot.
const KEPT_BYTES: usize = 96;
const MOST_LISTED: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Name {
    start: [u8; KEPT_BYTES],
    len: usize,
    slot: u16,
}

pub struct Recent {
    countdown: u32,
    /// A ring, whose oldest is at `next` once it is full.
    samples: Vec<(Moment, Name)>,
    next: usize,
}

impl Default for Recent {
    fn default() -> Recent {
        Recent { countdown: MEAN_GAP, samples: Vec::with_capacity(SAMPLES), next: 0 }
    }
}

impl Recent {
    /// How many more commands there are to the next sample.
    pub fn countdown(&self) -> u32 {
        self.countdown
    }

    /// Takes the last of `passed` commands, which are at most [`Recent::countdown`].
    pub fn offer(
        &mut self,
        passed: u32,
        db: &Db,
        session: &Session,
        (spec, argv): (&Spec, &[&[u8]]),
        now: Moment,
    ) {
        let Recent { countdown, samples, next } = self;
        *countdown -= passed;
        if *countdown > 0 {
            return;
        }
        *countdown = fastrand::u32(1..2 * MEAN_GAP);
        let first = spec.key_positions(argv).next().filter(|_| session.kind != Kind::Replay);
        let Some(key) = first.map(|at| argv[at]) else { return };
        let (mut start, kept) = ([0; KEPT_BYTES], key.len().min(KEPT_BYTES));
        start[..kept].copy_from_slice(&key[..kept]);
        let name = Name { start, len: key.len(), slot: db.slot_of(key).number() };
        match samples.get_mut(*next) {
            Some(oldest) => *oldest = (now, name),
            None => samples.push((now, name)),
        }
        *next = (*next + 1) % SAMPLES;
    }

    /// LATENCY HOTKEYS milliseconds
    pub fn show(&self, session: &mut Session, args: &mut Args, now: Moment) -> Outcome {
        let asked = Duration::from_millis(args.at_least(1, "ERR the time must be positive")?);
        let Recent { samples, next, .. } = self;
        let span = samples.get(*next).map_or(asked, |(oldest, _)| now.since(*oldest).min(asked));
        let mut counts = BTreeMap::<&Name, usize>::new();
        for (_, name) in samples.iter().filter(|(taken, _)| now.since(*taken) <= span) {
            *counts.entry(name).or_default() += 1;
        }
        let (total, mut counts) = (counts.values().sum(), Vec::from_iter(counts));
        counts.sort_unstable_by_key(|&(_, count)| Reverse(count));
        counts.truncate(MOST_LISTED);

        let reply = &mut session.reply;
        reply.array(2);
        reply.count(total);
        reply.array(counts.len());
        for (name, count) in counts {
            reply.array(4);
            reply.bulk(&name.start[..name.len.min(KEPT_BYTES)]);
            reply.integer(name.slot.into());
            reply.count(count);
            reply.integer((count as f64 * f64::from(MEAN_GAP) / span.as_secs_f64()) as i64);
        }
        Ok(())
    }
}
