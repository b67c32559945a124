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
    /// Where each subkey lies in `names`.
    subkeys: &'a [Range<usize>],
    names: &'a [u8],
}

impl Event<'_> {
    /// The hash fields that it concerns, if [`EventClass::SUBKEYS`] was wanted.
    pub fn subkeys(&self) -> impl Iterator<Item = &[u8]> {
        self.subkeys.iter().map(|subkey| &self.names[subkey.clone()])
    }
}

struct Recorded {
    database: usize,
    class: EventClass,
    name: &'static str,
    key: Range<usize>,
    subkeys: Range<usize>,
}

/// Events in order. Keys and subkeys share one buffer, so recording allocates nothing.
#[derive(Default)]
pub struct Events {
    /// Only events of these classes are recorded.
    pub(crate) wanted: EventClass,
    entries: Vec<Recorded>,
    subkeys: Vec<Range<usize>>,
    /// How many of those belong to an event. The rest are for the next one of a hash.
    claimed: usize,
    keys: Vec<u8>,
}

impl Events {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = Event<'_>> {
        self.entries.iter().map(|&Recorded { database, class, name, ref key, ref subkeys }| Event {
            database,
            class,
            name,
            key: &self.keys[key.clone()],
            subkeys: &self.subkeys[subkeys.clone()],
            names: &self.keys,
        })
    }

    /// Exchanges the recorded events for `spare`'s buffers, which are emptied.
    pub fn hand_over(&mut self, spare: &mut Events) {
        spare.entries.clear();
        spare.entries.shrink_to(1024);
        spare.subkeys.clear();
        spare.subkeys.shrink_to(1024);
        spare.claimed = 0;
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
            let (key, first) = (self.keep(key), self.claimed);
            if class.contains(EventClass::HASH) {
                self.claimed = self.subkeys.len();
            }
            let subkeys = first..self.claimed;
            self.entries.push(Recorded { database, class, name, key, subkeys });
        }
    }

    fn keep(&mut self, name: &[u8]) -> Range<usize> {
        self.keys.extend_from_slice(name);
        self.keys.len() - name.len()..self.keys.len()
    }
}

impl Db {
    /// Names the fields that the next event of a hash concerns. One must follow.
    #[inline]
    pub fn note_subkeys(&mut self, names: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        let events = self.events.get_mut();
        if events.wanted.contains(EventClass::SUBKEYS | EventClass::HASH) {
            for name in names {
                let subkey = events.keep(name.as_ref());
                events.subkeys.push(subkey);
            }
        }
    }

    /// Publishes a notification beyond the one that a change publishes by itself.
    #[inline]
    pub fn notify(&self, class: EventClass, event: &'static str, key: &[u8]) {
        self.events.borrow_mut().push(self.selected, class, event, key);
    }
}
