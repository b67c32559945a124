//! Hands a value to the type that reads its RDB kind, or says why there is none.

use std::io::BufRead;

use super::{Error, Source};
use crate::Limits;
use crate::codec::format::{Dialect, kind};
use crate::codec::module::{self, TypeId};
use crate::value::{Decoder, Type, Value};

/// Reads a value of this kind; `None` if it is a collection with nothing in it.
pub fn value<R: BufRead>(
    source: &mut Source<R>,
    kind: u8,
    dialect: Dialect,
    limits: &Limits,
) -> Result<Option<Value>, Error> {
    let is_module = matches!(kind, kind::EARLY_MODULE | kind::MODULE);
    let module_id = if is_module { TypeId::read(source)? } else { TypeId::default() };
    let is_ambiguous = dialect == Dialect::Valkey && kind > kind::VALKEY_HASH_EXPIRING;
    let value_type = match kind {
        kind::MODULE => Type::of_module_id(module_id),
        _ => Type::of_rdb_kind(kind).filter(|_| !is_ambiguous),
    };
    let Some(value_type) = value_type else {
        return Err(Error::Unsupported(match kind {
            _ if is_module => describe(module_id),
            _ => format!("a value of RDB type {kind}"),
        }));
    };
    let input = &mut Decoder { source, dialect, limits, module_id };
    let value = Value::read_rdb(value_type, input, kind)?;
    if is_module {
        module::read_end(source)?;
    }
    Ok((!value.is_empty()).then_some(value))
}

fn describe(id: TypeId) -> String {
    let name = id.name();
    let known_as = match name.as_str() {
        "bloomfltr" => "a filter of valkey-bloom",
        "MBbloomCF" => "a cuckoo filter",
        "CMSk-TYPE" => "a count-min sketch",
        "TopK-TYPE" => "a top-k sketch",
        "TDIS-TYPE" => "a t-digest",
        "TSDB-TYPE" => "a time series",
        "vectorset" => "a vector set",
        _ => "a value",
    };
    format!("{known_as} of the module type {name}, version {}", id.version())
}
