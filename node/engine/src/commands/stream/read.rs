//! Reading ranges, and following streams alone or in a group.

use slotwise_wire::command::CommandId;
use slotwise_wire::resp::Reply;
use smallvec::SmallVec;

use super::reader::{Delivery, Reader};
use super::{exact_id, no_key_or_group, range_end, range_start};
use super::{one_more, reply_entries, reply_entry, reply_id_and_fields};
use crate::value::stream::{Entry, Group, Pending, StreamId};
use crate::value::{Stream, Type};
use crate::{Call, Effects, Error, Outcome, Timeout};

/// XRANGE key start end [COUNT count], and XREVRANGE key end start [COUNT count]
pub fn xrange(call: &mut Call) -> Outcome {
    let backwards = call.spec.id == CommandId::Xrevrange;
    let (key, first, second) = (call.args.key()?, call.args.bytes()?, call.args.bytes()?);
    let (start, end) = if backwards { (second, first) } else { (first, second) };
    let (ids, mut count) = (range_start(start)?..=range_end(end)?, usize::MAX);
    while call.args.accept("COUNT") {
        count = call.args.integer()?.max(0) as usize;
    }
    call.args.finish()?;
    match call.db.read::<Stream>(key)? {
        None => call.reply.array(0),
        Some(_) if count == 0 => call.reply.null_array(),
        Some(stream) if backwards => {
            reply_entries(call.reply, stream.range_backwards(ids).take(count))
        }
        Some(stream) => reply_entries(call.reply, stream.range(ids).take(count)),
    }
    Ok(())
}

struct Request<'a> {
    count: usize,
    timeout: Option<Timeout>,
    /// The names of the group and the consumer.
    member: Option<(&'a [u8], &'a [u8])>,
    acknowledged_at_once: bool,
    /// First claim the entries that have been pending for this many milliseconds.
    min_idle: Option<i64>,
    keys: &'a [&'a [u8]],
    ids: &'a [&'a [u8]],
}

/// XREAD [option]... STREAMS key... id..., and XREADGROUP GROUP group consumer followed by the same
pub fn xread(call: &mut Call) -> Outcome {
    let request = Request::parse(call)?;
    let positions = request.keys.iter().zip(request.ids);
    let positions = positions.map(|(key, id)| request.position(call, key, id));
    let positions = positions.collect::<Result<SmallVec<[_; 4]>, _>>()?;

    let (start, mut served) = (call.reply.defer(), 0);
    for (key, &after) in request.keys.iter().zip(&positions) {
        served += usize::from(match request.member {
            None => read_alone(call, key, after.unwrap_or_default(), request.count)?,
            Some((group, consumer)) => {
                request.read_as(call, Reader { key, group, consumer }, after)?
            }
        });
    }
    if served > 0 {
        let header = if call.reply.is_resp3() { Reply::map } else { Reply::array };
        call.reply.finish(start, |reply| header(reply, served));
    } else if let Some(timeout) = request.timeout.filter(|_| call.may_block) {
        let (argv, next_try) = (call.args.all(), request.next_claim(call));
        let wait = call.block(request.keys, Type::Stream, timeout);
        (wait.even_if_gone, wait.next_try) = (request.member.is_some(), next_try);
        // `$` means the last id now, not when the wait ends.
        let head = argv[..argv.len() - positions.len()].iter().map(|word| word.to_vec());
        let ids =
            positions.iter().map(|after| after.map_or(b">".to_vec(), |id| id.text().to_vec()));
        wait.retry = Some(head.chain(ids).collect());
    } else {
        call.reply.null_array();
    }
    Ok(())
}

fn reply_key(reply: &mut Reply, key: &[u8]) {
    if !reply.is_resp3() {
        reply.array(2);
    }
    reply.bulk(key);
}

/// An entry as `CLAIM` lists it, with how long it had waited and how often it had been delivered.
fn reply_claimed(reply: &mut Reply, entry: Entry, idle_ms: i64, deliveries: u64) {
    reply.array(4);
    reply_id_and_fields(reply, entry);
    reply.integer(idle_ms);
    reply.integer(deliveries as i64);
}

/// The pending entries that have not been deleted, in the order in which they are claimed.
fn claimable<'s>(
    stream: &'s Stream,
    group: &'s Group,
    is_wanted: impl Fn(&Pending) -> bool,
) -> impl Iterator<Item = (Entry<'s>, &'s Pending)> {
    let wanted = group.in_order_of_claiming().take_while(move |(_, pending)| is_wanted(pending));
    wanted.filter_map(|(id, pending)| Some((stream.get(id)?, pending)))
}

