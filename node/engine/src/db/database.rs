//! One numbered database: a table for each slot, and the deadlines of its keys.

use slotwise_collections::table::{Cursor, Place, Seed, Table};
use slotwise_collections::{Deadline, DeadlineQueue};
use slotwise_wire::slot::{Slot, SlotSet};

use super::sizes::Histograms;
use super::stored::Entry;
use crate::rdb::Version;

const SLOT_MASK: u64 = Slot::COUNT as u64 - 1;
/// Tables are made and counted in groups, so that a nearly empty database is cheap to make, walk
/// and drop, and a random key can be found without visiting them all.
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

    pub(super) fn at(self, time: i64) -> Deadline {
        Deadline { time, locator: self.0 }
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
    /// The slot of all its keys, unless they are spread. Outside a cluster that is slot 0.
    pub home: Option<Slot>,
    groups: Vec<Group>,
    /// Stands for each table of a group that has never held a key.
    empty: Table<Entry>,
    len: usize,
    /// The keys that have deadlines. One whose deadline was put off may still be at an earlier
    /// time, its lead before, which makes renewing cheap.
    pub deadlines: DeadlineQueue,
    lead_sum: i64,
    /// The earliest deadline within each value that has expiring parts.
    pub part_deadlines: DeadlineQueue,
    /// How many values need each of [`Version::LATER`].
    later_versions: [usize; Version::LATER.len()],
    pub sizes: Histograms,
}

#[derive(Default)]
struct Group {
    len: usize,
    tables: Option<Box<[Table<Entry>; GROUP]>>,
}

impl Group {
    fn tables(&self) -> &[Table<Entry>] {
        self.tables.as_deref().map_or(&[], |tables| tables)
    }
}

#[cold]
fn new_tables() -> Box<[Table<Entry>; GROUP]> {
    Box::new(std::array::from_fn(|_| Table::default()))
}

