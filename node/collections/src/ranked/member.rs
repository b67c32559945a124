//! The skip list's reference to a record of the table.
#![allow(unsafe_code)]

use crate::record::RecordRef;
use crate::{Dict, Record};

/// Never leaves this module's parent, which reads one only while its table holds the record.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Member(RecordRef);

impl Member {
    #[inline]
    pub fn of(record: &Record) -> Member {
        Member(record.share())
    }

    /// Gives `table` a new record. The table owns it before the list can point to it.
    #[inline]
    pub fn add_to(table: &mut Dict, member: &[u8], score: f64) -> Member {
        let record = Record::new(member, &score.to_le_bytes());
        let member = Member::of(&record);
        table.insert(record);
        member
    }

    /// Lent for as long as the list that holds this member is borrowed.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: a `RankedSet` takes a member out of the list before it drops the record, and
        // reads only the filled part of a block.
        unsafe { self.0.key() }
    }

    #[inline]
    pub fn prefetch(self) {
        self.0.prefetch();
    }
}
