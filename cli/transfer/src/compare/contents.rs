//! What a key holds, in a form that does not depend on the server or the encoding.

use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Result, bail};
use slotwise_engine::Limits;
use slotwise_engine::rdb::payload;
use slotwise_engine::value::json::{Item, Number, Shape};
use slotwise_engine::value::{Bloom, DataType, Json, Value};
use slotwise_wire::resp::Frame;

use crate::servers::{Request, Servers};

/// Redis 6 gives only the time that is left, from which a deadline is known this well.
const ROUGH_MS: i64 = 1000;

#[derive(Clone, Debug, PartialEq)]
pub struct Contents {
    /// As `TYPE` says it, so "none" for a key that does not exist.
    pub kind: String,
    pub digest: u64,
    /// Of a JSON document that has been seen to differ, without the last digits of its floats.
    pub rounded_digest: Option<u64>,
    pub deadline: Option<i64>,
    is_rough: bool,
}

impl Contents {
    pub fn exists(&self) -> bool {
        self.kind != "none"
    }

    pub fn has_deadline_of(&self, other: &Contents) -> bool {
        let slack = if self.is_rough || other.is_rough { ROUGH_MS } else { 0 };
        match (self.deadline, other.deadline) {
            (Some(one), Some(other)) => one.abs_diff(other) <= slack as u64,
            (one, other) => one == other,
        }
    }

    pub fn matches(&self, other: &Contents) -> bool {
        (&self.kind, self.digest) == (&other.kind, other.digest) && self.has_deadline_of(other)
    }
}

/// A key as it was just read.
pub struct Reading {
    pub contents: Contents,
    decoded: Option<Value>,
}

impl Reading {
    /// For a key that differs. Rounding a document's floats is too slow to do for every key.
    pub fn with_rounded_digest(self) -> Contents {
        match &self.decoded {
            Some(Value::Json(json)) => {
                Contents { rounded_digest: Some(rounded_digest(json)), ..self.contents }
            }
            _ => self.contents,
        }
    }
}

pub fn read(servers: &mut Servers, database: u64, keys: &[&[u8]]) -> Result<Vec<Reading>> {
    let request = |key: &[u8], before: &str, after: &str| {
        let words = |text| str::split_whitespace(text).map(str::as_bytes);
        Request::new(
            (database, key),
            &Vec::from_iter(words(before).chain([key]).chain(words(after))),
        )
    };
    let facts = keys
        .iter()
        .flat_map(|key| ["TYPE", "PEXPIRETIME", "PTTL"].map(|name| request(key, name, "")));
    let facts = servers.insist(&mut Vec::from_iter(facts))?;
    let facts = facts.as_chunks::<3>().0;
    let mut reads = Vec::new();
    for (key, [kind, ..]) in keys.iter().zip(facts) {
        reads.push(match kind.as_str() {
            Some("none" | "string") => request(key, "GET", ""),
            Some("list") => request(key, "LRANGE", "0 -1"),
            Some("set") => request(key, "SMEMBERS", ""),
            Some("zset") => request(key, "ZRANGE", "0 -1 WITHSCORES"),
            Some("hash") => request(key, "HGETALL", ""),
            Some("stream") => request(key, "XINFO STREAM", "FULL COUNT 0"),
            Some("array") => request(key, "ARSCAN", "0 18446744073709551614"),
            Some(Bloom::NAME | Json::NAME) => request(key, "DUMP", ""),
            other => bail!(
                "cannot compare the key '{}', whose type is {}",
                key.escape_ascii(),
                other.unwrap_or("withheld").escape_debug()
            ),
        });
    }
    let mut values = servers.insist(&mut reads)?;
    add_field_deadlines(servers, database, keys, facts, &mut values)?;
    add_array_cursors(servers, database, keys, facts, &mut values)?;
    let describe = |((key, [kind, deadline, time_left]), value): ((&&[u8], &[Frame; 3]), Frame)| {
        if let Frame::Error(error) = &value
            && !error.starts_with("WRONGTYPE")
            && !error.starts_with("ERR no such key")
        {
            bail!("cannot read the key '{}': {error}", key.escape_ascii());
        }
        let rough = time_left
            .as_integer()
            .filter(|&ms| ms >= 0)
            .map(|ms| ms.saturating_add(crate::unix_ms() as i64));
        let (kind, exact) = (kind.as_str().unwrap_or_default(), deadline.as_integer());
        let mut digest = DefaultHasher::new();
        let decoded = decode(kind, &value);
        // Servers compress differently, and give their own version.
        let value = decoded.as_ref().map_or(value, |it| Frame::Bulk(payload::dump(it, false)));
        feed(&normal(kind, value), &mut digest);
        let deadline = exact.map_or(rough, |at| (at >= 0).then_some(at));
        let contents = Contents {
            kind: kind.into(),
            digest: digest.finish(),
            rounded_digest: None,
            deadline,
            is_rough: exact.is_none(),
        };
        Ok(Reading { contents, decoded })
    };
    keys.iter().zip(facts).zip(values).map(describe).collect()
}

