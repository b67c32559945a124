//! Writes keys with their values.

use super::write;
use crate::codec::format::kind;
use crate::db::{Access, Stored};
use crate::value::{Pieces, Value};

/// Writes what comes before a key.
#[inline]
pub fn metadata(out: &mut Vec<u8>, deadline: Option<i64>, access: Option<Access>) {
    if let Some(deadline) = deadline {
        write::expiry(out, deadline);
    }
    match access {
        Some(Access::IdleSeconds(seconds)) => write::idle(out, seconds),
        Some(Access::Frequency(counter)) => write::frequency(out, counter),
        None => {}
    }
}

/// Writes a key and its whole value, without [`metadata`].
#[inline]
pub fn stored(out: &mut Vec<u8>, stored: Stored, compress: bool) {
    let Ok(string) = stored.string() else {
        return keyed(out, stored.key(), &stored.value(), compress);
    };
    out.push(kind::STRING);
    write::string(out, stored.key(), compress);
    write::string(out, &string, compress);
}

/// The same, for a value that is not in the keyspace.
pub fn keyed(out: &mut Vec<u8>, key: &[u8], value: &Value, compress: bool) {
    out.push(value.rdb_kind());
    write::string(out, key, compress);
    value.write_rdb(out, compress);
}

/// The same, but a large value is only begun: it is frozen, and the pieces write the rest.
pub(crate) fn begin(
    out: &mut Vec<u8>,
    key: &[u8],
    value: &mut Value,
    compress: bool,
) -> Option<Pieces> {
    out.push(value.rdb_kind());
    write::string(out, key, compress);
    let pieces = value.freeze_for_snapshot(out, compress);
    if pieces.is_none() {
        value.write_rdb(out, compress);
    }
    pieces
}
