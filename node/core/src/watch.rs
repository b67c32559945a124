//! `WATCH`: which sessions must hear that a key has changed.

use std::cell::Cell;
use std::rc::Rc;

use slotwise_engine::Db;
use slotwise_engine::db::{Event, EventClass};

use crate::Map;
use crate::session::{Session, Watched};

#[derive(Default)]
pub struct Watchers {
    by_key: Map<Vec<u8>, Vec<Watcher>>,
}

struct Watcher {
    database: usize,
    /// Whether the key existed when the watch began.
    existed: bool,
    /// Its session's flag, which also tells it from the others.
    is_disturbed: Rc<Cell<bool>>,
}

impl Watchers {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.by_key.is_empty()
    }

    pub fn key_count(&self) -> usize {
        self.by_key.len()
    }

    pub fn watch(&mut self, session: &mut Session, key: &[u8], existed: bool) {
        let (database, watch) = (session.database, session.watch.get_or_insert_default());
        let watchers = self.by_key.entry(key.to_vec()).or_default();
        let is_same = |it: &Watcher| {
            it.database == database && Rc::ptr_eq(&it.is_disturbed, &watch.is_disturbed)
        };
        if !watchers.iter().any(is_same) {
            watchers.push(Watcher { database, existed, is_disturbed: watch.is_disturbed.clone() });
            watch.keys.push(Watched { database, key: key.to_vec(), existed });
        }
    }

    pub fn unwatch(&mut self, session: &mut Session) {
        let Some(watch) = session.watch.take() else { return };
        for Watched { key, .. } in watch.keys {
            let Some(watchers) = self.by_key.get_mut(&key) else { continue };
            watchers.retain(|watcher| !Rc::ptr_eq(&watcher.is_disturbed, &watch.is_disturbed));
            if watchers.is_empty() {
                self.by_key.remove(&key);
            }
        }
    }

    pub fn key_changed(&self, event: &Event) {
        for watcher in self.by_key.get(event.key).into_iter().flatten() {
            // Removing a key that had already expired changes nothing that the client could see.
            let is_visible = watcher.existed || !event.class.contains(EventClass::EXPIRED);
            if watcher.database == event.database && is_visible {
                watcher.is_disturbed.set(true);
            }
        }
    }

    /// Disturbs the watchers of every key that exists in an affected database.
    pub fn disturb_existing(&self, db: &mut Db, affected: impl Fn(usize) -> bool) {
        for (key, watchers) in &self.by_key {
            for watcher in watchers.iter().filter(|watcher| affected(watcher.database)) {
                if db.within(watcher.database, |db| db.peek(key).is_some()) {
                    watcher.is_disturbed.set(true);
                }
            }
        }
    }
}
