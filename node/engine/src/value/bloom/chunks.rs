//! The form that `BF.SCANDUMP` gives and `BF.LOADCHUNK` takes: a header, and then the bits of all
//! layers in a row. A cursor is one more than the number of bytes that lie before it.

use super::bits::PAGE_BYTES;
use super::{Bloom, Shape};

const LONGEST_CHUNK: usize = 16 << 20;

/// Why a chunk was not loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadChunk {
    BeforeStart,
    PastEnd,
    AcrossLayers,
}

impl Bloom {
    /// The cursor that comes with the header.
    pub const HEADER_CURSOR: i64 = 1;

    pub fn header(&self) -> Vec<u8> {
        let mut header = self.item_count().to_le_bytes().to_vec();
        for word in [self.layers.len() as u32, self.options.bits(), self.expansion] {
            header.extend(word.to_le_bytes());
        }
        for layer in &self.layers {
            let shape = layer.shape();
            let rates = [shape.error_rate, shape.bits_per_item].map(f64::to_bits);
            for word in [shape.byte_count(), shape.bit_count, layer.item_count, rates[0], rates[1]]
            {
                header.extend(word.to_le_bytes());
            }
            header.extend(shape.hash_count.to_le_bytes());
            header.extend(shape.capacity.to_le_bytes());
            header.push(shape.power_of_two);
        }
        header
    }

    /// A filter in which no bit is set yet. `None` if the header is malformed.
    pub fn from_header(mut header: &[u8]) -> Option<Bloom> {
        let mut next = |width: usize| {
            let bytes = header.split_off(..width)?;
            Some(bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
        };
        let (item_count, layer_count) = (next(8)?, next(4)?);
        let mut filter = Bloom::with_options(next(4)?, next(4)?)?;
        for _ in 0..layer_count {
            let (byte_count, bit_count, items) = (next(8)?, next(8)?, next(8)?);
            let shape = Shape {
                bit_count,
                error_rate: f64::from_bits(next(8)?),
                bits_per_item: f64::from_bits(next(8)?),
                hash_count: next(4)? as u32,
                capacity: next(8)?,
                power_of_two: next(1)? as u8,
            };
            filter.push(shape).filter(|_| shape.byte_count() == byte_count)?.item_count = items;
        }
        (header.is_empty() && layer_count > 0 && filter.item_count() == item_count)
            .then(|| filter.reserved())
    }

    /// The layer that holds the byte after `cursor`, and the byte's place in it.
    fn find(&self, cursor: i64) -> Option<(usize, usize)> {
        let mut offset = usize::try_from(cursor.checked_sub(Bloom::HEADER_CURSOR)?).ok()?;
        for (number, layer) in self.layers.iter().enumerate() {
            match offset.checked_sub(layer.bits.byte_count()) {
                Some(rest) => offset = rest,
                None => return Some((number, offset)),
            }
        }
        None
    }

    /// The bits that follow `cursor`, and the cursor after them. `None` at the end.
    pub fn chunk(&self, cursor: i64) -> Option<(i64, Vec<u8>)> {
        let (number, start) = self.find(cursor)?;
        let bits = &self.layers[number].bits;
        let chunk = bits.read(start..bits.byte_count().min(start + LONGEST_CHUNK));
        Some((cursor + chunk.len() as i64, chunk))
    }

    /// `cursor` is the one after the chunk.
    pub fn load_chunk(&mut self, cursor: i64, chunk: &[u8]) -> Result<(), BadChunk> {
        if cursor <= 0 || cursor < chunk.len() as i64 {
            return Err(BadChunk::BeforeStart);
        }
        let (number, start) = self.find(cursor - chunk.len() as i64).ok_or(BadChunk::PastEnd)?;
        let bits = &mut self.layers[number].bits;
        if start + chunk.len() > bits.byte_count() {
            return Err(BadChunk::AcrossLayers);
        }
        bits.overwrite(start, chunk);
        Ok(())
    }

    /// Each page that has bits set, after the cursor with which it is loaded.
    pub(super) fn into_used_pages(self) -> impl Iterator<Item = (i64, Vec<u8>)> {
        let mut next_layer = Bloom::HEADER_CURSOR;
        self.layers.into_iter().flat_map(move |layer| {
            let (bits, start) = (layer.bits, next_layer);
            next_layer += bits.byte_count() as i64;
            (0..bits.page_count()).filter_map(move |number| {
                let page = bits.used_page(number)?;
                Some((start + (number * PAGE_BYTES + page.len()) as i64, page.to_vec()))
            })
        })
    }
}
