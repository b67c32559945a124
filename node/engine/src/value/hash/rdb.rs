//! Hashes in RDB files.

use std::io::BufRead;

use slotwise_collections::Record;

use super::{Field, Hash, MAX_DEADLINE};
use crate::codec::format::{Dialect, kind};
use crate::codec::{Error, write};
use crate::value::decoder::{REPEATED, UNPAIRED, are_distinct};
use crate::value::{Decoder, Pieces};

pub fn kind_of(hash: &Hash) -> u8 {
    match (hash, hash.next_deadline()) {
        (Hash::Table(_), None) => kind::HASH,
        (Hash::Table(_), Some(_)) => kind::HASH_EXPIRING,
        (Hash::Packed(_) | Hash::Expiring(_), None) => kind::HASH_LISTPACK,
        (Hash::Packed(_) | Hash::Expiring(_), Some(_)) => kind::HASH_LISTPACK_EXPIRING,
    }
}

pub fn write(out: &mut Vec<u8>, hash: &Hash, compress: bool) {
    match (hash, hash.next_deadline()) {
        (Hash::Packed(pairs), _) => {
            write::listpack(out, &pairs.iter().flat_map(<[_; 2]>::from).collect(), compress)
        }
        (Hash::Expiring(triples), Some(soonest)) => {
            write::millis(out, soonest as u64);
            write::listpack(out, triples, compress);
        }
        (Hash::Expiring(triples), None) => {
            let pairs = triples.iter().enumerate().filter(|(index, _)| index % 3 != 2);
            write::listpack(out, &pairs.map(|(_, element)| element).collect(), compress);
        }
        (Hash::Table(table), soonest) => {
            begin_table(out, soonest, table.records.len());
            table.records.iter().for_each(|record| write_field(out, record, soonest, compress));
        }
    }
}

pub fn freeze(out: &mut Vec<u8>, hash: &mut Hash, compress: bool) -> Option<Pieces> {
    let soonest = hash.next_deadline();
    let table = hash.large_table()?;
    begin_table(out, soonest, table.len());
    Some(Pieces::of_records(table.freeze(), move |out, record| {
        write_field(out, record, soonest, compress)
    }))
}

/// The deadlines of the fields are relative to the soonest.
fn begin_table(out: &mut Vec<u8>, soonest: Option<i64>, len: usize) {
    if let Some(soonest) = soonest {
        write::millis(out, soonest as u64);
    }
    write::length(out, len as u64);
}

fn write_field(out: &mut Vec<u8>, record: &Record, soonest: Option<i64>, compress: bool) {
    let field = Field::of(record);
    if let Some(soonest) = soonest {
        let delay = field.deadline.map_or(0, |deadline| deadline - soonest + 1);
        write::length(out, delay as u64);
    }
    write::string(out, &field.name, compress);
    write::string(out, &field.value, compress);
}

pub fn read(input: &mut Decoder<impl BufRead>, kind: u8) -> Result<Hash, Error> {
    match kind {
        kind::VALKEY_HASH_EXPIRING if input.dialect == Dialect::Valkey => read_valkey(input),
        kind::HASH_ZIPMAP | kind::HASH_ZIPLIST | kind::HASH_LISTPACK => read_packed(input, kind),
        kind::EARLY_HASH_LISTPACK_EXPIRING | kind::HASH_LISTPACK_EXPIRING => {
            read_packed_expiring(input, kind)
        }
        _ => read_fields(input, kind),
    }
}

/// Adds a field whose deadline is 0 if it has none.
fn add_field(
    input: &Decoder<impl BufRead>,
    hash: &mut Hash,
    name: &[u8],
    value: &[u8],
    deadline: u64,
) -> Result<(), Error> {
    input.check(deadline <= MAX_DEADLINE as u64, "a field's deadline is out of range")?;
    let deadline = (deadline != 0).then_some(deadline as i64);
    input.check(hash.insert(name, value, deadline, input.limits), REPEATED)
}

/// An empty hash in the encoding that `len` fields will need.
fn hash_for(input: &Decoder<impl BufRead>, len: u64) -> Hash {
    let fits = len <= input.limits.hash_max_listpack_entries as u64;
    if fits { Hash::default() } else { Hash::Table(Box::default()) }
}

fn read_fields(input: &mut Decoder<impl BufRead>, kind: u8) -> Result<Hash, Error> {
    let soonest = if kind == kind::HASH_EXPIRING { input.source.millis()? } else { 1 };
    let len = input.source.length()?;
    let mut hash = hash_for(input, len);
    for _ in 0..len {
        let stored = if kind == kind::HASH { 0 } else { input.source.length()? };
        let deadline = stored.checked_sub(1).map_or(0, |delay| soonest.saturating_add(delay));
        let (name, value) = (input.source.string()?, input.source.string()?);
        add_field(input, &mut hash, &name, &value, deadline)?;
    }
    Ok(hash)
}

fn read_valkey(input: &mut Decoder<impl BufRead>) -> Result<Hash, Error> {
    let len = input.source.length()?;
    let mut hash = hash_for(input, len);
    for _ in 0..len {
        let (name, value) = (input.source.string()?, input.source.string()?);
        let deadline = match input.source.millis()? {
            u64::MAX => 0,
            deadline => deadline.clamp(1, MAX_DEADLINE as u64),
        };
        add_field(input, &mut hash, &name, &value, deadline)?;
    }
    Ok(hash)
}

fn read_packed(input: &mut Decoder<impl BufRead>, kind: u8) -> Result<Hash, Error> {
    let listpack = input.packed(kind)?;
    input.check(listpack.len() % 2 == 0, UNPAIRED)?;
    input.check(are_distinct(&listpack, 2), REPEATED)?;
    Ok(Hash::from_listpack(listpack, input.limits))
}

fn read_packed_expiring(input: &mut Decoder<impl BufRead>, kind: u8) -> Result<Hash, Error> {
    if kind == kind::HASH_LISTPACK_EXPIRING {
        let _soonest = input.source.millis()?;
    }
    let listpack = input.packed(kind)?;
    input.check(listpack.len() % 3 == 0, UNPAIRED)?;
    let (mut elements, mut hash) = (listpack.iter(), hash_for(input, listpack.len() as u64 / 3));
    while let (Some((name, value)), Some(deadline)) = (elements.next_pair(), elements.next()) {
        let deadline = deadline.as_int().map_or(u64::MAX, |deadline| deadline as u64);
        add_field(input, &mut hash, &name.text(), &value.text(), deadline)?;
    }
    Ok(hash)
}
