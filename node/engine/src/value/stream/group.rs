//! A consumer group: how far it has read, and which consumer holds each unacknowledged entry.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::StreamId;

#[derive(Clone, Debug, Default)]
pub struct Group {
    pub last_delivered: StreamId,
    /// How many entries the stream had been given up to `last_delivered`, when that is known.
    pub entries_read: Option<u64>,
    pending: BTreeMap<StreamId, Pending>,
    consumers: BTreeMap<Rc<[u8]>, Consumer>,
}

/// An entry that was delivered and not acknowledged.
#[derive(Clone, Debug)]
pub struct Pending {
    pub owner: Rc<[u8]>,
    pub delivered_ms: i64,
    pub deliveries: u64,
}

impl Pending {
    pub fn idle_ms(&self, now_ms: i64) -> i64 {
        now_ms.saturating_sub(self.delivered_ms).max(0)
    }
}

#[derive(Clone, Debug)]
pub struct Consumer {
    /// When it last tried to read or claim.
    pub seen_ms: i64,
    /// When it last got an entry.
    pub active_ms: Option<i64>,
    pending: BTreeSet<StreamId>,
}

impl Consumer {
    pub fn pending(&self) -> &BTreeSet<StreamId> {
        &self.pending
    }
}

impl Group {
    pub fn new(last_delivered: StreamId, entries_read: Option<u64>) -> Self {
        Self { last_delivered, entries_read, ..Self::default() }
    }

    pub fn pending(&self) -> &BTreeMap<StreamId, Pending> {
        &self.pending
    }

    pub fn consumers(&self) -> &BTreeMap<Rc<[u8]>, Consumer> {
        &self.consumers
    }

    pub fn consumer_mut(&mut self, name: &[u8]) -> Option<&mut Consumer> {
        self.consumers.get_mut(name)
    }

    /// Adds a consumer unless it is there, and tells whether it did.
    pub fn add_consumer(&mut self, name: &[u8], now_ms: i64) -> bool {
        let new = !self.consumers.contains_key(name);
        if new {
            let consumer = Consumer { seen_ms: now_ms, active_ms: None, pending: BTreeSet::new() };
            self.consumers.insert(name.into(), consumer);
        }
        new
    }

    /// Removes a consumer, and tells how many pending entries went with it.
    pub fn remove_consumer(&mut self, name: &[u8]) -> Option<usize> {
        let consumer = self.consumers.remove(name)?;
        for id in &consumer.pending {
            self.pending.remove(id);
        }
        Some(consumer.pending.len())
    }

    /// Makes an entry pending for the consumer called `name`, taking it from whoever held it.
    pub fn assign(&mut self, id: StreamId, name: &[u8], delivered_ms: i64, deliveries: u64) {
        let Some(owner) = self.consumers.get_key_value(name).map(|(name, _)| name.clone()) else {
            return;
        };
        self.acknowledge(id);
        self.consumers.get_mut(name).map(|consumer| consumer.pending.insert(id));
        self.pending.insert(id, Pending { owner, delivered_ms, deliveries });
    }

    /// Ends an entry's time as pending, and tells whether it was.
    pub fn acknowledge(&mut self, id: StreamId) -> bool {
        let Some(pending) = self.pending.remove(&id) else { return false };
        if let Some(consumer) = self.consumers.get_mut(&pending.owner) {
            consumer.pending.remove(&id);
        }
        true
    }

    pub fn memory_usage(&self) -> usize {
        // B-tree nodes that are filled in order stay about half empty.
        let pending = 2 * (size_of::<(StreamId, Pending)>() + size_of::<StreamId>());
        let consumer = |name: &Rc<[u8]>| name.len() + 2 * size_of::<(Rc<[u8]>, Consumer)>();
        size_of::<Self>()
            + self.pending.len() * pending
            + self.consumers.keys().map(consumer).sum::<usize>()
    }
}
