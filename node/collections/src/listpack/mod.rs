//! A sequence of short strings and integers in one allocation.
//!
//! The elements have Redis's format, so a snapshot copies them as they are. The seven bytes of
//! header and terminator that Redis keeps around them exist only in the serialized form: they
//! would be a tenth of a small hash.
//!
//! Elements are addressed by their byte offset: the first is at 0, and [`Listpack::end`] is the
//! offset after the last. A change moves the offsets of all elements behind it.

mod element;

use std::ops::Range;

pub use element::{Element, Text};
use element::{Encoded, decode, last_start};

use crate::buffer::Buffer;

const HEADER_LEN: usize = 6;
const TERMINATOR: u8 = 0xff;
/// The count in a header that stands for "too many to say".
const UNKNOWN_COUNT: u16 = u16::MAX;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Listpack {
    bytes: Buffer,
    len: usize,
}

impl Listpack {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn with_capacity(bytes: usize) -> Self {
        Listpack { bytes: Buffer::with_capacity(bytes), len: 0 }
    }

    /// Starts loading both ends.
    #[inline]
    pub fn prefetch_ends(&self) {
        crate::prefetch(self.bytes.as_ptr());
        self.bytes.prefetch_end(1);
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The offset after the last element.
    #[inline]
    pub fn end(&self) -> usize {
        self.bytes.len()
    }

    /// The bytes allocated.
    pub fn memory_usage(&self) -> usize {
        self.bytes.capacity()
    }

    #[inline]
    pub fn iter(&self) -> Iter<'_> {
        self.iter_from(0)
    }

