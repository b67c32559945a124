//! Paths, in RedisJSON's dialect of JSONPath. It is older than RFC 9535, and differs from it in
//! its names, its indexes and its filters.

mod budget;
mod filter;
mod parse;
mod select;

use std::borrow::Cow;

pub use budget::Budget;
use filter::Filter;
pub use filter::are_equal;
use smallvec::SmallVec;

use super::{Item, Location};
use crate::Error;

pub struct Path<'a> {
    segments: SmallVec<[Segment<'a>; 4]>,
    is_legacy: bool,
}

enum Segment<'a> {
    /// `..`: the value itself and everything in it. Another segment always follows.
    Descendants,
    Wildcard,
    Name(Cow<'a, [u8]>),
    Names(Vec<Cow<'a, [u8]>>),
    Indexes(SmallVec<[i64; 2]>),
    Slice {
        start: Option<i64>,
        end: Option<i64>,
        step: usize,
    },
    Filter(Box<Filter<'a>>),
}

pub type Matches<'a> = SmallVec<[Item<'a>; 2]>;
pub type Locations = SmallVec<[Location; 1]>;

/// What a path names, if it can name only one value and that is not the root.
pub enum Last<'a> {
    Member(&'a [u8]),
    Element,
}

/// Whether a path is of the syntax that came before JSONPath, for which commands give one result.
pub fn is_legacy(text: &[u8]) -> bool {
    !matches!(text, [b'$'] | [b'$', b'.' | b'[', ..])
}

pub fn is_root(text: &[u8]) -> bool {
    matches!(text, b"$" | b".")
}

/// Appends the segment that selects the member of this name.
pub(super) fn write_name(path: &mut Vec<u8>, name: &[u8]) {
    path.extend(b"[\"");
    for &byte in name {
        path.extend(matches!(byte, b'"' | b'\\').then_some(b'\\'));
        path.push(byte);
    }
    path.extend(b"\"]");
}

impl<'a> Path<'a> {
    pub fn is_legacy(&self) -> bool {
        self.is_legacy
    }

    pub fn first<'d>(
        &self,
        root: Item<'d>,
        budget: &mut Budget,
    ) -> Result<Option<Item<'d>>, Error> {
        let mut first = None;
        select::each(&self.segments, root, root, budget, &mut |_, _, item| {
            first = Some(item);
            Ok(false)
        })?;
        Ok(first)
    }

    pub fn matches<'d>(&self, root: Item<'d>, budget: &mut Budget) -> Result<Matches<'d>, Error> {
        select::all(&self.segments, root, root, budget)
    }

    pub fn locations(&self, root: Item, budget: &mut Budget) -> Result<Locations, Error> {
        locations(&self.segments, root, budget)
    }

    pub fn last(&self) -> Option<Last<'_>> {
        let is_single = |segment: &Segment| match segment {
            Segment::Indexes(indexes) => indexes.len() == 1,
            other => matches!(other, Segment::Name(_)),
        };
        Some(match self.segments.last().filter(|_| self.segments.iter().all(is_single))? {
            Segment::Name(name) => Last::Member(name),
            _ => Last::Element,
        })
    }

    /// What the path matches without its last segment.
    pub fn parents(&self, root: Item, budget: &mut Budget) -> Result<Locations, Error> {
        locations(self.segments.split_last().map_or(&[], |(_, before)| before), root, budget)
    }
}

fn locations(segments: &[Segment], root: Item, budget: &mut Budget) -> Result<Locations, Error> {
    let mut locations = Locations::new();
    select::each(segments, root, root, budget, &mut |budget, location, _| {
        budget.spend(location.len() / 2)?;
        budget::check_matches(locations.len())?;
        locations.push(Location::from_slice(location));
        Ok(true)
    })?;
    Ok(locations)
}
