//! The 80-bit arithmetic of INCRBYFLOAT, in software, so that every machine gives Redis's digits.

use std::fmt::Write;

use rustc_apfloat::ieee::X87DoubleExtended;
use rustc_apfloat::{Float, Round, Status};

use crate::Error;

const LONGEST_TEXT: usize = 5 * 1024;
const DECIMALS: u32 = 17;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct LongDouble(X87DoubleExtended);

impl LongDouble {
    pub const ZERO: LongDouble = LongDouble(X87DoubleExtended::ZERO);

    pub fn largest() -> LongDouble {
        LongDouble(X87DoubleExtended::largest())
    }

    /// Refuses NaN, and numbers that overflow or round to zero.
    pub fn parse(text: &[u8]) -> Option<LongDouble> {
        let text = str::from_utf8(text).ok().filter(|text| text.len() < LONGEST_TEXT)?;
        // The standard parser decides what is a number, so that both kinds of float agree.
        let rough: f64 = text.parse().ok().filter(|rough: &f64| !rough.is_nan())?;
        if !text.contains(|c: char| c.is_ascii_digit()) {
            let infinity = X87DoubleExtended::INFINITY;
            return Some(LongDouble(if rough < 0.0 { -infinity } else { infinity }));
        }
        let parsed = X87DoubleExtended::from_str_r(text, Round::NearestTiesToEven).ok()?;
        let vanished = parsed.status.contains(Status::UNDERFLOW) && parsed.value.is_zero();
        (parsed.value.is_finite() && !vanished).then_some(LongDouble(parsed.value))
    }

    pub fn is_finite(self) -> bool {
        self.0.is_finite()
    }

    /// The sum, if it is finite.
    pub fn checked_add(self, other: LongDouble) -> Result<LongDouble, Error> {
        Some(self + other).filter(|sum| sum.is_finite()).ok_or(Error::NOT_FINITE)
    }

    /// Its whole part, if that fits.
    pub fn truncated(self) -> Option<i64> {
        let whole = self.0.to_i128_r(64, Round::TowardZero, &mut false);
        (!whole.status.contains(Status::INVALID_OP)).then_some(whole.value as i64)
    }

    /// Up to 17 digits, with an exponent if it is very large or small, as C's `%.17Lg` gives.
    pub fn to_significant_digits(self) -> String {
        let sign = if self.0.is_negative() && !self.0.is_nan() { "-" } else { "" };
        // With no room for padding, every number has an exponent. The extra digits are for rounding.
        let long = format!("{:1$.38}", self.0.abs(), 0);
        let Some((digits, exponent)) = long.split_once('E').filter(|_| !self.0.is_zero()) else {
            let name = if self.0.is_nan() {
                "nan"
            } else if self.0.is_zero() {
                "0"
            } else {
                "inf"
            };
            return format!("{sign}{name}");
        };
        let digits: u128 = format!("{:0<38}", digits.replace('.', "")).parse().unwrap_or_default();
        let unit = 10u128.pow(38 - DECIMALS);
        let (kept, dropped) = (digits / unit, digits % unit);
        let rounded = (kept + u128::from(dropped + kept % 2 > unit / 2)).to_string();
        let carried = rounded.len() as i32 - DECIMALS as i32;
        let exponent = exponent.parse::<i32>().unwrap_or_default() + carried;
        let with_point = |digits: &str, at: usize| match digits.split_at(at) {
            (whole, fraction) if fraction.bytes().all(|digit| digit == b'0') => {
                format!("{sign}{whole}")
            }
            (whole, fraction) => format!("{sign}{whole}.{}", fraction.trim_end_matches('0')),
        };
        match exponent {
            -4..0 => with_point(&("0".repeat(exponent.unsigned_abs() as usize) + &rounded), 1),
            0..17 => with_point(&rounded, exponent as usize + 1),
            _ => format!("{}e{exponent:+03}", with_point(&rounded, 1)),
        }
    }