    #[inline]
    pub fn iter_from(&self, offset: usize) -> Iter<'_> {
        self.iter_between(offset..self.end())
    }

    #[inline]
    pub fn iter_between(&self, offsets: Range<usize>) -> Iter<'_> {
        Iter { rest: &self.bytes[offsets.clone()], offset: offsets.start }
    }

    #[inline]
    pub fn get(&self, offset: usize) -> Option<Element<'_>> {
        self.iter_from(offset).next()
    }

    /// The offset `count` elements after `offset`, or the end.
    #[inline]
    pub fn skip(&self, offset: usize, count: usize) -> usize {
        let mut elements = self.iter_from(offset);
        elements.by_ref().take(count).for_each(drop);
        elements.offset()
    }

    /// The offset of the element before `offset`.
    #[inline]
    pub fn previous(&self, offset: usize) -> Option<usize> {
        last_start(&self.bytes[..offset])
    }

    /// The offset of the element at `index`, or the end, found from the nearer side.
    #[inline]
    pub fn seek(&self, index: usize) -> usize {
        if index <= self.len / 2 {
            return self.skip(0, index);
        }
        (index..self.len).fold(self.end(), |offset, _| self.previous(offset).unwrap_or(0))
    }

    /// The offset of the first group of `stride` elements that begins with `wanted`.
    #[inline]
    pub fn find<'a>(&self, wanted: impl Into<Element<'a>>, stride: usize) -> Option<usize> {
        let wanted = wanted.into();
        let mut elements = self.iter();
        loop {
            let offset = elements.offset();
            if elements.next()? == wanted {
                return Some(offset);
            }
            for _ in 1..stride {
                elements.next();
            }
        }
    }

    /// Appends an element.
    #[inline]
    pub fn push<'a>(&mut self, element: impl Into<Element<'a>>) {
        self.insert(self.end(), element);
    }

    /// Inserts an element before the one at `offset`, and returns the offset after it.
    #[inline]
    pub fn insert<'a>(&mut self, offset: usize, element: impl Into<Element<'a>>) -> usize {
        self.len += 1;
        self.write(offset..offset, element.into())
    }

    /// Replaces the element at `offset`, and returns the offset after it.
    pub fn replace<'a>(&mut self, offset: usize, element: impl Into<Element<'a>>) -> usize {
        assert!(offset < self.end(), "no element to replace");
        self.write(offset..self.skip(offset, 1), element.into())
    }

    fn write(&mut self, old: Range<usize>, element: Element) -> usize {
        let (start, encoded) = (old.start, Encoded::new(element));
        encoded.write(&mut self.bytes, old);
        start + encoded.len()
    }

    /// Removes up to `count` elements from `offset` on.
    pub fn remove(&mut self, offset: usize, count: usize) {
        let mut elements = self.iter_from(offset);
        let removed = elements.by_ref().take(count).count();
        let end = elements.offset();
        self.len -= removed;
        self.bytes.splice(offset..end, []);
    }

    /// Removes the elements in these ranges of offsets, which ascend, moving the others only once.
    pub fn remove_ranges(&mut self, ranges: &[Range<usize>]) {
        let Some(first) = ranges.first() else { return };
        let (mut kept_end, end) = (first.start, self.end());
        for (index, range) in ranges.iter().enumerate() {
            self.len -= self.iter_between(range.clone()).count();
            let kept = range.end..ranges.get(index + 1).map_or(end, |next| next.start);
            self.bytes.copy_within(kept.clone(), kept_end);
            kept_end += kept.len();
        }
        self.bytes.splice(kept_end..end, []);
    }

    /// Moves the elements from `offset` on into a new listpack.
    pub fn split_off(&mut self, offset: usize) -> Listpack {
        let tail = Listpack::from_elements(&self.bytes[offset..]);
        self.remove(offset, tail.len);
        tail
    }

    pub fn append(&mut self, other: &Listpack) {
        let end = self.end();
        self.bytes.splice(end..end, [&other.bytes]);
        self.len += other.len;
    }

    /// The encoded elements, without header or terminator.
    #[inline]
    pub fn elements(&self) -> &[u8] {
        &self.bytes
    }

    /// The inverse of [`Listpack::elements`], for bytes that came from it.
    #[inline]
    pub fn from_elements(bytes: &[u8]) -> Listpack {
        Listpack { bytes: bytes.into(), len: Iter { rest: bytes, offset: 0 }.count() }
    }

    /// The length of the serialized form, which is what size limits refer to.
    #[inline]
    pub fn serialized_len(&self) -> usize {
        HEADER_LEN + self.bytes.len() + 1
    }

    /// Appends the form that RDB files hold.
    pub fn serialize(&self, out: &mut Vec<u8>) {
        out.reserve(self.serialized_len());
        out.extend((self.serialized_len() as u32).to_le_bytes());
        out.extend(u16::try_from(self.len).unwrap_or(UNKNOWN_COUNT).to_le_bytes());
        out.extend_from_slice(&self.bytes);
        out.push(TERMINATOR);
    }

    /// Reads the serialized form from untrusted bytes; `None` if they are malformed.
    pub fn deserialize(bytes: &[u8]) -> Option<Listpack> {
        let (size, rest) = bytes.split_first_chunk()?;
        let (count, rest) = rest.split_first_chunk()?;
        let mut rest = rest.strip_suffix(&[TERMINATOR])?;
        if u32::from_le_bytes(*size) as usize != bytes.len() {
            return None;
        }
        // Each element is encoded afresh, because lookups rely on one form for each text.
        let mut listpack = Listpack::with_capacity(rest.len());
        while !rest.is_empty() {
            let (element, len) = decode(rest)?;
            if last_start(&rest[..len])? != 0 {
                return None;
            }
            match element {
                Element::Int(number) => listpack.push(number),
                Element::Bytes(text) => listpack.push(text),
            }
            rest = &rest[len..];
        }
        let count = u16::from_le_bytes(*count);
        (count == UNKNOWN_COUNT || usize::from(count) == listpack.len).then_some(listpack)
    }
}

impl<'a, E: Into<Element<'a>>> FromIterator<E> for Listpack {
    fn from_iter<I: IntoIterator<Item = E>>(elements: I) -> Self {
        let mut listpack = Listpack::new();
        elements.into_iter().for_each(|element| listpack.push(element));
        listpack
    }
}

/// Walks elements from either side.
#[derive(Clone, Debug, Default)]
pub struct Iter<'a> {
    rest: &'a [u8],
    offset: usize,
}

impl<'a> Iter<'a> {
    /// The offset of the element that `next` returns.
    #[inline]
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The offset of the element that `next_back` returned last.
    #[inline]
    pub fn back_offset(&self) -> usize {
        self.offset + self.rest.len()
    }

    #[inline]
    pub fn next_pair(&mut self) -> Option<(Element<'a>, Element<'a>)> {
        Some((self.next()?, self.next()?))
    }
}

impl<'a> Iterator for Iter<'a> {
    type Item = Element<'a>;

    #[inline]
    fn next(&mut self) -> Option<Element<'a>> {
        let (element, len) = decode(self.rest)?;
        self.rest = &self.rest[len..];
        self.offset += len;
        Some(element)
    }
}

impl DoubleEndedIterator for Iter<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        let (rest, last) = self.rest.split_at(last_start(self.rest)?);
        self.rest = rest;
        Some(decode(last)?.0)
    }
}

#[cfg(test)]
mod tests;
