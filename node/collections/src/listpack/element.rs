//! One element of a listpack, and its encoding: a tag, the data, then the length of both,
//! written so that it can be read backwards.

use std::hash::{Hash, Hasher};
use std::ops::{Deref, Range};

use crate::buffer::Buffer;

/// The longest decimal form of an `i64`.
const MAX_DIGITS: usize = 20;

/// A string, held as a number when it is the canonical decimal form of one.
///
/// Build it with `From`: two elements are then equal exactly when their texts are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element<'a> {
    Int(i64),
    Bytes(&'a [u8]),
}

/// The text of an element, without allocation.
#[derive(Clone, Copy, Debug)]
pub enum Text<'a> {
    Borrowed(&'a [u8]),
    Digits([u8; MAX_DIGITS], u8),
}

impl Deref for Text<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Text::Borrowed(bytes) => bytes,
            Text::Digits(digits, len) => &digits[..usize::from(*len)],
        }
    }
}

impl PartialEq for Text<'_> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Text<'_> {}

impl Hash for Text<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

impl AsRef<[u8]> for Text<'_> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl<'a> From<&'a [u8]> for Element<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        canonical_integer(bytes).map_or(Element::Bytes(bytes), Element::Int)
    }
}

impl From<i64> for Element<'_> {
    #[inline]
    fn from(number: i64) -> Self {
        Element::Int(number)
    }
}

/// The number whose decimal form is exactly `text`: no plus sign, padding or negative zero.
#[inline]
fn canonical_integer(text: &[u8]) -> Option<i64> {
    let (is_negative, digits) = match text {
        [b'0'] => return Some(0),
        [b'1'..=b'9', ..] => (false, text),
        [b'-', b'1'..=b'9', ..] => (true, &text[1..]),
        _ => return None,
    };
    let append =
        |sum: u64, digit: &u8| digit.is_ascii_digit().then(|| sum * 10 + u64::from(digit - b'0'));
    let magnitude = (digits.len() < MAX_DIGITS).then(|| digits.iter().try_fold(0, append))??;
    if is_negative { 0i64.checked_sub_unsigned(magnitude) } else { magnitude.try_into().ok() }
}

impl<'a> Element<'a> {
    #[inline]
    pub fn text(self) -> Text<'a> {
        match self {
            Element::Bytes(bytes) => Text::Borrowed(bytes),
            Element::Int(number) => {
                let mut buffer = itoa::Buffer::new();
                let text = buffer.format(number).as_bytes();
                let mut digits = [0; MAX_DIGITS];
                digits[..text.len()].copy_from_slice(text);
                Text::Digits(digits, text.len() as u8)
            }
        }
    }

    #[inline]
    pub fn as_int(self) -> Option<i64> {
        match self {
            Element::Int(number) => Some(number),
            Element::Bytes(_) => None,
        }
    }

    /// The bytes that this element takes in a listpack.
    #[inline]
    pub fn encoded_len(self) -> usize {
        Encoded::new(self).len()
    }
}

/// An element that is ready to be copied into a listpack.
pub(super) struct Encoded<'a> {
    head: [u8; 9],
    head_len: usize,
    data: &'a [u8],
}

impl<'a> Encoded<'a> {
    #[inline]
    pub fn new(element: Element<'a>) -> Self {
        let tagged = |tag: u8, number: i64, width: usize| {
            let mut head = [tag; 9];
            head[1..].copy_from_slice(&number.to_le_bytes());
            (head, 1 + width)
        };
        let ((head, head_len), data) = match element {
            Element::Int(number) => {
                let head = match number {
                    0..=0x7f => tagged(number as u8, 0, 0),
                    -0x1000..=0xfff => tagged(0xc0 | ((number >> 8) as u8 & 0x1f), number, 1),
                    -0x8000..=0x7fff => tagged(0xf1, number, 2),
                    -0x80_0000..=0x7f_ffff => tagged(0xf2, number, 3),
                    -0x8000_0000..=0x7fff_ffff => tagged(0xf3, number, 4),
                    _ => tagged(0xf4, number, 8),
                };
                (head, &[][..])
            }
            Element::Bytes(bytes) => {
                let head = match bytes.len() {
                    len @ 0..0x40 => tagged(0x80 | len as u8, 0, 0),
                    len @ 0x40..0x1000 => tagged(0xe0 | (len >> 8) as u8, len as i64, 1),
                    len => tagged(0xf0, len as i64, 4),
                };
                (head, bytes)
            }
        };
        Encoded { head, head_len, data }
    }

    #[inline]
    pub fn len(&self) -> usize {
        let body = self.head_len + self.data.len();
        body + trailer_len(body)
    }

    /// Puts it in the place of `range`.
    #[inline]
    pub fn write(&self, out: &mut Buffer, range: Range<usize>) {
        let (body, mut trailer) = (self.head_len + self.data.len(), [0; 5]);
        let trailer = &mut trailer[..trailer_len(body)];
        for (place, byte) in trailer.iter_mut().rev().enumerate() {
            *byte = 0x80 | (body >> (7 * place)) as u8;
        }
        trailer[0] &= 0x7f;
        out.splice(range, [&self.head[..self.head_len], self.data, trailer]);
    }
}

/// The width of the backward length. The format widens one value early from two bytes up.
#[inline]
fn trailer_len(body: usize) -> usize {
    match body {
        0..0x80 => 1,
        0x80..0x3fff => 2,
        0x3fff..0x1f_ffff => 3,
        0x1f_ffff..0xfff_ffff => 4,
        _ => 5,
    }
}

/// The first element of `bytes` and the space that it takes, or `None` if there is no whole one.
#[inline(always)]
pub(super) fn decode(bytes: &[u8]) -> Option<(Element<'_>, usize)> {
    let tag = *bytes.first()?;
    let string = |start: usize, len: usize| {
        Some((Element::Bytes(bytes.get(start..start + len)?), start + len))
    };
    let integer = |width: usize| {
        let mut wide = [0; 8];
        wide[8 - width..].copy_from_slice(bytes.get(1..=width)?);
        Some((Element::Int(i64::from_le_bytes(wide) >> (64 - 8 * width)), 1 + width))
    };
    let (element, body) = match tag {
        0..0x80 => (Element::Int(tag.into()), 1),
        0x80..0xc0 => string(1, usize::from(tag & 0x3f))?,
        0xc0..0xe0 => {
            (Element::Int((i16::from_be_bytes([tag, *bytes.get(1)?]) << 3 >> 3).into()), 2)
        }
        0xe0..0xf0 => string(2, u16::from_be_bytes([tag & 0xf, *bytes.get(1)?]).into())?,
        0xf0 => string(5, u32::from_le_bytes(*bytes[1..].first_chunk()?) as usize)?,
        0xf1 => integer(2)?,
        0xf2 => integer(3)?,
        0xf3 => integer(4)?,
        0xf4 => integer(8)?,
        _ => return None,
    };
    let len = body + trailer_len(body);
    (len <= bytes.len()).then_some((element, len))
}

/// Where the last element of `bytes` starts.
#[inline]
pub(super) fn last_start(bytes: &[u8]) -> Option<usize> {
    let mut body = 0;
    for (place, byte) in bytes.iter().rev().take(5).enumerate() {
        body |= usize::from(byte & 0x7f) << (7 * place);
        if byte & 0x80 == 0 {
            return bytes.len().checked_sub(body + place + 1);
        }
    }
    None
}
