//! Finds what a path matches. Every segment but `..` goes one level down, so the document's depth
//! bounds the recursion.

use super::budget::check_matches;
use super::{Budget, Matches, Segment};
use crate::Error;
use crate::value::json::names::Wanted;
use crate::value::json::{Item, Location};

/// Gets each match with its location, and says whether to go on.
pub type Visit<'v, 'd> = dyn FnMut(&mut Budget, &[u32], Item<'d>) -> Result<bool, Error> + 'v;

/// `root` is what `$` means in a filter. False if the visitor has stopped it.
#[inline]
pub fn each<'d>(
    segments: &[Segment],
    root: Item<'d>,
    start: Item<'d>,
    budget: &mut Budget,
    visit: &mut Visit<'_, 'd>,
) -> Result<bool, Error> {
    Selection { root, location: Location::new(), budget, visit }.select(segments, start)
}

#[inline]
pub fn all<'d>(
    segments: &[Segment],
    root: Item<'d>,
    start: Item<'d>,
    budget: &mut Budget,
) -> Result<Matches<'d>, Error> {
    let mut matches = Matches::new();
    each(segments, root, start, budget, &mut |_, _, item| {
        check_matches(matches.len())?;
        matches.push(item);
        Ok(true)
    })?;
    Ok(matches)
}

struct Selection<'s, 'v, 'd> {
    root: Item<'d>,
    location: Location,
    budget: &'s mut Budget,
    visit: &'s mut Visit<'v, 'd>,
}

/// Stops at the first step that fails or says to stop.
fn while_true<T>(
    items: impl IntoIterator<Item = T>,
    mut step: impl FnMut(T) -> Result<bool, Error>,
) -> Result<bool, Error> {
    for item in items {
        if !step(item)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// A negative index counts from the end, and stops at the start.
fn position(index: i64, array: Item) -> usize {
    (if index < 0 { (index + array.count() as i64).max(0) } else { index }) as usize
}

impl<'d> Selection<'_, '_, 'd> {
    fn select(&mut self, segments: &[Segment], item: Item<'d>) -> Result<bool, Error> {
        self.budget.spend(1)?;
        let Some((segment, rest)) = segments.split_first() else {
            return (self.visit)(self.budget, &self.location, item);
        };
        let children = || item.children().map(|(_, value)| value).enumerate();
        match segment {
            _ if !item.is_container() => Ok(true),
            Segment::Name(name) => self.select_member(name, rest, item),
            Segment::Names(names) => while_true(names, |name| self.select_member(name, rest, item)),
            Segment::Wildcard => while_true(children(), |child| self.enter(rest, child)),
            Segment::Descendants => Ok(self.select(rest, item)?
                && while_true(children(), |child| self.enter(segments, child))?),
            Segment::Filter(filter) => while_true(children(), |child| {
                Ok(!filter.passes(self.root, child.1, self.budget)? || self.enter(rest, child)?)
            }),
            Segment::Indexes(_) | Segment::Slice { .. } if item.is_object() => Ok(true),
            Segment::Indexes(indexes) => while_true(indexes, |&index| {
                let at = position(index, item);
                match item.children_from(at).next() {
                    Some((_, element)) => self.enter(rest, (at, element)),
                    None => self.budget.spend(1).map(|()| true),
                }
            }),
            Segment::Slice { start, end, step } => {
                let start = start.map_or(0, |start| position(start, item));
                let end = end.map_or(usize::MAX, |end| position(end, item));
                while_true((start..end).zip(item.children_from(start)), |(at, (_, element))| {
                    match (at - start).is_multiple_of(*step) {
                        true => self.enter(rest, (at, element)),
                        false => self.budget.spend(1).map(|()| true),
                    }
                })
            }
        }
    }

    #[inline]
    fn select_member(
        &mut self,
        name: &[u8],
        rest: &[Segment],
        item: Item<'d>,
    ) -> Result<bool, Error> {
        self.budget.spend_on_bytes(name.len())?;
        item.find(Wanted::new(name)).map_or(Ok(true), |member| self.enter(rest, member))
    }

    #[inline]
    fn enter(&mut self, rest: &[Segment], (at, child): (usize, Item<'d>)) -> Result<bool, Error> {
        self.location.push(at as u32);
        let goes_on = self.select(rest, child);
        self.location.pop();
        goes_on
    }
}
