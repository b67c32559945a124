//! How values lie in keyspace entries, and the read-only view of one.

use std::cell::{self, RefCell};
use std::ops::Deref;
use std::rc::Rc;

use slotwise_collections::Payload;
use slotwise_collections::packed::scalar::{read_integer, width};
use slotwise_wire::number::{Digits, parse_i64};

use super::sizes::SizeClass;
use super::write_barrier::Demands;
use crate::Error;
use crate::value::{PACKED_TAGS, RawString, Str, Type, Value, Variant};

/// A value too large for its entry. A snapshot job may hold it too.
pub(super) type Shared = Rc<RefCell<Value>>;
pub(super) type Entry = slotwise_collections::Entry<RefCell<Value>>;

/// The longest packed value. Each command on one copies it.
const LONGEST_PACKED: usize = 240;
/// The longest string that is written whole into its entry. Each new deadline may copy it.
const LONGEST_INLINE_STRING: usize = 16 * 1024;
const LONGEST_EMBEDDED: usize = 44;

// A string has two more forms than its type lists, which only an entry can take.
const RAW: u8 = RawString::FIRST_TAG;
const EMBEDDED: u8 = PACKED_TAGS;
const INTEGER: u8 = PACKED_TAGS + 1;
const _: () =
    assert!(INTEGER < Entry::INLINE_TAGS, "an entry has too few tags for the packed forms");

/// A value about to be stored.
pub(super) enum Content<'a> {
    Inline(u8, &'a [u8]),
    Integer(i64),
    Shared(Shared),
}

impl<'a> Content<'a> {
    /// A string that is written whole, in its smallest encoding.
    #[inline]
    pub(super) fn string(bytes: &'a [u8]) -> Content<'a> {
        match (parse_i64(bytes), bytes.len()) {
            (Some(integer), _) => Content::Integer(integer),
            (_, ..=LONGEST_EMBEDDED) => Content::Inline(EMBEDDED, bytes),
            (_, ..=LONGEST_INLINE_STRING) => Content::Inline(RAW, bytes),
            _ => Content::shared(RawString::from(bytes.to_vec()).into()),
        }
    }

    /// A value that was loaded or computed, if its entry can hold it.
    pub(super) fn fitting(value: &'a Value) -> Option<Content<'a>> {
        match RawString::of(value) {
            Some(string) => {
                (string.len() <= LONGEST_INLINE_STRING).then(|| Content::string(string))
            }
            None => Content::packed(value.pack().filter(|_| value.next_part_deadline().is_none())),
        }
    }

    #[inline]
    pub(super) fn packed(packed: Option<(u8, &'a [u8])>) -> Option<Content<'a>> {
        let (tag, bytes) = packed.filter(|(_, bytes)| bytes.len() <= LONGEST_PACKED)?;
        Some(Content::Inline(tag, bytes))
    }

    pub(super) fn shared(value: Value) -> Content<'static> {
        Content::Shared(Rc::new(RefCell::new(value)))
    }

    #[inline]
    pub(super) fn size_class(&self) -> Option<SizeClass> {
        match self {
            Content::Inline(tag, bytes) => SizeClass::of_inline(*tag, bytes),
            Content::Integer(value) => SizeClass::of_integer(*value),
            Content::Shared(value) => SizeClass::of_value(&value.borrow()),
        }
    }

    /// Replaces the value of `entry` where it stands, if it fits exactly.
    #[inline]
    pub(super) fn overwrite(&self, entry: &mut Entry, deadline: Option<i64>) -> bool {
        match self {
            Content::Inline(tag, bytes) => entry.overwrite(*tag, bytes, deadline),
            Content::Integer(value) => {
                entry.overwrite(INTEGER, &value.to_le_bytes()[..width(*value)], deadline)
            }
            Content::Shared(_) => false,
        }
    }

    #[inline]
    pub(super) fn into_entry(self, key: &[u8], deadline: Option<i64>) -> Entry {
        match self {
            Content::Inline(tag, bytes) => Entry::inline(key, tag, bytes, deadline),
            Content::Integer(value) => {
                Entry::inline(key, INTEGER, &value.to_le_bytes()[..width(value)], deadline)
            }
            Content::Shared(value) => Entry::shared(key, value, deadline),
        }
    }
}

impl SizeClass {
    #[inline]
    pub(super) fn of_inline(tag: u8, bytes: &[u8]) -> Option<SizeClass> {
        match tag {
            RAW | EMBEDDED => SizeClass::new(Type::String, bytes.len()),
            INTEGER => SizeClass::of_integer(read_integer(bytes)),
            _ => SizeClass::of_packed(tag, bytes),
        }
    }

    #[inline(never)]
    fn of_packed(tag: u8, bytes: &[u8]) -> Option<SizeClass> {
        Type::of_tag(tag)?.histogram()?;
        SizeClass::of_value(&Value::unpack(tag, bytes)?)
    }
}

/// A value being read: borrowed if it is large, unpacked if it is small.
pub enum Ref<'a, T> {
    Borrowed(cell::Ref<'a, T>),
    Unpacked(T),
}

impl<T> Deref for Ref<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        match self {
            Ref::Borrowed(value) => value,
            Ref::Unpacked(value) => value,
        }
    }
}

/// A key as it is stored.
#[derive(Clone, Copy)]
pub struct Stored<'a>(pub(super) &'a Entry);

