//! Numbers: their arithmetic, their order, and the narrow floats of `FPHA`.

use std::cmp::Ordering;

use crate::Error;

/// `2` and `2.0` are different values. A float is always finite.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i64),
    /// Above the largest `i64`.
    Unsigned(u64),
    Float(f64),
}

impl From<u64> for Number {
    fn from(value: u64) -> Number {
        i64::try_from(value).map_or(Number::Unsigned(value), Number::Integer)
    }
}

impl Number {
    pub fn as_f64(self) -> f64 {
        match self {
            Number::Integer(value) => value as f64,
            Number::Unsigned(value) => value as f64,
            Number::Float(value) => value,
        }
    }

    /// By value, whatever the kinds.
    pub fn compare(self, other: Number) -> Option<Ordering> {
        match (self, other) {
            (Number::Integer(one), Number::Integer(other)) => Some(one.cmp(&other)),
            _ => self.as_f64().partial_cmp(&other.as_f64()),
        }
    }

    pub fn plus(self, other: Number) -> Result<Number, Error> {
        self.combine(other, i64::checked_add, |one, other| one + other)
    }

    pub fn times(self, other: Number) -> Result<Number, Error> {
        self.combine(other, i64::checked_mul, |one, other| one * other)
    }

    /// The C library's `pow` could round differently on a replica's machine.
    pub fn to_the_power(self, other: Number) -> Result<Number, Error> {
        self.combine(other, |base, power| base.checked_pow(power.try_into().ok()?), libm::pow)
    }

    fn combine(
        self,
        other: Number,
        of_integers: fn(i64, i64) -> Option<i64>,
        of_floats: fn(f64, f64) -> f64,
    ) -> Result<Number, Error> {
        if let (Number::Integer(one), Number::Integer(other)) = (self, other) {
            return Ok(Number::Integer(of_integers(one, other).ok_or("ERR numeric overflow")?));
        }
        let result = of_floats(self.as_f64(), other.as_f64());
        result
            .is_finite()
            .then_some(Number::Float(result))
            .ok_or("ERR result is not a number".into())
    }
}

/// What the numbers in arrays are rounded to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Precision {
    F16,
    BF16,
    F32,
    F64,
}

impl Precision {
    /// The nearest float of this precision. `None` if `value` is out of its range.
    pub(super) fn round(self, value: f64) -> Option<f64> {
        let (fraction_bits, least_exponent, largest) = match self {
            Precision::F16 => (10, -14, 65504.0),
            Precision::BF16 => (7, -126, f32::from_bits(0x7f7f_0000)),
            Precision::F32 => (23, -126, f32::MAX),
            Precision::F64 => return Some(value),
        };
        let unit = libm::scalbn(1.0, libm::ilogb(value).max(least_exponent) - fraction_bits);
        Some((value / unit).round_ties_even() * unit).filter(|it| it.abs() <= largest.into())
    }
}
