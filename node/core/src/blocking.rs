//! Sessions that wait for a key, served in the order in which they came.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use slotwise_engine::Wait;

use crate::Map;
use crate::session::SessionId;

#[derive(Default)]
pub struct Waiters {
    queues: Map<Vec<u8>, Queue>,
    places: Map<SessionId, Place>,
    tickets: u64,
    /// Keys that changed while someone waited for them.
    ready: VecDeque<(usize, Vec<u8>)>,
    /// Ready keys whose waiters were held.
    postponed: BTreeSet<(usize, Vec<u8>)>,
}

/// A waiter's database, and its number in the order of arrival.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub database: usize,
    ticket: u64,
}

#[derive(Default)]
struct Queue {
    waiting: BTreeMap<Place, SessionId>,
    /// How many of them must also hear that the key is gone.
    even_if_gone: usize,
}

impl Waiters {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.queues.is_empty()
    }

    pub fn key_count(&self) -> usize {
        self.queues.len()
    }

    #[inline]
    pub fn has_ready_keys(&self) -> bool {
        !self.ready.is_empty()
    }

    pub fn add(&mut self, id: SessionId, database: usize, wait: &Wait) {
        self.tickets += 1;
        let place = Place { database, ticket: self.tickets };
        self.places.insert(id, place);
        for key in &wait.keys {
            let queue = self.queues.entry(key.clone()).or_default();
            let is_new = queue.waiting.insert(place, id).is_none();
            queue.even_if_gone += usize::from(is_new && wait.even_if_gone);
        }
    }

    pub fn remove(&mut self, id: SessionId, wait: &Wait) {
        let Some(place) = self.places.remove(&id) else { return };
        for key in &wait.keys {
            let Some(queue) = self.queues.get_mut(key) else { continue };
            let was_there = queue.waiting.remove(&place).is_some();
            queue.even_if_gone -= usize::from(was_there && wait.even_if_gone);
            if queue.waiting.is_empty() {
                self.queues.remove(key);
            }
        }
    }

    pub fn key_changed(&mut self, database: usize, key: &[u8]) {
        if self.queues.contains_key(key)
            && self.ready.back().is_none_or(|last| (last.0, &last.1[..]) != (database, key))
        {
            self.ready.push_back((database, key.to_vec()));
        }
    }

    pub fn databases_changed(&mut self, affected: impl Fn(usize) -> bool) {
        for (key, queue) in &self.queues {
            let databases = queue.waiting.keys().map(|place| place.database);
            let mut databases: Vec<_> = databases.filter(|&number| affected(number)).collect();
            databases.dedup();
            self.ready.extend(databases.into_iter().map(|database| (database, key.clone())));
        }
    }

    /// A key that has changed, and the place before its first waiter.
    pub fn next_ready(&mut self) -> Option<(Vec<u8>, Place)> {
        self.ready.pop_front().map(|(database, key)| (key, Place { database, ticket: 0 }))
    }

    /// Who waits for the key next, unless nobody cares since it no longer `exists`.
    pub fn after(&self, key: &[u8], place: Place, exists: bool) -> Option<(Place, SessionId)> {
        let queue = self.queues.get(key).filter(|queue| exists || queue.even_if_gone > 0)?;
        let (&next, &id) =
            queue.waiting.range(Place { ticket: place.ticket + 1, ..place }..).next()?;
        (next.database == place.database).then_some((next, id))
    }

    /// Puts off a ready key until [`Waiters::resume_postponed`].
    pub fn postpone(&mut self, database: usize, key: &[u8]) {
        self.postponed.insert((database, key.to_vec()));
    }

    pub fn resume_postponed(&mut self) {
        self.ready.extend(std::mem::take(&mut self.postponed));
    }
}
