//! How an array is stored, measured and moved.

use std::io::BufRead;

use slotwise_collections::Dict;
use slotwise_wire::resp::encode_command;

use super::{Array, Slice, rdb};
use crate::codec::Error;
use crate::codec::format::kind;
use crate::event_class::EventClass;
use crate::value::pieces::{PIECE_BYTES, PIECE_NODES};
use crate::value::rebuild::Command;
use crate::value::{DataType, Decoder, Pieces, RC_OVERHEAD};

const SLICES_FREED_PER_STEP: usize = 256;

impl DataType for Array {
    const NAME: &str = "array";
    const EVENT_CLASS: EventClass = EventClass::ARRAY;
    const RDB_KINDS: &[u8] = &[kind::ARRAY];

    fn is_empty(&self) -> bool {
        self.count == 0
    }

    fn element_count(&self) -> usize {
        self.count
    }

    fn encoding(&self) -> &'static str {
        "sliced-array"
    }

    fn memory_usage(&self) -> usize {
        let slices: usize = self.slices().map(|slice| RC_OVERHEAD + slice.memory_usage()).sum();
        size_of::<Array>() + self.slices.capacity() * size_of::<(u64, usize)>() + slices
    }

    fn duplicate(&self) -> Self {
        self.clone()
    }

    fn free_step(&mut self) -> bool {
        self.slices.truncate(self.slices.len().saturating_sub(SLICES_FREED_PER_STEP));
        self.slices.is_empty()
    }

    #[inline]
    fn table(&self) -> Option<&Dict> {
        None
    }

    fn rdb_kind(&self) -> u8 {
        kind::ARRAY
    }

    fn write_rdb(&self, out: &mut Vec<u8>, compress: bool) {
        rdb::write_head(out, self);
        self.slices().for_each(|slice| rdb::write_slice(out, slice, compress));
    }

    fn read_rdb(input: &mut Decoder<impl BufRead>, _kind: u8) -> Result<Self, Error> {
        rdb::read(input)
    }

    fn freeze_for_snapshot(&mut self, out: &mut Vec<u8>, compress: bool) -> Option<Pieces> {
        let mut left = self.is_large().then(|| self.slices.clone())?;
        rdb::write_head(out, self);
        Some(Pieces::new(move |out| {
            for (_, slice) in left.drain(..left.len().min(PIECE_NODES)) {
                rdb::write_slice(out, &slice, compress);
            }
            left.is_empty()
        }))
    }

    fn freeze_for_move(&mut self, key: &[u8]) -> Option<Pieces> {
        let mut left = self.is_large().then(|| self.slices.clone())?;
        let (key, cursor) = (key.to_vec(), self.cursor.to_string());
        Some(Pieces::new(move |out| {
            let Some((_, slice)) = left.pop_front() else {
                encode_command(out, &[b"ARSEEK", &key[..], cursor.as_bytes()]);
                return true;
            };
            command_for(&key, &slice).write(out);
            false
        }))
    }
}

impl Array {
    /// Whether writing it whole would take longer than a piece.
    fn is_large(&self) -> bool {
        self.slices.len() > PIECE_NODES
            || self.slices().map(Slice::byte_len).sum::<usize>() > PIECE_BYTES
    }
}

fn command_for(key: &[u8], slice: &Slice) -> Command {
    let mut command = Command::new(if slice.is_dense() { "ARSET" } else { "ARMSET" }, key);
    for (index, value) in slice.iter() {
        if !slice.is_dense() || index == slice.first() {
            command.push(itoa::Buffer::new().format(index).as_bytes());
        }
        command.push(value);
    }
    command
}
