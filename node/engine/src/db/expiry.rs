//! Expiry: lazily when a command meets a key, and actively in the order of the deadlines.

use slotwise_collections::Deadline;
use smallvec::SmallVec;

use super::sizes::SizeClass;
use super::write_barrier::{Demands, OpenKey};
use super::{Db, EventClass, Locator, PREFETCH_BATCH, Stored};
use crate::value::ExpiredParts;

/// The most parts that one step of active expiry removes from a value.
const PARTS_PER_STEP: usize = 128;

/// What a passed deadline means to the running command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expiry {
    /// A primary deletes the key and tells its replicas.
    Delete,
    /// A replica, or a primary that must not write just now, treats it as missing.
    Hide,
    /// Replayed commands ran when the key was live, so it still is to them.
    Ignore,
}

impl Db {
    /// Whether the running command first ran elsewhere, or before a restart.
    pub fn is_replaying(&self) -> bool {
        self.expiry == Expiry::Ignore
    }

    /// Whether giving a key or field this deadline amounts to deleting it.
    pub fn is_past(&self, deadline: i64) -> bool {
        deadline <= self.now && self.expiry == Expiry::Delete
    }

    #[inline]
    pub(super) fn has_expired(&self, stored: Stored) -> bool {
        stored.deadline().is_some_and(|deadline| deadline < self.now)
    }

    /// Whether a read may see this key. If not, it is deleted once the command ends.
    #[inline]
    pub fn is_live(&self, stored: Stored) -> bool {
        if !self.has_expired(stored) {
            // Where parts are deleted, that has been done before the command.
            return self.expiry != Expiry::Hide || !stored.has_only_expired_parts(self.now);
        }
        if self.expiry == Expiry::Delete {
            self.found_expired.borrow_mut().push(stored.key().to_vec());
        }
        self.expiry == Expiry::Ignore
    }

    /// Deletes the keys that reads found expired. Needed after reads outside a `Call`.
    #[inline]
    pub fn delete_found_expired(&mut self) {
        if !self.found_expired.get_mut().is_empty() {
            self.delete_each_found_expired();
        }
    }

    #[cold]
    fn delete_each_found_expired(&mut self) {
        for key in self.found_expired.take() {
            let opened = self.open_stored(&key);
            if self.at(opened).is_some_and(|stored| self.has_expired(stored)) {
                self.expire(opened, &key);
            }
        }
    }

    pub(super) fn expire(&mut self, opened: OpenKey, key: &[u8]) {
        self.stats.expired_keys += 1;
        self.drop_key(opened, key, EventClass::EXPIRED, "expired");
    }

    /// Deletes a key on the node's own initiative.
    pub(super) fn drop_key(
        &mut self,
        opened: OpenKey,
        key: &[u8],
        class: EventClass,
        event: &'static str,
    ) {
        self.remove(opened);
        self.notify(class | EventClass::CHANGE, event, key);
        self.record_own(&[b"DEL", key]);
    }

    /// The earliest time after which [`Db::expire_next`] has work.
    pub fn next_deadline(&self) -> Option<i64> {
        let queues = self.databases.iter().flat_map(|db| [&db.deadlines, &db.part_deadlines]);
        queues.filter_map(|queue| queue.first()).map(|first| first.time).min()
    }

    /// Expires up to `limit` keys in each database, and some parts. False if nothing was due.
    pub fn expire_next(&mut self, limit: usize) -> bool {
        let mut worked = self.unpark(limit);
        for number in 0..self.databases.len() {
            worked |= self.within(number, |db| {
                db.prefetch_due();
                let keys = (0..limit).take_while(|_| db.expire_first_key()).count();
                db.expire_first_parts() || keys > 0
            });
        }
        worked
    }

    fn prefetch_due(&self) {
        let due = self.database().deadlines.earliest().take_while(|it| it.time < self.now);
        let lookups = due.take(PREFETCH_BATCH).map(|it| (Locator(it.locator), None));
        self.prefetch(&lookups.collect());
    }

