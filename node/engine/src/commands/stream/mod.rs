//! Stream commands.
//!
//! Whatever depends on the clock or on how entries fall into nodes replicates as its result: the
//! id that `XADD` chose, the length that a trim left, and deliveries as `XCLAIM`.

mod add;
mod claim;
mod group;
mod idempotence;
mod info;
mod read;
mod reader;
mod release;
mod remove;
#[cfg(test)]
mod tests;

use slotwise_wire::command::CommandId;
use slotwise_wire::resp::Reply;

use crate::value::stream::{Entry, References, StreamId};
use crate::{Error, Handler};

pub(super) fn handler(id: CommandId) -> Option<Handler> {
    Some(match id {
        CommandId::Xack => remove::xack,
        CommandId::Xackdel => remove::xackdel,
        CommandId::Xadd => add::xadd,
        CommandId::Xautoclaim => claim::xautoclaim,
        CommandId::Xcfgset => idempotence::xcfgset,
        CommandId::Xclaim => claim::xclaim,
        CommandId::Xdel => remove::xdel,
        CommandId::Xdelex => remove::xdelex,
        CommandId::XgroupCreate => group::create,
        CommandId::XgroupCreateconsumer => group::create_consumer,
        CommandId::XgroupDelconsumer => group::delete_consumer,
        CommandId::XgroupDestroy => group::destroy,
        CommandId::XgroupSetid => group::set_id,
        CommandId::Xidmprecord => idempotence::xidmprecord,
        CommandId::XinfoConsumers => info::consumers,
        CommandId::XinfoGroups => info::groups,
        CommandId::XinfoStream => info::stream,
        CommandId::Xlen => info::xlen,
        CommandId::Xnack => release::xnack,
        CommandId::Xpending => claim::xpending,
        CommandId::Xrange | CommandId::Xrevrange => read::xrange,
        CommandId::Xread | CommandId::Xreadgroup => read::xread,
        CommandId::Xsetid => add::xsetid,
        CommandId::Xtrim => add::xtrim,
        _ => return None,
    })
}

/// Where the count of an entry's deliveries stops.
const MAX_DELIVERIES: u64 = i64::MAX as u64;

fn one_more(deliveries: u64) -> u64 {
    deliveries.min(MAX_DELIVERIES - 1) + 1
}

const INVALID_ID: Error =
    Error::fixed("ERR Invalid stream ID specified as stream command argument");

/// An id whose sequence is 0 unless it says otherwise.
fn exact_id(text: &[u8]) -> Result<StreamId, Error> {
    StreamId::parse(text, 0).ok_or(INVALID_ID)
}

/// An id, `-` or `+`.
fn id_or_end(text: &[u8], default_sequence: u64) -> Result<StreamId, Error> {
    match text {
        b"-" => Ok(StreamId::MIN),
        b"+" => Ok(StreamId::MAX),
        _ => StreamId::parse(text, default_sequence).ok_or(INVALID_ID),
    }
}

/// The first id of a range; after `(` the given one is left out.
fn range_start(text: &[u8]) -> Result<StreamId, Error> {
    let Some(text) = text.strip_prefix(b"(") else { return id_or_end(text, 0) };
    exact_id(text)?.next().ok_or("ERR invalid start ID for the interval".into())
}

fn range_end(text: &[u8]) -> Result<StreamId, Error> {
    let Some(text) = text.strip_prefix(b"(") else { return id_or_end(text, u64::MAX) };
    let id = StreamId::parse(text, u64::MAX).ok_or(INVALID_ID)?;
    id.previous().ok_or("ERR invalid end ID for the interval".into())
}

fn references_named(word: &[u8]) -> Option<References> {
    match word {
        b"KEEPREF" => Some(References::Keep),
        b"DELREF" => Some(References::Delete),
        b"ACKED" => Some(References::Respect),
        _ => None,
    }
}

fn no_key_or_group(key: &[u8], group: &[u8]) -> Error {
    let (key, group) = (String::from_utf8_lossy(key), String::from_utf8_lossy(group));
    format!("NOGROUP No such key '{key}' or consumer group '{group}'").into()
}

fn no_group(key: &[u8], group: &[u8]) -> Error {
    let (key, group) = (String::from_utf8_lossy(key), String::from_utf8_lossy(group));
    format!("NOGROUP No such consumer group '{group}' for key name '{key}'").into()
}

fn reply_entry(reply: &mut Reply, entry: Entry) {
    reply.array(2);
    reply_id_and_fields(reply, entry);
}

#[inline]
fn reply_id_and_fields(reply: &mut Reply, entry: Entry) {
    reply.bulk(entry.id.text());
    reply.array(entry.field_count() * 2);
    for (field, value) in entry.pairs() {
        reply.bulk(&*field.text());
        reply.bulk(&*value.text());
    }
}

fn reply_entries<'a>(reply: &mut Reply, entries: impl Iterator<Item = Entry<'a>>) {
    let start = reply.defer();
    let count = entries.map(|entry| reply_entry(reply, entry)).count();
    reply.finish(start, |reply| reply.array(count));
}
