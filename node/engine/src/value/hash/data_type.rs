//! How a hash is stored, measured and moved.

use std::io::BufRead;

use slotwise_collections::{Dict, PackedMap, prefetch};
use slotwise_wire::number::Digits;
use slotwise_wire::resp::encode_command;

use super::{Field, FieldTable, Hash, rdb};
use crate::codec::Error;
use crate::codec::format::kind;
use crate::event_class::EventClass;
use crate::value::rebuild::table_as_commands;
use crate::value::{DataType, Decoder, ExpiredParts, Pieces, Unpacker};

impl DataType for Hash {
    const NAME: &str = "hash";
    const EVENT_CLASS: EventClass = EventClass::HASH;
    const HISTOGRAM: Option<&str> = Some("hashes_items");
    const UNPACKERS: &[Unpacker<Self>] = &[|bytes| Hash::Packed(PackedMap::from_bytes(bytes))];
    const RDB_KINDS: &[u8] = &[
        kind::HASH,
        kind::HASH_ZIPMAP,
        kind::HASH_ZIPLIST,
        kind::HASH_LISTPACK,
        kind::EARLY_HASH_EXPIRING,
        kind::EARLY_HASH_LISTPACK_EXPIRING,
        kind::HASH_EXPIRING,
        kind::HASH_LISTPACK_EXPIRING,
    ];

    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    fn element_count(&self) -> usize {
        self.len()
    }

    fn encoding(&self) -> &'static str {
        match self {
            Hash::Packed(_) => "listpack",
            Hash::Expiring(_) => "listpackex",
            Hash::Table(_) => "hashtable",
        }
    }

    fn memory_usage(&self) -> usize {
        match self {
            Hash::Packed(map) => map.rows().memory_usage(),
            Hash::Expiring(listpack) => listpack.memory_usage(),
            Hash::Table(table) => {
                let name_len = table.deadlines.first().map_or(0, |(_, name)| name.len());
                let deadlines = table.deadlines.len() * (size_of::<(i64, Box<[u8]>)>() + name_len);
                size_of::<FieldTable>() + table.records.memory_usage() + deadlines
            }
        }
    }

    fn duplicate(&self) -> Hash {
        self.clone()
    }

    fn free_step(&mut self) -> bool {
        let Hash::Table(table) = self else { return true };
        (0..1024).any(|_| table.deadlines.pop_last().is_none()) && table.records.free_step()
    }

    #[inline]
    fn pack(&self) -> Option<(u8, &[u8])> {
        let Hash::Packed(map) = self else { return None };
        Some((0, map.rows().as_bytes()))
    }

    #[inline]
    fn table(&self) -> Option<&Dict> {
        if let Hash::Table(table) = self { Some(&table.records) } else { None }
    }

    #[inline]
    fn prefetch(&self) {
        match self {
            Hash::Packed(map) => map.rows().prefetch_index(),
            Hash::Expiring(listpack) => listpack.prefetch_ends(),
            Hash::Table(table) => prefetch(&table.records),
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
        let (view, own_key) = (self.large_table()?.freeze(), key.to_vec());
        Some(table_as_commands("HSET", key, view, move |record, command, afterwards| {
            let Field { name, value, deadline } = Field::of(record);
            command.push(&name);
            command.push(&value);
            if let Some(at) = deadline.map(Digits::of_i64) {
                let words = [&b"HPEXPIREAT"[..], &own_key, &at, b"FIELDS", b"1", &name];
                encode_command(afterwards, &words);
            }
        }))
    }

    #[inline]
    fn next_part_deadline(&self) -> Option<i64> {
        if let Hash::Packed(_) = self { None } else { self.next_deadline() }
    }

    fn has_only_expired_parts(&self, now: i64) -> bool {
        self.next_deadline().is_some_and(|next| next < now)
            && self.expired(now).count() == self.len()
    }

    fn expire_parts(&mut self, now: i64, limit: usize) -> Option<ExpiredParts> {
        let expired = self.expired(now).take(limit);
        let names: Vec<_> = expired.map(|name| name.to_vec()).collect();
        for name in &names {
            self.remove(name);
        }
        (!names.is_empty()).then_some(ExpiredParts { command: "HDEL", event: "hexpired", names })
    }
}
