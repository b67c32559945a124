//! What DUMP gives and RESTORE takes: a value without its key, a version and a checksum.

use super::format::Dialect;
use super::{Checksum, Error, Source, decode, encode, write};
use crate::Limits;
use crate::value::Value;

/// Appends the version and checksum to a body.
pub fn seal(body: &mut Vec<u8>, field_expiry: bool) {
    body.extend(write::version(field_expiry).to_le_bytes());
    body.extend(Checksum::of(body));
}

/// Checks the version and checksum, and returns the body.
pub fn open(payload: &[u8]) -> Result<(&[u8], Dialect), Error> {
    let (summed, checksum) = payload.split_last_chunk().ok_or(Error::Checksum)?;
    let (body, version) = summed.split_last_chunk().ok_or(Error::Checksum)?;
    let version = u16::from_le_bytes(*version);
    let dialect = Dialect::of_version(version).ok_or(Error::Version(version))?;
    if *checksum == Checksum::of(summed) { Ok((body, dialect)) } else { Err(Error::Checksum) }
}

pub fn dump(value: &Value, compress: bool) -> Vec<u8> {
    let mut payload = vec![encode::kind_of(value)];
    encode::body(&mut payload, value, compress);
    seal(&mut payload, value.due().is_some());
    payload
}

pub fn restore(payload: &[u8], limits: &Limits) -> Result<Value, Error> {
    let (body, dialect) = open(payload)?;
    let mut source = Source::new(body);
    let kind = source.byte()?;
    decode::value(&mut source, kind, dialect, limits)?.ok_or(source.corrupt("the value is empty"))
}
