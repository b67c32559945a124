//! The primitives and opcodes of the format, appended to a buffer.
//!
//! A file is [`header`], any [`aux`] fields and [`function`]s, then for each database
//! [`select_db`] and its keys, then [`end`] and the [`Checksum`](super::Checksum) of all that.

use slotwise_collections::{Element, Listpack, lzf};

use super::format::{Version, opcode, prefix};

/// Shorter strings are never compressed.
const MIN_COMPRESSED_LEN: usize = 21;
/// What compression must save to make up for its two lengths.
const MIN_GAIN: usize = 4;

pub fn header(out: &mut Vec<u8>, version: Version) {
    out.extend(format!("REDIS{:04}", version as u16).bytes());
}

pub fn aux(out: &mut Vec<u8>, name: &[u8], value: &[u8]) {
    out.push(opcode::AUX);
    string(out, name, false);
    string(out, value, false);
}

/// The source of a function library.
pub fn function(out: &mut Vec<u8>, code: &[u8]) {
    out.push(opcode::FUNCTION);
    string(out, code, true);
}

pub fn select_db(out: &mut Vec<u8>, index: usize) {
    out.push(opcode::SELECT_DB);
    length(out, index as u64);
}

/// The deadline of the next key, in Unix milliseconds.
pub fn expiry(out: &mut Vec<u8>, deadline: i64) {
    out.push(opcode::EXPIRY_MILLIS);
    millis(out, deadline as u64);
}

/// How long the next key has gone unused.
pub fn idle(out: &mut Vec<u8>, seconds: u64) {
    out.push(opcode::IDLE);
    length(out, seconds);
}

/// The LFU counter of the next key.
pub fn frequency(out: &mut Vec<u8>, counter: u8) {
    out.extend([opcode::FREQUENCY, counter]);
}

pub fn end(out: &mut Vec<u8>) {
    out.push(opcode::END);
}

pub fn millis(out: &mut Vec<u8>, time: u64) {
    out.extend(time.to_le_bytes());
}

#[inline]
pub fn length(out: &mut Vec<u8>, len: u64) {
    match len {
        ..0x40 => out.push(len as u8),
        0x40..0x4000 => out.extend([prefix::LENGTH_14 | (len >> 8) as u8, len as u8]),
        0x4000..=0xffff_ffff => {
            out.push(prefix::LENGTH_32);
            out.extend((len as u32).to_be_bytes());
        }
        _ => {
            out.push(prefix::LENGTH_64);
            out.extend(len.to_be_bytes());
        }
    }
}

pub fn string(out: &mut Vec<u8>, bytes: &[u8], compress: bool) {
    if let Some(number) = Element::from(bytes).as_int().and_then(|n| i32::try_from(n).ok()) {
        let (prefix, width) = match number {
            -0x80..=0x7f => (prefix::INT_8, 1),
            -0x8000..=0x7fff => (prefix::INT_16, 2),
            _ => (prefix::INT_32, 4),
        };
        out.push(prefix);
        return out.extend_from_slice(&number.to_le_bytes()[..width]);
    }
    let start = out.len();
    if compress
        && bytes.len() >= MIN_COMPRESSED_LEN
        && lzf::compress(bytes, bytes.len() - MIN_GAIN, out)
    {
        // The lengths come first, but are known only now.
        let compressed_len = out.len() - start;
        out.push(prefix::LZF);
        length(out, compressed_len as u64);
        length(out, bytes.len() as u64);
        return out[start..].rotate_left(compressed_len);
    }
    length(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

pub fn listpack(out: &mut Vec<u8>, listpack: &Listpack, compress: bool) {
    let mut bytes = Vec::new();
    listpack.serialize(&mut bytes);
    string(out, &bytes, compress);
}
