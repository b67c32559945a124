//! Sets of slots as sorted, merged ranges. `redis-cli` compares their text between nodes, so each
//! set has exactly one form.

use std::fmt;
use std::str::FromStr;

use super::{InvalidName, SlotRange};
use slotwise_wire::slot::{Slot, SlotSet};

const LAST_SLOT: u32 = 16_383;

impl SlotRange {
    pub const ALL: SlotRange = SlotRange { first: 0, last: LAST_SLOT };

    pub fn single(slot: u32) -> Self {
        SlotRange { first: slot, last: slot }
    }

    /// The `index`th of `parts` nearly equal shares of all slots.
    pub fn share(index: u32, parts: u32) -> Self {
        let bound = |index: u32| (index * Self::ALL.count() + parts / 2) / parts;
        SlotRange { first: bound(index), last: bound(index + 1) - 1 }
    }

    pub fn contains(self, slot: u32) -> bool {
        self.slots().contains(&slot)
    }

    pub fn slots(self) -> std::ops::RangeInclusive<u32> {
        self.first..=self.last
    }

    pub fn count(self) -> u32 {
        self.last - self.first + 1
    }

    pub fn is_valid(self) -> bool {
        self.first <= self.last && self.last <= LAST_SLOT
    }

    /// The one form of a set of slots.
    pub fn merged(ranges: impl IntoIterator<Item = SlotRange>) -> Vec<SlotRange> {
        let mut set = ranges.into_iter().collect();
        insert(&mut set, &[]);
        set
    }

    /// Of two sets.
    pub fn intersection(one: &[SlotRange], other: &[SlotRange]) -> Vec<SlotRange> {
        let shared = one.iter().flat_map(|range| {
            let from = other.partition_point(|it| it.last < range.first);
            other[from..].iter().map_while(|it| range.overlap(*it))
        });
        shared.collect()
    }

    pub fn any_contains(set: &[SlotRange], slot: u32) -> bool {
        set.iter().any(|range| range.contains(slot))
    }

    pub fn total(set: &[SlotRange]) -> u32 {
        set.iter().map(|range| range.count()).sum()
    }

    /// Every slot of a set, leaving out numbers that name none.
    pub fn each(set: &[SlotRange]) -> impl Iterator<Item = Slot> + Clone {
        set.iter().flat_map(|range| range.slots().map_while(Slot::new))
    }

    /// A set in a few words, however scattered it is.
    pub fn describe(set: &[SlotRange]) -> String {
        match set {
            [one] if one.count() == 1 => format!("slot {one}"),
            [one] => format!("slots {one}"),
            _ => format!("{} slots", SlotRange::total(set)),
        }
    }

    pub fn overlap(self, other: SlotRange) -> Option<SlotRange> {
        let (first, last) = (self.first.max(other.first), self.last.min(other.last));
        (first <= last).then_some(SlotRange { first, last })
    }
}

impl From<Slot> for SlotRange {
    fn from(slot: Slot) -> Self {
        SlotRange::single(slot.number().into())
    }
}

impl<'a> FromIterator<&'a SlotRange> for SlotSet {
    fn from_iter<I: IntoIterator<Item = &'a SlotRange>>(ranges: I) -> Self {
        let mut set = SlotSet::default();
        let ends = |range: &SlotRange| Slot::new(range.first).zip(Slot::new(range.last));
        ranges.into_iter().filter_map(ends).for_each(|(first, last)| set.insert(first, last));
        set
    }
}

impl FromStr for SlotRange {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let ends = first.trim().parse().ok().zip(last.trim().parse().ok());
        let range = ends.map(|(first, last)| SlotRange { first, last });
        range.filter(|range| range.is_valid()).ok_or(InvalidName::Slots)
    }
}

impl fmt::Display for SlotRange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.count() {
            1 => write!(f, "{}", self.first),
            _ => write!(f, "{}-{}", self.first, self.last),
        }
    }
}

pub(super) fn insert(set: &mut Vec<SlotRange>, added: &[SlotRange]) {
    set.extend(added);
    set.sort_unstable();
    set.dedup_by(|next, kept| {
        let touches = next.first <= kept.last + 1;
        if touches {
            kept.last = kept.last.max(next.last);
        }
        touches
    });
}

pub(super) fn remove(set: &mut Vec<SlotRange>, removed: SlotRange) {
    let remains = |range: &SlotRange| {
        let below = (range.first < removed.first)
            .then(|| SlotRange { first: range.first, last: range.last.min(removed.first - 1) });
        let above = (range.last > removed.last)
            .then(|| SlotRange { first: range.first.max(removed.last + 1), last: range.last });
        below.into_iter().chain(above)
    };
    *set = set.iter().flat_map(remains).collect();
}
