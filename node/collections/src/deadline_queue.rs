//! Deadlines in order, so that expiry needs no sampling and costs nothing while nothing is due.
//!
//! A sorted multiset in blocks. Keys are mostly given the same lifetime, so new deadlines land at
//! the end, where blocks are left nearly full.

use std::collections::VecDeque;

use crate::prefetch;

const BLOCK: usize = 256;
/// The most items that wait to be put in order together.
const BATCH: usize = 1 << 16;

/// Something that falls due: when, and a `locator` by which its owner finds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Deadline {
    pub time: i64,
    pub locator: u64,
}

#[derive(Default)]
pub struct DeadlineQueue {
    blocks: VecDeque<Block>,
    len: usize,
    time_sum: i128,
    /// While set, new items may wait unseen for [`DeadlineQueue::catch_up`]. Many that come in no order,
    /// as from a file, go in several times faster that way.
    pub postpones: bool,
    postponed: Vec<Deadline>,
}

struct Block {
    /// The greatest item, kept here so that a search reads only one block.
    last: Deadline,
    items: Vec<Deadline>,
}

impl Block {
    /// Fetched together, the lines cost a few misses rather than one per step of a search.
    fn prefetch(&self) {
        self.items.iter().step_by(64 / size_of::<Deadline>()).for_each(|item| prefetch(item));
    }
}

impl DeadlineQueue {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn first(&self) -> Option<Deadline> {
        self.blocks.front().map(|block| block.items[0])
    }

    pub fn mean_time(&self) -> Option<i64> {
        self.time_sum.checked_div(self.len as i128).map(|mean| mean as i64)
    }

    pub fn random(&self) -> Option<Deadline> {
        fastrand::choice(&fastrand::choice(&self.blocks)?.items).copied()
    }

    pub fn memory_usage(&self) -> usize {
        self.blocks.iter().map(|block| block.items.capacity() * size_of::<Deadline>()).sum()
    }

    #[inline]
    pub fn insert(&mut self, item: Deadline) {
        if !self.postpones {
            return self.place(item);
        }
        self.postponed.push(item);
        if self.postponed.len() == BATCH {
            self.catch_up();
        }
    }

    #[inline]
    pub fn catch_up(&mut self) {
        if !self.postponed.is_empty() {
            self.postponed.sort_unstable();
            std::mem::take(&mut self.postponed).into_iter().for_each(|item| self.place(item));
        }
    }

    fn place(&mut self, item: Deadline) {
        self.len += 1;
        self.time_sum += i128::from(item.time);
        let Some(final_block) = self.blocks.len().checked_sub(1) else {
            return self.blocks.push_back(Block { last: item, items: vec![item] });
        };
        let index = self.block_for(item).min(final_block);
        let block = &mut self.blocks[index];
        if index < final_block && !self.postpones {
            block.prefetch();
        }
        if block.items.len() == block.items.capacity() {
            block.items.reserve_exact(block.items.len().clamp(4, BLOCK / 8));
        }
        block.items.insert(block.items.partition_point(|&other| other < item), item);
        block.last = block.last.max(item);
        if block.items.len() == BLOCK {
            let kept = if index == final_block { BLOCK - BLOCK / 8 } else { BLOCK / 2 };
            let upper = Block { last: block.last, items: block.items.split_off(kept) };
            block.items.shrink_to_fit();
            block.last = block.items[kept - 1];
            self.blocks.insert(index + 1, upper);
        }
    }

    /// Removes one copy of `item`, if there is any.
    pub fn remove(&mut self, item: Deadline) {
        self.catch_up();
        let index = self.block_for(item);
        let Some(block) = self.blocks.get_mut(index) else { return };
        let Ok(position) = block.items.binary_search(&item) else { return };
        block.items.remove(position);
        self.len -= 1;
        self.time_sum -= i128::from(item.time);
        let Some(&last) = block.items.last() else { return drop(self.blocks.remove(index)) };
        block.last = last;
        if block.items.len() * 2 < block.items.capacity() {
            block.items.shrink_to_fit();
        }
    }

    /// Frees a bounded piece of a queue that is no longer wanted. True once nothing is left.
    pub fn free_step(&mut self) -> bool {
        self.blocks.truncate(self.blocks.len().saturating_sub(256));
        self.blocks.is_empty()
    }

    fn block_for(&self, item: Deadline) -> usize {
        self.blocks.partition_point(|block| block.last < item)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_a_sorted_list() {
        let mut rng = fastrand::Rng::with_seed(8);
        let (mut queue, mut model) = (DeadlineQueue::default(), Vec::new());
        for step in 0..40_000 {
            let item = Deadline { time: rng.i64(..600).rem_euclid(600), locator: rng.u64(..3) };
            match model.binary_search(&item) {
                Ok(index) | Err(index) if rng.u8(..10) < [8, 1][step / 10_000 % 2] => {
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
        let stored = queue.blocks.iter().flat_map(|block| &block.items);
        assert!(stored.eq(&model));
    }

    #[test]
    fn postponed_items_are_all_placed_and_can_be_removed_meanwhile() {
        let item = |time: i64| Deadline { time, locator: 0 };
        let mut queue = DeadlineQueue { postpones: true, ..DeadlineQueue::default() };
        (0..100_000).rev().for_each(|time| queue.insert(item(time)));
        queue.remove(item(0));
        queue.insert(item(100_000));
        queue.catch_up();
        let stored = queue.blocks.iter().flat_map(|block| block.items.iter().copied());
        assert!(stored.eq((1..=100_000).map(item)));
    }
}
