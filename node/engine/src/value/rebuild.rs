//! The commands that build a value on another node.

use slotwise_collections::{Record, View};
use slotwise_wire::resp::{encode_command, write_bulk, write_header};

use super::pieces::{PIECE_BYTES, read_piece};
use super::{Pieces, Value, dump};

/// Fewer than in a snapshot's piece, since the other node and its replicas have to insert them.
const RECORDS_PER_COMMAND: usize = 256;

/// Writes the command that makes `key` this value. `deadline` is in Unix milliseconds, or 0.
pub fn write_restore(out: &mut Vec<u8>, key: &[u8], value: &Value, deadline: &[u8]) {
    let payload = dump(value, false);
    encode_command(out, &[b"RESTORE", key, deadline, &payload, b"REPLACE", b"ABSTTL"]);
}

/// The records of a frozen table as commands called `name`, one to a piece. `add` pushes the
/// arguments for a record, and writes to the buffer any command that must come after that one.
pub fn table_as_commands(
    name: &'static str,
    key: &[u8],
    mut view: View,
    add: impl Fn(&Record, &mut Command, &mut Vec<u8>) + 'static,
) -> Pieces {
    let key = key.to_vec();
    Pieces::of_table(move |table, out| {
        let (mut command, mut afterwards) = (Command::new(name, &key), Vec::new());
        let is_done = read_piece(&mut view, table, RECORDS_PER_COMMAND, |record| {
            add(record, &mut command, &mut afterwards);
            command.words.len() >= PIECE_BYTES
        });
        command.write(out);
        out.extend(afterwards);
        is_done
    })
}

/// A command whose arguments come one by one.
pub struct Command {
    words: Vec<u8>,
    count: usize,
}

impl Command {
    pub fn new(name: &str, key: &[u8]) -> Command {
        let mut command = Command { words: Vec::new(), count: 0 };
        command.push(name.as_bytes());
        command.push(key);
        command
    }

    pub fn push(&mut self, word: &[u8]) {
        write_bulk(&mut self.words, word);
        self.count += 1;
    }

    /// Writes nothing if it has only its key.
    pub fn write(self, out: &mut Vec<u8>) {
        if self.count > 2 {
            write_header(out, b'*', self.count);
            out.extend(self.words);
        }
    }
}
