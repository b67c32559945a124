//! A sorted array of integers, all as wide as the widest: two, four or eight bytes.

use crate::buffer::Buffer;

/// One byte that gives the width, then the members in little-endian order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Intset {
    bytes: Buffer,
}

fn width_of(number: i64) -> usize {
    match number {
        -0x8000..=0x7fff => 2,
        -0x8000_0000..=0x7fff_ffff => 4,
        _ => 8,
    }
}

#[inline]
fn read(member: &[u8]) -> i64 {
    match *member {
        [a, b] => i16::from_le_bytes([a, b]).into(),
        [a, b, c, d] => i32::from_le_bytes([a, b, c, d]).into(),
        [a, b, c, d, e, f, g, h] => i64::from_le_bytes([a, b, c, d, e, f, g, h]),
        _ => unreachable!("a member has 2, 4 or 8 bytes"),
    }
}

impl Intset {
    pub fn new() -> Self {
        Self::default()
    }

    #[inline]
    fn width(&self) -> usize {
        self.bytes.first().map_or(2, |&width| width.into())
    }

    #[inline]
    fn members(&self) -> &[u8] {
        self.bytes.get(1..).unwrap_or_default()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.members().len() >> self.width().trailing_zeros()
    }

    pub fn is_empty(&self) -> bool {
        self.members().is_empty()
    }

    /// The bytes allocated.
    pub fn memory_usage(&self) -> usize {
        self.bytes.capacity()
    }

    /// Starts loading the members, or a part of very many.
    #[inline]
    pub fn prefetch(&self) {
        self.bytes.prefetch_end(2048);
    }

    /// The member of rank `index`, which must exist.
    #[inline]
    pub fn get(&self, index: usize) -> i64 {
        read(&self.members()[index * self.width()..][..self.width()])
    }

    /// The members in ascending order.
    pub fn iter(&self) -> Iter<'_> {
        Iter(self.members().chunks_exact(self.width()))
    }

    fn search(&self, number: i64) -> Result<usize, usize> {
        let members = self.members();
        match self.width() {
            2 => members
                .as_chunks()
                .0
                .binary_search_by_key(&number, |&it| i16::from_le_bytes(it).into()),
            4 => members
                .as_chunks()
                .0
                .binary_search_by_key(&number, |&it| i32::from_le_bytes(it).into()),
            _ => members.as_chunks().0.binary_search_by_key(&number, |&it| i64::from_le_bytes(it)),
        }
    }

    pub fn contains(&self, number: i64) -> bool {
        self.search(number).is_ok()
    }

    /// Returns whether the number is new.
    pub fn insert(&mut self, number: i64) -> bool {
        let Err(index) = self.search(number) else { return false };
        let width = self.width().max(width_of(number));
        if self.bytes.first() != Some(&(width as u8)) {
            let members = self.iter().flat_map(|old| old.to_le_bytes().into_iter().take(width));
            self.bytes = Vec::from_iter([width as u8].into_iter().chain(members))[..].into();
        }
        let start = 1 + index * width;
        self.bytes.splice(start..start, [&number.to_le_bytes()[..width]]);
        true
    }

    /// Returns whether the number was there.
    pub fn remove(&mut self, number: i64) -> bool {
        let Ok(index) = self.search(number) else { return false };
        let width = self.width();
        self.bytes.splice(1 + index * width..1 + (index + 1) * width, []);
        true
    }

    /// The form held in memory.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The inverse of [`Intset::as_bytes`], for bytes that came from it.
    #[inline]
    pub fn from_bytes(bytes: &[u8]) -> Intset {
        Intset { bytes: bytes.into() }
    }

    /// Appends the form that RDB files hold.
    pub fn serialize(&self, out: &mut Vec<u8>) {
        out.extend((self.width() as u32).to_le_bytes());
        out.extend((self.len() as u32).to_le_bytes());
        out.extend_from_slice(self.members());
    }

    /// Reads the serialized form from untrusted bytes; `None` if they are malformed.
    pub fn deserialize(bytes: &[u8]) -> Option<Intset> {
        let (width, rest) = bytes.split_first_chunk()?;
        let (len, members) = rest.split_first_chunk()?;
        let (width, len) = (u32::from_le_bytes(*width), u32::from_le_bytes(*len));
        if !matches!(width, 2 | 4 | 8) || members.len() as u64 != u64::from(width) * u64::from(len)
        {
            return None;
        }
        let set = Intset { bytes: [&[width as u8], members].concat()[..].into() };
        set.iter().is_sorted_by(|a, b| a < b).then_some(set)
    }
}

#[derive(Clone, Debug)]
pub struct Iter<'a>(std::slice::ChunksExact<'a, u8>);

impl Iterator for Iter<'_> {
    type Item = i64;

    #[inline]
    fn next(&mut self) -> Option<i64> {
        self.0.next().map(read)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn behaves_like_an_ordered_set() {
        for seed in 0..30 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut set, mut model) = (Intset::new(), BTreeSet::new());
            for step in 0..300 {
                let number = rng.i64(-8..8) << rng.u32(..=step / 5);
                assert_eq!(set.contains(number), model.contains(&number));
                if rng.u8(..3) == 0 {
                    assert_eq!(set.remove(number), model.remove(&number));
                } else {
                    assert_eq!(set.insert(number), model.insert(number));
                }
                assert_eq!(set.len(), model.len());
            }
            assert!(set.iter().eq(model));
            let mut bytes = Vec::new();
            set.serialize(&mut bytes);
            assert_eq!(Intset::deserialize(&bytes), Some(set));
        }
    }

    #[test]
    fn refuses_malformed_bytes() {
        assert!(Intset::deserialize(b"\x02\0\0\0\x02\0\0\0\x01\0\x02\0").is_some());
        assert_eq!(Intset::deserialize(b"\x02\0\0\0\x02\0\0\0\x02\0\x02\0"), None);
        assert_eq!(Intset::deserialize(b"\x02\0\0\0\x03\0\0\0\x01\0\x02\0"), None);
        assert_eq!(Intset::deserialize(b"\x01\0\0\0\x02\0\0\0\x01\x02"), None);
    }
}
