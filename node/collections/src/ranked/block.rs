//! The entries of one skip list node: sorted, and in two arrays so that a search by score reads
//! scores alone.

use std::cmp::Ordering;
use std::ops::Range;

use super::member::Member;
use super::skiplist::{NodeId, Probe};
use crate::prefetch::{CACHE_LINE, prefetch};

/// As many entries as fill the allocator's 1 KB class.
pub(super) const CAPACITY: usize = 72;

#[repr(C)]
pub(super) struct Block {
    len: u32,
    pub previous: NodeId,
    members: [Member; CAPACITY],
    scores: [f64; CAPACITY],
}

const _: () = assert!(size_of::<Block>() <= 1024);

impl Block {
    pub fn new() -> Box<Block> {
        let (members, scores) = ([Member::default(); CAPACITY], [0.0; CAPACITY]);
        Box::new(Block { len: 0, previous: 0, members, scores })
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len as usize
    }

    #[inline]
    pub fn scores(&self) -> &[f64] {
        &self.scores[..self.len()]
    }

    #[inline]
    pub fn members(&self) -> &[Member] {
        &self.members[..self.len()]
    }

    /// Fetched together, the lines cost one miss rather than one per step of a search.
    #[inline]
    pub fn prefetch_scores(&self) {
        self.scores.iter().step_by(CACHE_LINE / size_of::<f64>()).for_each(|score| prefetch(score));
    }

    #[inline]
    pub fn prefetch_all(&self) {
        self.prefetch_scores();
        let lines = self.members.iter().step_by(CACHE_LINE / size_of::<Member>());
        lines.for_each(|member| prefetch(member));
    }

    /// The entries whose scores the probe cannot tell from what it looks for.
    #[inline]
    fn ties(&self, probe: &impl Probe) -> Range<usize> {
        let scores = self.scores();
        let start = scores.partition_point(|&score| probe.by_score(score) == Ordering::Less);
        let tied = scores[start..].iter().take_while(|&&score| probe.by_score(score).is_eq());
        start..start + tied.count()
    }

    /// How many entries the probe passes.
    #[inline]
    pub fn passed(&self, probe: &impl Probe) -> usize {
        let ties = self.ties(probe);
        ties.start + self.members[ties].partition_point(|member| probe.passes(member))
    }

    /// Where `member` is. It is known by its address, so equal scores cost no string comparison.
    #[inline]
    pub fn position(&self, member: Member, probe: &impl Probe) -> usize {
        let ties = self.ties(probe);
        if ties.len() == 1 {
            return ties.start;
        }
        let tied = self.members[ties.clone()].iter().position(|&other| other == member);
        ties.start + tied.expect("the member is in the list with this score")
    }

    /// The same, for an entry that is about to go: taking out another would leave this one dangling.
    #[inline]
    pub fn verified_position(&self, member: Member, probe: &impl Probe) -> usize {
        let index = self.position(member, probe);
        assert!(self.members()[index] == member, "the member is in the list with this score");
        index
    }

    #[inline]
    pub fn insert(&mut self, index: usize, score: f64, member: Member) {
        let len = self.len();
        self.scores.copy_within(index..len, index + 1);
        self.members.copy_within(index..len, index + 1);
        (self.scores[index], self.members[index]) = (score, member);
        self.len += 1;
    }

    #[inline]
    pub fn remove(&mut self, indexes: Range<usize>) {
        let len = self.len();
        self.scores.copy_within(indexes.end..len, indexes.start);
        self.members.copy_within(indexes.end..len, indexes.start);
        self.len -= indexes.len() as u32;
    }

    /// Moves the entries of `other` from `start` on to the end of this block.
    pub fn take_from(&mut self, other: &mut Block, start: usize) {
        let places = self.len()..self.len() + other.len() - start;
        self.scores[places.clone()].copy_from_slice(&other.scores()[start..]);
        self.members[places.clone()].copy_from_slice(&other.members()[start..]);
        (self.len, other.len) = (places.end as u32, start as u32);
    }
}
