//! The names of members. Those that recur are kept once for all documents, and stand there as a
//! number of one or two bytes.
//!
//! The table only grows, so documents need not count their references. To keep ids and other data
//! out of it, it takes only what looks like a field's name and has been seen before. Once it is
//! full, new names are written out in each document.

use std::cell::RefCell;
use std::collections::HashMap;

use slotwise_collections::table::Seed;

use super::packed::{MOST_CHILDREN, needs_escapes};

const MOST_SHARED: usize = 1 << 14;
const LONGEST_SHARED: usize = 64;
const MOST_DIGITS: usize = 3;
const SIGHTINGS: usize = 1 << 12;

// The first byte of a packed name. Below the first of these, it is the length of the name.
const SHORT_ID: u8 = 0x40;
const LONG_NAME: u8 = 0x7f;
const LONG_ID: u8 = 0x80;

thread_local! {
    static TABLE: RefCell<Table> = RefCell::default();
    static SEED: Seed = Seed::default();
}

#[derive(Default)]
struct Table {
    /// Each as `"name":`.
    labels: Vec<&'static [u8]>,
    ids: HashMap<&'static [u8], u16, Seed>,
    /// The hashes of names that were seen lately.
    sightings: Vec<u32>,
}

impl Table {
    #[cold]
    fn admit(&mut self, text: &[u8]) -> Option<u16> {
        let is_fit = self.labels.len() < MOST_SHARED
            && text.len() <= LONGEST_SHARED
            && text.iter().filter(|byte| byte.is_ascii_digit()).count() <= MOST_DIGITS
            && !needs_escapes(text);
        if !is_fit {
            return None;
        }
        self.sightings.resize(SIGHTINGS, 0);
        let hash = hash(text);
        if std::mem::replace(&mut self.sightings[hash as usize % SIGHTINGS], hash) != hash {
            return None;
        }
        let (label, id) = (&*[b"\"", text, b"\":"].concat().leak(), self.labels.len() as u16);
        self.labels.push(label);
        self.ids.insert(unquoted(label), id);
        Some(id)
    }
}

fn unquoted(label: &[u8]) -> &[u8] {
    &label[1..label.len() - 2]
}

/// A shared name as `"name":`.
#[inline]
pub fn label(id: u16) -> &'static [u8] {
    TABLE.with_borrow(|table| table.labels[usize::from(id)])
}

#[inline]
pub fn hash(text: &[u8]) -> u32 {
    SEED.with(|seed| (seed.hash(text) >> 32) as u32)
}

/// One name may be shared in one place and written out in another.
#[derive(Clone, Copy)]
pub enum Name<'a> {
    Shared(u16),
    Written(&'a [u8]),
}

impl<'a> Name<'a> {
    /// What an element of an array has.
    pub(super) const NONE: Name<'static> = Name::Written(b"");

    /// For a new member at this position. An object with very many is a map of data.
    #[inline]
    pub(super) fn for_member(text: &'a [u8], position: usize) -> Name<'a> {
        let id = TABLE.with_borrow_mut(|table| match table.ids.get(text) {
            None if position < MOST_CHILDREN => table.admit(text),
            known => known.copied(),
        });
        id.map_or(Name::Written(text), Name::Shared)
    }

    #[inline]
    pub fn text(self) -> &'a [u8] {
        match self {
            Name::Shared(id) => unquoted(label(id)),
            Name::Written(text) => text,
        }
    }

    /// The name that `bytes` begin with, and what follows it.
    #[inline(always)]
    pub(super) fn read(bytes: &'a [u8]) -> (Name<'a>, &'a [u8]) {
        let (len, rest) = match bytes[0] {
            first @ LONG_ID.. => {
                return (
                    Name::Shared(u16::from_be_bytes([first - LONG_ID, bytes[1]])),
                    &bytes[2..],
                );
            }
            first @ SHORT_ID..LONG_NAME => {
                return (Name::Shared((first - SHORT_ID).into()), &bytes[1..]);
            }
            LONG_NAME => {
                (u32::from_le_bytes([bytes[1], bytes[2], bytes[3], bytes[4]]) as usize, &bytes[5..])
            }
            len => (len.into(), &bytes[1..]),
        };
        let (text, rest) = rest.split_at(len);
        (Name::Written(text), rest)
    }

    #[inline]
    pub(super) fn write(self, out: &mut Vec<u8>) {
        match self {
            Name::Shared(id) if id < (LONG_NAME - SHORT_ID).into() => out.push(SHORT_ID + id as u8),
            Name::Shared(id) => out.extend([LONG_ID + (id >> 8) as u8, id as u8]),
            Name::Written(text) => {
                if text.len() < SHORT_ID.into() {
                    out.push(text.len() as u8);
                } else {
                    out.push(LONG_NAME);
                    out.extend((text.len() as u32).to_le_bytes());
                }
                out.extend_from_slice(text);
            }
        }
    }

    pub(super) fn packed(self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write(&mut bytes);
        bytes
    }
}

/// A name to look for, in both of its forms.
#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    pub text: &'a [u8],
    id: Option<u16>,
}

impl<'a> Wanted<'a> {
    #[inline]
    pub fn new(text: &'a [u8]) -> Wanted<'a> {
        Wanted { text, id: TABLE.with_borrow(|table| table.ids.get(text).copied()) }
    }

    #[inline(always)]
    pub fn is(self, name: Name) -> bool {
        match name {
            Name::Shared(id) => self.id == Some(id),
            Name::Written(text) => self.text == text,
        }
    }
}
