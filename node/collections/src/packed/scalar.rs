//! A string or integer within a row. The low seven bits of its first byte say what follows: up to
//! 8, an integer of that many bytes; then a string of that length less 9; and 127, a string after
//! its length in four bytes. The top bit is the caller's.

use crate::Element;

const SHORT_STRING: u8 = 9;
const LONG_STRING: u8 = 127;
pub const FLAG: u8 = 0x80;

/// An element that is ready to be copied into a row.
pub struct Encoded<'a> {
    head: [u8; 9],
    head_len: usize,
    data: &'a [u8],
}

impl<'a> Encoded<'a> {
    /// `flag` is [`FLAG`] or zero.
    #[inline]
    pub fn new(element: Element<'a>, flag: u8) -> Self {
        let (kind, number, width, data) = match element {
            Element::Int(number) => (width(number) as u8, number, width(number), &[][..]),
            Element::Bytes(bytes) if bytes.len() < usize::from(LONG_STRING - SHORT_STRING) => {
                (SHORT_STRING + bytes.len() as u8, 0, 0, bytes)
            }
            Element::Bytes(bytes) => (LONG_STRING, bytes.len() as i64, 4, bytes),
        };
        let mut head = [kind | flag; 9];
        head[1..].copy_from_slice(&number.to_le_bytes());
        Encoded { head, head_len: 1 + width, data }
    }

    #[inline]
    pub fn parts(&self) -> [&[u8]; 2] {
        [&self.head[..self.head_len], self.data]
    }
}

/// The bytes that an integer needs in two's complement. Zero needs none.
#[inline]
pub fn width(number: i64) -> usize {
    let bits = 64 - (number ^ (number >> 63)).leading_zeros() as usize;
    if number == 0 { 0 } else { bits / 8 + 1 }
}

/// Reads those bytes, the lowest first.
#[inline]
pub fn read_integer(bytes: &[u8]) -> i64 {
    let (len, byte) = (bytes.len(), |at: usize| u64::from(bytes[at]) << (8 * at));
    // Reads that overlap spare a loop whose length the processor could not foresee.
    let bits = match bytes.first_chunk().zip(bytes.last_chunk()) {
        Some((&low, &high)) => {
            u64::from(u32::from_le_bytes(low))
                | u64::from(u32::from_le_bytes(high)) << (8 * (len - 4))
        }
        None if len == 0 => return 0,
        None => byte(0) | byte(len / 2) | byte(len - 1),
    };
    (bits << (64 - 8 * len)) as i64 >> (64 - 8 * len)
}

/// Takes the scalar at the start of `bytes`, where there must be one.
#[inline(always)]
pub fn take<'a>(bytes: &mut &'a [u8]) -> Element<'a> {
    let (kind, rest) = (bytes[0] & !FLAG, &bytes[1..]);
    let (len, rest) = match kind {
        ..SHORT_STRING => (kind.into(), rest),
        LONG_STRING => {
            (u32::from_le_bytes([rest[0], rest[1], rest[2], rest[3]]) as usize, &rest[4..])
        }
        _ => ((kind - SHORT_STRING).into(), rest),
    };
    let data;
    (data, *bytes) = rest.split_at(len);
    if kind < SHORT_STRING { Element::Int(read_integer(data)) } else { Element::Bytes(data) }
}
