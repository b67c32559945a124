//! A consumer group: how far it has read, and which consumer holds each unacknowledged entry.

use std::cell::OnceCell;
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
    /// The pending entries that no consumer holds, by the turn in which they were given back.
    released: BTreeMap<u64, StreamId>,
    /// The others, by the time and turn of their delivery. Kept only once something asks for it.
    by_age: OnceCell<BTreeMap<(i64, u64), StreamId>>,
    /// Counts deliveries and releases, to order those of one millisecond.
    turns: u64,
}

/// An entry that was delivered and not acknowledged.
#[derive(Clone, Debug)]
pub struct Pending {
    /// `None` once `XNACK` has given it back.
    pub owner: Option<Rc<[u8]>>,
    /// Zero if it has no owner.
    pub delivered_ms: i64,
    pub deliveries: u64,
    turn: u64,
}

impl Pending {
    pub fn idle_ms(&self, now_ms: i64) -> i64 {
        now_ms.saturating_sub(self.delivered_ms).max(0)
    }

    /// One that was given back has waited long enough for anyone.
    pub fn has_waited(&self, min_idle_ms: i64, now_ms: i64) -> bool {
        self.owner.is_none() || self.idle_ms(now_ms) >= min_idle_ms
    }

    pub fn owner_name(&self) -> &[u8] {
        self.owner.as_deref().unwrap_or_default()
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

    pub fn released(&self) -> &BTreeMap<u64, StreamId> {
        &self.released
    }

    /// The pending entries: those that were given back, and then those that have waited longest.
    pub fn in_order_of_claiming(&self) -> impl Iterator<Item = (StreamId, &Pending)> {
        let by_age = self.by_age.get_or_init(|| {
            let held = self.pending.iter().filter(|(_, pending)| pending.owner.is_some());
            held.map(|(&id, pending)| ((pending.delivered_ms, pending.turn), id)).collect()
        });
        self.released.values().chain(by_age.values()).map(|id| (*id, &self.pending[id]))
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
        for &id in &consumer.pending {
            self.acknowledge(id);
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
        let turn = self.next_turn();
        self.by_age.get_mut().map(|by_age| by_age.insert((delivered_ms, turn), id));
        self.pending.insert(id, Pending { owner: Some(owner), delivered_ms, deliveries, turn });
    }

    /// Makes an entry pending for nobody.
    pub(super) fn release(&mut self, id: StreamId, deliveries: u64) {
        self.acknowledge(id);
        let turn = self.next_turn();
        self.released.insert(turn, id);
        self.pending.insert(id, Pending { owner: None, delivered_ms: 0, deliveries, turn });
    }

    fn next_turn(&mut self) -> u64 {
        self.turns += 1;
        self.turns
    }

    /// Ends an entry's time as pending, and tells whether it was.
    pub fn acknowledge(&mut self, id: StreamId) -> bool {
        let Some(pending) = self.pending.remove(&id) else { return false };
        if let Some(owner) = &pending.owner {
            self.consumers.get_mut(owner).map(|consumer| consumer.pending.remove(&id));
            self.by_age
                .get_mut()
                .map(|by_age| by_age.remove(&(pending.delivered_ms, pending.turn)));
        } else {
            self.released.remove(&pending.turn);
        }
        true
    }

    pub fn memory_usage(&self) -> usize {
        // B-tree nodes that are filled in order stay about half empty.
        let pending = 2 * (size_of::<(StreamId, Pending)>() + size_of::<StreamId>());
        let consumer = |name: &Rc<[u8]>| name.len() + 2 * size_of::<(Rc<[u8]>, Consumer)>();
        size_of::<Self>()
            + self.pending.len() * pending
            + self.by_age.get().map_or(0, BTreeMap::len) * 2 * size_of::<((i64, u64), StreamId)>()
            + self.consumers.keys().map(consumer).sum::<usize>()
    }
}
