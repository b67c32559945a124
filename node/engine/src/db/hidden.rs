//! Keys in slots that belong to another shard: those that are arriving, and those left behind.
//!
//! They lie in the ordinary tables, so replication and persistence carry them and revealing them
//! costs nothing. But nothing counts, lists, expires or evicts them.

use std::collections::VecDeque;

use slotwise_collections::{Deadline, DeadlineQueue};
use slotwise_wire::slot::{Slot, SlotSet};

use super::{Db, Locator, Stored};

/// How many keys one step of a purge deletes.
const PURGE_STEP: usize = 64;

#[derive(Default)]
pub(super) struct Hidden {
    slots: Option<SlotSet>,
    /// Deadlines of hidden keys, taken out of the way of those after them.
    parked: VecDeque<Parked>,
    /// How many of those are to go back, since their slots may have been revealed.
    to_unpark: usize,
}

struct Parked {
    database: usize,
    deadline: Deadline,
    of_part: bool,
}

impl Hidden {
    #[inline]
    pub(super) fn is_unparking(&self) -> bool {
        self.to_unpark > 0
    }
}

impl Db {
    /// Hides these slots and no others.
    pub fn hide(&mut self, slots: SlotSet) {
        let slots = Some(slots).filter(|slots| slots.iter().next().is_some());
        if self.hidden.slots != slots {
            (self.hidden.slots, self.hidden.to_unpark) = (slots, self.hidden.parked.len());
        }
    }

    #[inline]
    pub fn hidden_slots(&self) -> Option<&SlotSet> {
        self.hidden.slots.as_ref()
    }

    #[inline]
    pub fn is_hidden(&self, slot: Slot) -> bool {
        self.hidden_slots().is_some_and(|slots| slots.contains(slot))
    }

    pub fn hidden_count(&self, database: usize) -> usize {
        let database = &self.databases[database];
        self.hidden_slots().filter(|_| database.len() > 0).map_or(0, |slots| database.len_in(slots))
    }

    /// In all databases.
    pub fn count_in_slots(&self, slots: &SlotSet) -> usize {
        self.databases.iter().filter(|it| it.len() > 0).map(|it| it.len_in(slots)).sum()
    }

    /// Deletes a few keys of these slots. False if they have none.
    pub fn purge(&mut self, slots: &SlotSet) -> bool {
        (0..self.databases.len()).any(|number| self.within(number, |db| db.purge_selected(slots)))
    }

    fn purge_selected(&mut self, slots: &SlotSet) -> bool {
        let Some(slot) = self.database().first_filled(slots) else { return false };
        let keys = self.keys_in_slot(self.selected, slot).take(PURGE_STEP);
        let keys = keys.map(|stored| stored.key().to_vec());
        let command: Vec<_> = [b"UNLINK".to_vec()].into_iter().chain(keys).collect();
        for key in &command[1..] {
            let opened = self.open_stored(key);
            self.remove(opened);
            self.changed(key, super::EventClass::empty(), "");
        }
        self.record_own(&command);
        self.journal.commit();
        true
    }

    /// Sets a deadline aside if its key is hidden, and says whether it did.
    #[inline]
    pub(super) fn park(&mut self, deadline: Deadline, of_part: bool) -> bool {
        let is_hidden = self.is_hidden(Locator(deadline.locator).slot());
        if is_hidden {
            self.deadline_queue(of_part).remove(deadline);
            self.hidden.parked.push_back(Parked { database: self.selected, deadline, of_part });
        }
        is_hidden
    }

    /// Puts back up to `limit` deadlines, of those that still hold. False if there were none.
    pub(super) fn unpark(&mut self, limit: usize) -> bool {
        let count = limit.min(self.hidden.to_unpark);
        self.hidden.to_unpark -= count;
        for parked in self.hidden.parked.drain(..count).collect::<Vec<_>>() {
            self.within(parked.database, |db| db.put_back(parked.deadline, parked.of_part));
        }
        count > 0
    }

    fn put_back(&mut self, deadline: Deadline, of_part: bool) {
        // A neighbour with the same deadline must not pass for a key that has gone: a
        // deadline without a key would hold up all those after it.
        let time_of = |stored: Stored| {
            let time = if of_part { stored.next_part_deadline() } else { stored.queued_time() };
            time.filter(|_| self.locate(stored.key()) == Locator(deadline.locator))
        };
        if self.find_by(deadline, time_of).is_some() {
            // The key may have been given the same deadline again meanwhile.
            self.deadline_queue(of_part).remove(deadline);
            self.deadline_queue(of_part).insert(deadline);
        }
    }

    fn deadline_queue(&mut self, of_parts: bool) -> &mut DeadlineQueue {
        let database = self.database_mut();
        if of_parts { &mut database.part_deadlines } else { &mut database.deadlines }
    }
}
