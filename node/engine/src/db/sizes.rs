//! How many keys there are of each type and size, for `INFO keysizes`. The write barrier keeps count.

use slotwise_collections::Payload;

use super::{Db, Stored};
use crate::value::{Type, Value};

/// A type and a power of two.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct SizeClass(usize);

impl SizeClass {
    /// `None` for a type that has no histogram.
    #[inline]
    pub fn new(value_type: Type, size: usize) -> Option<SizeClass> {
        let power = (usize::BITS - size.leading_zeros()) as usize;
        value_type.histogram().map(|_| SizeClass(power * Type::ALL.len() + value_type as usize))
    }

    pub fn of_value(value: &Value) -> Option<SizeClass> {
        SizeClass::new(value.value_type(), value.size())
    }

    #[inline]
    pub fn of_integer(value: i64) -> Option<SizeClass> {
        let digits = value.unsigned_abs().checked_ilog10().map_or(1, |power| power as usize + 1);
        SizeClass::new(Type::String, digits + usize::from(value < 0))
    }

    #[inline]
    pub fn of(stored: Stored) -> Option<SizeClass> {
        match stored.0.payload() {
            Payload::Inline { tag, bytes } => SizeClass::of_inline(tag, bytes),
            Payload::Shared(value) => SizeClass::of_value(&value.borrow()),
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct Histograms(Vec<usize>);

impl Histograms {
    #[inline]
    pub fn shift(&mut self, from: Option<SizeClass>, to: Option<SizeClass>) {
        if let Some(SizeClass(index)) = from {
            self.0[index] -= 1;
        }
        if let Some(SizeClass(index)) = to {
            if index >= self.0.len() {
                self.0.resize(index + 1, 0);
            }
            self.0[index] += 1;
        }
    }

    /// The least size of each class that has keys, with their number.
    fn of_type(&self, value_type: Type) -> Vec<(usize, usize)> {
        let counts = self.0.iter().skip(value_type as usize).step_by(Type::ALL.len());
        let classes = counts.enumerate().map(|(power, &count)| (1 << power >> 1, count));
        classes.filter(|&(_, count)| count > 0).collect()
    }
}

impl Db {
    /// Notes that a key has changed its size class. `None` also stands for no key.
    #[inline]
    pub(super) fn reclassify(&mut self, from: Option<SizeClass>, to: Option<SizeClass>) {
        if from != to {
            self.database_mut().sizes.shift(from, to);
        }
    }

    /// For each power of two, how many keys are at least that large and smaller than the next.
    pub fn size_histogram(&self, database: usize, value_type: Type) -> Vec<(usize, usize)> {
        self.databases[database].sizes.of_type(value_type)
    }

    #[cfg(test)]
    pub(crate) fn assert_sizes_add_up(&self) {
        for database in &self.databases {
            let mut counted = Histograms::default();
            database.scan(self.seed, None, Default::default(), usize::MAX, |entry| {
                counted.shift(None, SizeClass::of_value(&Stored(entry).value()));
            });
            for &value_type in Type::ALL {
                assert_eq!(database.sizes.of_type(value_type), counted.of_type(value_type));
            }
        }
    }
}
