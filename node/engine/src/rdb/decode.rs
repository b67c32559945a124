//! Hands a value to the type that reads its RDB kind, or says why there is none.

use std::io::BufRead;

use super::{Error, Source};
use crate::Limits;
use crate::codec::format::{Dialect, kind};
use crate::value::{Decoder, Type, Value};

/// Reads a value of this kind; `None` if it is a collection with nothing in it.
pub fn value<R: BufRead>(
    source: &mut Source<R>,
    kind: u8,
    dialect: Dialect,
    limits: &Limits,
) -> Result<Option<Value>, Error> {
    let is_ambiguous = dialect == Dialect::Valkey && kind > kind::VALKEY_HASH_EXPIRING;
    let Some(value_type) = Type::of_rdb_kind(kind).filter(|_| !is_ambiguous) else {
        return Err(Error::Unsupported(match kind {
            kind::EARLY_MODULE | kind::MODULE => {
                format!("a value of the module type {}", module_name(source.length()?))
            }
            kind::ARRAY if !is_ambiguous => "an array".into(),
            _ => format!("a value of RDB type {kind}"),
        }));
    };
    let value = Value::read_rdb(value_type, &mut Decoder { source, dialect, limits }, kind)?;
    Ok((!value.is_empty()).then_some(value))
}

/// A module type's id is nine characters of six bits, then ten bits of version.
pub fn module_name(id: u64) -> String {
    let alphabet: Vec<_> =
        ('A'..='Z').chain('a'..='z').chain('0'..='9').chain(['-', '_']).collect();
    (0..9).map(|place| alphabet[(id >> (58 - 6 * place)) as usize % 64]).collect()
}
