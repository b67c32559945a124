//! Copying slots to another node while commands go on changing them.
//!
//! The slots take turns, in one database after another. Changes to one whose turn is yet to come do
//! not matter, and those to one that is done are passed on. The slot in between is copied as it was
//! when its turn came, for the write barrier sends a key ahead before it changes. Its changes
//! follow afterwards, since one command may read any other key of the slot. A command across slots
//! or databases cannot be repeated there, as the other node may lack some of its keys, so the keys
//! that it wrote are sent again whole.

#[cfg(test)]
mod tests;

use std::cmp::Ordering;
use std::collections::{BTreeSet, VecDeque};

use slotwise_collections::table::Cursor;
use slotwise_wire::command::{KeyFlags, Spec};
use slotwise_wire::number::Digits;
use slotwise_wire::resp::encode_command;
use slotwise_wire::slot::{Slot, SlotSet};

use super::{Db, Locator, OutgoingKeys, Record, Slots, Stored};

/// The size at which a chunk of output is complete.
const CHUNK: usize = 64 << 10;
/// How many entries one step visits.
const STEP: usize = 32;

#[derive(Default)]
pub(super) struct Export {
    slots: SlotSet,
    /// Whether it is still true to the data, which a flush ends.
    is_sound: bool,
    /// The one whose slots are taking turns. Those before it are done.
    database: usize,
    /// The slots whose turn is yet to come, the next one last.
    waiting: Vec<Slot>,
    done: SlotSet,
    /// Within the current slot; `None` at its end.
    cursor: Option<Cursor>,
    /// Keys ahead of the cursor that have been sent, or did not exist when the turn began.
    dealt_with: BTreeSet<Vec<u8>>,
    outgoing: OutgoingKeys,
    /// Changes to the current slot.
    deferred: Chunks,
    output: Chunks,
    keys: u64,
}

/// Whole commands, in pieces that never need to be copied, each with the database that it is for.
#[derive(Default)]
struct Chunks {
    queue: VecDeque<(usize, Vec<u8>)>,
    len: usize,
}

impl Chunks {
    /// Returns how much `write` has added.
    fn write(&mut self, database: usize, write: impl FnOnce(&mut Vec<u8>)) -> usize {
        let open = self.queue.pop_back_if(|last| last.0 == database && last.1.len() < CHUNK);
        let mut chunk = open.unwrap_or_default().1;
        let before = chunk.len();
        write(&mut chunk);
        let added = chunk.len() - before;
        self.len += added;
        self.queue.extend((!chunk.is_empty()).then_some((database, chunk)));
        added
    }
}

impl Export {
    /// Where changes to a slot of a database go, if they matter.
    fn changes_to(
        &mut self,
        (database, slot): (usize, Slot),
        current: Option<(usize, Slot)>,
    ) -> Option<&mut Chunks> {
        let is_done = match database.cmp(&self.database) {
            Ordering::Less => self.slots.contains(slot),
            Ordering::Equal => self.done.contains(slot),
            Ordering::Greater => false,
        };
        match is_done {
            true => Some(&mut self.output),
            false => (current == Some((database, slot))).then_some(&mut self.deferred),
        }
    }

    /// The other node shows nobody these keys yet, so it need not know where a transaction starts
    /// and ends. It gets every change, since it is to take this node's place.
    #[cold]
    pub(super) fn note_change(
        &mut self,
        current: Option<(usize, Slot)>,
        record: &Record,
        commands: &[u8],
    ) {
        if let Slots::One(slot) = record.slots
            && let Some(changes) = self.changes_to((record.database, slot), current)
        {
            changes.write(record.database, |out| out.extend_from_slice(commands));
        }
    }

    pub(super) fn note_flush(&mut self, home: Option<Slot>) {
        self.is_sound &= home.is_some_and(|home| !self.slots.contains(home));
    }

    /// The slots in which a database can have keys to copy, the first one last.
    fn slots_in(&self, home: Option<Slot>) -> Vec<Slot> {
        let mut slots: Vec<_> = match home {
            Some(home) => {
                Some(home).filter(|&home| self.slots.contains(home)).into_iter().collect()
            }
            None => self.slots.iter().collect(),
        };
        slots.reverse();
        slots
    }
}

impl Db {
    /// Replaces any export that is running.
    pub fn begin_export(&mut self, slots: &SlotSet) {
        self.end_export();
        let mut export =
            Box::new(Export { slots: slots.clone(), is_sound: true, ..Export::default() });
        export.waiting = export.slots_in(self.home(0));
        self.export = Some(export);
    }

    pub fn end_export(&mut self) {
        self.exporting = None;
        if let Some(export) = self.export.take() {
            self.discard_outgoing(export.outgoing);
        }
    }

    /// Whether the export is still true to the data, which a flush ends.
    pub fn export_is_sound(&self) -> bool {
        self.export.as_ref().is_some_and(|export| export.is_sound)
    }