impl Database {
    pub fn new(id: u64, home: Option<Slot>) -> Database {
        let tables = home.map_or(Slot::COUNT, |home| home.index() + 1);
        Database {
            id,
            home,
            groups: std::iter::repeat_with(Group::default).take(tables.div_ceil(GROUP)).collect(),
            empty: Table::default(),
            len: 0,
            deadlines: DeadlineQueue::default(),
            lead_sum: 0,
            part_deadlines: DeadlineQueue::default(),
            later_versions: Default::default(),
            sizes: Histograms::default(),
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The lowest RDB version that holds all its values.
    pub fn rdb_version(&self) -> Version {
        let mut counts = Version::LATER.into_iter().zip(self.later_versions);
        counts.rfind(|&(_, count)| count > 0).map_or(Version::Plain, |(version, _)| version)
    }

    /// Notes that a key's value needs another version. No value counts as a plain one.
    #[inline]
    pub fn change_version(&mut self, before: Version, after: Version) {
        if before != after {
            for (version, count) in Version::LATER.into_iter().zip(&mut self.later_versions) {
                *count = *count + usize::from(version == after) - usize::from(version == before);
            }
        }
    }

    pub fn mean_deadline(&self) -> Option<i64> {
        let sum = self.deadlines.time_sum() + i128::from(self.lead_sum);
        sum.checked_div(self.deadlines.len() as i128).map(|mean| mean as i64)
    }

    /// Brings the queue in line with an entry whose deadline has just been written. `before` is
    /// what [`Entry::deadline_and_lead`] gave for its key.
    #[inline]
    pub fn requeue(&mut self, locator: Locator, place: Place, before: Option<(i64, i64)>) {
        let entry = self.table_mut(locator).at_mut(place);
        let after = entry.deadline();
        if let Some(((old, old_lead), new)) = before.zip(after)
            && let lead = new - (old - old_lead)
            && entry.set_lead(lead)
        {
            self.lead_sum += lead - old_lead;
        } else {
            self.unqueue(locator, before);
            after.into_iter().for_each(|time| self.deadlines.insert(locator.at(time)));
        }
    }

    #[inline]
    pub fn unqueue(&mut self, locator: Locator, deadline_and_lead: Option<(i64, i64)>) {
        if let Some((deadline, lead)) = deadline_and_lead {
            self.deadlines.remove(locator.at(deadline - lead));
            self.lead_sum -= lead;
        }
    }

    /// Moves an entry that has a lead to its deadline's place in the queue.
    pub fn end_lead(&mut self, locator: Locator, place: Place) {
        let entry = self.table_mut(locator).at_mut(place);
        let before = entry.deadline_and_lead();
        entry.set_lead(0);
        self.unqueue(locator, before);
        self.requeue(locator, place, None);
    }

    #[inline]
    pub fn slot_of(&self, key: &[u8]) -> Slot {
        self.home.unwrap_or_else(|| Slot::of(key))
    }

    #[inline]
    pub fn table(&self, locator: Locator) -> &Table<Entry> {
        self.table_at(locator.table())
    }

    #[inline]
    fn table_at(&self, index: usize) -> &Table<Entry> {
        let tables = self.groups.get(index / GROUP).and_then(|group| group.tables.as_deref());
        tables.map_or(&self.empty, |tables| &tables[index % GROUP])
    }

    /// The tables that have entries, from the one with this index on.
    fn filled_tables(&self, from: usize) -> impl Iterator<Item = (usize, &Table<Entry>)> {
        let groups = self.groups.iter().enumerate().skip(from / GROUP);
        let tables = groups.filter(|(_, group)| group.len > 0).flat_map(move |(number, group)| {
            let first = from.max(number * GROUP);
            (first..).zip(&group.tables()[first % GROUP..])
        });
        tables.filter(|(_, table)| !table.is_empty())
    }

    /// For changes to an entry that is there; adding and removing go through the database.
    #[inline]
    pub fn table_mut(&mut self, locator: Locator) -> &mut Table<Entry> {
        let group = &mut self.groups[locator.table() / GROUP];
        &mut group.tables.get_or_insert_with(new_tables)[locator.table() % GROUP]
    }

    pub fn slot_table(&self, slot: Slot) -> Option<&Table<Entry>> {
        (slot.index() / GROUP < self.groups.len()).then(|| self.table_at(slot.index()))
    }

    #[inline]
    pub fn insert(&mut self, seed: Seed, locator: Locator, entry: Entry) {
        self.len += 1;
        self.groups[locator.table() / GROUP].len += 1;
        self.table_mut(locator).insert(seed, locator.0, entry);
    }

    pub fn remove(&mut self, locator: Locator, place: Place) -> Entry {
        self.len -= 1;
        self.groups[locator.table() / GROUP].len -= 1;
        self.table_mut(locator).remove(place)
    }

    /// How many entries the slots of a set have.
    pub fn len_in(&self, slots: &SlotSet) -> usize {
        if let Some(home) = self.home {
            return if slots.contains(home) { self.len } else { 0 };
        }
        let in_group = |(group, &Group { len, .. }): (usize, &Group)| match len {
            1.. if !slots.has_whole_group(group) => {
                slots.in_group(group).filter_map(|slot| self.slot_table(slot)).map(Table::len).sum()
            }
            len => len,
        };
        self.groups.iter().enumerate().map(in_group).sum()
    }

    /// The first slot of a set that has entries.
    pub fn first_filled(&self, slots: &SlotSet) -> Option<Slot> {
        let groups = (0..self.groups.len()).filter(|&group| self.groups[group].len > 0);
        let is_filled = |&slot: &Slot| self.slot_table(slot).is_some_and(|it| !it.is_empty());
        groups.flat_map(|group| slots.in_group(group)).find(is_filled)
    }

    /// Visits about `count` entries outside `skipped`. Returns where to go on, or `None` at the end.
    pub fn scan<'a>(
        &'a self,
        seed: Seed,
        skipped: Option<&SlotSet>,
        cursor: KeyCursor,
        count: usize,
        mut visit: impl FnMut(&'a Entry),
    ) -> Option<KeyCursor> {
        let mut left = count.max(1);
        for (index, table) in self.filled_tables(cursor.table) {
            if is_among(index, skipped) {
                continue;
            }
            let from = if index == cursor.table { cursor.within } else { Cursor::default() };
            let next = match left {
                0 => Some(from),
                _ => table.scan(seed, from, left, |entry| {
                    left = left.saturating_sub(1);
                    visit(entry);
                }),
            };
            if let Some(within) = next {
                return Some(KeyCursor { table: index, within });
            }
        }
        None
    }

    /// A table outside `skipped`, chosen in proportion to its keys.
    pub fn random_table(&self, skipped: Option<&SlotSet>) -> Option<&Table<Entry>> {
        let holds =
            |rank: &mut usize, len| rank.checked_sub(len).map(|rest| *rank = rest).is_none();
        let mut rank = fastrand::choice(0..self.len)?;
        let group = self.groups.iter().position(|group| holds(&mut rank, group.len))?;
        let mut tables = (group * GROUP..).zip(self.groups[group].tables());
        let (index, table) = tables.find(|(_, table)| holds(&mut rank, table.len()))?;
        if !is_among(index, skipped) {
            return Some(table);
        }
        let mut rank = fastrand::choice(0..self.len - self.len_in(skipped?))?;
        let rest = self.filled_tables(0).filter(|&(index, _)| !is_among(index, skipped));
        rest.map(|(_, table)| table).find(|table| holds(&mut rank, table.len()))
    }

    /// The bytes of the tables and of the deadlines, without the entries.
    pub fn overhead(&self) -> (usize, usize) {
        let tables = self.groups.iter().flat_map(Group::tables).map(Table::memory_usage).sum();
        (tables, self.deadlines.memory_usage() + self.part_deadlines.memory_usage())
    }

    /// The first table with entries from this index on, for changes to those that are there.
    pub fn filled_table_from(&mut self, from: usize) -> Option<(usize, &mut Table<Entry>)> {
        let (index, _) = self.filled_tables(from).next()?;
        Some((index, self.table_mut(Locator(index as u64))))
    }

    /// Hands a bounded number of entries to `discard`. True once nothing is left.
    pub fn free_step(&mut self, discard: impl FnMut(Entry)) -> bool {
        let is_spent = |group: &mut Group| group.tables().iter().all(Table::is_empty);
        while self.groups.pop_if(is_spent).is_some() {}
        let tables = self.groups.last_mut().and_then(|group| group.tables.as_deref_mut());
        let Some(table) = tables.and_then(|tables| tables.iter_mut().find(|it| !it.is_empty()))
        else {
            return self.deadlines.free_step() && self.part_deadlines.free_step();
        };
        table.free_step(discard);
        false
    }
}

fn is_among(table: usize, slots: Option<&SlotSet>) -> bool {
    slots.zip(Slot::new(table)).is_some_and(|(slots, slot)| slots.contains(slot))
}
