//! A large sorted set: a table from member to score, and a skip list that shares its records.

mod block;
mod member;
mod score;
mod skiplist;

use std::cmp::Ordering;
use std::mem::ManuallyDrop;
use std::ops::Range;

use block::{Block, CAPACITY};
use member::Member;
pub use score::{Score, compare_scores};
use skiplist::{NodeId, Probe, SkipList};

use crate::{Dict, View};

/// How many entries ahead of a walk its members are fetched.
const PREFETCH_DISTANCE: usize = 12;

/// Members ordered by score and then by their bytes.
pub struct RankedSet {
    // Every `Member` in `order` points to a record of `table`, and leaves before the record does.
    order: SkipList,
    table: Dict,
}

/// The score in the value of one of a [`RankedSet`]'s records.
#[inline]
pub fn stored_score(value: &[u8]) -> f64 {
    f64::from_le_bytes(value.try_into().expect("a score has eight bytes"))
}

struct ByScore<F>(F);

impl<F: Fn(f64) -> bool> Probe for ByScore<F> {
    fn by_score(&self, score: f64) -> Ordering {
        if (self.0)(score) { Ordering::Less } else { Ordering::Greater }
    }

    fn passes(&self, _: &Member) -> bool {
        false
    }
}

struct ByMember<F>(F);

impl<F: Fn(&[u8]) -> bool> Probe for ByMember<F> {
    fn by_score(&self, _: f64) -> Ordering {
        Ordering::Equal
    }

    fn passes(&self, member: &Member) -> bool {
        (self.0)(member.bytes())
    }
}

impl Default for RankedSet {
    fn default() -> Self {
        RankedSet { order: SkipList::new(), table: Dict::default() }
    }
}

impl RankedSet {
    #[inline]
    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The records, in no order: the key is the member, and [`stored_score`] reads the value.
    pub fn table(&self) -> &Dict {
        &self.table
    }

    /// A view of the records as they are now.
    pub fn freeze(&mut self) -> View {
        self.table.freeze()
    }

    /// The bytes allocated.
    pub fn memory_usage(&self) -> usize {
        self.order.memory_usage() + self.table.memory_usage()
    }

    /// Frees a bounded piece, after which the set is fit only to be freed further; true when done.
    pub fn free_step(&mut self) -> bool {
        self.order.free_step() && self.table.free_step()
    }

    #[inline]
    pub fn score(&self, member: &[u8]) -> Option<f64> {
        self.table.get(member).map(|record| stored_score(record.value()))
    }

    /// How many members come before this one, and its score.
    pub fn rank(&self, member: &[u8]) -> Option<(usize, f64)> {
        let record = self.table.get(member)?;
        let score = stored_score(record.value());
        Some((self.order.rank(score, Member::of(record)), score))
    }

    /// Adds a member or changes its score, and returns the score that it had.
    pub fn insert(&mut self, member: &[u8], score: Score) -> Option<f64> {
        let score = score.get();
        let Some(record) = self.table.get_mut(member) else {
            self.order.insert(score, Member::add_to(&mut self.table, member, score));
            return None;
        };
        let old = stored_score(record.value());
        if old != score {
            record.value_mut().copy_from_slice(&score.to_le_bytes());
            self.order.rescore(Member::of(record), old, score);
        }
        Some(old)
    }

    /// Removes a member, and returns its score.
    pub fn remove(&mut self, member: &[u8]) -> Option<f64> {
        // If the list panics, the record must not be freed while the list still points to it.
        let record = ManuallyDrop::new(self.table.remove(member)?);
        let score = stored_score(record.value());
        self.order.remove(score, Member::of(&record));
        drop(ManuallyDrop::into_inner(record));
        Some(score)
    }

    /// Removes the members of these ranks, which must exist.
    pub fn remove_ranks(&mut self, ranks: Range<usize>) {
        assert!(ranks.end <= self.len(), "ranks out of range");
        self.order.remove_ranks(ranks, |member| {
            self.table.remove(member.bytes());
        });
    }

    /// How many members have a score for which `below` holds; it must hold for the lowest ones.
    pub fn count_by_score(&self, below: impl Fn(f64) -> bool) -> usize {
        self.order.passed(&ByScore(below))
    }

