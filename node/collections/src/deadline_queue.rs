//! Deadlines in order, so that expiry needs no sampling and costs nothing while nothing is due.
//!
//! A multiset in blocks that each cover a range. Only the first block is sorted within, so adding
//! to another touches one cache line. Keys are mostly given the same lifetime, so new deadlines
//! land in the last block, which is left nearly full when it splits.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::prefetch::{CACHE_LINE, prefetch};

const BLOCK: usize = 128;
const GROWTH: usize = BLOCK / 8;

/// Something that falls due: when, and a `locator` by which its owner finds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Deadline {
    pub time: i64,
    pub locator: u64,
}

/// The bound of the last block.
const NEVER: Deadline = Deadline { time: i64::MAX, locator: u64::MAX };

#[derive(Default)]
pub struct DeadlineQueue {
    /// In no order. Only the last in time may be empty.
    blocks: Vec<Block>,
    by_bound: BTreeMap<Deadline, usize>,
    /// Its items descend.
    first: usize,
    last: usize,
    /// The bound of the block before the last.
    before_last: Option<Deadline>,
    len: usize,
    time_sum: i128,
}

struct Block {
    /// No item is greater, and every item of a later block is.
    bound: Deadline,
    items: Vec<Deadline>,
}

impl DeadlineQueue {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub fn first(&self) -> Option<Deadline> {
        self.blocks.get(self.first)?.items.last().copied()
    }

    /// Some of the earliest items, in order.
    pub fn earliest(&self) -> impl Iterator<Item = Deadline> + Clone {
        self.blocks.get(self.first).map_or(&[][..], |block| &block.items).iter().rev().copied()
    }

    pub fn time_sum(&self) -> i128 {
        self.time_sum
    }

    pub fn random(&self) -> Option<Deadline> {
        let pick = || fastrand::choice(&fastrand::choice(&self.blocks)?.items).copied();
        (self.len > 0).then(|| std::iter::repeat_with(pick).flatten().next())?
    }

    pub fn memory_usage(&self) -> usize {
        self.blocks.iter().map(|block| block.items.capacity() * size_of::<Deadline>()).sum()
    }

    pub fn insert(&mut self, item: Deadline) {
        if self.blocks.is_empty() {
            self.add_block(NEVER, Vec::new());
        }
        (self.len, self.time_sum) = (self.len + 1, self.time_sum + i128::from(item.time));
        let index = self.block_for(item);
        let items = &mut self.blocks[index].items;
        if items.len() == items.capacity() {
            items.reserve_exact(items.len().clamp(4, GROWTH));
        }
        match index == self.first {
            true => items.insert(items.partition_point(|&other| other > item), item),
            false => items.push(item),
        }
        if items.len() >= BLOCK {
            self.split(index);
        }
    }

    /// Removes one copy of `item`, if there is any.
    pub fn remove(&mut self, item: Deadline) {
        let index = self.block_for(item);
        let Some(Block { items, .. }) = self.blocks.get_mut(index) else { return };
        if index != self.first && index != self.last {
            // Fetched together, the lines cost little more than one miss.
            items
                .iter()
                .step_by(CACHE_LINE / size_of::<Deadline>())
                .for_each(|item| prefetch(item));
        }
        let Some(position) = items.iter().rposition(|&other| other == item) else { return };
        match index == self.first {
            true => items.remove(position),
            false => items.swap_remove(position),
        };
        (self.len, self.time_sum) = (self.len - 1, self.time_sum - i128::from(item.time));
        if items.is_empty() && index != self.last {
            self.remove_block(index);
        } else if index != self.first && items.capacity() > items.len() + 2 * GROWTH {
            items.shrink_to_fit();
        }
    }

    /// Frees a bounded piece of a queue that is no longer wanted. True once nothing is left.
    pub fn free_step(&mut self) -> bool {
        self.blocks.truncate(self.blocks.len().saturating_sub(256));
        (0..256).any(|_| self.by_bound.pop_last().is_none()) && self.blocks.is_empty()
    }

    #[inline]
    fn block_for(&self, item: Deadline) -> usize {
        if Some(item) > self.before_last {
            self.last
        } else if item <= self.blocks[self.first].bound {
            self.first
        } else {
            self.by_bound.range(item..).next().map_or(self.last, |(_, &index)| index)
        }
    }

    /// Moves the earlier items of a full block to a new one.
    fn split(&mut self, index: usize) {
        let moved = if index == self.last { BLOCK - GROWTH } else { BLOCK / 2 };
        let Block { bound, items } = &mut self.blocks[index];
        let pivot = *items.select_nth_unstable(moved - 1).1;
        // Otherwise more than half of the items are copies of the bound.
        if pivot < *bound {
            let mut earlier = Vec::with_capacity(moved);
            earlier.extend(items.extract_if(.., |item| *item <= pivot));
            if index != self.last {
                items.shrink_to_fit();
            }
            let is_spent = items.is_empty() && index != self.last;
            self.add_block(pivot, earlier);
            if is_spent {
                self.remove_block(index);
            }
        } else if index == self.first {
            items.sort_unstable_by_key(|&item| Reverse(item));
        }
    }

    fn add_block(&mut self, bound: Deadline, items: Vec<Deadline>) {
        self.by_bound.insert(bound, self.blocks.len());
        self.blocks.push(Block { bound, items });
        self.find_ends();
    }

    fn remove_block(&mut self, index: usize) {
        self.by_bound.remove(&self.blocks.swap_remove(index).bound);
        if let Some(moved) = self.blocks.get(index) {
            self.by_bound.insert(moved.bound, index);
        }
        if self.blocks.len() < self.blocks.capacity() / 4 {
            self.blocks.shrink_to_fit();
        }
        self.find_ends();
    }

    fn find_ends(&mut self) {
        let mut indexes = self.by_bound.values().copied();
        self.last = indexes.next_back().unwrap_or(0);
        self.before_last = indexes.clone().next_back().map(|index| self.blocks[index].bound);
        self.first = indexes.next().unwrap_or(self.last);
        // Quick if it is sorted already.
        self.blocks[self.first].items.sort_unstable_by_key(|&item| Reverse(item));
    }
}

#[test]
fn follows_a_sorted_list() {
    let mut rng = fastrand::Rng::with_seed(8);
    for times in [2, 600] {
        let (mut queue, mut model) = (DeadlineQueue::default(), Vec::new());
        for step in 0..20_000 {
            let item = Deadline { time: rng.i64(0..times), locator: rng.u64(..3) };
            match model.binary_search(&item) {
                Ok(index) | Err(index) if rng.u8(..10) < [8, 1][step / 4000 % 2] => {
                    model.insert(index, item);
                    queue.insert(item);
                }
                found => {
                    found.ok().map(|index| model.remove(index));
                    queue.remove(item);
                }
            }
            assert_eq!((queue.len(), queue.first()), (model.len(), model.first().copied()));
        }
        for item in model {
            assert_eq!(queue.first(), Some(item));
            queue.remove(item);
        }
        assert_eq!((queue.first(), queue.random(), queue.time_sum()), (None, None, 0));
    }
}
