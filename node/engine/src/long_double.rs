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
