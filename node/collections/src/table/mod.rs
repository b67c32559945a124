//! The hash table.
//!
//! Items lie in the order of their hashes, in segments that each cover a range of hashes. The
//! table grows by splitting one segment at a time, in order, and each segment resizes by itself in
//! small steps. So there is never a second table or a long rehash, the cost stays near ten bytes an
//! item at every size, and a cursor is simply a place in the hash space: it survives any resizing
//! and visits nothing twice.
//!
//! The seed is the caller's, so that 16,384 small tables can share one.

mod segment;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::hash::{BuildHasher, Hasher};
use std::mem;

use foldhash::SharedSeed;
use foldhash::quality::FoldHasher;

pub use segment::Item;
use segment::Segment;

use crate::repeatable::is_repeatable;

/// The mean segment length above which the next one splits.
const SPLIT_ABOVE: usize = 512;
const MERGE_BELOW: usize = SPLIT_ABOVE / 4;
const MAX_DEPTH: u32 = Cursor::BITS - u16::BITS;

/// Chooses a hash function. Tables that feed each other need different ones, or the items would
/// arrive in hash order and crowd together.
#[derive(Clone, Copy)]
pub struct Seed(u64, &'static SharedSeed);

impl Default for Seed {
    fn default() -> Seed {
        // Replies show `fastrand`'s output, so it is the other half that keeps the function secret.
        let shared =
            if is_repeatable() { SharedSeed::global_fixed() } else { SharedSeed::global_random() };
        Seed(fastrand::u64(..), shared)
    }
}

/// For a standard map whose order reaches a reply or another table.
impl BuildHasher for Seed {
    type Hasher = FoldHasher<'static>;

    #[inline]
    fn build_hasher(&self) -> Self::Hasher {
        FoldHasher::with_seed(self.0, self.1)
    }
}

impl Seed {
    #[inline]
    pub fn hash(self, key: &[u8]) -> u64 {
        let mut hasher = self.build_hasher();
        hasher.write(key);
        hasher.finish()
    }
}

/// A place in the hash space. Zero is the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor(u64);

impl Cursor {
    /// Few enough that a cursor and a slot number together are exact in a double.
    pub const BITS: u32 = 36;

    /// The cursor in the low bits of `number`.
    pub fn from_number(number: u64) -> Cursor {
        Cursor(number << (u64::BITS - Cursor::BITS))
    }

    pub fn number(self) -> u64 {
        self.0 >> (u64::BITS - Cursor::BITS)
    }

    /// Whether a scan from here would still visit an item with this hash.
    pub fn precedes(self, hash: u64) -> bool {
        self.0 <= hash
    }
}

/// Where an item is, until the table next gains or loses one.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    segment: usize,
    index: usize,
}

/// Items with distinct keys, in 16 bytes while empty.
pub struct Table<T: Item>(Layout<T>);

enum Layout<T: Item> {
    One(Segment<T>),
    Many(Box<Many<T>>),
}

struct Many<T: Item> {
    /// First the segments still to split in this round, then the halves of those that have.
    segments: VecDeque<Segment<T>>,
    len: usize,
}

/// The segment for a hash, and how many leading bits its hashes share.
#[derive(Clone, Copy)]
struct Address {
    segment: usize,
    depth: u32,
}

impl Address {
    #[inline]
    fn of(hash: u64, segments: usize) -> Address {
        let level = segments.ilog2();
        let split = segments - (1 << level);
        let half = (hash >> (63 - level)) as usize;
        if half / 2 < split {
            Address { segment: segments - 2 * split + half, depth: level + 1 }
        } else {
            Address { segment: half / 2 - split, depth: level }
        }
    }
}

/// The 16 bits of `hash` after those that chose the segment.
#[inline]
fn tag(hash: u64, depth: u32) -> u16 {
    (hash << depth >> 48) as u16
}

impl<T: Item> Default for Table<T> {
    fn default() -> Self {
        Table(Layout::One(Segment::new()))
    }
}