    pub fn exported_keys(&self) -> u64 {
        self.export.as_ref().map_or(0, |export| export.keys)
    }

    /// The bytes that wait to be taken, now or later.
    pub fn export_backlog(&self) -> usize {
        self.export.as_ref().map_or(0, |export| export.output.len + export.deferred.len)
    }

    /// Takes one bounded step, and returns the bytes that it copied; `None` once all are copied.
    pub fn advance_export(&mut self) -> Option<usize> {
        let export = self.export.as_deref_mut().filter(|export| export.is_sound)?;
        let Export { database, done, cursor, dealt_with, outgoing, deferred, output, keys, .. } =
            export;
        if !outgoing.is_empty() {
            let write = |out: &mut _| _ = outgoing.write_piece(out, &mut self.reclaimer);
            return Some(output.write(*database, write));
        }
        if let Some(((_, slot), from)) = self.exporting.zip(*cursor) {
            let table = self.databases[*database].slot_table(slot)?;
            return Some(output.write(*database, |out| {
                *cursor = table.scan(self.seed, from, STEP, |entry| {
                    if !dealt_with.remove(entry.key()) {
                        outgoing.add(Stored(entry), out);
                        *keys += 1;
                    }
                });
            }));
        }
        if let Some((_, slot)) = self.exporting {
            done.insert(slot, slot);
            dealt_with.clear();
            output.len += std::mem::take(&mut deferred.len);
            output.queue.append(&mut deferred.queue);
        }
        while export.waiting.is_empty() && export.database < self.databases.len() {
            export.database += 1;
            export.done = SlotSet::default();
            if let Some(next) = self.databases.get(export.database).filter(|it| it.len() > 0) {
                export.waiting = export.slots_in(next.home);
            }
        }
        export.cursor = Some(Cursor::default());
        self.exporting = export.waiting.pop().map(|slot| (export.database, slot));
        self.exporting.map(|_| 0)
    }

    /// Takes whole commands from the output, until it has `limit` bytes or there are no more. They
    /// start in database 0.
    pub fn take_exported(&mut self, limit: usize) -> Vec<u8> {
        let Some(Export { output, .. }) = self.export.as_deref_mut() else { return Vec::new() };
        let (mut taken, mut selected) = (Vec::new(), 0);
        while let Some((database, chunk)) =
            output.queue.pop_front_if(|_| taken.len() < limit.max(1))
        {
            output.len -= chunk.len();
            if std::mem::replace(&mut selected, database) != database {
                encode_command(&mut taken, &[&b"SELECT"[..], &Digits::of_i64(database as i64)]);
            }
            if taken.is_empty() { taken = chunk } else { taken.extend(chunk) }
        }
        taken
    }

    /// Sends the present values of the keys that a command across slots has written.
    #[cold]
    pub(super) fn export_written_keys(&mut self, spec: &Spec, argv: &[&[u8]]) {
        let is_written = |&at: &usize| !spec.key_flags(argv, at).contains(KeyFlags::RO);
        spec.key_positions(argv).filter(is_written).for_each(|at| self.export_key(argv[at]));
    }

    /// The same for a key that a command has written outside its own database.
    pub(super) fn export_key_of(&mut self, database: usize, key: &[u8]) {
        if self.export.is_some() && database != self.selected {
            self.within(database, |db| db.export_key(key));
        }
    }

    fn export_key(&mut self, key: &[u8]) {
        let Some(export) = self.export.as_deref_mut() else { return };
        let (database, tables) = (self.selected, &self.databases[self.selected]);
        let locator = Locator::new(self.seed.hash(key), tables.slot_of(key));
        let Some(changes) = export.changes_to((database, locator.slot()), self.exporting) else {
            return;
        };
        let (table, mut pieces) = (tables.table(locator), OutgoingKeys::default());
        changes.write(database, |out| match table.find(locator.0, key) {
            Some(place) => pieces.add(Stored(table.at(place)), out),
            None => encode_command(out, &[b"UNLINK", key]),
        });
        while !pieces.is_empty() {
            changes.write(database, |out| _ = pieces.write_piece(out, &mut self.reclaimer));
        }
    }

    #[cold]
    pub(super) fn export_before_change(&mut self, locator: Locator, key: &[u8]) {
        let Some(Export { cursor, dealt_with, outgoing, output, keys, .. }) =
            self.export.as_deref_mut()
        else {
            return;
        };
        if cursor.is_some_and(|cursor| cursor.precedes(locator.0)) && dealt_with.insert(key.into())
        {
            let table = self.databases[self.selected].table(locator);
            if let Some(place) = table.find(locator.0, key) {
                output.write(self.selected, |out| outgoing.add(Stored(table.at(place)), out));
                *keys += 1;
            }
        }
    }
}