/// Makes each value of a hash a pair with its deadline. A server without those has -1 for all.
fn add_field_deadlines(
    servers: &mut Servers,
    database: u64,
    keys: &[&[u8]],
    facts: &[[Frame; 3]],
    values: &mut [Frame],
) -> Result<()> {
    let (mut hashes, mut requests) = (Vec::new(), Vec::new());
    for ((&key, [kind, ..]), value) in keys.iter().zip(facts).zip(values) {
        if let (Some("hash"), Frame::Array(items)) = (kind.as_str(), value) {
            let count = (items.len() / 2).to_string();
            let fields = items.iter().step_by(2).filter_map(Frame::as_bytes);
            let words =
                [b"HPEXPIRETIME", key, b"FIELDS", count.as_bytes()].into_iter().chain(fields);
            requests.push(Request::new((database, key), &Vec::from_iter(words)));
            hashes.push(items);
        }
    }
    for (items, deadlines) in hashes.into_iter().zip(servers.insist(&mut requests)?) {
        for (index, [_, value]) in items.as_chunks_mut().0.iter_mut().enumerate() {
            let deadline = deadlines.as_array().and_then(|it| it.get(index)?.as_integer());
            *value = Frame::Array(vec![
                std::mem::replace(value, Frame::Null),
                Frame::Integer(deadline.unwrap_or(-1)),
            ]);
        }
    }
    Ok(())
}

/// Adds to each array's elements where its next one would go.
fn add_array_cursors(
    servers: &mut Servers,
    database: u64,
    keys: &[&[u8]],
    facts: &[[Frame; 3]],
    values: &mut [Frame],
) -> Result<()> {
    let (mut arrays, mut requests) = (Vec::new(), Vec::new());
    for ((&key, [kind, ..]), value) in keys.iter().zip(facts).zip(values) {
        if let (Some("array"), Frame::Array(elements)) = (kind.as_str(), value) {
            requests.push(Request::new((database, key), &[b"ARNEXT", key]));
            arrays.push(elements);
        }
    }
    let cursors = servers.insist(&mut requests)?;
    arrays.into_iter().zip(cursors).for_each(|(elements, cursor)| elements.push(cursor));
    Ok(())
}

/// The value of a type that is read with `DUMP`.
fn decode(kind: &str, reply: &Frame) -> Option<Value> {
    let (Bloom::NAME | Json::NAME, Frame::Bulk(dump)) = (kind, reply) else { return None };
    payload::restore(dump, &Limits::default()).ok()
}

fn normal(kind: &str, mut value: Frame) -> Frame {
    match (kind, &mut value) {
        // A HyperLogLog caches its last estimate there.
        ("string", Frame::Bulk(bytes)) if bytes.starts_with(b"HYLL") => {
            bytes.iter_mut().take(16).skip(8).for_each(|byte| *byte = 0)
        }
        ("set", Frame::Array(members)) => {
            members.sort_by(|one, other| one.as_bytes().cmp(&other.as_bytes()))
        }
        ("hash", Frame::Array(items)) => items
            .as_chunks_mut::<2>()
            .0
            .sort_by(|one, other| one[0].as_bytes().cmp(&other[0].as_bytes())),
        // Versions print the same number differently, and not all keep the sign of a zero.
        ("zset", Frame::Array(items)) => {
            items.as_chunks_mut().0.iter_mut().for_each(|[_, score]| {
                let number =
                    score.as_str().and_then(|text| text.parse::<f64>().ok()).unwrap_or(f64::NAN);
                *score = Frame::Integer((number + 0.0).to_bits() as i64);
            })
        }
        ("stream", stream) => return of_stream(stream),
        _ => {}
    }
    value
}

/// Its entries, and each group's place and pending entries. Times and counters are left out, since
/// not even a replica has the same.
fn of_stream(stream: &Frame) -> Frame {
    fn field<'a>(record: &'a Frame, name: &str) -> &'a Frame {
        let mut pairs = record.as_array().unwrap_or_default().chunks_exact(2);
        pairs.find(|pair| pair[0].as_str() == Some(name)).map_or(&Frame::Null, |pair| &pair[1])
    }
    let each = |list: &Frame, of: &dyn Fn(&Frame) -> Vec<Frame>| {
        Frame::Array(list.as_array().into_iter().flatten().map(|it| Frame::Array(of(it))).collect())
    };
    let pending = |entry: &Frame| entry.as_array().into_iter().flatten().take(2).cloned().collect();
    let group = |group: &Frame| {
        let [name, place] = ["name", "last-delivered-id"].map(|name| field(group, name).clone());
        vec![name, place, each(field(group, "pending"), &pending)]
    };
    let [last, entries] = ["last-generated-id", "entries"].map(|name| field(stream, name).clone());
    Frame::Array(vec![last, entries, each(field(stream, "groups"), &group)])
}

/// RedisJSON may read the 16th or 17th digit of a float wrongly.
fn rounded_digest(json: &Json) -> u64 {
    fn feed(item: Item, digest: &mut DefaultHasher) {
        match item.shape() {
            Shape::Number(Number::Float(float)) => format!("{float:.12e}").hash(digest),
            Shape::String(text) => text.hash(digest),
            shape => (format!("{shape:?}"), item.count()).hash(digest),
        }
        for (name, child) in item.is_container().then(|| item.children()).into_iter().flatten() {
            name.text().hash(digest);
            feed(child, digest);
        }
    }
    let mut digest = DefaultHasher::new();
    feed(json.root(), &mut digest);
    digest.finish()
}

fn feed(frame: &Frame, digest: &mut DefaultHasher) {
    (frame.as_bytes(), frame.as_integer(), frame.as_array().map(<[_]>::len)).hash(digest);
    frame.as_array().into_iter().flatten().for_each(|item| feed(item, digest));
}
