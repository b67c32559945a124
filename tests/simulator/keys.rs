//! A few keys, and the promise that each keeps its history wherever its slot goes. Every write
//! replaces a key's value with its own number, and remembers the value that it found.

use std::collections::BTreeMap;

use slotwise_wire::slot::Slot;

use super::engine::Write;
use super::promises::Verdict;

const NAMES: [&str; 6] = ["{b}1", "{b}2", "{c}1", "{d}1", "{a}1", "{a}2"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Key(pub u8);

impl Key {
    pub fn all() -> impl Iterator<Item = Key> {
        (0..NAMES.len() as u8).map(Key)
    }

    pub fn named(name: &[u8]) -> Key {
        Key::all().find(|key| key.name() == name).unwrap()
    }

    pub fn name(self) -> &'static [u8] {
        NAMES[usize::from(self.0)].as_bytes()
    }

    pub fn slot(self) -> Slot {
        Slot::of(self.name())
    }
}

#[derive(Default)]
pub struct Lineage {
    writes: BTreeMap<Write, (Key, Option<Write>)>,
    /// These outlast any planned change.
    pub acknowledged: Debts,
    /// These also outlast a failover, while the shard has a process that it trusts.
    pub replicated: Debts,
}

/// The latest write of each key that must last.
#[derive(Default)]
pub struct Debts {
    latest: [Write; NAMES.len()],
    /// Writes up to this one may have been lost with no promise broken.
    pub forgiven: Write,
}

impl Lineage {
    pub fn executed(&mut self, key: Key, write: Write, found: Option<Write>) -> Verdict {
        self.writes.insert(write, (key, found));
        for debts in [&self.acknowledged, &self.replicated] {
            let owed = debts.latest[usize::from(key.0)];
            let mut ancestors = std::iter::successors(found, |write| self.writes[write].1);
            if owed > debts.forgiven && ancestors.find(|&write| write <= owed) != Some(owed) {
                return Err(format!("write {owed} of {key:?} was lost: {write} found {found:?}"));
            }
        }
        Ok(())
    }

    pub fn note(&mut self, write: Write, debts: fn(&mut Self) -> &mut Debts) {
        if let Some(&(key, _)) = self.writes.get(&write) {
            let latest = &mut debts(self).latest[usize::from(key.0)];
            *latest = write.max(*latest);
        }
    }

    pub fn all_acknowledged_after(&self, write: Write) -> bool {
        self.acknowledged.latest.iter().all(|&latest| latest > write)
    }
}
