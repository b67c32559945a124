//! `XLEN` and `XINFO`.

use slotwise_wire::resp::Reply;

use super::{no_group, reply_entries, reply_entry};
use crate::db::Ref;
use crate::value::Stream;
use crate::value::stream::{Group, Producers, StreamId};
use crate::{Args, Call, Db, Error, Outcome};

/// How many entries, and pending entries of each group and consumer, `FULL` shows by default.
const DEFAULT_COUNT: usize = 10;

/// XLEN key
pub fn xlen(call: &mut Call) -> Outcome {
    call.reply.count(call.db.read::<Stream>(call.args.key()?)?.map_or(0, |stream| stream.len()));
    Ok(())
}

/// The stream named after the subcommand.
fn subject<'a>(db: &'a Db, args: &mut Args) -> Result<Ref<'a, Stream>, Error> {
    args.bytes()?;
    db.read::<Stream>(args.key()?)?.ok_or(Error::NO_SUCH_KEY)
}

/// Writes a map's key, for the value to follow.
fn field<'a>(reply: &'a mut Reply, name: &str) -> &'a mut Reply {
    reply.bulk(name);
    reply
}

/// XINFO CONSUMERS key group
pub fn consumers(call: &mut Call) -> Outcome {
    let (stream, reply) = (subject(call.db, &mut call.args)?, &mut *call.reply);
    let name = call.args.bytes()?;
    let group = stream.group(name).ok_or_else(|| no_group(call.args.all()[2], name))?;
    let since = |time: i64| call.db.now.saturating_sub(time).max(0);
    reply.array(group.consumers().len());
    for (name, consumer) in group.consumers() {
        reply.map(4);
        field(reply, "name").bulk(name);
        field(reply, "pending").count(consumer.pending().len());
        field(reply, "idle").integer(since(consumer.seen_ms));
        field(reply, "inactive").integer(consumer.active_ms.map_or(-1, since));
    }
    Ok(())
}

/// XINFO GROUPS key
pub fn groups(call: &mut Call) -> Outcome {
    let (stream, reply) = (subject(call.db, &mut call.args)?, &mut *call.reply);
    reply.array(stream.groups().len());
    for (name, group) in stream.groups() {
        reply.map(6);
        field(reply, "name").bulk(name);
        field(reply, "consumers").count(group.consumers().len());
        field(reply, "pending").count(group.pending().len());
        progress(&stream, group, reply);
    }
    Ok(())
}

/// Three fields on how far a group has read.
fn progress(stream: &Stream, group: &Group, reply: &mut Reply) {
    field(reply, "last-delivered-id").bulk(group.last_delivered.text());
    let read = group.entries_read.map(|read| read as i64);
    for (name, number) in [("entries-read", read), ("lag", stream.lag(group))] {
        match number {
            Some(number) => field(reply, name).integer(number),
            None => field(reply, name).null(),
        }
    }
}

/// XINFO STREAM key [FULL [COUNT count]]
pub fn stream(call: &mut Call) -> Outcome {
    let (args, reply) = (&mut call.args, &mut *call.reply);
    let stream = subject(call.db, args)?;
    let (full, mut count) = (args.accept("FULL"), DEFAULT_COUNT);
    if full && args.len() == 2 && args.accept("COUNT") {
        count = match args.integer()? {
            ..0 => DEFAULT_COUNT,
            0 => usize::MAX,
            count => count as usize,
        };
    }
    args.finish().map_err(|_| args.subcommand_syntax_error())?;

    reply.map(if full { 15 } else { 16 });
    field(reply, "length").count(stream.len());
    field(reply, "radix-tree-keys").count(stream.nodes().len());
    field(reply, "radix-tree-nodes").count(stream.nodes().len() + 1);
    field(reply, "last-generated-id").bulk(stream.last_id.text());
    field(reply, "max-deleted-entry-id").bulk(stream.max_deleted_id.text());
    field(reply, "entries-added").integer(stream.entries_added as i64);
    field(reply, "recorded-first-entry-id").bulk(stream.first_id().unwrap_or_default().text());
    producers(&stream, call.db, reply);
    let all = StreamId::MIN..=StreamId::MAX;
    if full {
        reply_entries(field(reply, "entries"), stream.range(all).take(count));
        field(reply, "groups").array(stream.groups().len());
        stream.groups().for_each(|(name, group)| full_group(&stream, name, group, count, reply));
        return Ok(());
    }
    field(reply, "groups").count(stream.groups().len());
    let (first, last) = (stream.range(all.clone()).next(), stream.range_backwards(all).next());
    for (name, entry) in [("first-entry", first), ("last-entry", last)] {
        match entry {
            Some(entry) => reply_entry(field(reply, name), entry),
            None => field(reply, name).null(),
        }
    }
    Ok(())
}

/// Six fields on what `XADD IDMP` remembers.
fn producers(stream: &Stream, db: &Db, reply: &mut Reply) {
    let unused = Producers::new(db.limits.stream_idmp_window);
    let producers = stream.producers().unwrap_or(&unused);
    let recent: Vec<_> = producers.recent_counts(db.now).collect();
    field(reply, "idmp-duration").integer(producers.window().seconds as i64);
    field(reply, "idmp-maxsize").integer(producers.window().messages as i64);
    field(reply, "pids-tracked").count(recent.len());
    field(reply, "iids-tracked").count(recent.iter().sum());
    field(reply, "iids-added").integer(producers.added as i64);
    field(reply, "iids-duplicates").integer(producers.duplicates as i64);
}

fn full_group(stream: &Stream, name: &[u8], group: &Group, count: usize, reply: &mut Reply) {
    reply.map(8);
    field(reply, "name").bulk(name);
    progress(stream, group, reply);
    field(reply, "pel-count").count(group.pending().len());
    field(reply, "nacked-count").count(group.released().len());
    field(reply, "pending").array(group.pending().len().min(count));
    for (id, pending) in group.pending().iter().take(count) {
        reply.array(4);
        reply.bulk(id.text());
        reply.bulk(pending.owner_name());
        reply.integer(pending.delivered_ms);
        reply.integer(pending.deliveries as i64);
    }
    field(reply, "consumers").array(group.consumers().len());
    for (name, consumer) in group.consumers() {
        reply.map(5);
        field(reply, "name").bulk(name);
        field(reply, "seen-time").integer(consumer.seen_ms);
        field(reply, "active-time").integer(consumer.active_ms.unwrap_or(-1));
        field(reply, "pel-count").count(consumer.pending().len());
        field(reply, "pending").array(consumer.pending().len().min(count));
        for id in consumer.pending().iter().take(count) {
            reply.array(3);
            reply.bulk(id.text());
            reply.integer(group.pending()[id].delivered_ms);
            reply.integer(group.pending()[id].deliveries as i64);
        }
    }
}