    /// A finite number without exponent, rounded to 17 decimals, with no trailing zeros.
    pub fn to_text(self) -> String {
        let bits = self.0.to_bits();
        let mantissa = u128::from(bits as u64);
        let exponent = ((bits >> 64) as i32 & 0x7fff) - 16383 - 63;
        let magnitude = match u32::try_from(exponent) {
            Ok(exponent) => shifted_in_decimal(mantissa, exponent),
            Err(_) => fraction_in_decimal(mantissa, exponent.unsigned_abs()),
        };
        if self.0.is_negative() && magnitude != "0" { format!("-{magnitude}") } else { magnitude }
    }
}

impl From<i64> for LongDouble {
    fn from(number: i64) -> LongDouble {
        LongDouble(X87DoubleExtended::from_i128(number.into()).value)
    }
}

impl std::ops::Add for LongDouble {
    type Output = LongDouble;

    fn add(self, other: LongDouble) -> LongDouble {
        LongDouble((self.0 + other.0).value)
    }
}

impl std::ops::Neg for LongDouble {
    type Output = LongDouble;

    fn neg(self) -> LongDouble {
        LongDouble(-self.0)
    }
}

/// `mantissa / 2^shift`, where `shift` is at least 1.
fn fraction_in_decimal(mantissa: u128, shift: u32) -> String {
    let unit = 10u128.pow(DECIMALS);
    let (scaled, shift) = (mantissa * unit, shift.min(127));
    let (quotient, remainder) = (scaled >> shift, scaled & ((1 << shift) - 1));
    // Ties go to the even neighbour.
    let rounded = quotient + u128::from(remainder + (quotient & 1) > 1 << (shift - 1));
    let text = format!("{}.{:017}", rounded / unit, rounded % unit);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// `mantissa * 2^shift`.
fn shifted_in_decimal(mantissa: u128, mut shift: u32) -> String {
    const BASE: u128 = 10u128.pow(20);
    let mut limbs = vec![mantissa];
    while shift > 0 {
        let (step, mut carry) = (shift.min(56), 0);
        for limb in &mut limbs {
            let product = (*limb << step) + carry;
            (*limb, carry) = (product % BASE, product / BASE);
        }
        limbs.extend(Some(carry).filter(|&carry| carry > 0));
        shift -= step;
    }
    let leading = limbs.pop().unwrap_or_default().to_string();
    limbs.iter().rev().fold(leading, |mut text, limb| {
        write!(text, "{limb:020}").expect("writing to a string cannot fail");
        text
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn significant_digits_are_those_of_redis() {
        for (text, digits) in [
            ("9223372036854775807", "9.2233720368547758e+18"),
            ("99999999999999999.9", "1e+17"),
            ("1e16", "10000000000000000"),
            ("0.0001", "0.0001"),
            ("0.00001", "1e-05"),
            ("-2.7", "-2.7"),
            ("1e4000", "1e+4000"),
            ("-0", "-0"),
            ("-inf", "-inf"),
        ] {
            assert_eq!(LongDouble::parse(text.as_bytes()).unwrap().to_significant_digits(), digits);
        }
    }

    #[test]
    fn sums_have_the_digits_of_redis() {
        for (a, b, sum) in [
            ("10.5", "0.1", "10.6"),
            ("5.0e3", "2.0e2", "5200"),
            ("1e17", "1e30", "1000000000000100000057486475264"),
            ("-1e-20", "0", "0"),
            ("-.25", "+0", "-0.25"),
        ] {
            let [a, b] = [a, b].map(|text| LongDouble::parse(text.as_bytes()).unwrap());
            assert_eq!(a.checked_add(b).unwrap().to_text(), sum);
        }
        for text in ["nan", "1e99999", "1e-99999", "", " 1", "1e99999999999999999999999"] {
            assert_eq!(LongDouble::parse(text.as_bytes()), None, "{text}");
        }
    }
}
