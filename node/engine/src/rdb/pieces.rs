//! Writes a large value a piece at a time, as it was at the start, while commands go on changing it.

use slotwise_collections::{Quicklist, View};

use super::encode::{Layout, kind_of, list_node, table_of};
use super::{stream, write};
use crate::value::{Hash, List, RawString, Set, SortedSet, Value};

/// About how much one piece writes.
const PIECE_BYTES: usize = 32 << 10;
/// The most records in one piece: each may cost a cache miss.
const PIECE_RECORDS: usize = 512;
const RECORDS_PER_READ: usize = 16;
/// A list with no more nodes than this is written whole.
const PIECE_NODES: usize = 4;

pub struct Pieces {
    rest: Rest,
    compress: bool,
}

enum Rest {
    /// Uncompressed, since the compressed length would have to come first.
    String {
        string: RawString,
        offset: usize,
    },
    List {
        nodes: Quicklist,
        position: usize,
    },
    Table {
        view: View,
        layout: Layout,
    },
    Stream(Box<stream::Writer>),
}

impl Pieces {
    /// Writes the key and the start of its value, unless the value is small enough to be written
    /// whole; then it writes nothing.
    pub fn begin(
        out: &mut Vec<u8>,
        key: &[u8],
        value: &mut Value,
        compress: bool,
    ) -> Option<Pieces> {
        if !Pieces::are_needed(value) {
            return None;
        }
        out.push(kind_of(value));
        write::string(out, key, compress);
        let layout = table_of(value).map(|(table, layout)| {
            layout.begin(out, table);
            layout
        });
        let rest = match (value, layout) {
            (Value::String(string), _) => {
                write::length(out, string.len() as u64);
                Rest::String { string: string.clone(), offset: 0 }
            }
            (Value::List(List::Nodes(nodes)), _) => {
                write::length(out, nodes.node_count() as u64);
                Rest::List { nodes: (**nodes).clone(), position: 0 }
            }
            (Value::Set(Set::Table(table)), Some(layout)) => {
                Rest::Table { view: table.freeze(), layout }
            }
            (Value::SortedSet(SortedSet::Ranked(set)), Some(layout)) => {
                Rest::Table { view: set.freeze(), layout }
            }
            (Value::Hash(Hash::Table(table)), Some(layout)) => {
                Rest::Table { view: table.records.freeze(), layout }
            }
            (Value::Stream(stream), _) => Rest::Stream(Box::new(stream::Writer::new(stream))),
            _ => unreachable!("no other value needs pieces"),
        };
        Some(Pieces { rest, compress })
    }

    /// Whether writing the value whole would take longer than a piece.
    pub fn are_needed(value: &Value) -> bool {
        match value {
            Value::String(string) => string.len() > 4 * PIECE_BYTES,
            Value::List(List::Nodes(nodes)) => nodes.node_count() > PIECE_NODES,
            Value::Stream(stream) => {
                let pending = stream.groups().map(|(_, group)| group.pending().len());
                stream.nodes().len() > PIECE_NODES || pending.sum::<usize>() > PIECE_RECORDS
            }
            _ => table_of(value).is_some_and(|(table, _)| {
                table.len() > PIECE_RECORDS || table.memory_usage() > PIECE_BYTES
            }),
        }
    }

    /// Writes the next piece; true after the last. `value` is the one that [`Pieces::begin`] got,
    /// however it has changed since, but not shed.
    pub fn next(&mut self, value: &Value, out: &mut Vec<u8>) -> bool {
        let full = out.len() + PIECE_BYTES;
        match &mut self.rest {
            Rest::String { string, offset } => {
                let end = string.len().min(*offset + PIECE_BYTES);
                out.extend_from_slice(&string[std::mem::replace(offset, end)..end]);
                end == string.len()
            }
            Rest::List { nodes, position } => {
                let end = nodes.node_count().min(*position + PIECE_NODES);
                for at in std::mem::replace(position, end)..end {
                    list_node(out, &nodes.node(at), self.compress);
                }
                end == nodes.node_count()
            }
            Rest::Stream(writer) => writer.write(out, full, self.compress),
            Rest::Table { view, layout } => {
                let (table, _) = table_of(value).expect("a table is never converted");
                for _ in 0..PIECE_RECORDS / RECORDS_PER_READ {
                    let done = view.read(table, RECORDS_PER_READ, |record| {
                        layout.record(out, record, self.compress);
                    });
                    if done || out.len() >= full {
                        return done;
                    }
                }
                false
            }
        }
    }
}
