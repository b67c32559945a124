//! Sorted sets: packed in order while small, a skip list and table beyond that.
//!
//! Every kind of range is first turned into ranks, so reading, counting and removing exist once.

mod data_type;
mod rdb;

use std::ops::{Bound, Range};

use slotwise_collections::listpack::Text;
use slotwise_collections::packed::{Pairs, Position};
use slotwise_collections::ranked::{self, Builder, compare_scores, stored_score};
use slotwise_collections::{Element, PackedMap, RankedSet, Score};

use super::pieces::is_large;
use super::sample::Population;
use crate::Limits;
use crate::limits::MAX_PACKED_BYTES;

/// The most that a packed entry takes besides its member's bytes.
const ENTRY_OVERHEAD: usize = 20;

pub enum SortedSet {
    /// A score is an integer if it is one, or else the float's eight bytes.
    Packed(PackedMap),
    Ranked(Box<RankedSet>),
}

impl Default for SortedSet {
    fn default() -> Self {
        SortedSet::Packed(PackedMap::default())
    }
}

#[derive(Clone, Copy, Debug)]
pub struct ScoreRange {
    pub min: Bound<f64>,
    pub max: Bound<f64>,
}

/// One end of a range of members.
#[derive(Clone, Copy, Debug)]
pub enum LexBound<'a> {
    Lowest,
    Highest,
    Included(&'a [u8]),
    Excluded(&'a [u8]),
}

/// The score as an integer, if that loses nothing.
pub fn integral_score(score: f64) -> Option<i64> {
    (score.abs() < 2_f64.powi(62) && score == (score as i64) as f64).then_some(score as i64)
}

#[inline]
fn unpack_score(element: Element) -> f64 {
    match element {
        Element::Int(number) => number as f64,
        Element::Bytes(bytes) => stored_score(bytes),
    }
}

fn as_score(stored: f64) -> Score {
    Score::new(stored).expect("it was stored as a score")
}

fn insert_packed(map: &mut PackedMap, at: Position, member: &[u8], score: f64) {
    let bytes = score.to_le_bytes();
    map.insert(at, member, integral_score(score).map_or(Element::Bytes(&bytes), Element::Int));
}

#[inline]
fn find_packed(map: &PackedMap, member: &[u8]) -> Option<(Position, f64)> {
    map.find(member).map(|(at, score)| (at, unpack_score(score)))
}

impl SortedSet {
    /// Builds a set from members in any order, or gives `None` if one of them comes twice.
    pub fn from_entries<M: AsRef<[u8]>>(
        mut entries: Vec<(M, Score)>,
        limits: &Limits,
    ) -> Option<SortedSet> {
        if entries.len() > limits.zset_max_listpack_entries
            || entries.iter().any(|entry| entry.0.as_ref().len() > limits.zset_max_listpack_value)
            || entries.iter().map(|entry| entry.0.as_ref().len() + ENTRY_OVERHEAD).sum::<usize>()
                > MAX_PACKED_BYTES
        {
            let mut builder = Builder::default();
            let distinct =
                entries.iter().all(|(member, score)| builder.add(member.as_ref(), *score));
            return distinct.then(|| SortedSet::Ranked(Box::new(builder.finish())));
        }
        entries.sort_unstable_by(|a, b| a.0.as_ref().cmp(b.0.as_ref()));
        if entries.windows(2).any(|pair| pair[0].0.as_ref() == pair[1].0.as_ref()) {
            return None;
        }
        entries.sort_by_key(|entry| entry.1);
        let mut map = PackedMap::default();
        for (member, score) in &entries {
            let end = map.rows().end();
            insert_packed(&mut map, end, member.as_ref(), score.get());
        }
        Some(SortedSet::Packed(map))
    }

    #[inline]
    pub fn len(&self) -> usize {
        match self {
            SortedSet::Packed(map) => map.len(),
            SortedSet::Ranked(set) => set.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn score(&self, member: &[u8]) -> Option<f64> {
        match self {
            SortedSet::Packed(map) => find_packed(map, member).map(|(_, score)| score),
            SortedSet::Ranked(set) => set.score(member),
        }
    }

    /// How many members come before this one, and its score.
    pub fn rank(&self, member: &[u8]) -> Option<(usize, f64)> {
        match self {
            SortedSet::Packed(map) => find_packed(map, member).map(|(at, score)| (at.index, score)),
            SortedSet::Ranked(set) => set.rank(member),
        }
    }

    /// Adds a member or changes its score, and returns the score that it had.
    pub fn insert(&mut self, member: &[u8], score: Score, limits: &Limits) -> Option<f64> {
        let map = match self {
            SortedSet::Packed(map) => map,
            SortedSet::Ranked(set) => return set.insert(member, score),
        };
        let old = find_packed(map, member);
        match old {
            Some((_, old)) if old == score.get() => return Some(old),
            Some((at, _)) => map.remove(at, 1),
            None if map.len() >= limits.zset_max_listpack_entries
                || member.len() > limits.zset_max_listpack_value
                || map.rows().as_bytes().len() + member.len() > MAX_PACKED_BYTES =>
            {
                *self = SortedSet::Ranked(self.to_ranked());
                return self.insert(member, score, limits);
            }
            None => {}
        }
        let at = map.partition_point(|other, other_score| {
            let order = compare_scores(unpack_score(other_score), score.get());
            order.then_with(|| (*other.text()).cmp(member)).is_lt()
        });
        insert_packed(map, at, member, score.get());
        old.map(|(_, score)| score)
    }

    /// Removes a member, and returns its score.
    pub fn remove(&mut self, member: &[u8]) -> Option<f64> {
        match self {
            SortedSet::Packed(map) => {
                let (at, score) = find_packed(map, member)?;
                map.remove(at, 1);
                Some(score)
            }
            SortedSet::Ranked(set) => set.remove(member),
        }
    }

    /// Removes the members of these ranks, which must exist.
    pub fn remove_ranks(&mut self, ranks: Range<usize>) {
        match self {
            SortedSet::Packed(map) => map.remove(map.rows().seek(ranks.start), ranks.len()),
            SortedSet::Ranked(set) => set.remove_ranks(ranks),
        }
    }

    /// The members of these ranks, which must exist, with their scores.
    #[inline]
    pub fn range(&self, ranks: Range<usize>, reverse: bool) -> Entries<'_> {
        match self {
            SortedSet::Packed(map) => Entries::Packed { pairs: map.range(ranks), reverse },
            SortedSet::Ranked(set) => Entries::Ranked(set.range(ranks, reverse)),
        }
    }

    /// A set of the members of these ranks, which must exist.
    pub fn copy_ranks(&self, ranks: Range<usize>, limits: &Limits) -> SortedSet {
        let entries = self.range(ranks, false).map(|(member, score)| (member, as_score(score)));
        SortedSet::from_entries(entries.collect(), limits).expect("members are distinct")
    }

    pub fn iter(&self) -> Entries<'_> {
        self.range(0..self.len(), false)
    }

    pub fn ranks_by_score(&self, range: ScoreRange) -> Range<usize> {
        let start = match range.min {
            Bound::Included(min) => self.count_by_score(|score| score < min),
            Bound::Excluded(min) => self.count_by_score(|score| score <= min),
            Bound::Unbounded => 0,
        };
        let end = match range.max {
            Bound::Included(max) => self.count_by_score(|score| score <= max),
            Bound::Excluded(max) => self.count_by_score(|score| score < max),
            Bound::Unbounded => self.len(),
        };
        start..end.max(start)
    }

    /// Meaningful when all scores are equal.
    pub fn ranks_by_member(&self, min: LexBound, max: LexBound) -> Range<usize> {
        let rank = |bound, is_max| match (bound, is_max) {
            (LexBound::Lowest, _) => 0,
            (LexBound::Highest, _) => self.len(),
            (LexBound::Included(limit), false) | (LexBound::Excluded(limit), true) => {
                self.count_by_member(|member| member < limit)
            }
            (LexBound::Included(limit), true) | (LexBound::Excluded(limit), false) => {
                self.count_by_member(|member| member <= limit)
            }
        };
        let start = rank(min, false);
        start..rank(max, true).max(start)
    }

    fn count_by_score(&self, below: impl Fn(f64) -> bool) -> usize {
        match self {
            SortedSet::Packed(map) => {
                map.partition_point(|_, score| below(unpack_score(score))).index
            }
            SortedSet::Ranked(set) => set.count_by_score(below),
        }
    }

    fn count_by_member(&self, below: impl Fn(&[u8]) -> bool) -> usize {
        match self {
            SortedSet::Packed(_) => self.iter().take_while(|(member, _)| below(member)).count(),
            SortedSet::Ranked(set) => set.count_by_member(below),
        }
    }

    /// Visits some members and returns the next cursor. A small set is visited whole.
    pub fn scan(&self, cursor: u64, count: usize, mut visit: impl FnMut(&[u8], f64)) -> u64 {
        if let SortedSet::Ranked(set) = self {
            let table = set.table();
            return table
                .scan(cursor, count, |record| visit(record.key(), stored_score(record.value())));
        }
        self.iter().for_each(|(member, score)| visit(&member, score));
        0
    }

    /// Its members, if they are too many to be written whole.
    fn large_set(&mut self) -> Option<&mut RankedSet> {
        let SortedSet::Ranked(set) = self else { return None };
        is_large(set.table()).then_some(set)
    }

    fn to_ranked(&self) -> Box<RankedSet> {
        let mut builder = Builder::default();
        for (member, score) in self.iter() {
            builder.add(&member, as_score(score));
        }
        Box::new(builder.finish())
    }
}

/// Members with their scores, in order.
pub enum Entries<'a> {
    Packed { pairs: Pairs<'a>, reverse: bool },
    Ranked(ranked::Iter<'a>),
}

impl<'a> Iterator for Entries<'a> {
    type Item = (Text<'a>, f64);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (member, score) = match self {
            Entries::Ranked(entries) => {
                return entries.next().map(|(member, score)| (Text::Borrowed(member), score));
            }
            Entries::Packed { pairs, reverse: false } => pairs.next()?,
            Entries::Packed { pairs, reverse: true } => pairs.next_back()?,
        };
        Some((member.text(), unpack_score(score)))
    }

    #[inline]
    fn fold<B, F: FnMut(B, Self::Item) -> B>(mut self, start: B, fold: F) -> B {
        match self {
            Entries::Ranked(entries) => {
                entries.map(|(member, score)| (Text::Borrowed(member), score)).fold(start, fold)
            }
            Entries::Packed { .. } => std::iter::from_fn(|| self.next()).fold(start, fold),
        }
    }
}

impl<'a> Population for &'a SortedSet {
    type Item = (Text<'a>, f64);

    fn size(self) -> usize {
        self.len()
    }

    fn all(self) -> Vec<Self::Item> {
        self.iter().collect()
    }

    fn draw(self) -> Option<(usize, Self::Item)> {
        let SortedSet::Ranked(set) = self else { return None };
        let rank = fastrand::choice(0..set.len())?;
        self.range(rank..rank + 1, false).next().map(|entry| (rank, entry))
    }
}
