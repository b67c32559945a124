//! How a list of keys spreads over slots and shards.

use std::cmp::Reverse;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Serialize;
use slotwise_topology::{Shard, ShardId, Topology};
use slotwise_wire::resp::split_words;
use slotwise_wire::slot::{Slot, hashed_part};

use crate::output::{Colour, paint, say, table};

const LONGEST_LINE: usize = 64 << 10;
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
    busiest_slots: Vec<SlotShare>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct ShardShare {
    shard: ShardId,
    slots: u32,
    keys: u64,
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

/// Takes a key to a line, in quotes as `redis-cli` prints it or without.
fn tally(source: impl Read) -> anyhow::Result<Vec<Tally>> {
    let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
    let (mut source, mut line) = (BufReader::new(decoded), Vec::new());
    let mut slots = vec![Tally::default(); Slot::COUNT];
    for number in 1u64.. {
        line.clear();
        if source.by_ref().take(LONGEST_LINE as u64).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        let text = line.trim_ascii();
        ensure!(line.len() < LONGEST_LINE, "line {number} is too long to be a key");
        ensure!(
            !text.contains(&b'\r'),
            "line {number} has a carriage return in it; end lines with LF or CRLF"
        );
        let unquoted =
            matches!(text, [b'"', .., b'"'] | [b'\'', .., b'\'']).then(|| split_words(text));
        match unquoted.flatten().as_deref() {
            Some([key]) => slots[Slot::of(key).index()].add(key),
            _ if text.is_empty() => {}
            _ => slots[Slot::of(text).index()].add(text),
        }
    }
    Ok(slots)
}

fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", part as f64 * 100.0 / whole as f64)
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
    let of_shard = |shard: &Shard| {
        let owned = shard.slots.iter().flat_map(|range| range.slots());
        let keys = owned.filter_map(|slot| slots.get(slot as usize)).map(|tally| tally.keys).sum();
        ShardShare { shard: shard.id, slots: shard.slot_count(), keys }
    };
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
        shards: topology.iter().flat_map(|topology| &topology.shards).map(of_shard).collect(),
        busiest_slots: used.iter().take(BUSIEST_SHOWN).map(of_slot).collect(),
        warnings: warnings.collect(),
    }
}

/// Reads standard input if there is no file.
pub fn show(file: Option<PathBuf>, topology: Option<&Topology>, json: bool) -> anyhow::Result<()> {
    let name = file.as_ref().map_or("standard input".into(), |path| path.display().to_string());
    let slots = match file {
        Some(path) => File::open(path).map_err(Into::into).and_then(tally),
        None => tally(io::stdin()),
    };
    let spread = summarize(&slots.with_context(|| format!("cannot read {name}"))?, topology);
    ensure!(spread.keys > 0, "{name} has no keys");
    if json {
        say(serde_json::to_string_pretty(&spread)?);
        return Ok(());
    }
    let share = |keys| percent(keys, spread.keys);
    say(format!("{} keys in {} of {} slots.\n", spread.keys, spread.slots_used, Slot::COUNT));
    if !spread.shards.is_empty() {
        let row = |it: &ShardShare| {
            [it.shard.to_string(), it.slots.to_string(), it.keys.to_string(), share(it.keys)]
        };
        table(["SHARD", "SLOTS", "KEYS", "SHARE"], spread.shards.iter().map(row));
        say("");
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
