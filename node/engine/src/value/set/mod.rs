//! Sets: an intset or packed while small, a table beyond that.

mod data_type;
mod rdb;

use slotwise_collections::listpack::Text;
use slotwise_collections::{Dict, Element, Intset, Listpack, PackedSet, Record};

use super::pieces::is_large;
use super::sample::Population;
use crate::Limits;
use crate::limits::MAX_PACKED_BYTES;

#[derive(Clone)]
pub enum Set {
    Integers(Intset),
    Packed(PackedSet),
    Table(Box<Dict>),
}

impl Default for Set {
    fn default() -> Self {
        Set::Integers(Intset::new())
    }
}

fn intset_fits(integers: &Intset, limits: &Limits) -> bool {
    integers.len() <= limits.set_max_intset_entries && integers.as_bytes().len() <= MAX_PACKED_BYTES
}

impl Set {
    pub fn from_intset(integers: Intset, limits: &Limits) -> Set {
        let fits = intset_fits(&integers, limits);
        let mut set = Set::Integers(integers);
        if !fits {
            set.convert_to_table();
        }
        set
    }

    /// Takes a listpack whose elements are distinct.
    pub fn from_listpack(listpack: Listpack, limits: &Limits) -> Set {
        let fits =
            listpack.len() <= limits.set_max_listpack_entries && listpack.end() <= MAX_PACKED_BYTES;
        let members = listpack.iter().map(Element::text);
        if fits { Set::Packed(members.collect()) } else { Set::Table(table_of(members)) }
    }

    pub fn len(&self) -> usize {
        match self {
            Set::Integers(integers) => integers.len(),
            Set::Packed(set) => set.len(),
            Set::Table(table) => table.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn contains(&self, member: &[u8]) -> bool {
        match self {
            Set::Integers(integers) => {
                Element::from(member).as_int().is_some_and(|number| integers.contains(number))
            }
            Set::Packed(set) => set.contains(member),
            Set::Table(table) => table.get(member).is_some(),
        }
    }

    pub fn iter(&self) -> Box<dyn Iterator<Item = Text<'_>> + '_> {
        match self {
            Set::Integers(integers) => Box::new(integers.iter().map(|n| Element::Int(n).text())),
            Set::Packed(set) => Box::new(set.iter().map(Text::Borrowed)),
            Set::Table(table) => Box::new(table.iter().map(|record| Text::Borrowed(record.key()))),
        }
    }

    /// Visits some members and returns the next cursor. A small set is visited whole.
    pub fn scan(&self, cursor: u64, count: usize, mut visit: impl FnMut(&[u8])) -> u64 {
        if let Set::Table(table) = self {
            return table.scan(cursor, count, |record| visit(record.key()));
        }
        self.iter().for_each(|member| visit(&member));
        0
    }

    /// Returns whether the member is new.
    pub fn insert(&mut self, member: &[u8], limits: &Limits) -> bool {
        match self {
            Set::Table(table) => {
                table.get(member).is_none() && table.insert(Record::new(member, &[])).is_none()
            }
            Set::Integers(integers) => {
                let Some(number) = Element::from(member).as_int() else {
                    let fits = integers.iter().all(|number| {
                        Element::Int(number).text().len() <= limits.set_max_listpack_value
                    });
                    *self = Set::Packed(integers.iter().map(|n| Element::Int(n).text()).collect());
                    if !fits {
                        self.convert_to_table();
                    }
                    return self.insert(member, limits);
                };
                if integers.is_empty() && limits.set_max_intset_entries == 0 {
                    *self = Set::Packed(PackedSet::default());
                    return self.insert(member, limits);
                }
                let is_new = integers.insert(number);
                if is_new && !intset_fits(integers, limits) {
                    self.convert_to_table();
                }
                is_new
            }
            Set::Packed(set) if set.contains(member) => false,
            Set::Packed(set)
                if set.len() < limits.set_max_listpack_entries
                    && member.len() <= limits.set_max_listpack_value
                    && set.rows().as_bytes().len() + member.len() <= MAX_PACKED_BYTES =>
            {
                set.push(member);
                true
            }
            Set::Packed(_) => {
                self.convert_to_table();
                self.insert(member, limits)
            }
        }
    }

    /// Returns whether the member was there.
    pub fn remove(&mut self, member: &[u8]) -> bool {
        match self {
            Set::Integers(integers) => {
                Element::from(member).as_int().is_some_and(|number| integers.remove(number))
            }
            Set::Packed(set) => set.remove(member),
            Set::Table(table) => table.remove(member).is_some(),
        }
    }

    /// Its table, if that is too large to be written whole.
    fn large_table(&mut self) -> Option<&mut Dict> {
        let Set::Table(table) = self else { return None };
        is_large(table).then_some(table)
    }

    fn convert_to_table(&mut self) {
        *self = Set::Table(table_of(self.iter()));
    }
}

fn table_of<'a>(members: impl Iterator<Item = Text<'a>>) -> Box<Dict> {
    let mut table = Box::<Dict>::default();
    members.for_each(|member| drop(table.insert(Record::new(&member, &[]))));
    table
}

impl<'a> Population for &'a Set {
    type Item = Text<'a>;

    fn size(self) -> usize {
        self.len()
    }

    fn all(self) -> Vec<Text<'a>> {
        self.iter().collect()
    }

    fn draw(self) -> Option<(usize, Text<'a>)> {
        let Set::Table(table) = self else { return None };
        table.random().map(|record| (record.key().as_ptr().addr(), Text::Borrowed(record.key())))
    }
}
