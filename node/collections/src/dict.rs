//! The members of a large hash, set or sorted set, with point-in-time views for snapshots.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use crate::Record;
use crate::table::{Cursor, Place, Seed, Table};

/// A hash table of records.
#[derive(Default)]
pub struct Dict {
    table: Table<Record>,
    seed: Seed,
    views: Vec<Weak<RefCell<Unread>>>,
}

/// The records of a [`Dict`] as they were when it was frozen. The dictionary goes on changing, and
/// sets aside a copy of any record that it alters before the view has read it.
pub struct View(Rc<RefCell<Unread>>);

struct Unread {
    /// `None` once the table has been read to its end.
    cursor: Option<Cursor>,
    /// Former records, to be read before any more of the table.
    set_aside: Vec<Record>,
    /// Keys ahead of the cursor whose present records do not belong in the view.
    newer: Table<Record>,
    seed: Seed,
}

impl Dict {
    #[inline]
    pub fn len(&self) -> usize {
        self.table.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    #[inline]
    pub fn get(&self, key: &[u8]) -> Option<&Record> {
        self.table.find(self.seed.hash(key), key).map(|place| self.table.at(place))
    }

    /// For changing a value in place. To swap the record for another, use [`Dict::insert`].
    #[inline]
    pub(crate) fn get_mut(&mut self, key: &[u8]) -> Option<&mut Record> {
        let hash = self.seed.hash(key);
        let place = self.table.find(hash, key)?;
        self.before_change(hash, key, Some(place));
        Some(self.table.at_mut(place))
    }

    /// For changing a value without changing its length.
    #[inline]
    pub fn value_mut(&mut self, key: &[u8]) -> Option<&mut [u8]> {
        self.get_mut(key).map(Record::value_mut)
    }

    /// Adds a record, and returns the one with the same key that it replaces.
    pub fn insert(&mut self, record: Record) -> Option<Record> {
        let hash = self.seed.hash(record.key());
        let place = self.table.find(hash, record.key());
        self.before_change(hash, record.key(), place);
        if let Some(place) = place {
            return Some(self.table.replace(place, record));
        }
        self.table.insert(self.seed, hash, record);
        None
    }

    pub fn remove(&mut self, key: &[u8]) -> Option<Record> {
        let hash = self.seed.hash(key);
        let place = self.table.find(hash, key)?;
        self.before_change(hash, key, Some(place));
        Some(self.table.remove(place))
    }

    /// The first step of a look-up of `key`, to be taken for a whole batch before the second.
    #[inline]
    pub fn prefetch_bucket(&self, key: &[u8]) -> u64 {
        let hash = self.seed.hash(key);
        self.table.prefetch_bucket(hash);
        hash
    }

    /// The second step, given what the first returned.
    #[inline]
    pub fn prefetch_record(&self, hash: u64) {
        self.table.prefetch_item(hash);
    }

    pub fn iter(&self) -> impl Iterator<Item = &Record> {
        self.table.iter()
    }

    /// Visits about `count` records. As with SCAN, the cursor is zero at the start and at the end.
    pub fn scan<'a>(&'a self, cursor: u64, count: usize, visit: impl FnMut(&'a Record)) -> u64 {
        let next = self.table.scan(self.seed, Cursor::from_number(cursor), count, visit);
        next.map_or(0, Cursor::number)
    }

    pub fn random(&self) -> Option<&Record> {
        self.table.random()
    }

    /// The bytes taken, with the records' share estimated from the first thousand.
    pub fn memory_usage(&self) -> usize {
        let sample = self.len().clamp(1, 1000);
        let sampled: usize = self.iter().take(sample).map(Record::memory_usage).sum();
        self.table.memory_usage() + sampled * self.len() / sample
    }

    /// Frees a bounded piece of a dictionary that is no longer wanted. True once nothing is left.
    pub fn free_step(&mut self) -> bool {
        self.table.free_step(drop)
    }

    pub fn freeze(&mut self) -> View {
        let cursor = Some(Cursor::default());
        let unread = Rc::new(RefCell::new(Unread {
            cursor,
            set_aside: vec![],
            newer: Table::default(),
            seed: Seed::default(),
        }));
        self.views.push(Rc::downgrade(&unread));
        View(unread)
    }

    #[inline]
    fn before_change(&mut self, hash: u64, key: &[u8], place: Option<Place>) {
        if !self.views.is_empty() {
            self.preserve(hash, key, place);
        }
    }

    #[cold]
    fn preserve(&mut self, hash: u64, key: &[u8], place: Option<Place>) {
        self.views.retain(|view| {
            let Some(view) = view.upgrade() else { return false };
            let mut unread = view.borrow_mut();
            let ahead = unread.cursor.is_some_and(|cursor| cursor.precedes(hash));
            let seed = unread.seed;
            if ahead && unread.newer.find(seed.hash(key), key).is_none() {
                unread.set_aside.extend(place.map(|place| self.table.at(place).clone()));
                unread.newer.insert(seed, seed.hash(key), Record::new(key, &[]));
            }
            true
        });
    }
}

impl Clone for Dict {
    fn clone(&self) -> Dict {
        let mut copy = Dict::default();
        for record in self.iter() {
            copy.insert(record.clone());
        }
        copy
    }
}

impl View {
    /// Visits about `count` more records of the view that `dict` gave. True once all were visited.
    pub fn read(&mut self, dict: &Dict, count: usize, mut visit: impl FnMut(&Record)) -> bool {
        let Unread { cursor, set_aside, newer, seed } = &mut *self.0.borrow_mut();
        let kept = set_aside.len().saturating_sub(count);
        set_aside.drain(kept..).for_each(|record| visit(&record));
        let Some(from) = *cursor else { return set_aside.is_empty() && newer.free_step(drop) };
        *cursor = dict.table.scan(dict.seed, from, count, |record| {
            let key = record.key();
            match (!newer.is_empty()).then(|| newer.find(seed.hash(key), key)) {
                Some(Some(place)) => drop(newer.remove(place)),
                _ => visit(record),
            }
        });
        false
    }
}
