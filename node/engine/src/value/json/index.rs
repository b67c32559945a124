//! Finds the members of a large object by the hashes of their names.
//!
//! It is a sorted list in blocks, rather than a hash table, so that it grows without a rehash, and
//! a frozen copy shares every block that does not change.

use std::rc::Rc;

use super::names;
use crate::value::RC_OVERHEAD;

const BLOCK_LEN: usize = 256;

/// The hash of a member's name, and then its position.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry(u64);

impl Entry {
    #[inline]
    pub fn new(name: &[u8], position: usize) -> Entry {
        Entry(u64::from(names::hash(name)) << 32 | position as u64)
    }

    pub fn position(self) -> usize {
        self.0 as u32 as usize
    }

    pub fn has_hash_of(self, other: Entry) -> bool {
        self.0 >> 32 == other.0 >> 32
    }
}

/// Each block comes with a bound that none of its entries is below, and all earlier ones are.
#[derive(Clone, Default)]
pub struct Index(Vec<(Entry, Rc<Vec<Entry>>)>);

impl Index {
    pub fn of_sorted(entries: &[Entry]) -> Index {
        Index(entries.chunks(BLOCK_LEN).map(|block| (block[0], Rc::new(block.to_vec()))).collect())
    }

    pub fn is_built(&self) -> bool {
        !self.0.is_empty()
    }

    /// The block and the place in it where the entry is or belongs.
    fn place_of(&self, entry: Entry) -> (usize, usize) {
        let block = self.0.partition_point(|(bound, _)| *bound <= entry).saturating_sub(1);
        (block, self.0[block].1.partition_point(|&it| it < entry))
    }

    /// The positions of the members whose names have the same hash as this one.
    pub fn candidates(&self, name: &[u8]) -> impl Iterator<Item = usize> + use<'_> {
        let first = Entry::new(name, 0);
        let (block, place) = self.place_of(first);
        let later = self.0[block + 1..].iter().flat_map(|(_, entries)| &entries[..]);
        let from_first = self.0[block].1[place..].iter().chain(later);
        from_first.take_while(move |it| it.has_hash_of(first)).map(|it| it.position())
    }

    pub fn insert(&mut self, entry: Entry) {
        let (block, place) = self.place_of(entry);
        let (bound, entries) = &mut self.0[block];
        *bound = entry.min(*bound);
        let entries = Rc::make_mut(entries);
        if entries.len() == entries.capacity() {
            entries.reserve_exact(BLOCK_LEN / 8);
        }
        entries.insert(place, entry);
        if entries.len() > BLOCK_LEN {
            let upper = entries.split_off(BLOCK_LEN / 2);
            entries.shrink_to_fit();
            self.0.insert(block + 1, (upper[0], Rc::new(upper)));
        }
    }

    /// The entry must be there.
    pub fn remove(&mut self, entry: Entry) {
        let (block, place) = self.place_of(entry);
        let entries = Rc::make_mut(&mut self.0[block].1);
        entries.remove(place);
        if entries.is_empty() && self.0.len() > 1 {
            self.0.remove(block);
        }
    }

    /// False if no block was left.
    pub fn free_block(&mut self) -> bool {
        self.0.pop().is_some()
    }

    pub fn memory_usage(&self) -> usize {
        let blocks = self.0.iter().map(|(_, entries)| {
            RC_OVERHEAD + size_of::<Vec<Entry>>() + entries.capacity() * size_of::<Entry>()
        });
        self.0.capacity() * size_of::<(Entry, Rc<Vec<Entry>>)>() + blocks.sum::<usize>()
    }
}
