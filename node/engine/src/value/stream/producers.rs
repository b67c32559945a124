//! What `XADD IDMP` remembers: the entry that each producer's recent messages became, so that a
//! message which is sent again is not added again.
//!
//! A message's age is that of its entry's id. Old ones are passed over at once, and are removed as
//! later ones arrive.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound::{Excluded, Unbounded};
use std::rc::Rc;

use xxhash_rust::xxh3::Xxh3Default;

use super::StreamId;
use crate::limits::Window;

/// How many other producers lose their old messages for each new one.
const SWEPT_PER_MESSAGE: usize = 2;

impl Window {
    fn covers(self, id: StreamId, now_ms: i64) -> bool {
        id.ms.saturating_add(self.seconds * 1000) > now_ms as u64
    }
}

#[derive(Clone, Debug, Default)]
pub struct Producer {
    /// The names of its messages, oldest first.
    order: VecDeque<Rc<[u8]>>,
    entries: BTreeMap<Rc<[u8]>, StreamId>,
}

impl Producer {
    /// Oldest first.
    pub fn messages(&self) -> impl ExactSizeIterator<Item = (&[u8], StreamId)> {
        self.order.iter().map(|name| (&**name, self.entries[name]))
    }

    fn count_too_old(&self, window: Window, now_ms: i64) -> usize {
        self.messages().take_while(|&(_, id)| !window.covers(id, now_ms)).count()
    }

    fn forget_oldest(&mut self, count: usize) {
        for name in self.order.drain(..count) {
            self.entries.remove(&name);
        }
    }
}

#[derive(Clone, Debug)]
pub struct Producers {
    window: Window,
    by_name: BTreeMap<Rc<[u8]>, Rc<Producer>>,
    /// The producer that was swept last.
    swept: Option<Rc<[u8]>>,
    /// How many messages were ever remembered, and how many came again.
    pub added: u64,
    pub duplicates: u64,
}

impl Producers {
    pub fn new(window: Window) -> Producers {
        Producers { window, by_name: BTreeMap::new(), swept: None, added: 0, duplicates: 0 }
    }

    /// Whether a stream without any would be just the same.
    pub fn is_unused(&self) -> bool {
        self.window == Window::DEFAULT
            && self.by_name.is_empty()
            && (self.added, self.duplicates) == (0, 0)
    }

    pub fn window(&self) -> Window {
        self.window
    }

    /// Also forgets every message.
    pub fn set_window(&mut self, window: Window) {
        self.window = window;
        self.by_name.clear();
    }

    pub fn by_name(&self) -> &BTreeMap<Rc<[u8]>, Rc<Producer>> {
        &self.by_name
    }

    /// How many messages each producer has within the window, of those that have any.
    pub fn recent_counts(&self, now_ms: i64) -> impl Iterator<Item = usize> {
        let recent =
            move |it: &Rc<Producer>| it.order.len() - it.count_too_old(self.window, now_ms);
        self.by_name.values().map(recent).filter(|&count| count > 0)
    }

    /// The entry that a message became, if that was within the window.
    pub fn find(&self, producer: &[u8], message: &[u8], now_ms: i64) -> Option<StreamId> {
        let id = *self.by_name.get(producer)?.entries.get(message)?;
        self.window.covers(id, now_ms).then_some(id)
    }

    /// Remembers a new message.
    pub fn add(&mut self, producer: &[u8], message: &[u8], id: StreamId, now_ms: i64) {
        self.added = self.added.saturating_add(1);
        self.insert(producer, message, id);
        (0..SWEPT_PER_MESSAGE).for_each(|_| self.sweep(now_ms));
    }

    /// Remembers a message that was counted before.
    pub fn insert(&mut self, producer: &[u8], message: &[u8], id: StreamId) {
        let producer = Rc::make_mut(self.by_name.entry(producer.into()).or_default());
        let message = Rc::<[u8]>::from(message);
        if producer.entries.insert(message.clone(), id).is_some() {
            producer.order.retain(|name| *name != message);
        }
        producer.order.push_back(message);
        producer.forget_oldest(producer.order.len().saturating_sub(self.window.messages as usize));
    }

    /// Removes the old messages of the producer whose turn it is.
    fn sweep(&mut self, now_ms: i64) {
        let after = self.swept.take().map_or(Unbounded, Excluded);
        let Some((name, producer)) = self.by_name.range_mut((after, Unbounded)).next() else {
            return;
        };
        let name = self.swept.insert(name.clone());
        match producer.count_too_old(self.window, now_ms) {
            0 => {}
            all if all == producer.order.len() => drop(self.by_name.remove(name)),
            count => Rc::make_mut(producer).forget_oldest(count),
        }
    }

    /// Frees one producer; true if there was none left.
    pub fn free_step(&mut self) -> bool {
        self.by_name.pop_first().is_none()
    }

    pub fn memory_usage(&self) -> usize {
        // A name is shared, has a place in a queue, and one in a B-tree that is about half empty.
        let named =
            |name: &[u8]| name.len() + 4 * size_of::<Rc<[u8]>>() + 2 * size_of::<StreamId>();
        let producers = self.by_name.iter().map(|(name, producer)| {
            let messages: usize = producer.order.iter().map(|message| named(message)).sum();
            named(name) + size_of::<Producer>() + messages
        });
        size_of::<Self>() + producers.sum::<usize>()
    }
}

/// The name that `IDMPAUTO` gives a message: a hash of its fields and values, in whatever order.
pub fn name_by_content(pairs: &[impl AsRef<[u8]>]) -> [u8; 16] {
    let hashes = pairs.as_chunks().0.iter().map(|[field, value]| {
        let mut hasher = Xxh3Default::new();
        hasher.update(&(field.as_ref().len() as u64).to_le_bytes());
        hasher.update(field.as_ref());
        hasher.update(value.as_ref());
        hasher.digest128()
    });
    hashes.fold(0, u128::wrapping_add).to_le_bytes()
}
