//! Which slot a key lies in, which depends on whether its database is spread or whole.

use std::mem;

use slotwise_wire::database::Databases;
use slotwise_wire::slot::Slot;

use super::write_barrier::OpenKey;
use super::{Db, KeyCursor, Locator, Stored};

impl Db {
    /// The slot of a key in the selected database.
    #[inline]
    pub fn slot_of(&self, key: &[u8]) -> Slot {
        self.database().slot_of(key)
    }

    #[inline]
    pub fn slot_in(&self, database: usize, key: &[u8]) -> Slot {
        self.databases[database].slot_of(key)
    }

    /// The slot that has all keys of a database, unless it is spread.
    pub fn home(&self, database: usize) -> Option<Slot> {
        self.databases[database].home
    }

    /// Gives each database of a cluster its kind.
    ///
    /// Only an empty database changes its kind, but a node that hears of that late may have keys
    /// in it: older ones from its disk, or newer ones from its primary. They go to their new slots.
    pub fn lay_out(&mut self, layout: Databases) {
        for number in 0..self.databases.len() {
            let home = layout.home(number);
            if self.databases[number].home == home {
                continue;
            }
            let empty = self.new_database(home);
            let old = mem::replace(&mut self.databases[number], empty);
            self.note_loss_of(&old);
            self.within(number, |db| {
                old.scan(db.seed, None, KeyCursor::default(), usize::MAX, |entry| {
                    let key = entry.key();
                    // A snapshot may still need the old value as it is.
                    let copy = Stored(entry).duplicate(key);
                    copy.set_access(entry.access());
                    db.put_copy(OpenKey { locator: db.locate(key), place: None }, copy);
                });
            });
            self.discard_database(old);
        }
    }

    /// Whether a database has a live key of this name. It is no use of the key.
    pub fn has_key(&self, database: usize, key: &[u8]) -> bool {
        let locator = Locator::new(self.seed.hash(key), self.slot_in(database, key));
        let table = self.databases[database].table(locator);
        table.find(locator.0, key).is_some_and(|place| !self.has_expired(Stored(table.at(place))))
    }

    /// The keys of a slot in one database, expired ones that still await deletion included.
    pub fn keys_in_slot(&self, database: usize, slot: Slot) -> impl Iterator<Item = Stored<'_>> {
        let table = self.databases[database].slot_table(slot);
        table.into_iter().flat_map(|table| table.iter()).map(Stored)
    }

    pub fn count_in_slot(&self, database: usize, slot: Slot) -> usize {
        self.databases[database].slot_table(slot).map_or(0, |table| table.len())
    }

    /// The databases that have keys in a slot, and how many.
    pub fn databases_in_slot(&self, slot: Slot) -> impl Iterator<Item = (usize, usize)> {
        let filled = (0..self.databases.len()).filter(|&number| self.databases[number].len() > 0);
        filled.map(move |number| (number, self.count_in_slot(number, slot))).filter(|it| it.1 > 0)
    }

    /// In all databases.
    pub fn total_in_slot(&self, slot: Slot) -> usize {
        self.databases_in_slot(slot).map(|(_, keys)| keys).sum()
    }
}
