//! A sequence of byte strings, each with a label of one byte:
//!
//! ```text
//! the rows, one after another
//! for each row: its label, and its size in one byte (in four, once any row has needed more)
//! the number of rows: one byte below 128, or else four bytes and then LONG or WIDE
//! ```

use std::ops::Range;

use crate::buffer::Buffer;

const LONG: u8 = 0x80;
const WIDE: u8 = 0x81;
/// The bytes for each row in the index.
const NARROW_STRIDE: usize = 2;
const WIDE_STRIDE: usize = 5;
/// The lowest bit of each row's part of a word of a narrow index.
const LANES: u64 = 0x0001_0001_0001_0001;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rows(Buffer);

/// Where a row is, or the end. It holds until the rows before it change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    pub index: usize,
    offset: usize,
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub label: u8,
    pub bytes: &'a [u8],
}

/// Consecutive rows, with their part of the index.
#[derive(Clone, Copy, Debug)]
pub struct Iter<'a> {
    bytes: &'a [u8],
    index: &'a [u8],
    stride: usize,
}

impl Rows {
    #[inline]
    pub fn with_capacity(bytes: usize) -> Rows {
        Rows(Buffer::with_capacity(bytes))
    }

    /// The inverse of [`Rows::as_bytes`], for bytes that came from it.
    #[inline]
    pub fn from_bytes(bytes: &[u8]) -> Rows {
        Rows(bytes.into())
    }

    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The bytes allocated.
    pub fn memory_usage(&self) -> usize {
        self.0.capacity()
    }

    /// Starts loading the index, which is seldom more than a sixth of the bytes.
    #[inline]
    pub fn prefetch_index(&self) {
        self.0.prefetch_end((self.0.len() / 6).min(1024));
    }

    /// The number of rows, the stride, and the bytes that say so.
    #[inline(always)]
    fn trailer(&self) -> (usize, usize, usize) {
        match *self.0 {
            [.., len @ ..LONG] => (len.into(), NARROW_STRIDE, 1),
            [.., a, b, c, d, form] => {
                let stride = if form == WIDE { WIDE_STRIDE } else { NARROW_STRIDE };
                (u32::from_le_bytes([a, b, c, d]) as usize, stride, 5)
            }
            _ => (0, NARROW_STRIDE, 0),
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.trailer().0
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline(always)]
    pub fn iter(&self) -> Iter<'_> {
        let (len, stride, trailer) = self.trailer();
        let body = &self.0[..self.0.len() - trailer];
        let (bytes, index) = body.split_at(body.len() - len * stride);
        Iter { bytes, index, stride }
    }