fn read_alone(call: &mut Call, key: &[u8], after: StreamId, count: usize) -> Result<bool, Error> {
    let stream = call.db.peek(key).map(|stored| stored.typed::<Stream>()).transpose()?;
    let Some(stream) = stream.filter(|stream| stream.top_id() > Some(after)) else {
        return Ok(false);
    };
    reply_key(call.reply, key);
    reply_entries(call.reply, stream.after(after).take(count));
    Ok(true)
}

impl<'a> Request<'a> {
    fn parse(call: &mut Call<'a>) -> Result<Self, Error> {
        let (args, in_group) = (&mut call.args, call.spec.id == CommandId::Xreadgroup);
        let (mut count, mut timeout, mut member, mut acknowledged_at_once) = (0, None, None, false);
        let mut min_idle = None;
        loop {
            let word = args.keyword().ok_or(Error::SYNTAX)?;
            match (&*word, args.len()) {
                (b"STREAMS", 1..) => break,
                (b"COUNT", 1..) => count = args.integer()?,
                (b"BLOCK", 1..) => {
                    timeout = Some(Timeout::from_milliseconds(args.bytes()?, call.db.now)?)
                }
                (b"GROUP", 2..) | (b"NOACK", _) | (b"CLAIM", 1..) if !in_group => {
                    return Err(Error::new(format_args!(
                        "ERR The {} option is only supported by XREADGROUP. You called XREAD instead.",
                        String::from_utf8_lossy(&word)
                    )));
                }
                (b"GROUP", 2..) => member = Some((args.bytes()?, args.bytes()?)),
                (b"CLAIM", 1..) => {
                    let given = args
                        .integer()
                        .or(Err("ERR min-idle-time is not an integer or out of range"))?;
                    if given < 0 {
                        return Err("ERR min-idle-time must be a positive integer".into());
                    }
                    min_idle = Some(given);
                }
                (b"NOACK", _) => acknowledged_at_once = true,
                _ => return Err(Error::SYNTAX),
            }
        }
        if !args.len().is_multiple_of(2) {
            return Err(Error::new(format_args!(
                "ERR Unbalanced '{}' list of streams: for each stream key an ID{} must be specified.",
                call.spec.name,
                if in_group { " or '>'" } else { ", '+', or '$'" }
            )));
        }
        if in_group && member.is_none() {
            return Err("ERR Missing GROUP option for XREADGROUP".into());
        }
        let count = if count > 0 { count as usize } else { usize::MAX };
        let (keys, ids) = (args.take(args.len() / 2)?, args.rest());
        Ok(Request { count, timeout, member, acknowledged_at_once, min_idle, keys, ids })
    }

    /// The id after which to read; `None` for what the group has not been given yet.
    fn position(&self, call: &Call, key: &[u8], id: &[u8]) -> Result<Option<StreamId>, Error> {
        let stream = call.db.read::<Stream>(key)?;
        let stream = stream.as_deref();
        if let Some((group, _)) = self.member
            && stream.and_then(|stream| stream.group(group)).is_none()
        {
            return Err(
                format!("{} in XREADGROUP with GROUP option", no_key_or_group(key, group)).into()
            );
        }
        match (id, self.member) {
            (b">", Some(_)) => Ok(None),
            (b">", None) => {
                Err("ERR The > ID can be specified only when calling XREADGROUP using \
                                 the GROUP <group> <consumer> option."
                    .into())
            }
            (b"$", None) => Ok(Some(stream.map_or(StreamId::MIN, |stream| stream.last_id))),
            (b"+", None) => {
                Ok(Some(stream.and_then(|s| s.top_id()?.previous()).unwrap_or_default()))
            }
            (&[sign @ (b'$' | b'+')], Some(_)) => Err(Error::new(format_args!(
                "ERR The {0} ID is meaningless in the context of XREADGROUP: you want to read the \
                 history of this consumer by specifying a proper ID, or use the > ID to get new \
                 messages. The {0} ID would just return an empty result set.",
                char::from(sign)
            ))),
            _ => exact_id(id).map(Some),
        }
    }

