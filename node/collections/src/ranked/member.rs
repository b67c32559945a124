//! The skip list's reference to a record of the table.
#![allow(unsafe_code)]

use crate::{Record, RecordRef};

/// Never leaves this module's parent, which reads one only while its table holds the record.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Member(RecordRef);

impl Member {
    #[inline]
    pub fn of(record: &Record) -> Member {
        Member(record.share())
    }

    #[inline]
    pub fn bytes<'a>(self) -> &'a [u8] {
        // SAFETY: a `RankedSet` takes a member out of the list before it drops the record, reads
        // only the filled part of a block, and lends the bytes no longer than it is borrowed.
        unsafe { self.0.key() }
    }

    #[inline]
    pub fn prefetch(self) {
        self.0.prefetch();
    }
}
