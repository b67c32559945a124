//! How a Bloom filter is stored, measured and moved.

use std::io::BufRead;
use std::iter;

use slotwise_collections::{Dict, prefetch};
use slotwise_wire::number::Digits;
use slotwise_wire::resp::encode_command;

use super::{Bloom, Hashes, Layer, rdb};
use crate::codec::Error;
use crate::codec::format::kind;
use crate::codec::module::TypeId;
use crate::event_class::EventClass;
use crate::value::pieces::PIECE_BYTES;
use crate::value::{DataType, Decoder, Pieces};

impl Bloom {
    /// A copy as of now, if writing it whole would take longer than a piece.
    fn frozen(&self) -> Option<Bloom> {
        (self.byte_count() > PIECE_BYTES as u64).then(|| self.clone())
    }
}

impl DataType for Bloom {
    const NAME: &str = "MBbloom--";
    const EVENT_CLASS: EventClass = EventClass::MODULE;
    const RDB_KINDS: &[u8] = &[];
    const MODULE_IDS: &[TypeId] = &[rdb::ID];

    fn is_empty(&self) -> bool {
        self.layers.is_empty()
    }

    fn element_count(&self) -> usize {
        self.item_count() as usize
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }

    fn memory_usage(&self) -> usize {
        self.layers.iter().map(|layer| size_of::<Layer>() + layer.bits.memory_usage()).sum()
    }

    fn duplicate(&self) -> Bloom {
        self.clone().reserved()
    }

    fn free_step(&mut self) -> bool {
        while self.layers.pop_if(|layer| layer.bits.free_step()).is_some() {}
        self.layers.is_empty()
    }

    fn table(&self) -> Option<&Dict> {
        None
    }

    #[inline]
    fn prefetch(&self) {
        self.layers.last().into_iter().for_each(|layer| prefetch(layer));
    }

    fn prefetch_member(&self, item: &[u8]) {
        self.layers.last().into_iter().for_each(|layer| layer.prefetch(Hashes::of(item)));
    }

    fn rdb_kind(&self) -> u8 {
        kind::MODULE
    }

    fn write_rdb(&self, out: &mut Vec<u8>, compress: bool) {
        rdb::write(out, self, compress);
    }

    fn read_rdb(input: &mut Decoder<impl BufRead>, _kind: u8) -> Result<Self, Error> {
        rdb::read(input.source)
    }

    fn freeze_for_snapshot(&mut self, out: &mut Vec<u8>, _compress: bool) -> Option<Pieces> {
        Some(rdb::freeze(out, self.frozen()?))
    }

    fn freeze_for_move(&mut self, key: &[u8]) -> Option<Pieces> {
        let (key, frozen) = (key.to_vec(), self.frozen()?);
        let header = iter::once((Bloom::HEADER_CURSOR, frozen.header()));
        let mut chunks = header.chain(frozen.into_used_pages());
        Some(Pieces::new(move |out| {
            let Some((cursor, chunk)) = chunks.next() else { return true };
            encode_command(out, &[b"BF.LOADCHUNK", &key[..], &Digits::of_i64(cursor), &chunk]);
            false
        }))
    }
}
