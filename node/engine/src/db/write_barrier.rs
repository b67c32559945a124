//! The write barrier. `open` comes before any change to a key and `changed` after it, so
//! snapshots, deadlines, watchers and the change count cannot be forgotten by a handler.

use slotwise_collections::table::Place;

use super::sizes::SizeClass;
use super::stored::{Content, Entry};
use super::{Db, EventClass, Expiry, Locator, Stored};
use crate::rdb::Version;
use crate::value::{DataType, Value};

/// What a database keeps track of for a value. One that is packed has none.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Demands {
    /// The earliest deadline of a part.
    part_deadline: Option<i64>,
    version: Version,
}

impl Demands {
    pub const NONE: Demands = Demands { part_deadline: None, version: Version::Plain };

    #[inline]
    pub fn of(value: &impl DataType) -> Demands {
        let version = Version::of_kind(value.rdb_kind());
        Demands { part_deadline: value.next_part_deadline(), version }
    }

    pub fn of_value(value: &Value) -> Demands {
        Demands { part_deadline: value.next_part_deadline(), version: value.rdb_version() }
    }
}

/// A key that is open for change, until its table next gains or loses an entry.
#[derive(Clone, Copy)]
pub(super) struct OpenKey {
    pub locator: Locator,
    /// `None` if the key does not exist.
    pub place: Option<Place>,
}

impl Db {
    /// Opens a key as it is stored, even if it has expired.
    #[inline]
    pub(super) fn open_stored(&mut self, key: &[u8]) -> OpenKey {
        let locator = self.locate(key);
        if self.exporting == Some((self.selected, locator.slot())) {
            self.export_before_change(locator, key);
        }
        let database = &self.databases[self.selected];
        let table = database.table(locator);
        let place = table.find(locator.0, key);
        if let Some(entry) = place.map(|place| table.at(place))
            && entry.snapshot_bits() != self.snapshots.snapshot_bits
        {
            self.snapshots.save_before_change(database.id, entry, &self.access, self.now);
        }
        OpenKey { locator, place }
    }

    /// Opens a key for a command, to which an expired key does not exist.
    #[inline]
    pub(super) fn open(&mut self, key: &[u8]) -> OpenKey {
        let opened = self.open_stored(key);
        match self.at(opened) {
            Some(stored) if self.has_expired(stored) && self.expiry != Expiry::Ignore => {
                self.expire(opened, key);
                return OpenKey { place: None, ..opened };
            }
            Some(stored) => self.access.touch(stored.0, self.now),
            None => {}
        }
        opened
    }

    #[inline(always)]
    pub(super) fn at(&self, opened: OpenKey) -> Option<Stored<'_>> {
        Some(Stored(self.database().table(opened.locator).at(opened.place?)))
    }

    /// Gives the key this value and deadline.
    #[inline]
    pub(super) fn put(
        &mut self,
        opened: OpenKey,
        key: &[u8],
        content: Content,
        deadline: Option<i64>,
    ) {
        if let Some(place) = opened.place {
            let database = self.database_mut();
            let entry = database.table_mut(opened.locator).at_mut(place);
            let before = entry.deadline_and_lead();
            if content.overwrite(entry, deadline) {
                return database.requeue(opened.locator, place, before);
            }
        }
        let entry = content.into_entry(key, deadline);
        entry.set_access(
            self.at(opened).map_or_else(|| self.access.initial(self.now), |old| old.0.access()),
        );
        self.put_entry(opened, entry);
    }

    /// Gives the key a value that comes from another key or table.
    pub(super) fn put_copy(&mut self, opened: OpenKey, entry: Entry) {
        self.reclassify(self.at(opened).and_then(SizeClass::of), SizeClass::of(Stored(&entry)));
        self.put_entry(opened, entry);
    }

    /// `entry` is new, and so has no lead.
    pub(super) fn put_entry(&mut self, OpenKey { locator, place }: OpenKey, entry: Entry) {
        entry.set_snapshot_bits(self.snapshots.snapshot_bits);
        let (seed, demands) = (self.seed, Stored(&entry).demands());
        let Some(place) = place else {
            self.notify(EventClass::NEW, "new", entry.key());
            self.change_demands(locator, Demands::NONE, demands);
            let database = self.database_mut();
            entry.deadline().into_iter().for_each(|it| database.deadlines.insert(locator.at(it)));
            return database.insert(seed, locator, entry);
        };
        let old = self.database_mut().table_mut(locator).replace(place, entry);
        self.database_mut().requeue(locator, place, old.deadline_and_lead());
        self.change_demands(locator, Stored(&old).demands(), demands);
        self.reclaimer.add_entry(old);
    }

    /// Takes the key out, if it exists.
    pub(super) fn take(&mut self, opened: OpenKey) -> Option<Entry> {
        let entry = self.database_mut().remove(opened.locator, opened.place?);
        self.reclassify(SizeClass::of(Stored(&entry)), None);
        self.database_mut().unqueue(opened.locator, entry.deadline_and_lead());
        self.change_demands(opened.locator, Stored(&entry).demands(), Demands::NONE);
        Some(entry)
    }

    /// Deletes the key, if it exists.
    pub(super) fn remove(&mut self, opened: OpenKey) -> bool {
        self.take(opened).map(|entry| self.reclaimer.add_entry(entry)).is_some()
    }

    /// Records that a command changed `key`. An empty `event` is not published.
    #[inline]
    pub(super) fn changed(&mut self, key: &[u8], class: EventClass, event: &'static str) {
        self.changes += 1;
        if self.access.by_modification {
            self.note_modification(key);
        }
        self.events.get_mut().push(self.selected, class | EventClass::CHANGE, event, key);
    }

    #[inline]
    pub(super) fn change_demands(&mut self, key: Locator, before: Demands, after: Demands) {
        if before != after {
            let database = self.database_mut();
            database.change_version(before.version, after.version);
            let queue = &mut database.part_deadlines;
            before.part_deadline.into_iter().for_each(|time| queue.remove(key.at(time)));
            after.part_deadline.into_iter().for_each(|time| queue.insert(key.at(time)));
        }
    }
}
