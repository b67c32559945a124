//! A few neighbouring elements of an array, side by side in one buffer.

use std::ops::Range;

/// The most elements in a slice.
pub const MAX_ELEMENTS: usize = 256;
/// The most bytes in a slice, unless it holds a single element.
const MAX_BYTES: usize = 4096;

#[derive(Clone, Debug, Default)]
pub struct Slice {
    /// The index of the first element.
    first: u64,
    /// The index of each element. Empty while there is no gap between them.
    indexes: Vec<u64>,
    /// Where each element begins in `bytes`.
    starts: Vec<u16>,
    bytes: Vec<u8>,
}

impl Slice {
    pub fn of(index: u64, value: &[u8]) -> Slice {
        Slice { first: index, indexes: Vec::new(), starts: vec![0], bytes: value.to_vec() }
    }

    pub fn len(&self) -> usize {
        self.starts.len()
    }

    pub fn is_empty(&self) -> bool {
        self.starts.is_empty()
    }

    /// Whether its elements have consecutive indexes.
    pub fn is_dense(&self) -> bool {
        self.indexes.is_empty()
    }

    pub fn first(&self) -> u64 {
        self.first
    }

    pub fn last(&self) -> u64 {
        self.index_at(self.len() - 1)
    }

    pub fn byte_len(&self) -> usize {
        self.bytes.len()
    }

    pub fn memory_usage(&self) -> usize {
        size_of::<Slice>()
            + self.indexes.capacity() * size_of::<u64>()
            + self.starts.capacity() * size_of::<u16>()
            + self.bytes.capacity()
    }

    fn index_at(&self, position: usize) -> u64 {
        if self.is_dense() { self.first + position as u64 } else { self.indexes[position] }
    }

    fn start_of(&self, position: usize) -> usize {
        self.starts.get(position).map_or(self.bytes.len(), |&start| start.into())
    }

    pub fn value_at(&self, position: usize) -> &[u8] {
        &self.bytes[self.start_of(position)..self.start_of(position + 1)]
    }

    /// The position of the element with this index, or else the one that it would take.
    pub fn find(&self, index: u64) -> Result<usize, usize> {
        match index.checked_sub(self.first) {
            _ if !self.is_dense() => self.indexes.binary_search(&index),
            None => Err(0),
            Some(offset) if offset < self.len() as u64 => Ok(offset as usize),
            Some(_) => Err(self.len()),
        }
    }

    /// The positions of the elements from `low` to `high`.
    pub fn positions(&self, low: u64, high: u64) -> Range<usize> {
        let (Ok(start) | Err(start)) = self.find(low);
        start..self.find(high).map_or_else(|after| after, |last| last + 1)
    }

    pub fn elements(
        &self,
        positions: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = (u64, &[u8])> {
        positions.map(|position| (self.index_at(position), self.value_at(position)))
    }

    pub fn iter(&self) -> impl Iterator<Item = (u64, &[u8])> {
        self.elements(0..self.len())
    }

    pub fn has_room_for(&self, value: &[u8]) -> bool {
        self.len() < MAX_ELEMENTS && self.bytes.len() + value.len() <= MAX_BYTES
    }

    pub fn can_replace(&self, position: usize, value: &[u8]) -> bool {
        self.bytes.len() - self.value_at(position).len() + value.len() <= MAX_BYTES
    }

    /// Whether the two together would leave a slice half empty.
    pub fn should_absorb(&self, next: &Slice) -> bool {
        self.len() + next.len() <= MAX_ELEMENTS / 2
            && self.bytes.len() + next.bytes.len() <= MAX_BYTES / 2
    }

    /// Only if [`Slice::can_replace`].
    pub fn replace(&mut self, position: usize, value: &[u8]) {
        self.rewrite(position..position + 1, value);
    }

    /// Only if [`Slice::has_room_for`], and at the position that [`Slice::find`] gave.
    pub fn insert(&mut self, position: usize, index: u64, value: &[u8]) {
        if !self.is_dense() || index.checked_sub(self.first) != Some(self.len() as u64) {
            self.edit_indexes(|indexes| indexes.insert(position, index));
        }
        let start = self.start_of(position) as u16;
        self.rewrite(position..position, value);
        self.starts.insert(position, start);
    }

    pub fn remove(&mut self, positions: Range<usize>) {
        if self.is_dense() && positions.start == 0 {
            self.first += positions.end as u64;
        } else if !self.is_dense() || positions.end < self.len() {
            self.edit_indexes(|indexes| drop(indexes.drain(positions.clone())));
        }
        self.rewrite(positions.clone(), b"");
        self.starts.drain(positions);
    }

    /// Moves the elements from `position` on to a new slice.
    pub fn split_off(&mut self, position: usize) -> Slice {
        let mut tail = self.clone();
        tail.remove(0..position);
        self.remove(position..self.len());
        self.shrink();
        tail.shrink();
        tail
    }

    pub fn shrink(&mut self) {
        self.indexes.shrink_to_fit();
        self.starts.shrink_to_fit();
        self.bytes.shrink_to_fit();
    }

    /// Puts `value` in the place of these elements' bytes, and moves the later ones.
    fn rewrite(&mut self, positions: Range<usize>, value: &[u8]) {
        let old = self.start_of(positions.start)..self.start_of(positions.end);
        if old.len() == value.len() {
            return self.bytes[old].copy_from_slice(value);
        }
        let growth = value.len().wrapping_sub(old.len()) as u16;
        self.bytes.splice(old, value.iter().copied());
        for start in &mut self.starts[positions.end..] {
            *start = start.wrapping_add(growth);
        }
        if self.bytes.len() < self.bytes.capacity() / 4 {
            self.shrink();
        }
    }

    /// Spells the indexes out for `edit`, and drops them again if it leaves no gap.
    fn edit_indexes(&mut self, edit: impl FnOnce(&mut Vec<u64>)) {
        if self.is_dense() {
            self.indexes.extend(self.first..self.first + self.len() as u64);
        }
        edit(&mut self.indexes);
        if let Some((&first, &last)) = self.indexes.first().zip(self.indexes.last()) {
            self.first = first;
            if last - first + 1 == self.indexes.len() as u64 {
                self.indexes = Vec::new();
            }
        }
    }
}
