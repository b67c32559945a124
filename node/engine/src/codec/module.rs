//! The form in which Redis's modules store a value: a type's id, fields that each have a tag, and
//! an end mark.

use std::io::BufRead;

use super::{Error, Source, write};

const ALPHABET: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
const NAME_LEN: usize = 9;
const VERSION_BITS: u32 = 10;

mod tag {
    pub const END: u64 = 0;
    pub const SIGNED: u64 = 1;
    pub const UNSIGNED: u64 = 2;
    pub const FLOAT: u64 = 3;
    pub const DOUBLE: u64 = 4;
    pub const STRING: u64 = 5;
}

/// Nine characters of six bits that name a type, then ten bits for the version of its encoding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TypeId(u64);

impl TypeId {
    pub const fn new(name: &[u8; NAME_LEN], version: u16) -> TypeId {
        let (mut id, mut place) = (0, 0);
        while place < NAME_LEN {
            let mut digit = 0;
            while ALPHABET[digit] != name[place] {
                digit += 1;
            }
            (id, place) = (id << 6 | digit as u64, place + 1);
        }
        TypeId(id << VERSION_BITS | version as u64)
    }

    pub fn read(source: &mut Source<impl BufRead>) -> Result<TypeId, Error> {
        source.length().map(TypeId)
    }

    pub fn write(self, out: &mut Vec<u8>) {
        write::length(out, self.0);
    }

    pub fn name(self) -> String {
        let letter = |place| char::from(ALPHABET[(self.0 >> (58 - 6 * place)) as usize % 64]);
        (0..NAME_LEN).map(letter).collect()
    }

    pub fn version(self) -> u16 {
        (self.0 % (1 << VERSION_BITS)) as u16
    }
}

pub fn write_unsigned(out: &mut Vec<u8>, number: u64) {
    write::length(out, tag::UNSIGNED);
    write::length(out, number);
}

pub fn write_double(out: &mut Vec<u8>, number: f64) {
    write::length(out, tag::DOUBLE);
    out.extend(number.to_le_bytes());
}

pub fn write_string(out: &mut Vec<u8>, bytes: &[u8], compress: bool) {
    write::length(out, tag::STRING);
    write::string(out, bytes, compress);
}

/// Begins a string whose `len` bytes the caller appends.
pub fn begin_string(out: &mut Vec<u8>, len: usize) {
    write::length(out, tag::STRING);
    write::length(out, len as u64);
}

pub fn write_end(out: &mut Vec<u8>) {
    write::length(out, tag::END);
}

fn expect(source: &mut Source<impl BufRead>, tag: u64) -> Result<(), Error> {
    match source.length()? == tag {
        true => Ok(()),
        false => Err(source.corrupt("a module's value has a field of the wrong type")),
    }
}

pub fn read_unsigned(source: &mut Source<impl BufRead>) -> Result<u64, Error> {
    expect(source, tag::UNSIGNED)?;
    source.length()
}

pub fn read_double(source: &mut Source<impl BufRead>) -> Result<f64, Error> {
    expect(source, tag::DOUBLE)?;
    source.array().map(f64::from_le_bytes)
}

pub fn read_string(source: &mut Source<impl BufRead>) -> Result<Vec<u8>, Error> {
    expect(source, tag::STRING)?;
    source.string()
}

/// Hands on a string, which must have `len` bytes, as it arrives.
pub fn read_string_in_pieces(
    source: &mut Source<impl BufRead>,
    len: usize,
    receive: impl FnMut(&[u8]),
) -> Result<(), Error> {
    expect(source, tag::STRING)?;
    source.string_in_pieces(len, receive)
}

pub fn read_end(source: &mut Source<impl BufRead>) -> Result<(), Error> {
    expect(source, tag::END)
}

/// Passes over the fields of a module that is not known, and their end mark.
pub fn skip_fields(source: &mut Source<impl BufRead>) -> Result<(), Error> {
    loop {
        match source.length()? {
            tag::END => return Ok(()),
            tag::SIGNED | tag::UNSIGNED => drop(source.length()?),
            tag::FLOAT => drop(source.bytes(4)?),
            tag::DOUBLE => drop(source.bytes(8)?),
            tag::STRING => drop(source.string()?),
            _ => return Err(source.corrupt("a module's data has an unknown tag")),
        }
    }
}
