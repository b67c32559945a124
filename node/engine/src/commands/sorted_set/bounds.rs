//! The two ends of a range: by rank, by score or by member.

use std::ops::{Bound, Range};

use slotwise_wire::number::parse_i64;

use crate::Error;
use crate::commands::operands::index_range;
use crate::value::SortedSet;
use crate::value::sorted_set::{LexBound, ScoreRange};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum By {
    Rank,
    Score,
    Member,
}

#[derive(Clone, Copy)]
pub enum Bounds<'a> {
    Ranks { start: i64, stop: i64, from_top: bool },
    Scores(ScoreRange),
    Members(LexBound<'a>, LexBound<'a>),
}

impl<'a> Bounds<'a> {
    /// Reads the ends as a command gives them: a reversed range starts at its upper end.
    #[inline]
    pub fn parse(by: By, first: &'a [u8], last: &'a [u8], reverse: bool) -> Result<Self, Error> {
        let (min, max) = if reverse { (last, first) } else { (first, last) };
        let rank = |text| parse_i64(text).ok_or(Error::NOT_INTEGER);
        Ok(match by {
            By::Rank => Bounds::Ranks { start: rank(first)?, stop: rank(last)?, from_top: reverse },
            By::Score => Bounds::Scores(ScoreRange { min: score(min)?, max: score(max)? }),
            By::Member => Bounds::Members(member(min)?, member(max)?),
        })
    }

    #[inline]
    pub fn ranks(self, set: &SortedSet) -> Range<usize> {
        match self {
            Bounds::Ranks { start, stop, from_top } => {
                let ranks = index_range(start, stop, set.len());
                if from_top { set.len() - ranks.end..set.len() - ranks.start } else { ranks }
            }
            Bounds::Scores(range) => set.ranks_by_score(range),
            Bounds::Members(min, max) => set.ranks_by_member(min, max),
        }
    }

    /// Whether a replica is sure to find the same ranks. Among unequal scores, a search by member
    /// ends wherever the encoding happens to lead it.
    pub fn is_repeatable(self, set: &SortedSet) -> bool {
        let outermost = |reverse| set.range(0..set.len(), reverse).next().map(|(_, score)| score);
        !matches!(self, Bounds::Members(..)) || outermost(false) == outermost(true)
    }
}

fn score(text: &[u8]) -> Result<Bound<f64>, Error> {
    let (bound, number): (fn(f64) -> Bound<f64>, _) = match text {
        [b'(', number @ ..] => (Bound::Excluded, number),
        number => (Bound::Included, number),
    };
    Ok(bound(lenient_f64(number).ok_or("ERR min or max is not a float")?))
}

/// Redis is more lenient with a bound than with a score: it may be empty, indented or too large.
fn lenient_f64(text: &[u8]) -> Option<f64> {
    if text.is_empty() {
        return Some(0.0);
    }
    str::from_utf8(text.trim_ascii_start()).ok()?.parse().ok().filter(|value: &f64| !value.is_nan())
}

fn member(text: &[u8]) -> Result<LexBound<'_>, Error> {
    match text {
        b"-" => Ok(LexBound::Lowest),
        b"+" => Ok(LexBound::Highest),
        [b'[', member @ ..] => Ok(LexBound::Included(member)),
        [b'(', member @ ..] => Ok(LexBound::Excluded(member)),
        _ => Err("ERR min or max not valid string range item".into()),
    }
}
