//! Distinct keys with values, in an order of the caller's choosing. A row is the value as a scalar,
//! whose flag says that the key is an integer, and then the key.

use std::ops::Range;

use super::fingerprint;
use super::rows::{self, Position, Rows};
use super::scalar::{self, Encoded, FLAG};
use crate::{Element, Listpack};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PackedMap(Rows);

#[inline(always)]
fn decode(mut row: &[u8]) -> (Element<'_>, Element<'_>) {
    let (is_integer, value) = (row[0] & FLAG != 0, scalar::take(&mut row));
    (if is_integer { Element::Int(scalar::read_integer(row)) } else { Element::Bytes(row) }, value)
}

impl PackedMap {
    /// With about enough room for the pairs in `listpack`. A row takes a byte less than its pair.
    #[inline]
    pub fn with_room_for(listpack: &Listpack) -> PackedMap {
        PackedMap(Rows::with_capacity(listpack.end() - listpack.len() / 2 + 1))
    }

    /// The inverse of [`Rows::as_bytes`], for bytes that came from a map.
    #[inline]
    pub fn from_bytes(bytes: &[u8]) -> PackedMap {
        PackedMap(Rows::from_bytes(bytes))
    }

    #[inline]
    pub fn rows(&self) -> &Rows {
        &self.0
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn iter(&self) -> Pairs<'_> {
        Pairs(self.0.iter())
    }

    /// The pairs with these indexes, which must exist.
    #[inline]
    pub fn range(&self, indexes: Range<usize>) -> Pairs<'_> {
        Pairs(self.0.iter_between(self.0.seek(indexes.start)..self.0.seek(indexes.end)))
    }

    /// Where a key is, and its value.
    pub fn find(&self, key: &[u8]) -> Option<(Position, Element<'_>)> {
        let wanted = Element::from(key);
        let at = self.0.find(fingerprint(key), |row| decode(row).0 == wanted)?;
        Some((at, decode(self.0.get(at).bytes).1))
    }

    /// The first pair for which `is_before` is false; it must hold for a first part.
    #[inline]
    pub fn partition_point(&self, is_before: impl Fn(Element, Element) -> bool) -> Position {
        self.0.partition_point(Position::default(), |row| {
            let (key, value) = decode(row.bytes);
            is_before(key, value)
        })
    }

    /// Adds a key that is not there yet.
    pub fn insert(&mut self, at: Position, key: &[u8], value: Element) {
        let number = Element::from(key).as_int();
        let digits = number.unwrap_or(0).to_le_bytes();
        let (flag, stored) = number.map_or((0, key), |it| (FLAG, &digits[..scalar::width(it)]));
        let value = Encoded::new(value, flag);
        let [head, data] = value.parts();
        self.0.insert(at, fingerprint(key), [head, data, stored]);
    }

    /// The same, at the end.
    #[inline]
    pub fn push(&mut self, key: &[u8], value: Element) {
        self.insert(self.0.end(), key, value);
    }

    pub fn set_value(&mut self, at: Position, value: Element) {
        let row = self.0.get(at).bytes;
        let mut key = row;
        scalar::take(&mut key);
        let (old, value) = (row.len() - key.len(), Encoded::new(value, row[0] & FLAG));
        self.0.replace_start(at, old, value.parts());
    }

    /// Removes `count` pairs, which must exist.
    #[inline]
    pub fn remove(&mut self, at: Position, count: usize) {
        self.0.remove(at, count);
    }
}

/// Walks keys and values from either side.
#[derive(Clone, Debug)]
pub struct Pairs<'a>(rows::Iter<'a>);

impl<'a> Iterator for Pairs<'a> {
    type Item = (Element<'a>, Element<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(|row| decode(row.bytes))
    }
}

impl DoubleEndedIterator for Pairs<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        self.0.next_back().map(|row| decode(row.bytes))
    }
}
