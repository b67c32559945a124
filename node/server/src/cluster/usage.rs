//! How much each slot holds and is used: for `CLUSTER SLOT-STATS`, and for rebalancing.

use std::cmp::Reverse;
use std::time::Duration;

use slotwise_engine::{Args, Error, Outcome};
use slotwise_topology::SlotRange;
use slotwise_transport::control::weighing::Measure;
use slotwise_transport::control::{Weighing, Weights};
use slotwise_wire::command::Spec;
use slotwise_wire::slot::Slot;
use tokio::task::yield_now;
use tokio::time::sleep;

use super::commands::slot;
use crate::client::{Client, Kind};
use crate::clock::Slice;
use crate::dispatch::Request;
use crate::node::{Node, Shared};

const METRICS: [&str; 5] =
    ["key-count", "memory-bytes", "cpu-usec", "network-bytes-in", "network-bytes-out"];
/// A slot with more keys has its memory estimated from this many.
const SAMPLED_KEYS: usize = 256;
/// The same for a command, which looks at every slot in one go.
const KEYS_SAMPLED_AT_ONCE: usize = 4;
const LONGEST_WATCH: Duration = Duration::from_secs(600);

/// Counts only while someone wants it to, since that costs every command.
#[derive(Default)]
pub(crate) struct SlotMeter {
    /// Empty while it is off.
    traffic: Vec<Traffic>,
    watchers: usize,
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
    pub fn count(&mut self, client: &Client, spec: &Spec, argv: &[&[u8]], nanos: u64, out: usize) {
        let key = spec.key_positions(argv).next().filter(|_| client.kind == Kind::Normal);
        if let Some(traffic) = key.and_then(|at| self.traffic.get_mut(Slot::of(argv[at]).index())) {
            let header = |number: usize| number.checked_ilog10().unwrap_or(0) as usize + 4;
            let words = argv.iter().map(|word| header(word.len()) + word.len() + 2);
            traffic.nanos += nanos;
            traffic.bytes_in += (header(argv.len()) + words.sum::<usize>()) as u64;
            traffic.bytes_out += out as u64;
        }
    }
}

impl Node {
    pub(super) fn memory_of(&self, slot: Slot, sample: usize) -> u64 {
        let sampled: usize =
            self.db.keys_in_slot(slot).take(sample).map(|it| it.memory_usage()).sum();
        let keys = self.db.count_in_slot(slot);
        (sampled as u128 * keys as u128 / keys.clamp(1, sample) as u128) as u64
    }

    /// One of [`METRICS`].
    fn metric(&self, slot: Slot, metric: usize) -> u64 {
        let traffic = self.slot_meter.traffic.get(slot.index()).copied().unwrap_or_default();
        match metric {
            0 => self.db.count_in_slot(slot) as u64,
            1 => self.memory_of(slot, KEYS_SAMPLED_AT_ONCE),
            _ => [traffic.nanos / 1000, traffic.bytes_in, traffic.bytes_out][metric - 2],
        }
    }

    fn watch_slots(&mut self, change: isize) -> Vec<Traffic> {
        let meter = &mut self.slot_meter;
        let so_far = meter.traffic.clone();
        meter.watchers = meter.watchers.saturating_add_signed(change);
        meter.configure(self.config.cluster_slot_stats_enabled);
        so_far
    }
}

pub(super) async fn weigh(node: &Shared, weighing: Weighing) -> Weights {
    let mut nanos = vec![0; Slot::COUNT];
    if weighing.measure() == Measure::Nanoseconds {
        let before = node.borrow_mut().watch_slots(1);
        sleep(LONGEST_WATCH.min(Duration::from_millis(weighing.watch_ms.into()))).await;
        let after = node.borrow_mut().watch_slots(-1);
        let earlier = |index: usize| before.get(index).map_or(0, |it| it.nanos);
        nanos =
            after.iter().enumerate().map(|(at, it)| it.nanos.saturating_sub(earlier(at))).collect();
    }
    let (mut of_slots, mut slice) = (vec![0; Slot::COUNT], Slice::start());
    let owned = node.borrow().cluster().shard.slots.clone();
    for slot in SlotRange::each(&owned) {
        of_slots[slot.index()] = match weighing.measure() {
            Measure::Keys => node.borrow().db.count_in_slot(slot) as u64,
            Measure::Bytes => node.borrow().memory_of(slot, SAMPLED_KEYS),
            Measure::Nanoseconds => nanos[slot.index()],
        };
        if slice.is_over() {
            yield_now().await;
            slice = Slice::start();
        }
    }
    Weights { of_slots }
}

/// CLUSTER SLOT-STATS <SLOTSRANGE first last | ORDERBY metric [LIMIT limit] [ASC | DESC]>
pub(super) fn slot_stats(request: &mut Request) -> Outcome {
    let unknown = request.subcommand_syntax_error();
    let Request { node, client, args, .. } = request;
    let metrics =
        &METRICS[..if node.config.cluster_slot_stats_enabled { METRICS.len() } else { 1 }];
    let mut slots: Vec<_> = SlotRange::each(&node.cluster().shard.slots).collect();
    if args.accept("ORDERBY") {
        let metric = metrics.iter().position(|name| args.accept(name));
        let metric = metric.ok_or("ERR Unrecognized sort metric for ORDERBY.")?;
        let (limit, is_rising) = order(args)?;
        match is_rising {
            true => slots.sort_by_cached_key(|&slot| node.metric(slot, metric)),
            false => slots.sort_by_cached_key(|&slot| Reverse(node.metric(slot, metric))),
        }
        slots.truncate(limit);
    } else if args.accept("SLOTSRANGE") && args.len() == 2 {
        let (first, last) = (slot(args)?, slot(args)?);
        if first > last {
            let problem =
                format!("Start slot number {first} is greater than end slot number {last}");
            return Err(format!("ERR {problem}").into());
        }
        slots.retain(|slot| (first..=last).contains(slot));
    } else {
        return Err(unknown);
    }
    client.reply.array(slots.len());
    for slot in slots {
        client.reply.array(2);
        client.reply.count(slot.index());
        client.reply.map(metrics.len());
        for (metric, name) in metrics.iter().enumerate() {
            client.reply.bulk(name);
            client.reply.integer(node.metric(slot, metric) as i64);
        }
    }
    Ok(())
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
