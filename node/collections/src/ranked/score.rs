//! Scores, which have a total order.

use std::cmp::Ordering;

/// A float that is not NaN. The two zeros are equal.
///
/// A NaN would make the skip list take out the wrong entry, and leave one whose record is freed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Score(f64);

impl Score {
    #[inline]
    pub fn new(value: f64) -> Option<Score> {
        (!value.is_nan()).then_some(Score(value))
    }

    /// The nearest float.
    #[inline]
    pub fn from_integer(value: i64) -> Score {
        Score(value as f64)
    }

    #[inline]
    pub fn get(self) -> f64 {
        self.0
    }
}

impl Eq for Score {}

impl Ord for Score {
    #[inline]
    fn cmp(&self, other: &Score) -> Ordering {
        compare_scores(self.0, other.0)
    }
}

impl PartialOrd for Score {
    #[inline]
    fn partial_cmp(&self, other: &Score) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Orders two floats that are not NaN; the two zeros are equal.
#[inline]
pub fn compare_scores(a: f64, b: f64) -> Ordering {
    (i8::from(a > b) - i8::from(a < b)).cmp(&0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_float_but_nan_is_a_score() {
        assert_eq!([f64::NAN, -f64::NAN].map(Score::new), [None, None]);
        let scores = [f64::NEG_INFINITY, -1.0, 0.0, f64::MIN_POSITIVE, f64::INFINITY];
        assert!(scores.map(|score| Score::new(score).unwrap()).is_sorted_by(|a, b| a < b));
        assert!(Score::new(-0.0).cmp(&Score::new(0.0)).is_eq());
    }
}
