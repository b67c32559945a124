//! How much each slot holds and is used: for `CLUSTER SLOT-STATS`, and for rebalancing.

use std::cmp::Reverse;

use slotwise_engine::{Args, Db, Error, Outcome};
use slotwise_topology::SlotRange;
use slotwise_wire::command::Spec;
use slotwise_wire::number::parse_i64;
use slotwise_wire::slot::Slot;

use crate::session::{Kind, Session};

const METRICS: [&str; 5] =
    ["key-count", "memory-bytes", "cpu-usec", "network-bytes-in", "network-bytes-out"];

/// A command looks at every slot in one go, so it estimates memory from few keys.
const KEYS_SAMPLED_AT_ONCE: usize = 4;

/// Counts only while someone wants it to, since that costs every command.
#[derive(Default)]
pub struct SlotMeter {
    /// Empty while it is off.
    traffic: Vec<Traffic>,
    watchers: usize,
    is_enabled: bool,
}

#[derive(Clone, Copy, Default)]
struct Traffic {
    nanos: u64,
    bytes_in: u64,
    bytes_out: u64,
}

impl SlotMeter {
    #[inline]
    pub fn is_on(&self) -> bool {
        !self.traffic.is_empty()
    }

    pub fn configure(&mut self, is_enabled: bool) {
        self.is_enabled = is_enabled;
        match is_enabled || self.watchers > 0 {
            true => self.traffic.resize(Slot::COUNT, Traffic::default()),
            false => self.traffic = Vec::new(),
        }
    }

    pub fn reset(&mut self) {
        self.traffic.fill(Traffic::default());
    }

    /// A script counts as one command, in the slot of its first key.
    #[cold]
    pub fn count(
        &mut self,
        db: &Db,
        session: &Session,
        spec: &Spec,
        argv: &[&[u8]],
        nanos: u64,
        out: usize,
    ) {
        let key = spec.key_positions(argv).next().filter(|_| session.kind == Kind::Normal);
        let slot_of = |key| if spec.has_keys() { db.slot_of(key) } else { Slot::of(key) };
        if let Some(traffic) = key.and_then(|at| self.traffic.get_mut(slot_of(argv[at]).index())) {
            traffic.nanos += nanos;
            traffic.bytes_in += request_size(argv);
            traffic.bytes_out += out as u64;
        }
    }

    /// Adds or removes someone who wants it on, and returns each slot's nanoseconds so far.
    pub fn watch(&mut self, change: isize) -> Vec<u64> {
        let mut nanos: Vec<_> = self.traffic.iter().map(|traffic| traffic.nanos).collect();
        nanos.resize(Slot::COUNT, 0);
        self.watchers = self.watchers.saturating_add_signed(change);
        self.configure(self.is_enabled);
        nanos
    }

    /// One of [`METRICS`].
    fn metric(&self, db: &Db, slot: Slot, metric: usize) -> u64 {
        let traffic = self.traffic.get(slot.index()).copied().unwrap_or_default();
        match metric {
            0 => db.total_in_slot(slot) as u64,
            1 => memory_of(db, slot, KEYS_SAMPLED_AT_ONCE),
            _ => [traffic.nanos / 1000, traffic.bytes_in, traffic.bytes_out][metric - 2],
        }
    }

    /// CLUSTER SLOT-STATS <SLOTSRANGE first last | ORDERBY metric [LIMIT limit] [ASC | DESC]>
    pub fn show(
        &self,
        db: &Db,
        owned: &[SlotRange],
        session: &mut Session,
        args: &mut Args,
    ) -> Outcome {
        let metrics = &METRICS[..if self.is_enabled { METRICS.len() } else { 1 }];
        let mut slots: Vec<_> = SlotRange::each(owned).collect();
        if args.accept("ORDERBY") {
            let metric = metrics.iter().position(|name| args.accept(name));
            let metric = metric.ok_or("ERR Unrecognized sort metric for ORDERBY.")?;
            let (limit, is_rising) = order(args)?;
            match is_rising {
                true => slots.sort_by_cached_key(|&slot| self.metric(db, slot, metric)),
                false => slots.sort_by_cached_key(|&slot| Reverse(self.metric(db, slot, metric))),
            }
            slots.truncate(limit);
        } else if args.accept("SLOTSRANGE") && args.len() == 2 {
            let (first, last) = (parse_slot(args)?, parse_slot(args)?);
            if first > last {
                let problem =
                    format!("Start slot number {first} is greater than end slot number {last}");
                return Err(format!("ERR {problem}").into());
            }
            slots.retain(|slot| (first..=last).contains(slot));
        } else {
            return Err(args.subcommand_syntax_error());
        }
        session.reply.array(slots.len());
        for slot in slots {
            session.reply.array(2);
            session.reply.count(slot.index());
            session.reply.map(metrics.len());
            for (metric, name) in metrics.iter().enumerate() {
                session.reply.bulk(name);
                session.reply.integer(self.metric(db, slot, metric) as i64);
            }
        }
        Ok(())
    }
}

/// The bytes of a request in RESP.
pub fn request_size(argv: &[&[u8]]) -> u64 {
    let header = |number: usize| number.checked_ilog10().unwrap_or(0) as usize + 4;
    let words = argv.iter().map(|word| header(word.len()) + word.len() + 2);
    (header(argv.len()) + words.sum::<usize>()) as u64
}

/// An estimate, from at most `sample` keys of each database.
pub fn memory_of(db: &Db, slot: Slot, sample: usize) -> u64 {
    let estimate = |(database, keys): (usize, usize)| {
        let sampled = db.keys_in_slot(database, slot).take(sample);
        let bytes: usize = sampled.map(|stored| stored.memory_usage()).sum();
        (bytes as u128 * keys as u128 / keys.clamp(1, sample) as u128) as u64
    };
    db.databases_in_slot(slot).map(estimate).sum()
}

pub fn parse_slot(args: &mut Args) -> Result<Slot, Error> {
    Ok(parse_i64(args.bytes()?).and_then(Slot::new).ok_or("ERR Invalid or out of range slot")?)
}

/// The limit, and whether the order is rising.
fn order(args: &mut Args) -> Result<(usize, bool), Error> {
    let (mut limit, mut is_rising) = (None, None);
    while let Some(word) = args.keyword() {
        let is_repeated = match &*word {
            b"LIMIT" if !args.is_empty() => {
                let wanted = args.integer().ok().and_then(|it| usize::try_from(it).ok());
                let wanted = wanted.filter(|it| (1..=Slot::COUNT).contains(it)).ok_or(
                    "ERR Limit has to lie in between 1 and 16384 (maximum number of slots).",
                )?;
                limit.replace(wanted).is_some()
            }
            b"ASC" | b"DESC" => is_rising.replace(&*word == b"ASC").is_some(),
            _ => return Err(Error::SYNTAX),
        };
        if is_repeated {
            return Err("ERR Multiple filters of the same type are disallowed.".into());
        }
    }
    Ok((limit.unwrap_or(16), is_rising.unwrap_or(false)))
}
