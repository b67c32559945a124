//! The conditions in `[?(...)]`.

use std::cmp::Ordering;

use super::{Budget, Matches, Segment, select};
use crate::Error;
use crate::value::json::{Item, Parsed, Shape};

pub enum Filter<'a> {
    Any(Vec<Filter<'a>>),
    All(Vec<Filter<'a>>),
    Exists(Term<'a>),
    /// Holds if it does for some value on each side.
    Compare(Term<'a>, Comparison, Term<'a>),
    NotEqual(Term<'a>, Term<'a>),
}

pub enum Term<'a> {
    Current(Vec<Segment<'a>>),
    Root(Vec<Segment<'a>>),
    Literal(Parsed),
}

#[derive(Clone, Copy)]
pub enum Comparison {
    Equal,
    Order(fn(Ordering) -> bool),
    Matches,
}

impl Filter<'_> {
    pub fn passes(&self, root: Item, current: Item, budget: &mut Budget) -> Result<bool, Error> {
        budget.spend(1)?;
        let (left, comparison, right) = match self {
            Filter::Any(filters) | Filter::All(filters) => {
                let decisive = matches!(self, Filter::Any(_));
                for filter in filters {
                    if filter.passes(root, current, budget)? == decisive {
                        return Ok(decisive);
                    }
                }
                return Ok(!decisive);
            }
            Filter::Exists(term) => return Ok(!term.values(root, current, budget)?.is_empty()),
            Filter::Compare(left, comparison, right) => (left, *comparison, right),
            Filter::NotEqual(left, right) => (left, Comparison::Equal, right),
        };
        let is_negated = matches!(self, Filter::NotEqual(..));
        let (left, right) =
            (left.values(root, current, budget)?, right.values(root, current, budget)?);
        for &one in &left {
            for &other in &right {
                if comparison.holds(one, other, budget)? {
                    return Ok(!is_negated);
                }
            }
        }
        Ok(is_negated)
    }
}

impl Term<'_> {
    fn values<'d>(
        &'d self,
        root: Item<'d>,
        current: Item<'d>,
        budget: &mut Budget,
    ) -> Result<Matches<'d>, Error> {
        match self {
            Term::Current(segments) => select::all(segments, root, current, budget),
            Term::Root(segments) => select::all(segments, root, root, budget),
            Term::Literal(value) => Ok(Matches::from_slice(&[value.item()])),
        }
    }
}

impl Comparison {
    fn holds(self, one: Item, other: Item, budget: &mut Budget) -> Result<bool, Error> {
        let shapes = (one.shape(), other.shape());
        budget.spend_on_bytes(compared_len(shapes))?;
        let order = || match shapes {
            (Shape::Number(one), Shape::Number(other)) => one.compare(other),
            (Shape::String(one), Shape::String(other)) => Some(one.cmp(other)),
            (Shape::Boolean(one), Shape::Boolean(other)) => Some(one.cmp(&other)),
            (Shape::Null, Shape::Null) => Some(Ordering::Equal),
            _ => None,
        };
        match (self, shapes) {
            (Comparison::Matches, (Shape::String(text), Shape::String(pattern))) => {
                budget.search(pattern, text)
            }
            (Comparison::Matches, _) => Ok(false),
            (Comparison::Equal, _) if one.is_container() => are_equal(one, other, budget),
            (Comparison::Equal, _) => Ok(order() == Some(Ordering::Equal)),
            (Comparison::Order(is_wanted), _) => Ok(order().is_some_and(is_wanted)),
        }
    }
}

fn compared_len(shapes: (Shape, Shape)) -> usize {
    let (Shape::String(one), Shape::String(other)) = shapes else { return 0 };
    one.len().min(other.len())
}

/// The order of members does not count. An integer equals no float.
pub fn are_equal(one: Item, other: Item, budget: &mut Budget) -> Result<bool, Error> {
    let shapes = (one.shape(), other.shape());
    budget.spend_on_bytes(compared_len(shapes))?;
    if shapes.0 != shapes.1 || one.count() != other.count() {
        return Ok(false);
    }
    for ((name, value), (_, element)) in one.children().zip(other.children()) {
        budget.spend_on_bytes(name.text().len())?;
        let counterpart = match one.is_object() {
            true => other.member(name.text()).map(|(_, value)| value),
            false => Some(element),
        };
        if !counterpart.map_or(Ok(false), |it| are_equal(value, it, budget))? {
            return Ok(false);
        }
    }
    Ok(true)
}
