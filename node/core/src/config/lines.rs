//! The lines of `redis.conf` and of an ACL file.

use std::path::Path;

use anyhow::{Context, Result};
use slotwise_wire::resp::{quoted, split_words};

use crate::platform::Disk;

pub(super) fn read(disk: &dyn Disk, path: &Path) -> Result<Vec<u8>> {
    disk.read_text(path)
        .with_context(|| format!("cannot read the configuration file {}", path.display()))
}

/// An error gains the file and line.
pub fn for_each_directive(
    disk: &dyn Disk,
    path: &Path,
    mut apply: impl FnMut(&str, &[Vec<u8>]) -> Result<()>,
) -> Result<()> {
    for (line, number) in read(disk, path)?.split(|&byte| byte == b'\n').zip(1..) {
        let applied = directive(line)
            .and_then(|found| found.map_or(Ok(()), |(name, values)| apply(&name, &values)));
        applied.with_context(|| format!("{}, line {number}", path.display()))?;
    }
    Ok(())
}

/// The name and values on a line, unless it is blank or a comment.
pub(super) fn directive(line: &[u8]) -> Result<Option<(String, Vec<Vec<u8>>)>> {
    if line.trim_ascii_start().starts_with(b"#") {
        return Ok(None);
    }
    let mut words = split_words(line).context("unbalanced quotes")?.into_iter();
    Ok(words.next().map(|name| (String::from_utf8_lossy(&name).into_owned(), words.collect())))
}

pub(super) fn quote_if_needed(value: Vec<u8>, may_have_spaces: bool) -> Vec<u8> {
    let is_plain = |byte: &u8| {
        (byte.is_ascii_graphic() || (may_have_spaces && *byte == b' ')) && !b"\"'\\".contains(byte)
    };
    if !value.is_empty() && value.iter().all(is_plain) { value } else { quoted(&value).into() }
}
