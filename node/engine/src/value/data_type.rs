//! All that the keyspace, snapshots and slot moves need from a type of value.

use std::io::BufRead;

use slotwise_collections::Dict;

use super::{Decoder, Pieces};
use crate::codec::Error;
use crate::codec::module::TypeId;
use crate::event_class::EventClass;

/// Makes a value from one of its packed forms.
pub type Unpacker<T> = fn(&[u8]) -> T;

/// A type of value. What could lose data if it were forgotten has no default.
pub trait DataType: Default + 'static {
    /// The name that `TYPE` gives.
    const NAME: &str;
    const EVENT_CLASS: EventClass;
    /// The name of its line in `INFO keysizes`, if it has one.
    const HISTOGRAM: Option<&str> = None;
    /// One for each form that [`DataType::pack`] can give. Each takes one tag of an entry.
    const UNPACKERS: &[Unpacker<Self>] = &[];
    /// The RDB kinds that [`DataType::read_rdb`] reads. No two types may share one.
    const RDB_KINDS: &[u8];
    /// For a type that Redis has as a module, each id that [`DataType::read_rdb`] reads. It reads
    /// what lies between the id and the end mark, and [`DataType::write_rdb`] writes all three.
    const MODULE_IDS: &[TypeId] = &[];

    /// Whether a key with this value ceases to exist.
    fn is_empty(&self) -> bool;

    /// How many members, fields or entries it has. A string counts as one.
    fn element_count(&self) -> usize;

    /// What [`DataType::HISTOGRAM`] counts. It is asked at every change.
    #[inline]
    fn size(&self) -> usize {
        Self::HISTOGRAM.map_or(0, |_| self.element_count())
    }

    /// The name that `OBJECT ENCODING` gives.
    fn encoding(&self) -> &'static str;

    /// The bytes that the value holds beyond its own size.
    fn memory_usage(&self) -> usize;

    fn duplicate(&self) -> Self;

    /// Frees a bounded piece of a value that is no longer wanted. True once the rest is cheap.
    fn free_step(&mut self) -> bool;

    /// The value as plain bytes, with the index of their unpacker, if it has such a form. When they
    /// are few they are stored in the key's own allocation, and unpacked for each command.
    fn pack(&self) -> Option<(u8, &[u8])> {
        None
    }

    /// The table of its members, if it has one now. A value that has one keeps it.
    fn table(&self) -> Option<&Dict>;

    /// Starts loading what most commands on it read first.
    fn prefetch(&self) {}

    /// The next step, for a value that has no table: what a look-up of this member reads.
    fn prefetch_member(&self, _member: &[u8]) {}

    /// The RDB kind nearest to its encoding in memory, among the oldest that can hold it. That
    /// decides the version of a file or payload.
    fn rdb_kind(&self) -> u8;

    /// Writes the whole value as that kind.
    fn write_rdb(&self, out: &mut Vec<u8>, compress: bool);

    /// Reads and validates a value of one of [`DataType::RDB_KINDS`].
    fn read_rdb(input: &mut Decoder<impl BufRead>, kind: u8) -> Result<Self, Error>;

    /// Writes the start of what [`DataType::write_rdb`] would, and leaves the rest to the pieces.
    /// A value that is quick to write whole writes nothing, and gives `None`.
    fn freeze_for_snapshot(&mut self, out: &mut Vec<u8>, compress: bool) -> Option<Pieces>;

    /// The commands that build the value under `key`, on a node where that does not exist.
    /// `None` if the value is quick to send whole.
    fn freeze_for_move(&mut self, key: &[u8]) -> Option<Pieces>;

    /// Whether a change with this notification leaves the value's own contents as they were.
    fn is_bookkeeping(_event: &str) -> bool {
        false
    }

    /// The earliest deadline of a part, such as a hash field. Such a value is never packed.
    fn next_part_deadline(&self) -> Option<i64> {
        None
    }

    /// Whether every part's deadline is before `now`.
    fn has_only_expired_parts(&self, _now: i64) -> bool {
        false
    }

    /// Removes up to `limit` parts whose deadline is before `now`. `None` if there are none.
    fn expire_parts(&mut self, _now: i64, _limit: usize) -> Option<ExpiredParts> {
        None
    }
}

pub struct ExpiredParts {
    /// The command that removes them on a replica, given the key and the names.
    pub command: &'static str,
    /// The keyspace notification.
    pub event: &'static str,
    pub names: Vec<Vec<u8>>,
}
