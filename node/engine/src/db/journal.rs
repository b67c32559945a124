//! The records that repeat this node's changes, for replicas, the append-only file and slot moves.

use std::mem;

use slotwise_wire::command::{CommandId, Spec};
use slotwise_wire::number::Digits;
use slotwise_wire::resp::encode_command;
use slotwise_wire::slot::Slot;

use super::Db;

const MULTI: &[u8] = b"*1\r\n$5\r\nMULTI\r\n";
const EXEC: &[u8] = b"*1\r\n$4\r\nEXEC\r\n";
const KEPT_CAPACITY: usize = 1 << 20;

bitflags::bitflags! {
    /// Where a command's effects go. Only `redis.set_repl` narrows that.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Propagation: u8 {
        const AOF = 1;
        const REPLICAS = 2;
    }
}

impl Default for Propagation {
    fn default() -> Self {
        Self::all()
    }
}

/// Why the data changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Command(Propagation),
    /// Expiry, eviction or a purge. Every copy needs these, whatever command was running.
    Node,
}

/// The slots of the keys that a change names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slots {
    None,
    One(Slot),
    /// Or one slot in several databases.
    Several,
}

/// One change. The commands that repeat it are in the journal's buffer.
#[derive(Clone, Copy, Debug)]
pub struct Record {
    pub database: usize,
    pub slots: Slots,
    pub cause: Cause,
    commands: usize,
    bytes: (usize, usize),
    ends_unit: bool,
}

impl Record {
    #[inline]
    fn reaches(&self, reader: Propagation) -> bool {
        match self.cause {
            Cause::Command(propagation) => propagation.contains(reader),
            Cause::Node => true,
        }
    }
}

/// Records that are to be applied all at once or not at all.
#[derive(Clone, Copy)]
pub struct Unit<'a> {
    records: &'a [Record],
    buffer: &'a [u8],
}

#[derive(Default)]
pub struct Journal {
    /// Records are kept only for a replica, an append-only file or both.
    pub(super) has_reader: bool,
    records: Vec<Record>,
    buffer: Vec<u8>,
    spare: Vec<u8>,
}

impl Journal {
    #[inline]
    pub(crate) fn take_back(&mut self, mut lent: Vec<u8>) {
        if lent.capacity() <= KEPT_CAPACITY {
            lent.clear();
            self.spare = lent;
        }
    }

    #[cfg(test)]
    pub(crate) fn set_has_reader(&mut self, has_reader: bool) {
        self.has_reader = has_reader;
    }

    /// Ends the open unit.
    #[inline]
    pub fn commit(&mut self) {
        if let Some(last) = self.records.last_mut() {
            last.ends_unit = true;
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// Ends the open unit, hands every unit to `read`, and forgets them.
    #[inline]
    pub fn drain(&mut self, mut read: impl FnMut(Unit)) {
        for records in self.records.split_inclusive(|record| record.ends_unit) {
            read(Unit { records, buffer: &self.buffer });
        }
        self.records.clear();
        self.buffer.clear();
        self.buffer.shrink_to(KEPT_CAPACITY);
    }
}

/// Turns units into the stream of commands that one reader takes.
pub struct Encoder {
    reader: Propagation,
    /// The database that the reader has selected, if known.
    database: Option<usize>,
}

impl Encoder {
    pub fn new(reader: Propagation) -> Encoder {
        Encoder { reader, database: None }
    }

    #[inline]
    pub fn database(&self) -> Option<usize> {
        self.database
    }

    /// Makes the next command say its database, for a reader that starts there.
    pub fn forget_database(&mut self) {
        self.database = None;
    }

    #[inline]
    pub fn write(&mut self, unit: Unit, out: &mut Vec<u8>) {
        let reader = self.reader;
        let records = || unit.records.iter().filter(|record| record.reaches(reader));
        let is_transaction = records().map(|record| record.commands).sum::<usize>() > 1;
        for (index, record) in records().enumerate() {
            if self.database.replace(record.database) != Some(record.database) {
                encode_command(out, &[&b"SELECT"[..], &Digits::of_i64(record.database as i64)]);
            }
            if is_transaction && index == 0 {
                out.extend_from_slice(MULTI);
            }
            out.extend_from_slice(&unit.buffer[record.bytes.0..record.bytes.1]);
        }
        if is_transaction {
            out.extend_from_slice(EXEC);
        }
    }
}

impl Db {
    /// Records a command that names no key, such as `FLUSHALL`.
    pub fn record_keyless(&mut self, argv: &[&[u8]]) {
        let cause = Cause::Command(self.propagation);
        self.record(Slots::None, cause, 1, |out| encode_command(out, argv));
    }

    /// A buffer for the effects of a command, unless nothing is being recorded.
    #[inline]
    pub(crate) fn lend_for_effects(&mut self) -> Option<Vec<u8>> {
        self.is_recording().then(|| mem::take(&mut self.journal.spare))
    }

    /// Records a command that has run, or its effects if it has stated any.
    pub(crate) fn record_command(
        &mut self,
        spec: &Spec,
        argv: &[&[u8]],
        (effect_count, effects): (usize, &mut Vec<u8>),
    ) {
        let mut each = spec.key_positions(argv).map(|at| self.locate(argv[at]).slot());
        let slots = match each.next() {
            None => Slots::None,
            // They may name another database.
            Some(_) if matches!(spec.id, CommandId::Move | CommandId::Copy) => Slots::Several,
            Some(first) if !self.clustered || each.all(|slot| slot == first) => Slots::One(first),
            Some(_) => Slots::Several,
        };
        let cause = Cause::Command(self.propagation);
        self.record(slots, cause, effect_count.max(1), |out| match effect_count {
            0 => encode_command(out, argv),
            _ if out.is_empty() => mem::swap(out, effects),
            _ => out.extend_from_slice(effects),
        });
        if slots == Slots::Several {
            self.export_written_keys(spec, argv);
        }
    }

    /// Records a change of the node's own, to keys in the slot of the first.
    pub(super) fn record_own(&mut self, argv: &[impl AsRef<[u8]>]) {
        if self.is_recording() {
            let slots = Slots::One(self.locate(argv[1].as_ref()).slot());
            self.record(slots, Cause::Node, 1, |out| encode_command(out, argv));
        }
    }

    #[inline]
    fn is_recording(&self) -> bool {
        self.journal.has_reader || self.export.is_some()
    }

    #[inline]
    fn record(
        &mut self,
        slots: Slots,
        cause: Cause,
        commands: usize,
        write: impl FnOnce(&mut Vec<u8>),
    ) {
        let Journal { has_reader, records, buffer, .. } = &mut self.journal;
        let start = buffer.len();
        write(buffer);
        let (database, bytes) = (self.selected, (start, buffer.len()));
        let record = Record { database, slots, cause, commands, bytes, ends_unit: false };
        if let Some(export) = &mut self.export {
            export.note_change(self.exporting, &record, &buffer[start..]);
        }
        if *has_reader { records.push(record) } else { buffer.truncate(start) }
    }
}
