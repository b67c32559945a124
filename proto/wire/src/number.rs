//! Numbers as Redis reads and writes them.

use std::fmt;
use std::ops::Deref;

/// Reads an integer in its one canonical spelling: no sign `+`, padding or leading zero.
#[inline]
pub fn parse_i64(text: &[u8]) -> Option<i64> {
    let (negative, digits) = match text {
        [b'0'] => return Some(0),
        [b'-', digits @ ..] => (true, digits),
        digits => (false, digits),
    };
    if digits.len() > 19 || !matches!(digits.first(), Some(b'1'..=b'9')) {
        return None;
    }
    let magnitude = digits.iter().try_fold(0u64, |sum, digit| {
        digit.is_ascii_digit().then(|| sum * 10 + u64::from(digit - b'0'))
    })?;
    if negative { 0i64.checked_sub_unsigned(magnitude) } else { magnitude.try_into().ok() }
}

/// Reads a double. NaN is refused, as are numbers that overflow or round to zero.
#[inline]
pub fn parse_f64(text: &[u8]) -> Option<f64> {
    parse_i64(text).map(|whole| whole as f64).or_else(|| parse_fraction(text))
}

fn parse_fraction(text: &[u8]) -> Option<f64> {
    let Ok(value) = str::from_utf8(text).ok()?.parse::<f64>() else { return parse_hex(text) };
    if value.is_finite() && value != 0.0 {
        return Some(value);
    }
    let mut mantissa = text.iter().take_while(|byte| !byte.eq_ignore_ascii_case(&b'e'));
    let out_of_range = mantissa.any(|byte| matches!(byte, b'1'..=b'9'));
    (!value.is_nan() && !out_of_range).then_some(value)
}

/// C's `strtod` also takes hexadecimal numbers. This reads the whole, unsigned ones.
#[cold]
fn parse_hex(text: &[u8]) -> Option<f64> {
    let [b'0', b'x' | b'X', digits @ ..] = text else { return None };
    let digits = str::from_utf8(digits).ok().filter(|digits| !digits.starts_with('+'))?;
    u128::from_str_radix(digits, 16).ok().map(|number| number as f64)
}

/// The text of a number, on the stack.
#[derive(Clone, Copy, Default)]
pub struct Digits {
    bytes: [u8; 31],
    len: u8,
}

impl Digits {
    #[inline]
    pub fn of_i64(value: i64) -> Digits {
        let mut digits = Digits::default();
        digits.push(itoa::Buffer::new().format(value).as_bytes());
        digits
    }

    /// The shortest text that reads back as `value`, laid out as in Redis's replies.
    pub fn of_f64(value: f64) -> Digits {
        let whole = value as i64;
        if whole as f64 == value && whole != 0 && whole.unsigned_abs() <= 1 << 62 {
            return Digits::of_i64(whole);
        }
        let mut text = Digits::default();
        if value.is_sign_negative() && !value.is_nan() {
            text.push(b"-");
        }
        match value.abs() {
            0.0 => text.push(b"0"),
            f64::INFINITY => text.push(b"inf"),
            magnitude if magnitude.is_nan() => text.push(b"nan"),
            magnitude => text.push_magnitude(magnitude),
        }
        text
    }

    fn push_magnitude(&mut self, magnitude: f64) {
        const ZEROS: &[u8] = b"00000000";
        let (digits, scale) = decompose(magnitude);
        let point = digits.len() as i32 + scale;
        let exponent = point - 1;
        if (0..=7).contains(&scale) {
            self.push(&digits);
            self.push(&ZEROS[..scale as usize]);
        } else if scale < 0 && (scale > -7 || exponent.abs() < 4) {
            let (whole, fraction) = digits.split_at(point.max(0) as usize);
            self.push(if whole.is_empty() { b"0" } else { whole });
            self.push(b".");
            self.push(&ZEROS[..(-point).max(0) as usize]);
            self.push(fraction);
        } else {
            self.push(&digits[..1]);
            if digits.len() > 1 {
                self.push(b".");
                self.push(&digits[1..]);
            }
            self.push(if exponent < 0 { b"e-" } else { b"e+" });
            self.push(&Digits::of_i64(exponent.abs().into()));
        }
    }

    #[inline]
    fn push(&mut self, bytes: &[u8]) {
        self.bytes[usize::from(self.len)..][..bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len() as u8;
    }
}

/// Splits a positive finite number into its significant digits and their power of ten.
fn decompose(magnitude: f64) -> (Digits, i32) {
    let mut buffer = ryu::Buffer::new();
    let text = buffer.format_finite(magnitude);
    let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let mut scale = exponent.parse().unwrap_or(0) - fraction.len() as i32;
    let digits = whole.bytes().chain(fraction.bytes());
    let mut significand = digits.fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'));
    while significand % 10 == 0 {
        significand /= 10;
        scale += 1;
    }
    (Digits::of_i64(significand), scale)
}

impl Deref for Digits {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..usize::from(self.len)]
    }
}

impl fmt::Display for Digits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.escape_ascii().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_have_one_spelling() {
        assert_eq!(parse_i64(b"-9223372036854775808"), Some(i64::MIN));
        assert_eq!(parse_i64(b"9223372036854775807"), Some(i64::MAX));
        for text in ["", "-", "-0", "+1", "01", " 1", "1 ", "9223372036854775808", "1.0"] {
            assert_eq!(parse_i64(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn doubles_out_of_range_are_refused() {
        for text in ["nan", "1e999", "1e-999", " 1", ""] {
            assert_eq!(parse_f64(text.as_bytes()), None, "{text}");
        }
        assert_eq!(parse_f64(b"-inf"), Some(f64::NEG_INFINITY));
        assert_eq!(parse_f64(b"0e15"), Some(0.0));
    }

    #[test]
    fn doubles_are_laid_out_as_redis_does() {
        for text in ["0", "-0", "1.5", "-3", "0.001", "0.000001", "1e-7", "1e+21", "-inf", "0.1"] {
            assert_eq!(Digits::of_f64(text.parse().unwrap()).to_string(), text);
        }
    }

    #[test]
    fn every_double_reads_back() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..20_000 {
            let scaled = rng.f64() * 10f64.powi(rng.i32(-10..26));
            for value in [f64::from_bits(rng.u64(..)), scaled].into_iter().filter(|v| !v.is_nan()) {
                assert_eq!(parse_f64(&Digits::of_f64(value)), Some(value));
            }
        }
    }
}