impl<T: Item> Table<T> {
    #[inline]
    pub fn len(&self) -> usize {
        match &self.0 {
            Layout::One(segment) => segment.len(),
            Layout::Many(many) => many.len,
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The table's own bytes, without the items'.
    pub fn memory_usage(&self) -> usize {
        self.segments().map(|segment| size_of_val(segment) + segment.memory_usage()).sum()
    }

    #[inline]
    fn address(&self, hash: u64) -> Address {
        match &self.0 {
            Layout::One(_) => Address { segment: 0, depth: 0 },
            Layout::Many(many) => Address::of(hash, many.segments.len()),
        }
    }

    #[inline]
    fn segment(&self, index: usize) -> &Segment<T> {
        match &self.0 {
            Layout::One(segment) => segment,
            Layout::Many(many) => &many.segments[index],
        }
    }

    #[inline]
    fn segment_mut(&mut self, index: usize) -> &mut Segment<T> {
        match &mut self.0 {
            Layout::One(segment) => segment,
            Layout::Many(many) => &mut many.segments[index],
        }
    }

    fn segment_count(&self) -> usize {
        if let Layout::Many(many) = &self.0 { many.segments.len() } else { 1 }
    }

    fn segments(&self) -> impl Iterator<Item = &Segment<T>> {
        (0..self.segment_count()).map(|index| self.segment(index))
    }

    #[inline]
    pub fn find(&self, hash: u64, key: &[u8]) -> Option<Place> {
        self.find_by(hash, |item| item.key() == key)
    }

    /// Finds an item that `wanted` accepts. Only the first [`Cursor::BITS`] of `hash` are used.
    #[inline]
    pub fn find_by<'a>(&'a self, hash: u64, wanted: impl Fn(&'a T) -> bool) -> Option<Place> {
        let Address { segment, depth } = self.address(hash);
        let index = self.segment(segment).find(tag(hash, depth), wanted)?;
        Some(Place { segment, index })
    }

    #[inline]
    pub fn at(&self, place: Place) -> &T {
        self.segment(place.segment).item(place.index)
    }

    /// For changes in place. To put another item there, use [`Table::replace`].
    #[inline]
    pub fn at_mut(&mut self, place: Place) -> &mut T {
        self.segment_mut(place.segment).item_mut(place.index)
    }

    /// Swaps in an item with the same key.
    #[inline]
    pub fn replace(&mut self, place: Place, item: T) -> T {
        self.segment_mut(place.segment).replace(place.index, item)
    }

    /// Adds an item whose key is not in the table.
    pub fn insert(&mut self, seed: Seed, hash: u64, item: T) {
        let Address { segment, depth } = self.address(hash);
        self.segment_mut(segment).insert(tag(hash, depth), item);
        match &mut self.0 {
            Layout::One(segment) if segment.len() <= 2 * SPLIT_ABOVE => {}
            Layout::One(segment) => {
                let len = segment.len();
                let segments = VecDeque::from([mem::replace(segment, Segment::new())]);
                self.0 = Layout::Many(Box::new(Many { segments, len }));
            }
            Layout::Many(many) => {
                many.len += 1;
                let segments = many.segments.len();
                if many.len > segments * SPLIT_ABOVE && segments < 1 << MAX_DEPTH {
                    many.split(seed);
                }
            }
        }
    }

    pub fn remove(&mut self, place: Place) -> T {
        let item = self.segment_mut(place.segment).remove(place.index);
        if let Layout::Many(many) = &mut self.0 {
            many.len -= 1;
            if many.len < many.segments.len() * MERGE_BELOW {
                many.merge();
            }
            if many.len == 0 {
                *self = Table::default();
            }
        }
        item
    }

    /// The first step of a look-up, to be taken for a whole batch before the second.
    #[inline]
    pub fn prefetch_bucket(&self, hash: u64) {
        let Address { segment, depth } = self.address(hash);
        self.segment(segment).prefetch_home(tag(hash, depth));
    }

    /// The second step of a look-up. It gives the item that will most likely be found.
    #[inline]
    pub fn prefetch_item(&self, hash: u64) -> Option<&T> {
        let Address { segment, depth } = self.address(hash);
        self.segment(segment).prefetch_item(tag(hash, depth))
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.segments().flat_map(|segment| segment.items_from(0)).map(|(_, item)| item)
    }

    /// Visits about `count` items from `cursor` on. Returns where to go on, or `None` at the end.
    pub fn scan<'a>(
        &'a self,
        seed: Seed,
        mut cursor: Cursor,
        count: usize,
        mut visit: impl FnMut(&'a T),
    ) -> Option<Cursor> {
        let mut left = count.max(1);
        loop {
            let Address { segment, depth } = self.address(cursor.0);
            let (segment, within) = (self.segment(segment), u64::MAX >> depth);
            let first = tag(cursor.0, depth);
            // After a merge, the cursor may lie among the items of one tag.
            let mid_tag = cursor.0 & (within >> u16::BITS) != 0;
            let mut previous = first;
            segment.prefetch_items(first, left.min(64));
            for (tag, item) in segment.items_from(first) {
                if left == 0 && tag != previous {
                    return Some(Cursor(cursor.0 & !within | u64::from(tag) << 48 >> depth));
                }
                if !(mid_tag && tag == first) || cursor.precedes(seed.hash(item.key())) {
                    visit(item);
                }
                (previous, left) = (tag, left.saturating_sub(1));
            }
            cursor = Cursor((cursor.0 | within).checked_add(1)?);
            left = left.saturating_sub(1);
            if left == 0 {
                return Some(cursor);
            }
        }
    }

    pub fn random(&self) -> Option<&T> {
        // Choosing by hash weighs each segment by its range, and so by its expected length.
        let pick = || self.segment(self.address(fastrand::u64(..)).segment).random();
        (!self.is_empty()).then(|| std::iter::repeat_with(pick).flatten().next())?
    }

    /// Moves the `piece`th part of the table off sparse pages; `compact` does so with an item, and
    /// must not replace it. False if there is no such part.
    pub fn compact(&mut self, piece: usize, compact: impl FnMut(&mut T)) -> bool {
        let exists = piece < self.segment_count();
        if exists {
            self.segment_mut(piece).compact(compact);
        }
        exists
    }

    /// Hands a bounded number of items to `discard`. True once none is left. Until then the table
    /// is good for nothing else.
    pub fn free_step(&mut self, discard: impl FnMut(T)) -> bool {
        let segment = match &mut self.0 {
            Layout::One(segment) => Some(mem::replace(segment, Segment::new())),
            Layout::Many(many) => many.segments.pop_back(),
        };
        if let Some(segment) = segment {
            segment.prefetch_items(0, usize::MAX);
            segment.into_items().map(|(_, item)| item).for_each(discard);
        }
        if matches!(&self.0, Layout::Many(many) if !many.segments.is_empty()) {
            return false;
        }
        *self = Table::default();
        true
    }
}

impl<T: Item> Many<T> {
    fn split(&mut self, seed: Seed) {
        let depth = self.segments.len().ilog2();
        let Some(segment) = self.segments.pop_front() else { return };
        segment.prefetch_items(0, usize::MAX);
        let rehash = |(_, item): (u16, T)| (seed.hash(item.key()) << depth, item);
        let mut items: Vec<_> = segment.into_items().map(rehash).collect();
        // Only items that shared a tag can be out of order, which this sort is quick to mend.
        items.sort_by_key(|(hash, _)| hash >> 47);
        let low = items.partition_point(|(hash, _)| hash >> 63 == 0);
        let halves = [low, items.len() - low];
        let mut items = items.into_iter().map(|(hash, item)| (tag(hash, 1), item));
        self.segments.extend(halves.map(|len| Segment::from_sorted(len, &mut items)));
    }

    fn merge(&mut self) {
        let len = self.segments.iter().rev().take(2).map(Segment::len).sum();
        // Deleting in scan order leaves what remains crowded together.
        if self.segments.len() < 2 || len > SPLIT_ABOVE {
            return;
        }
        let halves = self.segments.drain(self.segments.len() - 2..).zip([0, 1 << 15]);
        let items = halves.flat_map(|(half, high_bit)| {
            half.into_items().map(move |(tag, item)| (high_bit | tag >> 1, item))
        });
        let merged = Segment::from_sorted(len, items);
        self.segments.push_front(merged);
    }
}
