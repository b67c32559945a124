//! Arrays in a file: the count, the index that was written last if there is one, and then each
//! element's index, form and value.

use std::io::BufRead;

use slotwise_wire::number::Digits;

use super::{Array, MAX_INDEX, Slice};
use crate::codec::{Error, write};
use crate::value::Decoder;

/// How an element is stored. Any can be a string.
mod form {
    pub const STRING: u64 = 0;
    pub const INTEGER: u64 = 1;
    pub const DOUBLE: u64 = 2;
    pub const SHORT_STRING: u64 = 3;
}

pub fn write_head(out: &mut Vec<u8>, array: &Array) {
    let written_last = array.cursor.checked_sub(1);
    write::length(out, array.count() as u64);
    write::length(out, written_last.is_some().into());
    written_last.into_iter().for_each(|index| write::length(out, index));
}

pub fn write_slice(out: &mut Vec<u8>, slice: &Slice, compress: bool) {
    for (index, value) in slice.iter() {
        write::length(out, index);
        write::length(out, form::STRING);
        write::string(out, value, compress);
    }
}

pub fn read(input: &mut Decoder<impl BufRead>) -> Result<Array, Error> {
    let (mut array, count) = (Array::default(), input.source.length()?);
    array.cursor = match input.source.length()? {
        0 => 0,
        1 => read_index(input)? + 1,
        _ => return Err(input.source.corrupt("an array's cursor is malformed")),
    };
    for _ in 0..count {
        let index = read_index(input)?;
        let value = match input.source.length()? {
            form::STRING | form::SHORT_STRING => input.source.string()?,
            form::INTEGER => Digits::of_i64(i64::from_le_bytes(input.source.array()?)).to_vec(),
            form::DOUBLE => text_of(f64::from_le_bytes(input.source.array()?)),
            _ => return Err(input.source.corrupt("an array element has an unknown form")),
        };
        input.check(array.set(index, &value), "an array has two elements at one index")?;
    }
    Ok(array)
}

fn read_index(input: &mut Decoder<impl BufRead>) -> Result<u64, Error> {
    let index = input.source.length()?;
    input.check(index <= MAX_INDEX, "an array index is too large").map(|()| index)
}

/// The string that Redis stored as this number. A whole one had a point, or it would be an integer.
fn text_of(number: f64) -> Vec<u8> {
    let mut text = Digits::of_f64(number).to_vec();
    if text.iter().all(|byte| matches!(byte, b'-' | b'0'..=b'9')) {
        text.extend(b".0");
    }
    text
}
