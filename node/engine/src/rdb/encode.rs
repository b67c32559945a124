//! Writes keys and values, each in the RDB encoding nearest to the one that it has in memory.

use slotwise_collections::ranked::stored_score;
use slotwise_collections::{Dict, Element, Listpack, Record};
use slotwise_wire::number::Digits;

use super::format::{container, kind};
use super::{stream, write};
use crate::db::{Access, Stored};
use crate::value::hash::Field;
use crate::value::{Hash, List, Set, SortedSet, Value};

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
    out.push(kind_of(value));
    write::string(out, key, compress);
    body(out, value, compress);
}

pub(super) fn kind_of(value: &Value) -> u8 {
    match value {
        Value::String(_) => kind::STRING,
        Value::List(_) => kind::LIST_NODES,
        Value::Stream(_) => kind::STREAM_3,
        Value::Set(Set::Integers(_)) => kind::SET_INTSET,
        Value::Set(Set::Packed(_)) => kind::SET_LISTPACK,
        Value::Set(Set::Table(_)) => kind::SET,
        Value::SortedSet(SortedSet::Packed(_)) => kind::ZSET_LISTPACK,
        Value::SortedSet(SortedSet::Ranked(_)) => kind::ZSET,
        Value::Hash(hash) => match (hash, hash.next_deadline()) {
            (Hash::Table(_), None) => kind::HASH,
            (Hash::Table(_), Some(_)) => kind::HASH_EXPIRING,
            (_, None) => kind::HASH_LISTPACK,
            (_, Some(_)) => kind::HASH_LISTPACK_EXPIRING,
        },
    }
}

pub(super) fn body(out: &mut Vec<u8>, value: &Value, compress: bool) {
    if let Some((table, layout)) = table_of(value) {
        layout.begin(out, table);
        return table.iter().for_each(|record| layout.record(out, record, compress));
    }
    match value {
        Value::String(string) => write::string(out, string, compress),
        Value::Stream(stream) => _ = stream::Writer::new(stream).write(out, usize::MAX, compress),
        Value::List(List::Packed(listpack)) => {
            write::length(out, 1);
            list_node(out, listpack, compress);
        }
        Value::List(List::Nodes(nodes)) => {
            write::length(out, nodes.node_count() as u64);
            (0..nodes.node_count()).for_each(|at| list_node(out, &nodes.node(at), compress));
        }
        Value::Set(Set::Integers(integers)) => {
            let mut bytes = Vec::new();
            integers.serialize(&mut bytes);
            write::string(out, &bytes, compress);
        }
        Value::Set(Set::Packed(listpack)) | Value::Hash(Hash::Packed(listpack)) => {
            write::listpack(out, listpack, compress);
        }
        Value::Hash(hash @ Hash::Expiring(triples)) => match hash.next_deadline() {
            Some(soonest) => {
                write::millis(out, soonest as u64);
                write::listpack(out, triples, compress);
            }
            None => {
                let pairs = triples.iter().enumerate().filter(|(index, _)| index % 3 != 2);
                write::listpack(out, &pairs.map(|(_, element)| element).collect(), compress);
            }
        },
        Value::SortedSet(set @ SortedSet::Packed(_)) => {
            let mut listpack = Listpack::new();
            for (member, score) in set.iter() {
                listpack.push(&*member);
                listpack.push(&*Digits::of_f64(score));
            }
            write::listpack(out, &listpack, compress);
        }
        Value::Set(Set::Table(_))
        | Value::Hash(Hash::Table(_))
        | Value::SortedSet(SortedSet::Ranked(_)) => unreachable!("a table was written above"),
    }
}

pub(super) fn list_node(out: &mut Vec<u8>, listpack: &Listpack, compress: bool) {
    /// Redis keeps a longer element outside any listpack.
    const LONGEST_PACKED_ELEMENT: usize = 64 << 10;
    match listpack.get(0) {
        Some(Element::Bytes(only))
            if listpack.len() == 1 && only.len() > LONGEST_PACKED_ELEMENT =>
        {
            write::length(out, container::ELEMENT);
            write::string(out, only, compress);
        }
        _ => {
            write::length(out, container::LISTPACK);
            write::listpack(out, listpack, compress);
        }
    }
}

/// How the records of a value's table are written.
#[derive(Clone, Copy)]
pub(super) enum Layout {
    Members,
    Scores,
    /// With the soonest deadline, which the others are relative to.
    Fields(Option<i64>),
}

pub(super) fn table_of(value: &Value) -> Option<(&Dict, Layout)> {
    match value {
        Value::Set(Set::Table(table)) => Some((table, Layout::Members)),
        Value::SortedSet(SortedSet::Ranked(set)) => Some((set.table(), Layout::Scores)),
        Value::Hash(hash @ Hash::Table(table)) => {
            Some((&table.records, Layout::Fields(hash.next_deadline())))
        }
        _ => None,
    }
}

impl Layout {
    pub fn begin(self, out: &mut Vec<u8>, table: &Dict) {
        if let Layout::Fields(Some(soonest)) = self {
            write::millis(out, soonest as u64);
        }
        write::length(out, table.len() as u64);
    }

    pub fn record(self, out: &mut Vec<u8>, record: &Record, compress: bool) {
        match self {
            Layout::Members => write::string(out, record.key(), compress),
            Layout::Scores => {
                write::string(out, record.key(), compress);
                out.extend(stored_score(record.value()).to_le_bytes());
            }
            Layout::Fields(soonest) => {
                let field = Field::of(record);
                if let Some(soonest) = soonest {
                    let delay = field.deadline.map_or(0, |deadline| deadline - soonest + 1);
                    write::length(out, delay as u64);
                }
                write::string(out, &field.name, compress);
                write::string(out, &field.value, compress);
            }
        }
    }
}
