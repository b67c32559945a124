//! How a list of keys spreads over slots and shards. The dashboard's `spread.js` has the same rules.

use std::cmp::Reverse;

use anyhow::ensure;
use serde::Serialize;
use slotwise_topology::{Shard, ShardId, SlotRange, Topology, shares};
use slotwise_wire::colocation::Colocation;
use slotwise_wire::resp::quoted;
use slotwise_wire::slot::{Slot, SlotSet, hashed_part};

use super::source::Source;
use crate::output::{Colour, paint, say, table};

const BUSIEST_SHOWN: usize = 5;
/// A tag is warned of when its slot has this many keys, and a twentieth of all.
const CROWD: u64 = 10;
const CROWD_SHARE: u64 = 20;

/// One slot's keys. A majority vote finds the tag that most of them have, in constant memory.
#[derive(Clone, Default)]
struct Tally {
    keys: u64,
    tag: Option<Vec<u8>>,
    lead: u64,
}

#[derive(Serialize)]
struct Spread {
    keys: u64,
    slots_used: usize,
    shards: Vec<ShardShare>,
    /// The keys that one more shard would take.
    moving: Option<u64>,
    busiest_slots: Vec<SlotShare>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct ShardShare {
    shard: ShardId,
    slots: u32,
    keys: u64,
    moving: u64,
}

#[derive(Serialize)]
struct SlotShare {
    slot: u32,
    shard: Option<ShardId>,
    keys: u64,
    /// The tag that most of them have.
    tag: Option<String>,
}

impl Tally {
    fn add(&mut self, key: &[u8]) {
        let tag = Some(hashed_part(key)).filter(|part| part.len() < key.len());
        if self.lead == 0 {
            self.tag = tag.map(Vec::from);
        }
        self.lead = if self.tag.as_deref() == tag { self.lead + 1 } else { self.lead - 1 };
        self.keys += 1;
    }
}

fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", (part as f64 * 1000.0 / whole as f64).round() / 10.0)
}

fn summarize(slots: &[Tally], topology: Option<&Topology>) -> Spread {
    let keys = slots.iter().map(|slot| slot.keys).sum();
    let mut used: Vec<_> = (0..).zip(slots).filter(|(_, tally)| tally.keys > 0).collect();
    used.sort_by_key(|(_, tally)| Reverse(tally.keys));
    let of_slot = |&(slot, tally): &(u32, &Tally)| SlotShare {
        slot,
        shard: topology.and_then(|topology| Some(topology.owner(slot)?.id)),
        keys: tally.keys,
        tag: tally
            .tag
            .as_ref()
            .filter(|_| tally.lead > 0)
            .map(|tag| format!("{{{}}}", String::from_utf8_lossy(tag))),
    };
    let taken = topology.map(taken_by_new_shard).unwrap_or_default();
    let of_shard = |shard: &Shard| {
        let (owned, keys) =
            (|| SlotRange::each(&shard.slots), |slot: Slot| slots[slot.index()].keys);
        let moving = owned().filter(|&slot| taken.contains(slot)).map(keys).sum();
        ShardShare {
            shard: shard.id,
            slots: shard.slot_count(),
            keys: owned().map(keys).sum(),
            moving,
        }
    };
    let shards = Vec::from_iter(topology.iter().flat_map(|it| &it.shards).map(of_shard));
    let crowded =
        used.iter().take_while(|(_, it)| it.keys >= CROWD && it.keys * CROWD_SHARE >= keys);
    let warnings = crowded.map(of_slot).filter_map(|crowd| {
        let (tag, share, slot) = (crowd.tag?, percent(crowd.keys, keys), crowd.slot);
        Some(format!(
            "The tag {tag} puts {share} of the keys in slot {slot}. A slot cannot be split, so \
             one node serves them however many shards there are."
        ))
    });
    Spread {
        keys,
        slots_used: used.len(),
        moving: topology.map(|_| shards.iter().map(|shard| shard.moving).sum()),
        shards,
        busiest_slots: used.iter().take(BUSIEST_SHOWN).map(of_slot).collect(),
        warnings: warnings.collect(),
    }
}

pub fn colocation(topology: Option<&Topology>) -> Colocation {
    let prefixes = topology.and_then(Topology::colocated_prefixes).unwrap_or_default();
    Colocation::of(prefixes).unwrap_or_default()
}

pub fn colocation_warning(keys: u64) -> String {
    format!(
        "A colocated prefix begins {keys} of the keys. Written through the router, all keys of such \
         a prefix lie in one slot, unlike here."
    )
}

fn taken_by_new_shard(topology: &Topology) -> SlotSet {
    shares::of_new_shard(&topology.shards).iter().collect()
}

/// In a form that `--file` reads back.
pub fn list_moving(source: &Source, topology: &Topology) -> anyhow::Result<()> {
    let taken = taken_by_new_shard(topology);
    source.for_each_key(|key| {
        if taken.contains(Slot::of(key)) {
            let is_plain = key.iter().all(|byte| byte.is_ascii_graphic() && !b"\"'".contains(byte));
            say(if is_plain && !key.is_empty() {
                String::from_utf8_lossy(key).into()
            } else {
                quoted(key)
            });
        }
    })
}

pub fn show(source: &Source, topology: Option<&Topology>, json: bool) -> anyhow::Result<()> {
    let mut slots = vec![Tally::default(); Slot::COUNT];
    let (colocation, mut colocated) = (colocation(topology), 0);
    source.for_each_key(|key| {
        slots[Slot::of(key).index()].add(key);
        colocated += u64::from(colocation.store(key) != key);
    })?;
    let mut spread = summarize(&slots, topology);
    spread.warnings.extend((colocated > 0).then(|| colocation_warning(colocated)));
    ensure!(spread.keys > 0, "{} has no keys", source.name());
    if json {
        say(serde_json::to_string_pretty(&spread)?);
        return Ok(());
    }
    let share = |keys| percent(keys, spread.keys);
    let noun = if spread.keys == 1 { "key" } else { "keys" };
    say(format!("{} {noun} in {} of {} slots.\n", spread.keys, spread.slots_used, Slot::COUNT));
    if let Some(moving) = spread.moving {
        let row = |it: &ShardShare| {
            [
                it.shard.to_string(),
                it.slots.to_string(),
                it.keys.to_string(),
                share(it.keys),
                it.moving.to_string(),
            ]
        };
        table(["SHARD", "SLOTS", "KEYS", "SHARE", "WOULD MOVE"], spread.shards.iter().map(row));
        say(format!("\nOne more shard would take {moving} keys, or {}.\n", share(moving)));
    }
    let row = |it: &SlotShare| {
        let shard = it.shard.map_or("-".into(), |shard| shard.to_string());
        [
            it.slot.to_string(),
            shard,
            it.keys.to_string(),
            share(it.keys),
            it.tag.clone().unwrap_or_default(),
        ]
    };
    table(["BUSIEST SLOT", "SHARD", "KEYS", "SHARE", "TAG"], spread.busiest_slots.iter().map(row));
    spread
        .warnings
        .iter()
        .for_each(|it| say(format!("\n{} {it}", paint("Warning:", Colour::Yellow))));
    Ok(())
}