    fn expire_first_key(&mut self) -> bool {
        let Some(due) = self.database().deadlines.first().filter(|first| first.time < self.now)
        else {
            return false;
        };
        if self.park(due, false) || self.end_lead(due) {
            return true;
        }
        let Some(stored) = self.find_by(due, Stored::deadline) else { return false };
        let key = SmallVec::<[u8; 128]>::from_slice(stored.key());
        let opened = self.open_stored(&key);
        self.expire(opened, &key);
        self.journal.commit();
        true
    }

    /// If the key that is queued for this time has a later deadline, queues it for that instead.
    pub(super) fn end_lead(&mut self, queued: Deadline) -> bool {
        let (locator, database) = (Locator(queued.locator), self.database());
        let is_early = |stored: Stored| {
            stored.queued_time() == Some(queued.time)
                && stored.deadline() != Some(queued.time)
                && self.locate(stored.key()) == locator
        };
        let place = database.table(locator).find_by(locator.0, |entry| is_early(Stored(entry)));
        place.map(|place| self.database_mut().end_lead(locator, place)).is_some()
    }

    fn expire_first_parts(&mut self) -> bool {
        let due = self.database().part_deadlines.first().filter(|first| first.time < self.now);
        if due.is_some_and(|due| self.park(due, true)) {
            return true;
        }
        let Some(stored) = due.and_then(|due| self.find_by(due, Stored::next_part_deadline)) else {
            return false;
        };
        let key = stored.key().to_vec();
        self.expire_parts(&key, PARTS_PER_STEP);
        self.journal.commit();
        true
    }

    /// The key for which a deadline was made.
    pub(super) fn find_by<'a>(
        &'a self,
        deadline: Deadline,
        time_of: impl Fn(Stored<'a>) -> Option<i64>,
    ) -> Option<Stored<'a>> {
        let table = self.database().table(Locator(deadline.locator));
        let place =
            table.find_by(deadline.locator, |entry| time_of(Stored(entry)) == Some(deadline.time));
        Some(Stored(table.at(place?)))
    }

    #[inline]
    pub(crate) fn has_parts_due(&self) -> bool {
        let first = self.database().part_deadlines.first();
        // Those of a slot that has just arrived are not back in the queue yet.
        (first.is_some_and(|first| first.time < self.now) || self.hidden.is_unparking())
            && self.expiry == Expiry::Delete
    }

    /// Runs before a command on `key`, so that on a primary no handler meets an expired part.
    pub(crate) fn expire_parts_of(&mut self, key: &[u8]) {
        self.expire_parts(key, usize::MAX);
    }

    fn expire_parts(&mut self, key: &[u8], limit: usize) {
        let opened = self.open_stored(key);
        let Some(shared) = self.at(opened).and_then(|stored| stored.0.share()) else { return };
        let mut value = shared.borrow_mut();
        if value.next_part_deadline().is_none_or(|due| due >= self.now) {
            return;
        }
        let (before, size_before) = (Demands::of_value(&value), SizeClass::of_value(&value));
        let parts = value.expire_parts(self.now, limit);
        self.change_demands(opened.locator, before, Demands::of_value(&value));
        self.reclassify(size_before, SizeClass::of_value(&value));
        let (emptied, class) = (value.is_empty(), value.value_type().event_class());
        drop(value);
        if let Some(ExpiredParts { command, event, names }) = parts {
            self.stats.expired_parts += names.len() as u64;
            self.note_subkeys(&names);
            let names = names.iter().map(Vec::as_slice);
            self.record_own(
                &[command.as_bytes(), key].into_iter().chain(names).collect::<Vec<_>>(),
            );
            self.notify(class | EventClass::CHANGE, event, key);
        }
        if emptied {
            self.remove(opened);
            self.notify(EventClass::GENERIC, "del", key);
        }
    }
}
