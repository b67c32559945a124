//! A small value as bytes. They never leave the process, so they are trusted.
//!
//! The first byte gives the kind and, with at most one more, the size. So passing over a value
//! costs the same whatever it holds. An array is followed by its elements, and an object by the
//! name and the value of each member.

use slotwise_collections::packed::scalar::{read_integer, width};

use super::{Number, Shape};

/// The longest contents of a string, array or object. With the two bytes before them and the
/// reference counts, that fills an allocation of 4 KB.
pub const MOST_BYTES: usize = 4078;
/// Bounds the search for a member or an element.
pub const MOST_CHILDREN: usize = 128;
pub const HEADER_LEN: usize = 2;

// The first byte. Below the first of these, it is the integer itself.
/// Plus a length below 64.
const SHORT_STRING: u8 = 0x40;
// These four have a length of twelve bits, the first four of them in the tag.
const ARRAY: u8 = 0x80;
const OBJECT: u8 = 0x90;
const STRING: u8 = 0xa0;
const STRING_WITH_ESCAPES: u8 = 0xb0;
/// Plus the number of bytes, less one.
const INTEGER: u8 = 0xc0;
const UNSIGNED: u8 = 0xc8;
const DOUBLE: u8 = 0xc9;
const SINGLE: u8 = 0xca;
const NULL: u8 = 0xcb;
const FALSE: u8 = 0xcc;
const TRUE: u8 = 0xcd;
/// Plus four times the decimal places, plus the number of bytes of the digits, less one.
const DECIMAL: u8 = 0xd0;

const POWERS_OF_TEN: [f64; 12] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11];

pub const NULL_VALUE: &[u8] = &[NULL];
pub const EMPTY_OBJECT: &[u8] = &[OBJECT, 0];

/// The size of the value with each tag, leaving out the second byte's share of a length.
static SIZES: [u16; 256] = {
    let (mut sizes, mut index) = ([1; 256], 0);
    while index < sizes.len() {
        let tag = index as u8;
        sizes[index] = match tag {
            SHORT_STRING..ARRAY => 1 + (tag - SHORT_STRING) as u16,
            ARRAY..INTEGER => HEADER_LEN as u16 + (((tag & 0xf) as u16) << 8),
            INTEGER..UNSIGNED => 2 + (tag - INTEGER) as u16,
            UNSIGNED | DOUBLE => 9,
            SINGLE => 5,
            DECIMAL.. => 2 + (tag % 4) as u16,
            _ => 1,
        };
        index += 1;
    }
    sizes
};

/// The size of the value that `bytes` begin with.
#[inline(always)]
pub fn size(bytes: &[u8]) -> usize {
    let low = if matches!(bytes[0], ARRAY..INTEGER) { bytes[1] } else { 0 };
    usize::from(SIZES[usize::from(bytes[0])]) + usize::from(low)
}

#[inline(always)]
pub fn is_object(value: &[u8]) -> bool {
    value[0] & 0xf0 == OBJECT
}

#[inline(always)]
pub fn is_container(value: &[u8]) -> bool {
    matches!(value[0], ARRAY..STRING)
}

/// Whether a string's text is other than its bytes in quotes.
#[inline(always)]
pub fn has_escapes(string: &[u8]) -> bool {
    string[0] >= STRING_WITH_ESCAPES
}

#[inline]
pub fn needs_escapes(text: &[u8]) -> bool {
    // Without an early exit, this is compiled to vector instructions.
    text.iter().fold(false, |found, &byte| found | (byte < 0x20) | (byte == b'"') | (byte == b'\\'))
}

/// `value` is exactly one value.
#[inline(always)]
pub fn read(value: &[u8]) -> Shape<'_> {
    let (tag, rest) = (value[0], &value[1..]);
    Shape::Number(match tag {
        ..SHORT_STRING => Number::Integer(tag.into()),
        SHORT_STRING..ARRAY => return Shape::String(rest),
        ARRAY..OBJECT => return Shape::Array,
        OBJECT..STRING => return Shape::Object,
        STRING..INTEGER => return Shape::String(&rest[1..]),
        INTEGER..UNSIGNED => Number::Integer(read_integer(rest)),
        UNSIGNED => Number::Unsigned(read_integer(rest) as u64),
        DOUBLE => Number::Float(f64::from_bits(read_integer(rest) as u64)),
        SINGLE => Number::Float(f32::from_bits(read_integer(rest) as u32).into()),
        FALSE | TRUE => return Shape::Boolean(tag == TRUE),
        DECIMAL.. => {
            Number::Float(read_integer(rest) as f64 / POWERS_OF_TEN[usize::from(tag - DECIMAL) / 4])
        }
        _ => return Shape::Null,
    })
}

/// An array or object is written empty. A string must have at most [`MOST_BYTES`].
#[inline]
pub fn write(out: &mut Vec<u8>, shape: Shape) {
    match shape {
        Shape::Null => out.push(NULL),
        Shape::Boolean(value) => out.push(if value { TRUE } else { FALSE }),
        Shape::Array => out.extend([ARRAY, 0]),
        Shape::Object => out.extend([OBJECT, 0]),
        Shape::Number(Number::Integer(small @ 0..0x40)) => out.push(small as u8),
        Shape::Number(Number::Integer(value)) => write_integer(out, INTEGER, value),
        Shape::Number(Number::Unsigned(value)) => write_tagged(out, UNSIGNED, &value.to_le_bytes()),
        Shape::Number(Number::Float(value)) => write_float(out, value),
        Shape::String(text) => {
            let tag = if needs_escapes(text) { STRING_WITH_ESCAPES } else { STRING };
            if tag == STRING && text.len() < usize::from(ARRAY - SHORT_STRING) {
                return write_tagged(out, SHORT_STRING + text.len() as u8, text);
            }
            out.push(tag | (text.len() >> 8) as u8);
            write_tagged(out, text.len() as u8, text);
        }
    }
}

/// Gives the array or object that `bytes` begin with the length of its contents.
#[inline]
pub fn set_len(bytes: &mut [u8], len: usize) {
    (bytes[0], bytes[1]) = (bytes[0] & 0xf0 | (len >> 8) as u8, len as u8);
}

#[inline]
fn write_tagged(out: &mut Vec<u8>, tag: u8, bytes: &[u8]) {
    out.push(tag);
    out.extend_from_slice(bytes);
}

fn write_integer(out: &mut Vec<u8>, first_tag: u8, value: i64) {
    let bytes = &value.to_le_bytes()[..width(value).max(1)];
    write_tagged(out, first_tag + bytes.len() as u8 - 1, bytes);
}

/// In the shortest form that reads back with the same bits.
fn write_float(out: &mut Vec<u8>, value: f64) {
    for (places, power) in (0..).zip(POWERS_OF_TEN) {
        let Ok(digits) = i32::try_from((value * power + 0.5f64.copysign(value)) as i64) else {
            break;
        };
        if (f64::from(digits) / power).to_bits() == value.to_bits() {
            return write_integer(out, DECIMAL + 4 * places, digits.into());
        }
    }
    match f64::from(value as f32) == value {
        true => write_tagged(out, SINGLE, &(value as f32).to_le_bytes()),
        false => write_tagged(out, DOUBLE, &value.to_le_bytes()),
    }
}
