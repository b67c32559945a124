//! How a set is stored, measured and moved.

use std::io::BufRead;

use slotwise_collections::{Dict, Intset, PackedSet, prefetch};

use super::{Set, rdb};
use crate::codec::Error;
use crate::codec::format::kind;
use crate::event_class::EventClass;
use crate::value::rebuild::table_as_commands;
use crate::value::{DataType, Decoder, Pieces, Unpacker};

impl DataType for Set {
    const NAME: &str = "set";
    const EVENT_CLASS: EventClass = EventClass::SET;
    const HISTOGRAM: Option<&str> = Some("sets_items");
    const UNPACKERS: &[Unpacker<Self>] = &[
        |bytes| Set::Integers(Intset::from_bytes(bytes)),
        |bytes| Set::Packed(PackedSet::from_bytes(bytes)),
    ];
    const RDB_KINDS: &[u8] = &[kind::SET, kind::SET_INTSET, kind::SET_LISTPACK];

    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    fn element_count(&self) -> usize {
        self.len()
    }

    fn encoding(&self) -> &'static str {
        match self {
            Set::Integers(_) => "intset",
            Set::Packed(_) => "listpack",
            Set::Table(_) => "hashtable",
        }
    }

    fn memory_usage(&self) -> usize {
        match self {
            Set::Integers(integers) => integers.memory_usage(),
            Set::Packed(set) => set.rows().memory_usage(),
            Set::Table(table) => size_of::<Dict>() + table.memory_usage(),
        }
    }

    fn duplicate(&self) -> Set {
        self.clone()
    }

    fn free_step(&mut self) -> bool {
        let Set::Table(table) = self else { return true };
        table.free_step()
    }

    #[inline]
    fn pack(&self) -> Option<(u8, &[u8])> {
        match self {
            Set::Integers(integers) => Some((0, integers.as_bytes())),
            Set::Packed(set) => Some((1, set.rows().as_bytes())),
            Set::Table(_) => None,
        }
    }

    #[inline]
    fn table(&self) -> Option<&Dict> {
        if let Set::Table(table) = self { Some(table) } else { None }
    }

    #[inline]
    fn prefetch(&self) {
        match self {
            Set::Integers(integers) => integers.prefetch(),
            Set::Packed(set) => set.rows().prefetch_index(),
            Set::Table(table) => prefetch(&**table),
        }
    }

    fn rdb_kind(&self) -> u8 {
        rdb::kind_of(self)
    }

    fn write_rdb(&self, out: &mut Vec<u8>, compress: bool) {
        rdb::write(out, self, compress);
    }

    fn read_rdb(input: &mut Decoder<impl BufRead>, kind: u8) -> Result<Self, Error> {
        rdb::read(input, kind)
    }

    fn freeze_for_snapshot(&mut self, out: &mut Vec<u8>, compress: bool) -> Option<Pieces> {
        rdb::freeze(out, self, compress)
    }

    fn freeze_for_move(&mut self, key: &[u8]) -> Option<Pieces> {
        let view = self.large_table()?.freeze();
        Some(table_as_commands("SADD", key, view, |record, command, _| command.push(record.key())))
    }
}
