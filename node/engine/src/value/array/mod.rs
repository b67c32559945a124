//! An array: strings at any of 2^64 - 1 indexes, and a cursor for adding the next.
//!
//! A slice holds the next few elements however far apart their indexes are, so memory and time
//! follow the number of elements and never the gaps. Slices are found by bisection. They are shared
//! and copied on write: a snapshot clones the array cheaply and encodes the clone at its own pace.

mod data_type;
mod rdb;
mod slice;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

pub use slice::{MAX_ELEMENTS as SLICE_ELEMENTS, Slice};

/// One below the largest number, so that an array's length is a number too.
pub const MAX_INDEX: u64 = u64::MAX - 1;

#[derive(Clone, Debug, Default)]
pub struct Array {
    /// None is empty. Each comes with its first index, so that a search reads only this.
    slices: VecDeque<(u64, Rc<Slice>)>,
    count: usize,
    /// The index after the one that `ARINSERT` or `ARRING` wrote last, or 0.
    pub cursor: u64,
}

impl Array {
    /// How many elements it has.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Its highest index plus one.
    pub fn length(&self) -> u64 {
        self.slices.back().map_or(0, |(_, slice)| slice.last() + 1)
    }

    pub fn slices(&self) -> impl ExactSizeIterator<Item = &Slice> + Clone {
        self.slices.iter().map(|(_, slice)| &**slice)
    }

    /// How many slices it can list without growing.
    pub fn directory_size(&self) -> usize {
        self.slices.capacity()
    }

    /// The number of the last slice that begins at or before `index`, or else of the first.
    fn slice_for(&self, index: u64) -> usize {
        self.slices.partition_point(|&(first, _)| first <= index).saturating_sub(1)
    }

    fn slices_for(&self, low: u64, high: u64) -> Range<usize> {
        self.slice_for(low)..self.slices.len().min(self.slice_for(high) + 1)
    }

    pub fn get(&self, index: u64) -> Option<&[u8]> {
        let (_, slice) = self.slices.get(self.slice_for(index))?;
        Some(slice.value_at(slice.find(index).ok()?))
    }

    /// The elements from `low` to `high`, which is not below it.
    pub fn range(&self, low: u64, high: u64) -> impl DoubleEndedIterator<Item = (u64, &[u8])> {
        let slices = self.slices.range(self.slices_for(low, high));
        slices.flat_map(move |(_, slice)| slice.elements(slice.positions(low, high)))
    }

    /// Sets an index up to [`MAX_INDEX`], and tells whether it was empty.
    pub fn set(&mut self, index: u64, value: &[u8]) -> bool {
        let number = self.slice_for(index);
        if let Some((_, slice)) = self.slices.get_mut(number)
            && let Ok(position) = slice.find(index)
        {
            if slice.can_replace(position, value) {
                Rc::make_mut(slice).replace(position, value);
            } else {
                self.remove(index, index);
                self.add(self.slice_for(index), index, value);
            }
            return false;
        }
        self.add(number, index, value);
        true
    }

    /// Fills an empty index that belongs in or beside this slice.
    fn add(&mut self, mut number: usize, index: u64, value: &[u8]) {
        self.count += 1;
        if let Some((_, slice)) = self.slices.get_mut(number)
            && !slice.has_room_for(value)
            && index > slice.first()
        {
            if let Err(position) = slice.find(index)
                && position < slice.len()
            {
                let tail = Rc::make_mut(slice).split_off(position);
                self.slices.insert(number + 1, (tail.first(), Rc::new(tail)));
            } else if let Some(full) = Rc::get_mut(slice) {
                full.shrink();
            }
            number += usize::from(!self.slices[number].1.has_room_for(value));
        }
        if self.slices.get(number).is_some_and(|(_, slice)| slice.has_room_for(value)) {
            self.edit(number, |slice| {
                let (Ok(position) | Err(position)) = slice.find(index);
                slice.insert(position, index, value);
            });
        } else {
            self.slices.insert(number, (index, Rc::new(Slice::of(index, value))));
        }
    }

    fn edit(&mut self, number: usize, change: impl FnOnce(&mut Slice)) {
        let (first, slice) = &mut self.slices[number];
        change(Rc::make_mut(slice));
        *first = slice.first();
    }

    /// Removes the elements from `low` to `high`, which is not below it, and tells how many.
    pub fn remove(&mut self, low: u64, high: u64) -> usize {
        let (numbers, before) = (self.slices_for(low, high), self.count);
        let mut whole: Option<Range<usize>> = None;
        for number in numbers.clone() {
            let slice = &self.slices[number].1;
            let positions = slice.positions(low, high);
            self.count -= positions.len();
            if positions.len() == slice.len() {
                whole.get_or_insert(number..number).end = number + 1;
            } else if !positions.is_empty() {
                self.edit(number, |slice| slice.remove(positions));
            }
        }
        if self.count < before {
            self.slices.drain(whole.unwrap_or_default());
            self.merge(numbers.start);
            self.merge(numbers.start.saturating_sub(1));
            if self.slices.len() < self.slices.capacity() / 8 {
                self.slices.shrink_to_fit();
            }
        }
        before - self.count
    }

    /// Joins a slice with the next, if both have become small.
    fn merge(&mut self, number: usize) {
        let next = self.slices.get(number + 1);
        if next.is_some_and(|(_, next)| self.slices[number].1.should_absorb(next))
            && let Some((_, next)) = self.slices.remove(number + 1)
        {
            self.edit(number, |slice| {
                next.iter().for_each(|(index, value)| slice.insert(slice.len(), index, value));
            });
        }
    }

    /// The indexes from `newest` down to 0, and then round and round from the highest.
    pub fn indexes_back_from(&self, newest: u64) -> impl Iterator<Item = u64> {
        let highest = self.length().saturating_sub(1);
        std::iter::successors(Some(newest), move |index| index.checked_sub(1).or(Some(highest)))
    }

    /// The index that was written last, which is the highest if the cursor does not say.
    pub fn newest(&self) -> u64 {
        self.cursor.checked_sub(1).unwrap_or(self.length().saturating_sub(1))
    }

    /// Makes it a ring of `size` indexes. If it is longer than that, or has wrapped around at a
    /// smaller size, its newest elements move to the start, oldest first. A gap ends those.
    pub fn fit_ring(&mut self, size: u64) {
        let length = self.length();
        let has_wrapped = (1..length).contains(&self.cursor);
        if length == size || (length < size && !has_wrapped) {
            return;
        }
        let newest = self.newest() % length;
        let indexes = self.indexes_back_from(newest).take(self.count.min(size as usize));
        let kept: Vec<_> = indexes.map_while(|index| self.get(index)).collect();
        let mut ring = Array::default();
        for value in kept.into_iter().rev() {
            ring.set(ring.cursor, value);
            ring.cursor += 1;
        }
        *self = ring;
    }
}
