//! Copying slots to another node while commands go on changing them.
//!
//! The slots take turns. Changes to one whose turn is yet to come do not matter, and those to one
//! that is done are passed on. The slot in between is copied as it was when its turn came, for the
//! write barrier sends a key ahead before it changes. Its changes follow afterwards, since one command may
//! read any other key of the slot. A command across slots cannot be repeated there, as the other node
//! may lack some of its keys, so the keys that it wrote are sent again whole.

#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, VecDeque};

use slotwise_collections::table::Cursor;
use slotwise_wire::command::{KeyFlags, Spec};
use slotwise_wire::resp::encode_command;
use slotwise_wire::slot::{Slot, SlotSet};

use super::{Db, Locator, OutgoingKeys, Record, Slots, Stored};

/// The size at which a chunk of output is complete.
const CHUNK: usize = 64 << 10;
/// How many entries one step visits.
const STEP: usize = 32;

pub(super) struct Export {
    generation: u64,
    /// The next is last.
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

/// Whole commands, in pieces that never need to be copied.
#[derive(Default)]
struct Chunks {
    queue: VecDeque<Vec<u8>>,
    len: usize,
}

impl Chunks {
    /// Returns how much `write` has added.
    fn write(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> usize {
        let mut chunk = self.queue.pop_back_if(|last| last.len() < CHUNK).unwrap_or_default();
        let before = chunk.len();
        write(&mut chunk);
        let added = chunk.len() - before;
        self.len += added;
        self.queue.extend((!chunk.is_empty()).then_some(chunk));
        added
    }
}

impl Export {
    /// Where changes to `slot` go, if they matter.
    fn changes_to(&mut self, slot: Slot, current: Option<Slot>) -> Option<&mut Chunks> {
        match self.done.contains(slot) {
            true => Some(&mut self.output),
            false => (current == Some(slot)).then_some(&mut self.deferred),
        }
    }

    /// The other node shows nobody these keys yet, so it need not know where a transaction starts
    /// and ends. It gets every change, since it is to take this node's place.
    #[cold]
    pub(super) fn note_change(&mut self, current: Option<Slot>, record: &Record, commands: &[u8]) {
        if let Slots::One(slot) = record.slots
            && let Some(changes) = self.changes_to(slot, current)
        {
            changes.write(|out| out.extend_from_slice(commands));
        }
    }
}

impl Db {
    /// Replaces any export that is running.
    pub fn begin_export(&mut self, slots: &SlotSet) {
        self.end_export();
        let mut waiting: Vec<_> = slots.iter().collect();
        waiting.reverse();
        self.export = Some(Box::new(Export {
            generation: self.generation(),
            waiting,
            done: SlotSet::default(),
            cursor: None,
            dealt_with: BTreeSet::new(),
            outgoing: OutgoingKeys::default(),
            deferred: Chunks::default(),
            output: Chunks::default(),
            keys: 0,
        }));
    }

    pub fn end_export(&mut self) {
        self.exporting = None;
        if let Some(export) = self.export.take() {
            self.discard_outgoing(export.outgoing);
        }
    }

    #[inline]
    pub fn is_exporting(&self) -> bool {
        self.export.is_some()
    }

    /// Whether the export is still true to the data, which a flush ends.
    pub fn export_is_sound(&self) -> bool {
        self.export.as_ref().is_some_and(|export| export.generation == self.generation())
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
        let Export { waiting, done, cursor, dealt_with, outgoing, deferred, output, keys, .. } =
            self.export.as_deref_mut()?;
        if !outgoing.is_empty() {
            return Some(output.write(|out| _ = outgoing.write_piece(out, &mut self.reclaimer)));
        }
        if let Some((slot, from)) = self.exporting.zip(*cursor) {
            let table = self.databases[0].slot_table(slot)?;
            return Some(output.write(|out| {
                *cursor = table.scan(self.seed, from, STEP, |entry| {
                    if !dealt_with.remove(entry.key()) {
                        outgoing.add(Stored(entry), out);
                        *keys += 1;
                    }
                });
            }));
        }
        if let Some(slot) = self.exporting {
            done.insert(slot, slot);
            dealt_with.clear();
            output.len += std::mem::take(&mut deferred.len);
            output.queue.append(&mut deferred.queue);
        }
        (self.exporting, *cursor) = (waiting.pop(), Some(Cursor::default()));
        self.exporting.map(|_| 0)
    }

    /// Takes whole commands from the output, until it has `limit` bytes or there are no more.
    pub fn take_exported(&mut self, limit: usize) -> Vec<u8> {
        let Some(Export { output, .. }) = self.export.as_deref_mut() else { return Vec::new() };
        let mut taken = output.queue.pop_front().unwrap_or_default();
        while let Some(chunk) = output.queue.pop_front_if(|_| taken.len() < limit) {
            taken.extend(chunk);
        }
        output.len -= taken.len();
        taken
    }

    /// Sends the present values of the keys that a command across slots has written.
    #[cold]
    pub(super) fn export_written_keys(&mut self, spec: &Spec, argv: &[&[u8]]) {
        let is_written = |&at: &usize| !spec.key_flags(argv, at).contains(KeyFlags::RO);
        for key in spec.key_positions(argv).filter(is_written).map(|at| argv[at]) {
            let locator = self.locate(key);
            let Some(export) = self.export.as_deref_mut() else { return };
            let Some(changes) = export.changes_to(locator.slot(), self.exporting) else { continue };
            let (table, mut pieces) = (self.databases[0].table(locator), OutgoingKeys::default());
            changes.write(|out| match table.find(locator.0, key) {
                Some(place) => pieces.add(Stored(table.at(place)), out),
                None => encode_command(out, &[b"UNLINK", key]),
            });
            while !pieces.is_empty() {
                changes.write(|out| _ = pieces.write_piece(out, &mut self.reclaimer));
            }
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
            let table = self.databases[0].table(locator);
            if let Some(place) = table.find(locator.0, key) {
                output.write(|out| outgoing.add(Stored(table.at(place)), out));
                *keys += 1;
            }
        }
    }
}
