//! Hashes: packed while small, a table beyond that. A field may have a deadline.
//!
//! Nothing here reads a clock: a field is there until someone removes it.

mod data_type;
mod rdb;

use std::collections::BTreeSet;

use either::{Left, Right};
use slotwise_collections::listpack::{self, Text};
use slotwise_collections::{Dict, Element, Listpack, PackedMap, Record};

use super::pieces::is_large;
use super::sample::Population;
use crate::Limits;
use crate::limits::MAX_PACKED_BYTES;

/// The latest deadline that a field can have.
pub const MAX_DEADLINE: i64 = (1 << 46) - 1;

#[derive(Clone)]
pub enum Hash {
    Packed(PackedMap),
    /// Each name, value and deadline, the soonest first; then those without one, which have 0.
    Expiring(Listpack),
    Table(Box<FieldTable>),
}

impl Default for Hash {
    fn default() -> Self {
        Hash::Packed(PackedMap::default())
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
    #[inline]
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

    #[inline]
    fn lasting(name: Text<'a>, value: Element<'a>) -> Field<'a> {
        Field { name, value: value.text(), deadline: None }
    }

    fn next_triple(elements: &mut listpack::Iter<'a>) -> Option<Field<'a>> {
        let (name, value) = elements.next_pair()?;
        let deadline = Some(elements.next()?.as_int()?).filter(|&deadline| deadline != 0);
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
        if deadline.is_none()
            && let Some([0, old @ ..]) = self.records.value_mut(name)
            && old.len() == value.len()
        {
            old.copy_from_slice(value);
            return false;
        }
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
        let mut elements = listpack.iter();
        let pairs = std::iter::from_fn(|| elements.next_pair());
        if !fits {
            return Hash::Table(table_of(
                pairs.map(|(name, value)| Field::lasting(name.text(), value)),
            ));
        }
        let mut map = PackedMap::with_room_for(&listpack);
        pairs.for_each(|(name, value)| map.push(&name.text(), value));
        Hash::Packed(map)
    }

    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Hash::Packed(map) => map.len(),
            Hash::Expiring(listpack) => listpack.len() / 3,
            Hash::Table(table) => table.records.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get<'a>(&'a self, name: &'a [u8]) -> Option<Field<'a>> {
        match self {
            Hash::Packed(map) => Some(Field::lasting(Text::Borrowed(name), map.find(name)?.1)),
            Hash::Expiring(listpack) => {
                Field::next_triple(&mut listpack.iter_from(listpack.find(name, 3)?))
            }
            Hash::Table(table) => table.records.get(name).map(Field::of),
        }
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Field<'_>> {
        match self {
            Hash::Packed(map) => {
                Left(map.iter().map(|(name, value)| Field::lasting(name.text(), value)))
            }
            Hash::Expiring(listpack) => {
                let mut elements = listpack.iter();
                Right(Left(std::iter::from_fn(move || Field::next_triple(&mut elements))))
            }
            Hash::Table(table) => Right(Right(table.records.iter().map(Field::of))),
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
        let outgrows = |bytes: usize| {
            name.len().max(value.len()) > limits.hash_max_listpack_value
                || bytes + name.len() + value.len() > MAX_PACKED_BYTES
        };
        match self {
            Hash::Packed(map) if outgrows(map.rows().as_bytes().len()) => self.convert_to_table(),
            Hash::Expiring(listpack) if outgrows(listpack.end()) => self.convert_to_table(),
            Hash::Packed(map) if deadline.is_some() => {
                let triples = map.iter().flat_map(|(name, value)| [name, value, Element::Int(0)]);
                *self = Hash::Expiring(triples.collect());
            }
            _ => {}
        }
        let is_new = match self {
            Hash::Table(table) => return table.insert(name, value, deadline),
            Hash::Packed(map) => insert_pair(map, name, value),
            Hash::Expiring(listpack) => insert_triple(listpack, name, value, deadline),
        };
        if self.len() > limits.hash_max_listpack_entries {
            self.convert_to_table();
        }
        is_new
    }

    /// Returns whether the field was there.
    pub fn remove(&mut self, name: &[u8]) -> bool {
        match self {
            Hash::Packed(map) => {
                map.find(name).map(|(at, _)| at).map(|at| map.remove(at, 1)).is_some()
            }
            Hash::Expiring(listpack) => {
                listpack.find(name, 3).map(|offset| listpack.remove(offset, 3)).is_some()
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
        std::iter::from_fn(move || Field::next_triple(&mut packed))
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

    #[cold]
    fn convert_to_table(&mut self) {
        *self = Hash::Table(table_of(self.iter()));
    }
}

fn table_of<'a>(fields: impl Iterator<Item = Field<'a>>) -> Box<FieldTable> {
    let mut table = Box::<FieldTable>::default();
    for field in fields {
        table.insert(&field.name, &field.value, field.deadline);
    }
    table
}

fn insert_pair(map: &mut PackedMap, name: &[u8], value: &[u8]) -> bool {
    let found = map.find(name).map(|(at, _)| at);
    match found {
        Some(at) => map.set_value(at, value.into()),
        None => map.push(name, value.into()),
    }
    found.is_none()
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
        while Field::next_triple(&mut elements)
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