    /// When the first of the entries that are now pending will have waited long enough.
    fn next_claim(&self, call: &Call) -> Option<i64> {
        let (min_idle, (group, _)) = self.min_idle.zip(self.member)?;
        let oldest = self.keys.iter().filter_map(|key| {
            let stream = call.db.peek(key)?.typed::<Stream>().ok()?;
            let (_, pending) = claimable(&stream, stream.group(group)?, |_| true).next()?;
            Some(pending.delivered_ms)
        });
        oldest.min()?.checked_add(min_idle)
    }

    /// Reads one stream for a consumer, and tells whether that made part of a reply.
    fn read_as(
        &self,
        call: &mut Call,
        reader: Reader,
        after: Option<StreamId>,
    ) -> Result<bool, Error> {
        let (now, effects, reply) = (call.db.now, &mut call.effects, &mut *call.reply);
        let missing = || no_key_or_group(reader.key, reader.group);
        let mut stream = call.db.write::<Stream>(reader.key, "")?.ok_or_else(missing)?;
        let joined =
            reader.check_in(stream.group_mut(reader.group).ok_or_else(missing)?, now, effects);
        if joined {
            stream.notify("xgroup-createconsumer");
        }
        if let Some(after) = after {
            self.deliver_again(&mut stream, reader, after, now, effects, reply)
                .ok_or_else(missing)?;
            stream.changed_if(joined);
            return Ok(true);
        }
        let served = self.deliver(&mut stream, reader, now, effects, reply).ok_or_else(missing)?;
        stream.changed_if(served || joined);
        Ok(served)
    }

    /// Lists the entries after `after` that the consumer holds. `None` if there is no such group.
    fn deliver_again(
        &self,
        stream: &mut Stream,
        reader: Reader,
        after: StreamId,
        now: i64,
        effects: &mut Effects,
        reply: &mut Reply,
    ) -> Option<()> {
        let group = stream.group(reader.group)?;
        let held = group.consumers()[reader.consumer].pending().range(after..);
        let held: Vec<_> = held.copied().filter(|&id| id > after).take(self.count).collect();
        reply_key(reply, reader.key);
        reply.array(held.len());
        for id in held {
            let Some(entry) = stream.get(id) else {
                reply.array(2);
                reply.bulk(id.text());
                reply.null_array();
                continue;
            };
            reply_entry(reply, entry);
            let group = stream.group_mut(reader.group)?;
            let count = one_more(group.pending()[&id].deliveries);
            reader.take(group, &[id], Delivery { at: now, count }, effects);
        }
        Some(())
    }

    /// Lists the entries that the consumer claims and then new ones, and tells whether there were
    /// any. `None` if there is no such group.
    fn deliver(
        &self,
        stream: &mut Stream,
        reader: Reader,
        now: i64,
        effects: &mut Effects,
        reply: &mut Reply,
    ) -> Option<bool> {
        let group = stream.group(reader.group)?;
        let (start, mut claimed, mut new) = (reply.defer(), Vec::new(), SmallVec::<[_; 16]>::new());
        if let Some(min_idle) = self.min_idle {
            let waiting = claimable(stream, group, |pending| pending.has_waited(min_idle, now));
            for (entry, pending) in waiting.take(self.count) {
                claimed.push((entry.id, one_more(pending.deliveries)));
                reply_claimed(reply, entry, pending.idle_ms(now), pending.deliveries);
            }
        }
        for entry in stream.after(group.last_delivered).take(self.count - claimed.len()) {
            new.push(entry.id);
            match self.min_idle {
                Some(_) => reply_claimed(reply, entry, 0, 0),
                None => reply_entry(reply, entry),
            }
        }
        let served = claimed.len() + new.len() > 0;
        if served {
            reply.finish(start, |reply| {
                reply_key(reply, reader.key);
                reply.array(claimed.len() + new.len());
            });
            let entries_read = stream.entries_read_after(group, &new);
            let group = stream.group_mut(reader.group)?;
            for &(id, count) in &claimed {
                reader.take(group, &[id], Delivery { at: now, count }, effects);
            }
            if !claimed.is_empty() || !self.acknowledged_at_once {
                reader.note_activity(group, now);
            }
            if let Some(&last) = new.last() {
                (group.last_delivered, group.entries_read) = (last, entries_read);
                if !self.acknowledged_at_once {
                    reader.take(group, &new, Delivery { at: now, count: 1 }, effects);
                }
                reader.replicate_position(group, effects);
            }
        }
        Some(served)
    }
}
