//! A model of the storage engine and its replication, which obeys orders as the real one must.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use slotwise_server::cluster::member::{Duty, Observation, Orders};
use slotwise_server::cluster::migration::Moves;
use slotwise_topology::{Position, Process, Shard};
use slotwise_transport::control::Time;

use super::keys::Key;
use super::store::command;

/// A replication link that has been quiet for this long counts as broken.
const LINK_TIMEOUT: Duration = Duration::from_millis(500);

pub type Write = u32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry {
    /// Rises through the log.
    pub number: Write,
    /// Most writes stand for a key that never moves, and whose value does not matter.
    change: Option<(Key, Option<Write>)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Data {
    pub epoch: u64,
    pub writes: Vec<Entry>,
}

impl Data {
    pub fn has(&self, write: Write) -> bool {
        self.writes.binary_search_by_key(&write, |entry| entry.number).is_ok()
    }

    pub fn get(&self, key: Key) -> Option<Write> {
        self.writes.iter().rev().filter_map(|entry| entry.change).find(|it| it.0 == key)?.1
    }
}

#[derive(Default)]
pub struct Export {
    pub waiting: Vec<Key>,
    pub done: Vec<Key>,
    pub output: Vec<u8>,
}

#[derive(Default)]
pub struct Engine {
    pub data: Data,
    pub orders: Orders,
    /// Ours, as in the orders.
    pub shard: Shard,
    pub has_lease: bool,
    pub moves: Moves,
    pub export: Option<Export>,
    /// Something has changed that a task may be waiting for.
    pub is_stirred: bool,
    numbers: Rc<Cell<Write>>,
    acknowledged: BTreeMap<Process, (Time, usize)>,
    /// Writes whose replies have not left yet.
    unanswered: Vec<Write>,
}

impl Engine {
    pub fn new(data: Data, numbers: Rc<Cell<Write>>) -> Self {
        Engine { data, numbers, ..Engine::default() }
    }

    pub fn next_number(&self) -> Write {
        self.numbers.update(|last| last + 1);
        self.numbers.get()
    }

    /// Returns whether the engine has just become primary.
    pub fn obey(&mut self, orders: Orders) -> bool {
        self.shard = orders.topology.shard_of(orders.me.node).cloned().unwrap_or_default();
        self.orders = orders;
        let is_promoted = match self.orders.duty {
            Duty::Lead { epoch, .. } => std::mem::replace(&mut self.data.epoch, epoch) != epoch,
            _ => false,
        };
        if is_promoted {
            self.acknowledged.clear();
            self.moves.inherit(&self.orders.topology, self.shard.id);
        } else if matches!(self.orders.duty, Duty::Follow { .. }) {
            self.unanswered.clear();
        }
        self.moves.refresh(&self.orders.topology, &self.shard, self.orders.me);
        is_promoted
    }

    pub fn observe(&self, now: Time) -> Observation {
        let linked = self.acknowledged.iter().filter(|(_, (at, _))| now < *at + LINK_TIMEOUT);
        Observation {
            serial: self.orders.serial,
            disk_is_failing: false,
            position: Some(Position {
                epoch: self.data.epoch,
                offset: self.data.writes.len() as u64,
            }),
            acknowledged: linked.map(|(&process, &(_, offset))| (process, offset as u64)).collect(),
        }
    }

    pub fn leads(&self) -> bool {
        matches!(self.orders.duty, Duty::Lead { .. })
    }

    pub fn takes_writes(&self) -> bool {
        self.has_lease && matches!(self.orders.duty, Duty::Lead { paused: false, .. })
    }

    /// A client's.
    pub fn write(&mut self, key: Option<Key>) -> Write {
        let number = self.next_number();
        self.append(Entry { number, change: key.map(|key| (key, Some(number))) });
        self.unanswered.push(number);
        number
    }

    /// The node's own.
    pub fn set(&mut self, key: Key, value: Option<Write>) {
        self.append(Entry { number: self.next_number(), change: Some((key, value)) });
    }

    fn append(&mut self, entry: Entry) {
        self.data.writes.push(entry);
        if let Some(((key, value), export)) = entry.change.zip(self.export.as_mut())
            && export.done.contains(&key)
        {
            export.output.extend(command(key, value));
        }
    }

    /// What every awaited replica has, if there is any such replica.
    pub fn replicated_offset(&self) -> Option<usize> {
        let Duty::Lead { awaited, .. } = &self.orders.duty else { return None };
        let offset = |process| self.acknowledged.get(process).map_or(0, |&(_, offset)| offset);
        awaited.iter().map(offset).min()
    }

    pub fn replicated(&self) -> &[Entry] {
        &self.data.writes[..self.replicated_offset().unwrap_or(0)]
    }

    /// Takes the writes whose replies may leave, given a lease.
    pub fn answer(&mut self) -> Vec<Write> {
        let newest = match self.orders.topology.settings.is_replicated() {
            true => self.replicated().last().map(|entry| entry.number),
            false => self.leads().then_some(Write::MAX),
        };
        self.unanswered.extract_if(.., |write| Some(*write) <= newest).collect()
    }

    /// Takes the primary's data, and returns the offset to acknowledge. A copy that has diverged is
    /// first thrown away, as in a full sync.
    pub fn receive(&mut self, theirs: Data) -> Option<usize> {
        if !matches!(self.orders.duty, Duty::Follow { epoch, .. } if epoch == theirs.epoch) {
            return None;
        }
        if theirs.writes.starts_with(&self.data.writes) {
            self.data = theirs;
        } else if self.data.epoch != theirs.epoch {
            self.data = Data::default();
            return None;
        }
        Some(self.data.writes.len())
    }

    pub fn note_acknowledgement(&mut self, now: Time, replica: Process, epoch: u64, offset: usize) {
        if self.leads() && epoch == self.data.epoch {
            let known = self.acknowledged.entry(replica).or_default();
            *known = (now, known.1.max(offset.min(self.data.writes.len())));
        }
    }
}
