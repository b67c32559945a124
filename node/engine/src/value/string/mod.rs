//! Strings: integers and short strings live in the key's entry, growing ones in a buffer.

mod data_type;

use std::cell::Ref;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use slotwise_wire::number::{Digits, parse_i64};

/// Up to this size a buffer doubles; beyond it, it grows by this much.
const GROWTH_STEP: usize = 1 << 20;

/// A string that is changed in place. Clones share the bytes until one of them writes, which lets
/// a snapshot keep a large string without copying it.
#[derive(Clone, Default)]
pub struct RawString(Rc<Vec<u8>>);

impl RawString {
    pub fn append(&mut self, bytes: &[u8]) {
        self.reserve_for(self.len() + bytes.len()).extend_from_slice(bytes);
    }

    /// Pads with zeros, if the string is shorter than `len`.
    pub fn grow_to(&mut self, len: usize) {
        if len > self.len() {
            self.reserve_for(len).resize(len, 0);
        }
    }

    fn reserve_for(&mut self, len: usize) -> &mut Vec<u8> {
        let buffer = Rc::make_mut(&mut self.0);
        if len > buffer.capacity() {
            buffer.reserve_exact(len + len.min(GROWTH_STEP) - buffer.len());
        }
        buffer
    }
}

impl From<Vec<u8>> for RawString {
    fn from(bytes: Vec<u8>) -> RawString {
        RawString(Rc::new(bytes))
    }
}

impl Deref for RawString {
    type Target = Vec<u8>;

    fn deref(&self) -> &Vec<u8> {
        &self.0
    }
}

impl DerefMut for RawString {
    fn deref_mut(&mut self) -> &mut Vec<u8> {
        Rc::make_mut(&mut self.0)
    }
}

/// The bytes of a stored string, whatever its encoding.
pub enum Str<'a> {
    Inline(&'a [u8]),
    Integer(i64, Digits),
    Buffer(Ref<'a, RawString>),
}

impl Str<'_> {
    #[inline]
    pub fn integer(&self) -> Option<i64> {
        if let Str::Integer(value, _) = self { Some(*value) } else { parse_i64(self) }
    }
}

impl Deref for Str<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Str::Inline(bytes) => bytes,
            Str::Integer(_, digits) => digits,
            Str::Buffer(buffer) => buffer,
        }
    }
}

impl AsRef<[u8]> for Str<'_> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}
