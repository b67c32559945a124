//! Sets in RDB files.

use std::io::BufRead;

use slotwise_collections::Intset;

use super::Set;
use crate::codec::format::kind;
use crate::codec::{Error, write};
use crate::value::decoder::{REPEATED, are_distinct};
use crate::value::{Decoder, Pieces};

/// The members whose places in a table are fetched together.
const BATCH: u64 = 32;

pub fn kind_of(set: &Set) -> u8 {
    match set {
        Set::Integers(_) => kind::SET_INTSET,
        Set::Packed(_) => kind::SET_LISTPACK,
        Set::Table(_) => kind::SET,
    }
}

pub fn write(out: &mut Vec<u8>, set: &Set, compress: bool) {
    match set {
        Set::Integers(integers) => {
            let mut bytes = Vec::new();
            integers.serialize(&mut bytes);
            write::string(out, &bytes, compress);
        }
        Set::Packed(set) => write::listpack(out, &set.iter().collect(), compress),
        Set::Table(table) => {
            write::length(out, table.len() as u64);
            table.iter().for_each(|record| write::string(out, record.key(), compress));
        }
    }
}

pub fn freeze(out: &mut Vec<u8>, set: &mut Set, compress: bool) -> Option<Pieces> {
    let table = set.large_table()?;
    write::length(out, table.len() as u64);
    Some(Pieces::of_records(table.freeze(), move |out, record| {
        write::string(out, record.key(), compress)
    }))
}

pub fn read(input: &mut Decoder<impl BufRead>, kind: u8) -> Result<Set, Error> {
    if kind == kind::SET_INTSET {
        let integers = Intset::deserialize(&input.source.string()?);
        let integers = integers.ok_or(input.source.corrupt("an intset is malformed"))?;
        return Ok(Set::from_intset(integers, input.limits));
    }
    if kind == kind::SET_LISTPACK {
        let listpack = input.packed(kind)?;
        input.check(are_distinct(&listpack, 1), REPEATED)?;
        return Ok(Set::from_listpack(listpack, input.limits));
    }
    let mut set = Set::default();
    let (mut left, mut members) = (input.source.length()?, Vec::new());
    while left > 0 {
        for _ in 0..left.min(BATCH) {
            let member = input.source.string()?;
            if let Set::Table(table) = &set {
                table.prefetch_bucket(&member);
            }
            members.push(member);
        }
        left -= members.len() as u64;
        let are_new = members.drain(..).all(|member| set.insert(&member, input.limits));
        input.check(are_new, REPEATED)?;
    }
    Ok(set)
}
