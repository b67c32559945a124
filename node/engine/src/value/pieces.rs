//! Writing a large value a piece at a time, as it was when it was frozen, while commands go on
//! changing it.

use slotwise_collections::{Dict, Record, View};

use super::Value;

/// About how much one piece writes.
pub const PIECE_BYTES: usize = 32 << 10;
/// The most records in one piece: each may cost a cache miss.
pub const PIECE_RECORDS: usize = 512;
/// A list or stream with no more nodes than this is written whole.
pub const PIECE_NODES: usize = 4;
const RECORDS_PER_READ: usize = 16;

/// What is left to write of a frozen value.
pub struct Pieces(Box<WriteNext>);

type WriteNext = dyn FnMut(&Value, &mut Vec<u8>) -> bool;

impl Pieces {
    /// For a `write_next` that owns a copy-on-write clone of the value.
    pub(super) fn new(mut write_next: impl FnMut(&mut Vec<u8>) -> bool + 'static) -> Pieces {
        Pieces(Box::new(move |_, out| write_next(out)))
    }

    /// For a `write_next` that reads the value's table through a [`View`].
    pub(super) fn of_table(
        mut write_next: impl FnMut(&Dict, &mut Vec<u8>) -> bool + 'static,
    ) -> Pieces {
        Pieces(Box::new(move |value, out| {
            write_next(value.table().expect("a table is never converted"), out)
        }))
    }

    /// The records of a table, each as `write` puts it.
    pub(super) fn of_records(
        mut view: View,
        write: impl Fn(&mut Vec<u8>, &Record) + 'static,
    ) -> Pieces {
        Pieces::of_table(move |table, out| {
            let full = out.len() + PIECE_BYTES;
            read_piece(&mut view, table, PIECE_RECORDS, |record| {
                write(out, record);
                out.len() >= full
            })
        })
    }

    /// Writes the next piece; true after the last. `value` is the one that was frozen, however it
    /// has changed since, and no part of it may have been freed.
    pub fn next(&mut self, value: &Value, out: &mut Vec<u8>) -> bool {
        self.0(value, out)
    }
}

/// Whether writing the table whole would take longer than a piece.
pub fn is_large(table: &Dict) -> bool {
    table.len() > PIECE_RECORDS || table.memory_usage() > PIECE_BYTES
}

/// Shows `add` about `most` records, or fewer if it says that the piece is full. True after the last.
pub fn read_piece(
    view: &mut View,
    table: &Dict,
    most: usize,
    mut add: impl FnMut(&Record) -> bool,
) -> bool {
    for _ in 0..most / RECORDS_PER_READ {
        let mut is_full = false;
        let is_done = view.read(table, RECORDS_PER_READ, |record| is_full = add(record));
        if is_done || is_full {
            return is_done;
        }
    }
    false
}