    /// The same by member, which is meaningful when all scores are equal.
    pub fn count_by_member(&self, below: impl Fn(&[u8]) -> bool) -> usize {
        self.order.passed(&ByMember(below))
    }

    /// The members of these ranks, which must exist, with their scores.
    pub fn range(&self, ranks: Range<usize>, reverse: bool) -> Iter<'_> {
        assert!(ranks.end <= self.len(), "ranks out of range");
        let first = if reverse { ranks.end.saturating_sub(1) } else { ranks.start };
        let (node, index) = self.order.locate(first);
        let (list, block) = (&self.order, self.order.block(node));
        let walk = Walk { list, node, block, index, reverse, remaining: ranks.len() };
        let mut ahead = walk.clone();
        ahead.by_ref().take(PREFETCH_DISTANCE).for_each(|(member, _)| member.prefetch());
        Iter { walk, ahead }
    }
}

/// Builds a set from members in any order: faster than inserting them, and with full blocks.
#[derive(Default)]
pub struct Builder {
    entries: Vec<(f64, Member)>,
    table: Dict,
}

impl Builder {
    /// Returns false, and changes nothing, if the member was added before.
    pub fn add(&mut self, member: &[u8], score: Score) -> bool {
        let is_new = self.table.get(member).is_none();
        if is_new {
            self.entries.push((score.get(), Member::add_to(&mut self.table, member, score.get())));
        }
        is_new
    }

    pub fn finish(mut self) -> RankedSet {
        self.entries.sort_unstable_by(|a, b| {
            compare_scores(a.0, b.0).then_with(|| a.1.bytes().cmp(b.1.bytes()))
        });
        let blocks = self.entries.chunks(CAPACITY).map(|entries| {
            let mut block = Block::new();
            entries.iter().for_each(|&(score, member)| block.insert(block.len(), score, member));
            block
        });
        RankedSet { order: SkipList::from_blocks(blocks), table: self.table }
    }
}

#[derive(Clone)]
struct Walk<'a> {
    list: &'a SkipList,
    node: NodeId,
    block: &'a Block,
    /// Outside the block when the walk has yet to step into the next one.
    index: usize,
    reverse: bool,
    remaining: usize,
}

impl<'a> Iterator for Walk<'a> {
    type Item = (&'a Member, f64);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.remaining = self.remaining.checked_sub(1)?;
        if self.index >= self.block.len() {
            self.node = if self.reverse { self.block.previous } else { self.list.next(self.node) };
            self.block = self.list.block(self.node);
            self.index = if self.reverse { self.block.len() - 1 } else { 0 };
        }
        let entry = (&self.block.members()[self.index], self.block.scores()[self.index]);
        self.index = self.index.wrapping_add_signed(if self.reverse { -1 } else { 1 });
        Some(entry)
    }
}

/// Walks a range of ranks.
pub struct Iter<'a> {
    walk: Walk<'a>,
    ahead: Walk<'a>,
}

impl<'a> Iterator for Iter<'a> {
    type Item = (&'a [u8], f64);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if let Some((member, _)) = self.ahead.next() {
            member.prefetch();
        }
        self.walk.next().map(|(member, score)| (member.bytes(), score))
    }

    /// Forwards, this goes a block at a time, which is twice as fast.
    #[inline]
    fn fold<B, F: FnMut(B, Self::Item) -> B>(mut self, mut folded: B, mut fold: F) -> B {
        let Walk { list, mut node, mut index, reverse, mut remaining, .. } = self.walk;
        if reverse {
            return std::iter::from_fn(|| self.next()).fold(folded, fold);
        }
        while remaining > 0 {
            let block = list.block(node);
            let places = index..block.len().min(index + remaining);
            let (members, scores) = (&block.members()[places.clone()], &block.scores()[places]);
            members.iter().for_each(|member| member.prefetch());
            for (member, &score) in members.iter().zip(scores) {
                folded = fold(folded, (member.bytes(), score));
            }
            (node, index, remaining) = (list.next(node), 0, remaining - members.len());
        }
        folded
    }
}

#[cfg(test)]
mod tests;
