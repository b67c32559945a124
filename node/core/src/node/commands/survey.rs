//! MEMORY SURVEY: a walk over the keyspace, one slice at a time, for keys that deserve a look.

use slotwise_collections::{Element, Listpack};
use slotwise_engine::db::{KeyCursor, Stored};
use slotwise_engine::value::sorted_set::integral_score;
use slotwise_engine::value::{Hash, Set, SortedSet, Value};
use slotwise_engine::{Limits, Outcome};

use crate::node::request::Request;

const BIG_BYTES: usize = 4 << 20;
const BIG_LEN: usize = 100_000;
/// Anything smaller has too little at stake to be worth unpacking.
const SMALL_BYTES: usize = 256;
/// Packing more than this would take too long, whatever the limits are.
const MOST_PACKED: usize = 2048;
const LONGEST_NAME: usize = 128;
const KEYS_PER_STEP: usize = 8;

/// A value that would be packed if one limit were up to twice as high.
struct NearMiss {
    option: &'static str,
    needed: usize,
    saving: usize,
}

/// MEMORY SURVEY cursor
pub fn survey(Request { node, session, args, .. }: &mut Request) -> Outcome {
    let cursor = args.text()?.parse().map_err(|_| "ERR invalid cursor")?;
    let (db, mut cursor) = (&node.db, Some(KeyCursor::from_number(cursor)));
    let (mut visited, mut notable) = (0, Vec::new());
    node.clock.slice().repeat(|| {
        cursor = cursor.and_then(|from| {
            db.scan(from, KEYS_PER_STEP, |stored| {
                visited += 1;
                notable.extend(examine(stored, &db.limits));
            })
        });
        cursor.is_some()
    });

    let reply = &mut session.reply;
    reply.array(3);
    reply.bulk(cursor.map_or(0, KeyCursor::number).to_string());
    reply.count(visited);
    reply.array(notable.len());
    for (stored, len, bytes, miss) in notable {
        reply.array(if miss.is_some() { 7 } else { 4 });
        reply.bulk(&stored.key()[..stored.key().len().min(LONGEST_NAME)]);
        reply.bulk(stored.value_type().name());
        reply.count(len);
        reply.count(bytes);
        if let Some(NearMiss { option, needed, saving }) = miss {
            reply.bulk(option);
            reply.count(needed);
            reply.count(saving);
        }
    }
    Ok(())
}

/// The key with its length and bytes, if it is big or a near miss.
fn examine<'a>(
    stored: Stored<'a>,
    limits: &Limits,
) -> Option<(Stored<'a>, usize, usize, Option<NearMiss>)> {
    let bytes = stored.memory_usage();
    if bytes < SMALL_BYTES || stored.string().is_ok() {
        return (bytes >= BIG_BYTES).then_some((stored, 1, bytes, None));
    }
    let value = stored.value();
    let len = value.element_count();
    let is_big = bytes >= BIG_BYTES || len >= BIG_LEN;
    let miss = (!is_big && len <= MOST_PACKED).then(|| near_miss(&value, len, limits)).flatten();
    (is_big || miss.is_some()).then_some((stored, len, bytes, miss))
}

/// Packs a copy of the value, to measure what that would save.
fn near_miss(value: &Value, len: usize, limits: &Limits) -> Option<NearMiss> {
    let (mut packed, mut longest) = (Listpack::new(), 0);
    let mut add = |packed: &mut Listpack, text: &[u8]| {
        longest = text.len().max(longest);
        packed.push(text);
    };
    let (entries, size) = match value {
        Value::Hash(hash @ Hash::Table(_)) => {
            for field in hash.iter() {
                add(&mut packed, &field.name);
                add(&mut packed, &field.value);
            }
            (
                ("hash-max-listpack-entries", limits.hash_max_listpack_entries),
                ("hash-max-listpack-value", limits.hash_max_listpack_value),
            )
        }
        Value::Set(set @ Set::Table(_)) => {
            set.iter().for_each(|member| add(&mut packed, &member));
            let entries = match packed.iter().all(|element| element.as_int().is_some()) {
                true => ("set-max-intset-entries", limits.set_max_intset_entries),
                false => ("set-max-listpack-entries", limits.set_max_listpack_entries),
            };
            (entries, ("set-max-listpack-value", limits.set_max_listpack_value))
        }
        Value::SortedSet(set @ SortedSet::Ranked(_)) => {
            for (member, score) in set.iter() {
                add(&mut packed, &member);
                let bytes = score.to_le_bytes();
                packed.push(integral_score(score).map_or(Element::Bytes(&bytes), Element::Int));
            }
            (
                ("zset-max-listpack-entries", limits.zset_max_listpack_entries),
                ("zset-max-listpack-value", limits.zset_max_listpack_value),
            )
        }
        _ => return None,
    };
    let ((option, limit), needed) = match (len > entries.1, longest > size.1) {
        (true, false) => (entries, len),
        (false, true) => (size, longest),
        _ => return None,
    };
    let saving = value.memory_usage().checked_sub(packed.end())?;
    (needed <= limit.saturating_mul(2)).then_some(NearMiss { option, needed, saving })
}
