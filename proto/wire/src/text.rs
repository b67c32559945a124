//! Text that people edit or read.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use bstr::ByteSlice;
use encoding_rs_io::DecodeReaderBytesBuilder;

const LONGEST: u64 = 16 << 20;

/// The bytes of a text file, without any byte-order mark and with `\n` for every line end.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let decoder = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(File::open(path)?);
    let mut bytes = Vec::new();
    match decoder.take(LONGEST).read_to_end(&mut bytes)? as u64 {
        LONGEST => Err(io::Error::other("it is longer than 16 MB")),
        _ => Ok(bytes.replace("\r\n", "\n").replace("\r", "\n")),
    }
}

/// A size as the `_human` fields of `INFO` give it.
pub fn human_bytes(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10).min(4);
    let scaled = bytes as f64 / 1024f64.powi(power as i32);
    let decimals = if power == 0 { 0 } else { 2 };
    format!("{scaled:.decimals$}{}", ["B", "K", "M", "G", "T"][power as usize])
}

/// Spells out line breaks and other control characters.
pub fn on_one_line(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    let spell = |c: char| if c.is_control() { c.escape_debug().to_string() } else { c.into() };
    text.chars().map(spell).collect()
}
