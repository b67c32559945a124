//! What each key has cost between `HOTKEYS START` and `HOTKEYS STOP`, and who sent it.

use std::rc::Rc;

use slotwise_engine::Db;
use slotwise_topology::SlotRange;
use slotwise_wire::command::Spec;
use slotwise_wire::resp::Reply;
use slotwise_wire::resp::routed::describe_sender;

use super::Cost;
use super::heaviest::Heaviest;
use super::options::Options;
use crate::observation::slot_meter::request_size;
use crate::platform::{CpuTime, Moment};
use crate::session::{Kind, Session};

/// Longer keys are known by this much of their start.
const LONGEST_KEY: usize = 1024;
const LISTED_SENDERS: usize = 8;
const NANOS_PER_MICRO: u64 = 1000;

/// Keys, each with its senders.
type Ranking = Heaviest<Heaviest<(), 32>, 1024>;

#[derive(Clone, Copy)]
pub struct Reading {
    pub at: Moment,
    /// Of the process.
    pub cpu: CpuTime,
}

#[derive(Clone, Copy, Default)]
struct Total {
    nanos: u64,
    bytes: u64,
}

impl Total {
    fn add(&mut self, other: Total) {
        self.nanos += other.nanos;
        self.bytes += other.bytes;
    }
}

pub struct Measurement {
    options: Options,
    start: Reading,
    start_unix_millis: i64,
    end: Option<Reading>,
    all: Total,
    in_selected_slots: Total,
    sampled: Total,
    by_nanos: Ranking,
    by_bytes: Ranking,
}

impl Measurement {
    pub fn new(options: Options, start: Reading, start_unix_millis: i64) -> Measurement {
        let (end, all, in_selected_slots, sampled, by_nanos, by_bytes) = Default::default();
        Measurement {
            options,
            start,
            start_unix_millis,
            end,
            all,
            in_selected_slots,
            sampled,
            by_nanos,
            by_bytes,
        }
    }

    pub fn is_running(&self) -> bool {
        self.end.is_none()
    }

    pub fn is_overdue(&self, now: Moment) -> bool {
        self.is_running() && self.options.duration.is_some_and(|it| now.since(self.start.at) >= it)
    }

    pub fn end(&mut self, reading: Reading) {
        self.end = Some(reading);
    }

    /// A command's keys share its cost evenly. A script counts as one command, and a transaction
    /// as its steps.
    pub fn count(
        &mut self,
        db: &Db,
        session: &mut Session,
        (spec, argv): (&Spec, &[&[u8]]),
        cost: Cost,
    ) {
        if session.kind != Kind::Normal || !spec.has_keys() {
            return;
        }
        let keys = spec.key_positions(argv).map(|at| argv[at]);
        let Some(first) = keys.clone().next() else { return };
        let total = Total { nanos: cost.nanos, bytes: request_size(argv) + cost.reply_bytes };
        self.all.add(total);
        let Options { by_time, by_bytes, sample_ratio, ref selection, .. } = self.options;
        if selection.as_ref().is_some_and(|slots| !slots.contains(db.slot_of(first))) {
            return;
        }
        self.in_selected_slots.add(total);
        if fastrand::u32(..sample_ratio) > 0 {
            return;
        }
        self.sampled.add(total);
        let (sender, shares) = (sender_of(session), keys.clone().count() as u64);
        let rankings = [
            by_time.then_some((&mut self.by_nanos, total.nanos / shares)),
            by_bytes.then_some((&mut self.by_bytes, total.bytes / shares)),
        ];
        for (ranking, share) in rankings.into_iter().flatten() {
            for key in keys.clone() {
                let key = &key[..key.len().min(LONGEST_KEY)];
                ranking.add(key, share, |senders| senders.add(Rc::clone(&sender), share, |()| {}));
            }
        }
    }

    pub fn show(&self, now: Reading, reply: &mut Reply) {
        let Options { by_time, by_bytes, count, sample_ratio, .. } = self.options;
        let (start, end) = (self.start, self.end.unwrap_or(now));
        let is_selective = self.options.selection.is_some();
        let is_sampled = is_selective && sample_ratio > 1;
        let micros = |total: Total| total.nanos / NANOS_PER_MICRO;
        let millis = |duration: std::time::Duration| duration.as_millis() as u64;
        let figures = [
            (is_sampled, "sampled-commands-selected-slots-us", micros(self.sampled)),
            (is_selective, "all-commands-selected-slots-us", micros(self.in_selected_slots)),
            (true, "all-commands-all-slots-us", micros(self.all)),
            (is_sampled, "net-bytes-sampled-commands-selected-slots", self.sampled.bytes),
            (is_selective, "net-bytes-all-commands-selected-slots", self.in_selected_slots.bytes),
            (true, "net-bytes-all-commands-all-slots", self.all.bytes),
            (true, "collection-start-time-unix-ms", self.start_unix_millis as u64),
            (true, "collection-duration-ms", millis(end.at.since(start.at))),
            (
                by_time,
                "total-cpu-time-user-ms",
                millis(end.cpu.user.saturating_sub(start.cpu.user)),
            ),
            (
                by_time,
                "total-cpu-time-sys-ms",
                millis(end.cpu.system.saturating_sub(start.cpu.system)),
            ),
            (by_bytes, "total-net-bytes", self.sampled.bytes),
        ];
        let figures = figures.iter().filter(|(is_shown, ..)| *is_shown);
        let rankings = [
            by_time.then(|| ("by-cpu-time-us", self.by_nanos.top(count), NANOS_PER_MICRO)),
            by_bytes.then(|| ("by-net-bytes", self.by_bytes.top(count), 1)),
        ];
        let rankings = rankings.iter().flatten();

        reply.array(1);
        reply.map(4 + figures.clone().count() + 2 * rankings.clone().count());
        write_figure(reply, "tracking-active", self.is_running().into());
        write_figure(reply, "sample-ratio", sample_ratio.into());
        reply.bulk("selected-slots");
        reply.array(self.options.slots.len());
        for &SlotRange { first, last } in &self.options.slots {
            let ends = &[first, last][..if first == last { 1 } else { 2 }];
            reply.array(ends.len());
            ends.iter().for_each(|&slot| reply.integer(slot.into()));
        }
        figures.for_each(|(_, name, value)| write_figure(reply, name, *value));
        for (name, keys, unit) in rankings.clone() {
            reply.bulk(name);
            reply.array(2 * keys.len());
            keys.iter().for_each(|(key, weight, _)| write_figure(reply, key, weight / unit));
        }
        // Redis has none of the remaining fields.
        write_figure(reply, "count", count as u64);
        for (name, keys, unit) in rankings {
            reply.bulk(format!("clients-{name}"));
            reply.array(2 * keys.len());
            for (key, _, senders) in keys {
                let senders = senders.top(LISTED_SENDERS);
                reply.bulk(key);
                reply.array(2 * senders.len());
                senders
                    .iter()
                    .for_each(|(sender, weight, ())| write_figure(reply, sender, weight / unit));
            }
        }
    }
}

fn write_figure(reply: &mut Reply, name: impl AsRef<[u8]>, value: u64) {
    reply.bulk(name);
    reply.integer(value as i64);
}

fn sender_of(session: &mut Session) -> Rc<[u8]> {
    let sender = session.sender.take().unwrap_or_else(|| {
        describe_sender(&session.address(), &session.name, session.library()).as_bytes().into()
    });
    Rc::clone(session.sender.insert(sender))
}
