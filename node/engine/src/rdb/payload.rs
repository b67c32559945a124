//! What DUMP gives and RESTORE takes: a value without its key, a version and a checksum.

use super::{Checksum, Error, Source, decode};
use crate::Limits;
use crate::codec::format::Dialect;
pub use crate::codec::seal;
use crate::value::Value;
pub use crate::value::dump;

/// Checks the version and checksum, and returns the body.
pub fn open(payload: &[u8]) -> Result<(&[u8], Dialect), Error> {
    let (summed, checksum) = payload.split_last_chunk().ok_or(Error::Checksum)?;
    let (body, version) = summed.split_last_chunk().ok_or(Error::Checksum)?;
    let version = u16::from_le_bytes(*version);
    let dialect = Dialect::of_version(version).ok_or(Error::Version(version))?;
    if *checksum == Checksum::of(summed) { Ok((body, dialect)) } else { Err(Error::Checksum) }
}

pub fn restore(payload: &[u8], limits: &Limits) -> Result<Value, Error> {
    let (body, dialect) = open(payload)?;
    let mut source = Source::new(body);
    let kind = source.byte()?;
    decode::value(&mut source, kind, dialect, limits)?.ok_or(source.corrupt("the value is empty"))
}
