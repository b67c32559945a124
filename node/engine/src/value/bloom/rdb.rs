//! Bloom filters in RDB files, as Redis's module stores them.

use std::io::BufRead;

use super::{Bloom, Layer, Shape};
use crate::codec::module::{
    self, TypeId, read_double, read_unsigned, write_double, write_unsigned,
};
use crate::codec::{Error, Source};
use crate::value::Pieces;

pub const ID: TypeId = TypeId::new(b"MBbloom--", 4);

const MALFORMED: &str = "a Bloom filter is malformed, has 32-bit hashes or is larger than 2 GB";

pub fn write(out: &mut Vec<u8>, filter: &Bloom, compress: bool) {
    write_start(out, filter);
    for layer in &filter.layers {
        write_shape(out, layer.shape());
        if layer.bits.page_count() == 1 {
            module::write_string(out, layer.bits.page(0), compress);
            write_unsigned(out, layer.item_count);
        } else {
            (0..layer.bits.page_count()).for_each(|page| write_page(out, layer, page));
        }
    }
    module::write_end(out);
}

pub fn freeze(out: &mut Vec<u8>, filter: Bloom) -> Pieces {
    write_start(out, &filter);
    let (mut layers, mut page) = (filter.layers.into_iter().peekable(), 0);
    Pieces::new(move |out| {
        let Some(layer) = layers.peek() else {
            module::write_end(out);
            return true;
        };
        if page == 0 {
            write_shape(out, layer.shape());
        }
        write_page(out, layer, page);
        page += 1;
        if page == layer.bits.page_count() {
            (_, page) = (layers.next(), 0);
        }
        false
    })
}

fn write_start(out: &mut Vec<u8>, filter: &Bloom) {
    ID.write(out);
    write_unsigned(out, filter.item_count());
    write_unsigned(out, filter.layers.len() as u64);
    write_unsigned(out, filter.options.bits().into());
    write_unsigned(out, filter.expansion.into());
}

fn write_shape(out: &mut Vec<u8>, shape: Shape) {
    write_unsigned(out, shape.capacity);
    write_double(out, shape.error_rate);
    write_unsigned(out, shape.hash_count.into());
    write_double(out, shape.bits_per_item);
    write_unsigned(out, shape.bit_count);
    write_unsigned(out, shape.power_of_two.into());
}

/// With what comes before a layer's first page, and after its last.
fn write_page(out: &mut Vec<u8>, layer: &Layer, page: usize) {
    if page == 0 {
        module::begin_string(out, layer.bits.byte_count());
    }
    out.extend_from_slice(layer.bits.page(page));
    if page + 1 == layer.bits.page_count() {
        write_unsigned(out, layer.item_count);
    }
}

pub fn read(source: &mut Source<impl BufRead>) -> Result<Bloom, Error> {
    let (item_count, layer_count) = (read_unsigned(source)?, read_unsigned(source)?);
    let filter = Bloom::with_options(read_unsigned(source)?, read_unsigned(source)?);
    let mut filter = filter.ok_or(source.corrupt(MALFORMED))?;
    for _ in 0..layer_count {
        let shape = Shape {
            capacity: read_unsigned(source)?,
            error_rate: read_double(source)?,
            hash_count: read_unsigned(source)?.try_into().unwrap_or(0),
            bits_per_item: read_double(source)?,
            bit_count: read_unsigned(source)?,
            power_of_two: read_unsigned(source)?.try_into().unwrap_or(u8::MAX),
        };
        let (layer, mut at) = (filter.push(shape).ok_or(source.corrupt(MALFORMED))?, 0);
        module::read_string_in_pieces(source, layer.bits.byte_count(), |piece| {
            layer.bits.overwrite(at, piece);
            at += piece.len();
        })?;
        layer.item_count = read_unsigned(source)?;
    }
    let is_whole = layer_count > 0 && filter.item_count() == item_count;
    is_whole.then(|| filter.reserved()).ok_or(source.corrupt(MALFORMED))
}