impl<'a> Stored<'a> {
    #[inline]
    pub fn key(self) -> &'a [u8] {
        self.0.key()
    }

    /// When it expires, in Unix milliseconds.
    #[inline]
    pub fn deadline(self) -> Option<i64> {
        self.0.deadline()
    }

    /// Its time in the queue of deadlines.
    #[inline]
    pub(super) fn queued_time(self) -> Option<i64> {
        self.0.deadline_and_lead().map(|(deadline, lead)| deadline - lead)
    }

    #[inline]
    pub fn value_type(self) -> Type {
        match self.0.payload() {
            Payload::Inline { tag: EMBEDDED | INTEGER, .. } => Type::String,
            Payload::Inline { tag, .. } => Type::of_tag(tag).expect("a type gave this tag"),
            Payload::Shared(value) => value.borrow().value_type(),
        }
    }

    pub fn encoding(self) -> &'static str {
        match self.0.payload() {
            Payload::Inline { tag: EMBEDDED, .. } => "embstr",
            Payload::Inline { tag: INTEGER, .. } => "int",
            Payload::Inline { tag: RAW, .. } => "raw",
            _ => self.value().encoding(),
        }
    }

    /// The bytes of key and value, with the key's place in its table.
    pub fn memory_usage(self) -> usize {
        let shared = match self.0.payload() {
            Payload::Shared(value) => size_of_val(value) + value.borrow().memory_usage(),
            Payload::Inline { .. } => 0,
        };
        size_of::<Entry>() + self.0.memory_usage() + shared
    }

    #[inline]
    pub fn string(self) -> Result<Str<'a>, Error> {
        match self.0.payload() {
            Payload::Inline { tag: RAW | EMBEDDED, bytes } => Ok(Str::Inline(bytes)),
            Payload::Inline { tag: INTEGER, bytes } => {
                let value = read_integer(bytes);
                Ok(Str::Integer(value, Digits::of_i64(value)))
            }
            Payload::Inline { .. } => Err(Error::WRONG_TYPE),
            Payload::Shared(value) => borrow_as(value).map(Str::Buffer),
        }
    }

    /// The integer that a string stands for.
    #[inline]
    pub fn integer(self) -> Result<i64, Error> {
        match self.0.payload() {
            Payload::Inline { tag: INTEGER, bytes } => Ok(read_integer(bytes)),
            _ => self.string()?.integer().ok_or(Error::NOT_INTEGER),
        }
    }

    #[inline]
    pub fn typed<T: Variant>(self) -> Result<Ref<'a, T>, Error> {
        match self.0.payload() {
            Payload::Shared(value) => borrow_as(value).map(Ref::Borrowed),
            Payload::Inline { .. } => self.unpack().map(Ref::Unpacked),
        }
    }

    pub fn value(self) -> Ref<'a, Value> {
        match self.0.payload() {
            Payload::Shared(value) => Ref::Borrowed(value.borrow()),
            Payload::Inline { tag, bytes } => Ref::Unpacked(match self.string() {
                Ok(string) => RawString::from(string.to_vec()).into(),
                Err(_) => Value::unpack(tag, bytes).expect("a type gave this tag"),
            }),
        }
    }

    /// An entry under `key` with the same deadline, whose value is a copy of this one.
    pub(super) fn duplicate(self, key: &[u8]) -> Entry {
        match self.0.payload() {
            Payload::Shared(value) => {
                Content::shared(value.borrow().duplicate()).into_entry(key, self.deadline())
            }
            Payload::Inline { .. } => self.0.rebuilt(key, self.deadline()),
        }
    }

    /// A copy of an inline value.
    #[inline]
    pub(super) fn unpack<T: Variant>(self) -> Result<T, Error> {
        let value = match self.0.payload() {
            _ if T::TYPE == Type::String => T::unpack_tagged(RAW, &self.string()?),
            Payload::Inline { tag, bytes } => T::unpack_tagged(tag, bytes),
            Payload::Shared(_) => None,
        };
        value.ok_or(Error::WRONG_TYPE)
    }

    #[inline(never)]
    pub(super) fn has_only_expired_parts(self, now: i64) -> bool {
        matches!(self.0.payload(), Payload::Shared(it) if it.borrow().has_only_expired_parts(now))
    }

    /// The earliest deadline of a part of the value.
    #[inline]
    pub(super) fn next_part_deadline(self) -> Option<i64> {
        if let Payload::Shared(value) = self.0.payload() {
            value.borrow().next_part_deadline()
        } else {
            None
        }
    }

    #[inline]
    pub(super) fn demands(self) -> Demands {
        match self.0.payload() {
            Payload::Shared(value) => Demands::of_value(&value.borrow()),
            Payload::Inline { .. } => Demands::NONE,
        }
    }
}

#[inline]
fn borrow_as<T: Variant>(value: &RefCell<Value>) -> Result<cell::Ref<'_, T>, Error> {
    cell::Ref::filter_map(value.borrow(), T::of).map_err(|_| Error::WRONG_TYPE)
}