    #[inline]
    pub fn iter_between(&self, Range { start, end }: Range<Position>) -> Iter<'_> {
        let Iter { bytes, index, stride } = self.iter();
        let index = &index[start.index * stride..end.index * stride];
        Iter { bytes: &bytes[start.offset..end.offset], index, stride }
    }

    #[inline]
    pub fn end(&self) -> Position {
        Position { index: self.len(), offset: self.iter().bytes.len() }
    }

    /// The position of the row with this index, or the end.
    #[inline]
    pub fn seek(&self, index: usize) -> Position {
        let (all, len) = (self.iter(), self.len());
        let offset = match index <= len / 2 {
            true => all.size_of(0..index),
            false => all.bytes.len() - all.size_of(index..len),
        };
        Position { index, offset }
    }

    /// The row must exist.
    #[inline]
    pub fn get(&self, at: Position) -> Row<'_> {
        self.iter().row(at)
    }

    /// The first row with this label that `is_wanted` accepts.
    #[inline]
    pub fn find(&self, label: u8, is_wanted: impl Fn(&[u8]) -> bool) -> Option<Position> {
        let (all, mut at) = (self.iter(), Position::default());
        let search = |mut at: Position, count: usize| {
            for _ in 0..count {
                let row = all.row(at);
                if row.label == label && is_wanted(row.bytes) {
                    return Some(at);
                }
                at = Position { index: at.index + 1, offset: at.offset + row.bytes.len() };
            }
            None
        };
        let words = if all.stride == NARROW_STRIDE { all.index.as_chunks().0 } else { &[] };
        for &word in words {
            let word = u64::from_le_bytes(word);
            // Adding 255 carries into the next byte unless the label is the same.
            let differs = ((word ^ (LANES * u64::from(label))) & (LANES * 0xff)) + LANES * 0xff;
            let mut same = !differs & LANES << 8;
            let ends = (word >> 8 & (LANES * 0xff)).wrapping_mul(LANES);
            while same != 0 {
                let shift = same.trailing_zeros() - 8;
                let [start, end] =
                    [ends << 16, ends].map(|sums| at.offset + usize::from((sums >> shift) as u16));
                if is_wanted(&all.bytes[start..end]) {
                    return Some(Position { index: at.index + shift as usize / 16, offset: start });
                }
                same &= same - 1;
            }
            at = Position { index: at.index + 4, offset: at.offset + (ends >> 48) as usize };
        }
        search(at, self.len() - at.index)
    }

    /// The first row from `low` on for which `is_before` is false; it must hold for a first part.
    #[inline]
    pub fn partition_point(&self, mut low: Position, is_before: impl Fn(Row) -> bool) -> Position {
        let (all, mut high) = (self.iter(), self.len());
        while low.index < high {
            let index = low.index.midpoint(high);
            let middle = Position { index, offset: low.offset + all.size_of(low.index..index) };
            let row = all.row(middle);
            if is_before(row) {
                low = Position { index: index + 1, offset: middle.offset + row.bytes.len() };
            } else {
                high = index;
            }
        }
        low
    }

    /// Inserts a row, made of `parts`, before the one `at`.
    #[inline]
    pub fn insert<const N: usize>(&mut self, at: Position, label: u8, parts: [&[u8]; N]) {
        let size = parts.iter().map(|part| part.len()).sum();
        self.widen_for(size);
        let (len, stride, trailer) = self.trailer();
        self.0.splice(at.offset..at.offset, parts);
        let start = self.0.len() - trailer - (len - at.index) * stride;
        match stride {
            NARROW_STRIDE => self.0.splice(start..start, [&[label, size as u8]]),
            _ => self.0.splice(start..start, [&[label], &(size as u32).to_le_bytes()]),
        }
        self.set_trailer(trailer, len + 1, stride);
    }

    /// Puts `parts` in the place of the first `old` bytes of a row.
    #[inline]
    pub fn replace_start<const N: usize>(&mut self, at: Position, old: usize, parts: [&[u8]; N]) {
        let new: usize = parts.iter().map(|part| part.len()).sum();
        if new != old {
            self.set_size(at.index, self.get(at).bytes.len() - old + new);
        }
        self.0.splice(at.offset..at.offset + old, parts);
    }

    fn set_size(&mut self, index: usize, size: usize) {
        self.widen_for(size);
        let (len, stride, trailer) = self.trailer();
        let start = self.0.len() - trailer - (len - index) * stride;
        match stride {
            NARROW_STRIDE => self.0[start + 1] = size as u8,
            _ => self.0[start + 1..start + stride].copy_from_slice(&(size as u32).to_le_bytes()),
        }
    }

    /// Removes `count` rows, which must exist.
    pub fn remove(&mut self, at: Position, count: usize) {
        let (all, (len, stride, trailer)) = (self.iter(), self.trailer());
        let size = all.size_of(at.index..at.index + count);
        let start = all.bytes.len() + at.index * stride;
        self.0.splice(start..start + count * stride, []);
        self.0.splice(at.offset..at.offset + size, []);
        self.set_trailer(trailer, len - count, stride);
    }

    #[inline]
    fn set_trailer(&mut self, old_bytes: usize, len: usize, stride: usize) {
        let place = self.0.len() - old_bytes..self.0.len();
        match (len, stride) {
            (..0x80, NARROW_STRIDE) => self.0.splice(place, [&[len as u8]]),
            _ => {
                let form = if stride == WIDE_STRIDE { WIDE } else { LONG };
                self.0.splice(place, [&(len as u32).to_le_bytes(), &[form]]);
            }
        }
    }

    #[inline]
    fn widen_for(&mut self, size: usize) {
        if size > u8::MAX.into() && self.trailer().1 == NARROW_STRIDE {
            self.widen();
        }
    }

    #[cold]
    fn widen(&mut self) {
        let (Iter { bytes, index, .. }, len) = (self.iter(), self.len());
        let widened = |&[label, size]: &[u8; 2]| [label, size, 0, 0, 0];
        let index: Vec<u8> = index.as_chunks().0.iter().flat_map(widened).collect();
        self.0.splice(bytes.len()..self.0.len(), [&index]);
        self.set_trailer(0, len, WIDE_STRIDE);
    }
}

impl<'a> Iter<'a> {
    /// The label and size of a row.
    #[inline(always)]
    fn describe(&self, index: usize) -> (u8, usize) {
        match (self.stride, &self.index[index * self.stride..]) {
            (NARROW_STRIDE, &[label, size, ..]) => (label, size.into()),
            (_, &[label, a, b, c, d, ..]) => (label, u32::from_le_bytes([a, b, c, d]) as usize),
            _ => panic!("there is no row {index}"),
        }
    }

    #[inline(always)]
    fn row(&self, at: Position) -> Row<'a> {
        let (label, size) = self.describe(at.index);
        Row { label, bytes: &self.bytes[at.offset..at.offset + size] }
    }

    #[inline]
    fn size_of(&self, rows: Range<usize>) -> usize {
        if self.stride != NARROW_STRIDE {
            return rows.map(|index| self.describe(index).1).sum();
        }
        let (words, rest) = self.index[2 * rows.start..2 * rows.end].as_chunks();
        let of_word =
            |&word| (u64::from_le_bytes(word) >> 8 & (LANES * 0xff)).wrapping_mul(LANES) >> 48;
        let odd = |at: usize| rest.get(at).map_or(0, |&size| usize::from(size));
        words.iter().map(of_word).sum::<u64>() as usize + odd(1) + odd(3) + odd(5)
    }
}

impl<'a> Iterator for Iter<'a> {
    type Item = Row<'a>;

    #[inline]
    fn next(&mut self) -> Option<Row<'a>> {
        let (label, size) = (!self.index.is_empty()).then(|| self.describe(0))?;
        self.index = &self.index[self.stride..];
        Some(Row { label, bytes: self.bytes.split_off(..size)? })
    }
}

impl DoubleEndedIterator for Iter<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        let index = self.index.split_off(self.index.len().checked_sub(self.stride)?..)?;
        let (label, size) = Iter { index, ..*self }.describe(0);
        Some(Row { label, bytes: self.bytes.split_off(self.bytes.len() - size..)? })
    }
}
