//! LATENCY: what has held up the node.

use std::collections::{BTreeMap, VecDeque};

use slotwise_engine::{Args, Outcome};

use crate::clock::Clock;
use crate::session::Session;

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

pub struct Delays {
    clock: Clock,
    /// In milliseconds; zero records nothing.
    threshold: i64,
    series: BTreeMap<Delay, Series>,
}

impl Delays {
    pub fn new(clock: Clock) -> Delays {
        Delays { clock, threshold: 0, series: BTreeMap::new() }
    }

    pub fn set_threshold(&mut self, millis: i64) {
        self.threshold = millis;
    }

    #[inline]
    pub fn is_on(&self) -> bool {
        self.threshold > 0
    }

    fn named(&self, name: &[u8]) -> Option<&Series> {
        self.series
            .iter()
            .find(|(delay, _)| delay.name().as_bytes() == name)
            .map(|(_, series)| series)
    }

    pub fn note(&mut self, delay: Delay, nanos: u64) {
        let (millis, now) = ((nanos / 1_000_000) as i64, self.clock.unix_seconds());
        if !(1..=millis).contains(&self.threshold) {
            return;
        }
        let Series { samples, worst } = self.series.entry(delay).or_default();
        let earlier = samples.pop_back_if(|(second, _)| *second == now);
        samples.push_back((now, earlier.map_or(millis, |(_, earlier)| earlier.max(millis))));
        samples.drain(..samples.len().saturating_sub(KEPT_SAMPLES));
        *worst = millis.max(*worst);
    }

    /// LATENCY LATEST
    pub fn latest(&self, session: &mut Session) -> Outcome {
        session.reply.array(self.series.len());
        for (delay, Series { samples, worst }) in &self.series {
            let (second, millis) = samples.back().copied().unwrap_or_default();
            session.reply.array(4);
            session.reply.bulk(delay.name());
            [second, millis, *worst].into_iter().for_each(|number| session.reply.integer(number));
        }
        Ok(())
    }

    /// LATENCY HISTORY event
    pub fn history(&self, session: &mut Session, args: &mut Args) -> Outcome {
        let samples = self.named(args.bytes()?).map(|series| series.samples.clone());
        session.reply.array(samples.as_ref().map_or(0, VecDeque::len));
        for (second, millis) in samples.into_iter().flatten() {
            session.reply.array(2);
            [second, millis].into_iter().for_each(|number| session.reply.integer(number));
        }
        Ok(())
    }

    /// LATENCY GRAPH event
    pub fn graph(&self, session: &mut Session, args: &mut Args) -> Outcome {
        const WIDTH: i64 = 50;
        let name = args.text()?;
        let Series { samples, worst } = self
            .named(name.as_bytes())
            .ok_or_else(|| format!("ERR No samples available for event '{name:.128}'"))?;
        let millis = || samples.iter().map(|(_, millis)| *millis);
        let (high, low) = (millis().max().unwrap_or(1), millis().min().unwrap_or(1));
        let mut text =
            format!("{name} - high {high} ms, low {low} ms (all time high {worst} ms)\n");
        for (second, millis) in samples {
            let (age, bar) = (
                self.clock.unix_seconds() - second,
                "#".repeat((millis * WIDTH / high).max(1) as usize),
            );
            text += &format!("{age:>7} s ago {millis:>6} ms {bar}\n");
        }
        session.reply.verbatim(b"txt", text);
        Ok(())
    }

    /// LATENCY DOCTOR
    pub fn doctor(&self, session: &mut Session) -> Outcome {
        let finding = |(delay, Series { samples, worst }): (&Delay, &Series)| {
            let (name, seconds) = (delay.name(), samples.len());
            format!(
                "{name}: delays in {seconds} seconds, the worst of {worst} ms. {}\n",
                delay.advice()
            )
        };
        let text = match self.threshold {
            _ if !self.series.is_empty() => self.series.iter().map(finding).collect(),
            0 => "Delays are not recorded. CONFIG SET latency-monitor-threshold 5 starts that.\n"
                .into(),
            millis => format!("Nothing has held the engine for {millis} ms.\n"),
        };
        session.reply.verbatim(b"txt", text);
        Ok(())
    }

    /// LATENCY RESET [event...]
    pub fn reset(&mut self, session: &mut Session, args: &mut Args) -> Outcome {
        let (names, before) = (args.rest(), self.series.len());
        self.series
            .retain(|delay, _| !names.is_empty() && !names.contains(&delay.name().as_bytes()));
        session.reply.count(before - self.series.len());
        Ok(())
    }
}
