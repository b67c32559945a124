//! One numbered database: a table for each slot, and the deadlines of its keys.

use slotwise_collections::table::{Cursor, Place, Seed, Table};
use slotwise_collections::{Agenda, Appointment};
use slotwise_wire::slot::{Slot, SlotSet};

use super::stored::Entry;

const SLOT_MASK: u64 = Slot::COUNT as u64 - 1;
/// Tables are counted in groups, so that a random key can be found without visiting them all.
const GROUP: usize = SlotSet::GROUP;

/// Where a key belongs: its hash, with its slot in the low bits, which tables do not use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Locator(pub(super) u64);

impl Locator {
    #[inline]
    pub(super) fn new(hash: u64, slot: Slot) -> Locator {
        Locator(hash & !SLOT_MASK | slot.index() as u64)
    }

    /// The key's slot in a cluster; otherwise slot 0.
    #[inline]
    pub fn slot(self) -> Slot {
        Slot::new(self.table()).unwrap_or_default()
    }

    #[inline]
    fn table(self) -> usize {
        (self.0 & SLOT_MASK) as usize
    }

    pub(super) fn at(self, time: i64) -> Appointment {
        Appointment { time, locator: self.0 }
    }
}

/// A place in a walk over a whole database. Zero is the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KeyCursor {
    table: usize,
    within: Cursor,
}

impl KeyCursor {
    pub fn from_number(number: u64) -> KeyCursor {
        KeyCursor { table: (number >> Cursor::BITS) as usize, within: Cursor::from_number(number) }
    }

    /// A place in a slot's table, given as a fraction of 2^64 of its hash space.
    pub fn in_slot(slot: Slot, place: u64) -> KeyCursor {
        let within = Cursor::from_number(place >> (u64::BITS - Cursor::BITS));
        KeyCursor { table: slot.index(), within }
    }

    /// The inverse of [`Self::in_slot`].
    pub fn slot_and_place(self) -> (usize, u64) {
        (self.table, self.within.number() << (u64::BITS - Cursor::BITS))
    }

    pub fn number(self) -> u64 {
        (self.table as u64) << Cursor::BITS | self.within.number()
    }
}

pub(super) struct Database {
    /// Stays with the data through SWAPDB and FLUSHDB, so that a snapshot job can follow it.
    pub id: u64,
    tables: Vec<Table<Entry>>,
    group_lens: Vec<usize>,
    len: usize,
    /// The deadlines of keys.
    pub deadlines: Agenda,
    /// The earliest deadline within each value that has expiring parts.
    pub part_deadlines: Agenda,
}

impl Database {
    pub fn new(id: u64, tables: usize) -> Database {
        Database {
            id,
            tables: std::iter::repeat_with(Table::default).take(tables).collect(),
            group_lens: vec![0; tables.div_ceil(GROUP)],
            len: 0,
            deadlines: Agenda::default(),
            part_deadlines: Agenda::default(),
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn table(&self, locator: Locator) -> &Table<Entry> {
        &self.tables[locator.table()]
    }

    /// For changes to an entry that is there; adding and removing go through the database.
    #[inline]
    pub fn table_mut(&mut self, locator: Locator) -> &mut Table<Entry> {
        &mut self.tables[locator.table()]
    }

    pub fn slot_table(&self, slot: Slot) -> Option<&Table<Entry>> {
        self.tables.get(slot.index())
    }

    #[inline]
    pub fn insert(&mut self, seed: Seed, locator: Locator, entry: Entry) {
        self.len += 1;
        self.group_lens[locator.table() / GROUP] += 1;
        self.table_mut(locator).insert(seed, locator.0, entry);
    }

    pub fn remove(&mut self, locator: Locator, place: Place) -> Entry {
        self.len -= 1;
        self.group_lens[locator.table() / GROUP] -= 1;
        self.table_mut(locator).remove(place)
    }

    /// How many entries the slots of a set have.
    pub fn len_in(&self, slots: &SlotSet) -> usize {
        let in_group = |(group, &len): (usize, &usize)| match len {
            1.. if !slots.has_whole_group(group) => {
                slots.in_group(group).filter_map(|slot| self.slot_table(slot)).map(Table::len).sum()
            }
            len => len,
        };
        self.group_lens.iter().enumerate().map(in_group).sum()
    }

    /// The first slot of a set that has entries.
    pub fn first_filled(&self, slots: &SlotSet) -> Option<Slot> {
        let groups = (0..self.group_lens.len()).filter(|&group| self.group_lens[group] > 0);
        let is_filled = |&slot: &Slot| self.slot_table(slot).is_some_and(|it| !it.is_empty());
        groups.flat_map(|group| slots.in_group(group)).find(is_filled)
    }

    /// Visits about `count` entries outside `skipped`. Returns where to go on, or `None` at the end.
    pub fn scan<'a>(
        &'a self,
        seed: Seed,
        skipped: Option<&SlotSet>,
        mut cursor: KeyCursor,
        count: usize,
        mut visit: impl FnMut(&'a Entry),
    ) -> Option<KeyCursor> {
        let mut left = count.max(1);
        loop {
            let table = self.tables.get(cursor.table)?;
            if !table.is_empty() && !is_among(cursor.table, skipped) {
                if left == 0 {
                    return Some(cursor);
                }
                let next = table.scan(seed, cursor.within, left, |entry| {
                    left = left.saturating_sub(1);
                    visit(entry);
                });
                if let Some(within) = next {
                    return Some(KeyCursor { within, ..cursor });
                }
            }
            cursor = KeyCursor { table: cursor.table + 1, within: Cursor::default() };
        }
    }

    /// A table outside `skipped`, chosen in proportion to its keys.
    pub fn random_table(&self, skipped: Option<&SlotSet>) -> Option<&Table<Entry>> {
        let holds =
            |rank: &mut usize, len| rank.checked_sub(len).map(|rest| *rank = rest).is_none();
        let mut rank = fastrand::choice(0..self.len)?;
        let group = self.group_lens.iter().position(|&len| holds(&mut rank, len))?;
        let index = (group * GROUP..).find(|&index| holds(&mut rank, self.tables[index].len()))?;
        if !is_among(index, skipped) {
            return Some(&self.tables[index]);
        }
        let mut rank = fastrand::choice(0..self.len - self.len_in(skipped?))?;
        let rest = self.tables.iter().enumerate().filter(|&(index, _)| !is_among(index, skipped));
        rest.map(|(_, table)| table).find(|table| holds(&mut rank, table.len()))
    }

    /// The bytes of the tables and of the deadlines, without the entries.
    pub fn overhead(&self) -> (usize, usize) {
        let tables = self.tables.iter().map(Table::memory_usage).sum();
        (tables, self.deadlines.memory_usage() + self.part_deadlines.memory_usage())
    }

    pub fn table_at(&mut self, index: usize) -> Option<&mut Table<Entry>> {
        self.tables.get_mut(index)
    }

    /// Hands a bounded number of entries to `discard`. True once nothing is left.
    pub fn shed(&mut self, discard: impl FnMut(Entry)) -> bool {
        while self.tables.pop_if(|table| table.is_empty()).is_some() {}
        let Some(table) = self.tables.last_mut() else {
            return self.deadlines.shed() && self.part_deadlines.shed();
        };
        table.shed(discard);
        false
    }
}

fn is_among(table: usize, slots: Option<&SlotSet>) -> bool {
    slots.zip(Slot::new(table)).is_some_and(|(slots, slot)| slots.contains(slot))
}
