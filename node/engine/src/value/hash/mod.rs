//! Hashes: a listpack while small, a table beyond that. A field may have a deadline.
//!
//! Nothing here reads a clock: a field is there until someone removes it.

mod data_type;
mod rdb;

use std::collections::BTreeSet;

use slotwise_collections::listpack::{self, Text};
use slotwise_collections::{Dict, Element, Listpack, Record};

use super::pieces::is_large;
use super::sample::Population;
use crate::Limits;
use crate::limits::MAX_PACKED_BYTES;

/// The latest deadline that a field can have.
pub const MAX_DEADLINE: i64 = (1 << 46) - 1;

#[derive(Clone)]
pub enum Hash {
    /// Each name, then its value.
    Packed(Listpack),
    /// Each name, value and deadline, the soonest first; then those without one, which have 0.
    Expiring(Listpack),
    Table(Box<FieldTable>),
}

impl Default for Hash {
    fn default() -> Self {
        Hash::Packed(Listpack::new())
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Field<'a> {
    pub name: Text<'a>,
    pub value: Text<'a>,
    /// In Unix milliseconds.
    pub deadline: Option<i64>,
}

impl<'a> Field<'a> {
    /// Reads a record of a [`FieldTable`].
    pub fn of(record: &'a Record) -> Field<'a> {
        let (name, stored) = (record.key(), record.value());
        let (deadline, value) = match stored[1..].split_first_chunk() {
            Some((deadline, value)) if stored[0] == 1 => {
                (Some(i64::from_le_bytes(*deadline)), value)
            }
            _ => (None, &stored[1..]),
        };
        Field { name: Text::Borrowed(name), value: Text::Borrowed(value), deadline }
    }

    pub fn lives_at(&self, time: i64) -> bool {
        self.deadline.is_none_or(|deadline| deadline >= time)
    }

    fn next_packed(elements: &mut listpack::Iter<'a>, stride: usize) -> Option<Field<'a>> {
        let (name, value) = elements.next_pair()?;
        let deadline = if stride == 3 { elements.next()?.as_int()? } else { 0 };
        let deadline = (deadline != 0).then_some(deadline);
        Some(Field { name: name.text(), value: value.text(), deadline })
    }
}

#[derive(Clone, Default)]
pub struct FieldTable {
    /// A record's value is a byte that says whether a deadline follows, and then the field's value.
    pub records: Dict,
    deadlines: BTreeSet<(i64, Box<[u8]>)>,
}

impl FieldTable {
    fn insert(&mut self, name: &[u8], value: &[u8], deadline: Option<i64>) -> bool {
        let mut flagged = [1; 9];
        flagged[1..].copy_from_slice(&deadline.unwrap_or(0).to_le_bytes());
        let head = if deadline.is_some() { &flagged[..] } else { &[0] };
        let old = self.records.insert(Record::joined(name, head, value));
        let is_new = old.map(|old| self.forget_deadline(&old)).is_none();
        self.deadlines.extend(deadline.map(|deadline| (deadline, name.into())));
        is_new
    }

    fn forget_deadline(&mut self, record: &Record) {
        if let Some(deadline) = Field::of(record).deadline {
            self.deadlines.remove(&(deadline, record.key().into()));
        }
    }
}

impl Hash {
    /// Takes a listpack of distinct names, each followed by its value.
    pub fn from_listpack(listpack: Listpack, limits: &Limits) -> Hash {
        let fits = listpack.len() / 2 <= limits.hash_max_listpack_entries
            && listpack.end() <= MAX_PACKED_BYTES;
        let hash = Hash::Packed(listpack);
        if fits { hash } else { Hash::Table(hash.to_table()) }
    }

    pub fn len(&self) -> usize {
        match self {
            Hash::Packed(listpack) => listpack.len() / 2,
            Hash::Expiring(listpack) => listpack.len() / 3,
            Hash::Table(table) => table.records.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The elements that each field takes in a listpack.
    fn stride(&self) -> usize {
        if matches!(self, Hash::Expiring(_)) { 3 } else { 2 }
    }

    #[inline]
    pub fn get(&self, name: &[u8]) -> Option<Field<'_>> {
        match self {
            Hash::Packed(listpack) | Hash::Expiring(listpack) => {
                let offset = listpack.find(name, self.stride())?;
                Field::next_packed(&mut listpack.iter_from(offset), self.stride())
            }
            Hash::Table(table) => table.records.get(name).map(Field::of),
        }
    }

    pub fn iter(&self) -> Box<dyn Iterator<Item = Field<'_>> + '_> {
        match self {
            Hash::Packed(listpack) | Hash::Expiring(listpack) => {
                let (mut elements, stride) = (listpack.iter(), self.stride());
                Box::new(std::iter::from_fn(move || Field::next_packed(&mut elements, stride)))
            }
            Hash::Table(table) => Box::new(table.records.iter().map(Field::of)),
        }
    }

    /// Visits some fields and returns the next cursor. A small hash is visited whole.
    pub fn scan(&self, cursor: u64, count: usize, mut visit: impl FnMut(Field)) -> u64 {
        if let Hash::Table(table) = self {
            return table.records.scan(cursor, count, |record| visit(Field::of(record)));
        }
        self.iter().for_each(visit);
        0
    }

    /// Sets a field's value and deadline, and returns whether the field is new.
    pub fn insert(
        &mut self,
        name: &[u8],
        value: &[u8],
        deadline: Option<i64>,
        limits: &Limits,
    ) -> bool {
        match self {
            Hash::Table(_) => {}
            Hash::Packed(listpack) | Hash::Expiring(listpack)
                if name.len().max(value.len()) > limits.hash_max_listpack_value
                    || listpack.end() + name.len() + value.len() > MAX_PACKED_BYTES =>
            {
                *self = Hash::Table(self.to_table());
            }
            Hash::Packed(pairs) if deadline.is_some() => {
                let (mut elements, none) = (pairs.iter(), Element::Int(0));
                let pairs = std::iter::from_fn(|| elements.next_pair());
                *self =
                    Hash::Expiring(pairs.flat_map(|(name, value)| [name, value, none]).collect());
            }
            _ => {}
        }
        let is_new = match self {
            Hash::Table(table) => return table.insert(name, value, deadline),
            Hash::Packed(listpack) => insert_pair(listpack, name, value),
            Hash::Expiring(listpack) => insert_triple(listpack, name, value, deadline),
        };
        if self.len() > limits.hash_max_listpack_entries {
            *self = Hash::Table(self.to_table());
        }
        is_new
    }

    /// Returns whether the field was there.
    pub fn remove(&mut self, name: &[u8]) -> bool {
        let stride = self.stride();
        match self {
            Hash::Packed(listpack) | Hash::Expiring(listpack) => {
                listpack.find(name, stride).map(|offset| listpack.remove(offset, stride)).is_some()
            }
            Hash::Table(table) => {
                table.records.remove(name).map(|old| table.forget_deadline(&old)).is_some()
            }
        }
    }

    /// The fields that have a deadline, the soonest first.
    fn by_deadline(&self) -> impl Iterator<Item = (i64, Text<'_>)> {
        let (mut packed, table) = match self {
            Hash::Packed(_) => Default::default(),
            Hash::Expiring(listpack) => (listpack.iter(), Default::default()),
            Hash::Table(table) => (Default::default(), table.deadlines.iter()),
        };
        std::iter::from_fn(move || Field::next_packed(&mut packed, 3))
            .map_while(|field| Some((field.deadline?, field.name)))
            .chain(table.map(|(deadline, name)| (*deadline, Text::Borrowed(name))))
    }

    /// The names of the fields whose deadline is before `now`.
    pub fn expired(&self, now: i64) -> impl Iterator<Item = Text<'_>> {
        self.by_deadline().map_while(move |(deadline, name)| (deadline < now).then_some(name))
    }

    pub fn next_deadline(&self) -> Option<i64> {
        self.by_deadline().next().map(|(deadline, _)| deadline)
    }

    /// Its table, if that is too large to be written whole.
    fn large_table(&mut self) -> Option<&mut Dict> {
        let Hash::Table(table) = self else { return None };
        is_large(&table.records).then_some(&mut table.records)
    }

    fn to_table(&self) -> Box<FieldTable> {
        let mut table = Box::<FieldTable>::default();
        for field in self.iter() {
            table.insert(&field.name, &field.value, field.deadline);
        }
        table
    }
}

fn insert_pair(listpack: &mut Listpack, name: &[u8], value: &[u8]) -> bool {
    let Some(offset) = listpack.find(name, 2) else {
        listpack.push(name);
        listpack.push(value);
        return true;
    };
    listpack.replace(listpack.skip(offset, 1), value);
    false
}

fn insert_triple(
    listpack: &mut Listpack,
    name: &[u8],
    value: &[u8],
    deadline: Option<i64>,
) -> bool {
    let old = listpack.find(name, 3);
    let stored = Element::Int(deadline.unwrap_or(0));
    if let Some(offset) = old {
        if listpack.get(listpack.skip(offset, 2)) == Some(stored) {
            listpack.replace(listpack.skip(offset, 1), value);
            return false;
        }
        listpack.remove(offset, 3);
    }
    let (mut elements, mut offset) = (listpack.iter(), listpack.end());
    if let Some(deadline) = deadline {
        offset = 0;
        while Field::next_packed(&mut elements, 3)
            .is_some_and(|field| field.deadline.is_some_and(|other| other < deadline))
        {
            offset = elements.offset();
        }
    }
    for element in [name.into(), value.into(), stored] {
        offset = listpack.insert(offset, element);
    }
    old.is_none()
}

impl<'a> Population for &'a Hash {
    type Item = Field<'a>;

    fn size(self) -> usize {
        self.len()
    }

    fn all(self) -> Vec<Field<'a>> {
        self.iter().collect()
    }

    fn draw(self) -> Option<(usize, Field<'a>)> {
        let Hash::Table(table) = self else { return None };
        table.records.random().map(|record| (record.key().as_ptr().addr(), Field::of(record)))
    }
}
