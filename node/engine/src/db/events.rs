//! What happened to keys, for those who watch, wait for, track or subscribe to them.

use std::ops::Range;

use super::Db;
pub use crate::event_class::EventClass;

pub struct Event<'a> {
    pub database: usize,
    pub class: EventClass,
    /// Empty for a change that has no notification.
    pub name: &'static str,
    pub key: &'a [u8],
}

/// Events in order. Keys share one buffer, so recording allocates nothing.
#[derive(Default)]
pub struct Events {
    /// Only events of these classes are recorded.
    pub(crate) wanted: EventClass,
    entries: Vec<(usize, EventClass, &'static str, Range<usize>)>,
    keys: Vec<u8>,
}

impl Events {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = Event<'_>> {
        self.entries.iter().map(|&(database, class, name, ref key)| Event {
            database,
            class,
            name,
            key: &self.keys[key.clone()],
        })
    }

    /// Exchanges the recorded events for `spare`'s buffers, which are emptied.
    pub fn hand_over(&mut self, spare: &mut Events) {
        spare.entries.clear();
        spare.entries.shrink_to(1024);
        spare.keys.clear();
        spare.keys.shrink_to(64 * 1024);
        spare.wanted = self.wanted;
        std::mem::swap(self, spare);
    }

    #[inline]
    pub(super) fn push(
        &mut self,
        database: usize,
        class: EventClass,
        name: &'static str,
        key: &[u8],
    ) {
        if self.wanted.intersects(class) {
            let start = self.keys.len();
            self.keys.extend_from_slice(key);
            self.entries.push((database, class, name, start..self.keys.len()));
        }
    }
}

impl Db {
    /// Publishes a notification beyond the one that a change publishes by itself.
    #[inline]
    pub fn notify(&self, class: EventClass, event: &'static str, key: &[u8]) {
        self.events.borrow_mut().push(self.selected, class, event, key);
    }
}
