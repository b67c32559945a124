//! How a sorted set is stored, measured and moved.

use std::io::BufRead;

use slotwise_collections::ranked::stored_score;
use slotwise_collections::{Dict, PackedMap, RankedSet, prefetch};
use slotwise_wire::number::Digits;

use super::{SortedSet, rdb};
use crate::codec::Error;
use crate::codec::format::kind;
use crate::event_class::EventClass;
use crate::value::rebuild::table_as_commands;
use crate::value::{DataType, Decoder, Pieces, Unpacker};

impl DataType for SortedSet {
    const NAME: &str = "zset";
    const EVENT_CLASS: EventClass = EventClass::ZSET;
    const HISTOGRAM: Option<&str> = Some("zsets_items");
    const UNPACKERS: &[Unpacker<Self>] = &[|bytes| SortedSet::Packed(PackedMap::from_bytes(bytes))];
    const RDB_KINDS: &[u8] =
        &[kind::ZSET, kind::ZSET_TEXT_SCORES, kind::ZSET_ZIPLIST, kind::ZSET_LISTPACK];

    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    fn element_count(&self) -> usize {
        self.len()
    }

    fn encoding(&self) -> &'static str {
        match self {
            SortedSet::Packed(_) => "listpack",
            SortedSet::Ranked(_) => "skiplist",
        }
    }

    fn memory_usage(&self) -> usize {
        match self {
            SortedSet::Packed(map) => map.rows().memory_usage(),
            SortedSet::Ranked(set) => size_of::<RankedSet>() + set.memory_usage(),
        }
    }

    fn duplicate(&self) -> SortedSet {
        match self {
            SortedSet::Packed(map) => SortedSet::Packed(map.clone()),
            SortedSet::Ranked(_) => SortedSet::Ranked(self.to_ranked()),
        }
    }

    fn free_step(&mut self) -> bool {
        let SortedSet::Ranked(set) = self else { return true };
        set.free_step()
    }

    #[inline]
    fn pack(&self) -> Option<(u8, &[u8])> {
        let SortedSet::Packed(map) = self else { return None };
        Some((0, map.rows().as_bytes()))
    }

    #[inline]
    fn table(&self) -> Option<&Dict> {
        if let SortedSet::Ranked(set) = self { Some(set.table()) } else { None }
    }

    #[inline]
    fn prefetch(&self) {
        match self {
            SortedSet::Packed(map) => map.rows().prefetch_index(),
            SortedSet::Ranked(set) => prefetch(set.table()),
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
        Some(table_as_commands("ZADD", key, self.large_set()?.freeze(), |record, command, _| {
            command.push(&Digits::of_f64(stored_score(record.value())));
            command.push(record.key());
        }))
    }
}
