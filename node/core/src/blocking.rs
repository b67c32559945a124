//! Sessions that wait for a key, served in the order in which they came.

use std::collections::VecDeque;

use crate::Map;
use crate::session::SessionId;

#[derive(Default)]
pub struct Waiters {
    /// For each key, who waits for it and in which database.
    queues: Map<Vec<u8>, VecDeque<(usize, SessionId)>>,
    /// Keys that changed while someone waited for them.
    ready: VecDeque<(usize, Vec<u8>)>,
    /// Ready keys whose waiters were held.
    postponed: Vec<(usize, Vec<u8>)>,
}

impl Waiters {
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

    pub fn add(&mut self, id: SessionId, database: usize, keys: &[Vec<u8>]) {
        for key in keys {
            self.queues.entry(key.clone()).or_default().push_back((database, id));
        }
    }

    pub fn remove(&mut self, id: SessionId, keys: &[Vec<u8>]) {
        for key in keys {
            let Some(queue) = self.queues.get_mut(key) else { continue };
            queue
                .iter()
                .position(|(_, waiter)| *waiter == id)
                .and_then(|place| queue.remove(place));
            if queue.is_empty() {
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
            let mut databases: Vec<_> =
                queue.iter().map(|(database, _)| *database).filter(|&n| affected(n)).collect();
            databases.dedup();
            self.ready.extend(databases.into_iter().map(|database| (database, key.clone())));
        }
    }

    /// A key that has changed, and who waits for it.
    pub fn next_ready(&mut self) -> Option<(Vec<u8>, Vec<SessionId>)> {
        let (database, key) = self.ready.pop_front()?;
        let queue = self.queues.get(&key).into_iter().flatten();
        Some((key, queue.filter(|(number, _)| *number == database).map(|(_, id)| *id).collect()))
    }

    /// Puts off a ready key until [`Waiters::resume_postponed`].
    pub fn postpone(&mut self, database: usize, key: &[u8]) {
        let ready = (database, key.to_vec());
        if !self.postponed.contains(&ready) {
            self.postponed.push(ready);
        }
    }

    pub fn resume_postponed(&mut self) {
        self.ready.extend(self.postponed.drain(..));
    }
}
