//! How a string is stored, measured and moved.

use std::io::BufRead;

use slotwise_collections::Dict;
use slotwise_wire::resp::encode_command;

use super::RawString;
use crate::codec::format::kind;
use crate::codec::{Error, write};
use crate::event_class::EventClass;
use crate::value::pieces::PIECE_BYTES;
use crate::value::{DataType, Decoder, Pieces, Unpacker};

impl DataType for RawString {
    const NAME: &str = "string";
    const EVENT_CLASS: EventClass = EventClass::STRING;
    const HISTOGRAM: Option<&str> = Some("strings_sizes");
    const UNPACKERS: &[Unpacker<Self>] = &[|bytes| bytes.to_vec().into()];
    const RDB_KINDS: &[u8] = &[kind::STRING];

    fn is_empty(&self) -> bool {
        false
    }

    fn element_count(&self) -> usize {
        1
    }

    #[inline]
    fn size(&self) -> usize {
        self.len()
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }

    fn memory_usage(&self) -> usize {
        self.capacity()
    }

    fn duplicate(&self) -> RawString {
        self.to_vec().into()
    }

    #[inline]
    fn pack(&self) -> Option<(u8, &[u8])> {
        Some((0, self))
    }

    fn free_step(&mut self) -> bool {
        true
    }

    #[inline]
    fn table(&self) -> Option<&Dict> {
        None
    }

    fn rdb_kind(&self) -> u8 {
        kind::STRING
    }

    fn write_rdb(&self, out: &mut Vec<u8>, compress: bool) {
        write::string(out, self, compress);
    }

    fn read_rdb(input: &mut Decoder<impl BufRead>, _kind: u8) -> Result<Self, Error> {
        input.source.string().map(RawString::from)
    }

    /// Uncompressed, since the compressed length would have to come first.
    fn freeze_for_snapshot(&mut self, out: &mut Vec<u8>, _compress: bool) -> Option<Pieces> {
        let pieces = self.in_pieces(Vec::extend_from_slice)?;
        write::length(out, self.len() as u64);
        Some(pieces)
    }

    fn freeze_for_move(&mut self, key: &[u8]) -> Option<Pieces> {
        let key = key.to_vec();
        self.in_pieces(move |out, piece| encode_command(out, &[&b"APPEND"[..], &key, piece]))
    }
}

impl RawString {
    /// Its bytes as they are now, if they are too many to be written whole.
    fn in_pieces(&self, write: impl Fn(&mut Vec<u8>, &[u8]) + 'static) -> Option<Pieces> {
        (self.len() > 4 * PIECE_BYTES).then(|| {
            let (string, mut offset) = (self.clone(), 0);
            Pieces::new(move |out| {
                let end = string.len().min(offset + PIECE_BYTES);
                write(out, &string[std::mem::replace(&mut offset, end)..end]);
                end == string.len()
            })
        })
    }
}
