//! Entries that were delivered and not acknowledged: listing them, and taking them over.

use slotwise_wire::number::parse_i64;
use slotwise_wire::resp::Reply;

use super::reader::{Delivery, Reader};
use super::{exact_id, no_key_or_group, one_more, range_end, range_start, reply_entries};
use crate::db::Mut;
use crate::value::Stream;
use crate::value::stream::{Group, StreamId};
use crate::{Args, Call, Db, Effects, Error, Outcome};

/// `XAUTOCLAIM` looks at this many pending entries for each one that it may claim.
const LOOKS_PER_CLAIM: usize = 10;

/// XPENDING key group [[IDLE min-idle-time] start end count [consumer]]
pub fn xpending(call: &mut Call) -> Outcome {
    let (args, now) = (&mut call.args, call.db.now);
    let (key, name) = (args.key()?, args.bytes()?);
    let (mut min_idle, mut listing) = (0, None);
    if !args.is_empty() {
        if !(3..=6).contains(&args.len()) {
            return Err(Error::SYNTAX);
        }
        if args.accept("IDLE") {
            min_idle = args.integer()?;
        }
        let (start, end, count) = (args.bytes()?, args.bytes()?, args.integer()?.max(0) as usize);
        listing = Some((range_start(start)?, range_end(end)?, count));
    }
    let stream = call.db.read::<Stream>(key)?;
    let group = stream.as_deref().and_then(|stream| stream.group(name));
    let group = group.ok_or_else(|| no_key_or_group(key, name))?;
    let Some((start, end, count)) = listing else {
        summarize(group, call.reply);
        return Ok(());
    };

    let ids: Box<dyn Iterator<Item = &StreamId>> = match args.optional() {
        None => Box::new(group.pending().range(start..).map(|(id, _)| id)),
        Some(name) => {
            let consumer = group.consumers().get(name);
            Box::new(consumer.into_iter().flat_map(|consumer| consumer.pending().range(start..)))
        }
    };
    let entries = ids.take_while(|&&id| id <= end).map(|id| (id, &group.pending()[id]));
    let idle = entries.filter(|(_, pending)| pending.has_waited(min_idle, now));
    let entries: Vec<_> = idle.take(count).collect();
    call.reply.array(entries.len());
    for (id, pending) in entries {
        call.reply.array(4);
        call.reply.bulk(id.text());
        call.reply.bulk(pending.owner_name());
        call.reply.integer(if pending.owner.is_some() { pending.idle_ms(now) } else { -1 });
        call.reply.integer(pending.deliveries as i64);
    }
    Ok(())
}

fn summarize(group: &Group, reply: &mut Reply) {
    let pending = group.pending();
    reply.array(4);
    reply.count(pending.len());
    reply.optional_bulk(pending.keys().next().map(|id| id.text()));
    reply.optional_bulk(pending.keys().next_back().map(|id| id.text()));
    if pending.is_empty() {
        return reply.null_array();
    }
    let holders = group.consumers().iter().filter(|(_, consumer)| !consumer.pending().is_empty());
    reply.array(holders.clone().count());
    for (name, consumer) in holders {
        reply.array(2);
        reply.bulk(name);
        reply.bulk_integer(consumer.pending().len() as i64);
    }
}

#[derive(Default)]
struct Terms {
    min_idle: i64,
    /// The delivery time to record, instead of now.
    at: Option<i64>,
    deliveries: Option<u64>,
    /// Also claim entries that are not pending.
    force: bool,
    /// Reply with ids alone, which does not count as a delivery.
    just_ids: bool,
}

/// One consumer's taking over of entries.
struct Claim<'a> {
    stream: Mut<'a, Stream>,
    reader: Reader<'a>,
    now: i64,
    claimed: Vec<StreamId>,
    /// Pending ids whose entries turned out to be deleted.
    vanished: Vec<StreamId>,
    changed: bool,
}

impl<'a> Claim<'a> {
    fn open(db: &'a mut Db, reader: Reader<'a>) -> Result<Self, Error> {
        let now = db.now;
        let stream = db.write::<Stream>(reader.key, "")?;
        let stream = stream.filter(|stream| stream.group(reader.group).is_some());
        let stream = stream.ok_or_else(|| no_key_or_group(reader.key, reader.group))?;
        Ok(Claim { stream, reader, now, claimed: Vec::new(), vanished: Vec::new(), changed: false })
    }

    fn group(&mut self) -> &mut Group {
        self.stream.group_mut(self.reader.group).expect("`open` found the group")
    }

    fn check_in(&mut self, effects: &mut Effects) {
        let (reader, now) = (self.reader, self.now);
        if reader.check_in(self.group(), now, effects) {
            self.stream.notify("xgroup-createconsumer");
            self.changed = true;
        }
    }

    fn consider(&mut self, id: StreamId, terms: &Terms, effects: &mut Effects) {
        let (reader, now, exists) = (self.reader, self.now, self.stream.get(id).is_some());
        let group = self.group();
        if !exists {
            if group.acknowledge(id) {
                effects.emit(&[b"XACK", reader.key, reader.group, &id.text()]);
                self.vanished.push(id);
            }
            return;
        }
        let before = match group.pending().get(&id) {
            Some(pending) if pending.has_waited(terms.min_idle, now) => pending.deliveries,
            None if terms.force => 1,
            _ => return,
        };
        let count =
            terms.deliveries.unwrap_or(if terms.just_ids { before } else { one_more(before) });
        let at = terms.at.filter(|at| (0..=now).contains(at)).unwrap_or(now);
        reader.take(group, &[id], Delivery { at, count }, effects);
        reader.note_activity(group, now);
        self.claimed.push(id);
    }

    fn finish(mut self, terms: &Terms, reply: &mut Reply) {
        if terms.just_ids {
            reply.bulks(self.claimed.iter().map(|id| id.text()));
        } else {
            reply_entries(reply, self.claimed.iter().filter_map(|&id| self.stream.get(id)));
        }
        self.stream.changed_if(self.changed || self.claimed.len() + self.vanished.len() > 0);
    }
}

fn reader<'a>(args: &mut Args<'a>) -> Result<Reader<'a>, Error> {
    Ok(Reader { key: args.key()?, group: args.bytes()?, consumer: args.bytes()? })
}

fn number(args: &mut Args, what: &str, command: &str) -> Result<i64, Error> {
    parse_i64(args.bytes()?)
        .ok_or_else(|| format!("ERR Invalid {what} argument for {command}").into())
}

/// XCLAIM key group consumer min-idle-time id... [option]...
pub fn xclaim(call: &mut Call) -> Outcome {
    let args = &mut call.args;
    let mut claim = Claim::open(call.db, reader(args)?)?;
    let mut terms =
        Terms { min_idle: number(args, "min-idle-time", "XCLAIM")?, ..Terms::default() };
    let (mut ids, mut last_id) = (Vec::new(), StreamId::MIN);
    while let Some(Ok(id)) = args.peek().map(exact_id) {
        args.bytes()?;
        ids.push(id);
    }
    while let Some(word) = args.keyword() {
        match (&*word, args.len()) {
            (b"FORCE", _) => terms.force = true,
            (b"JUSTID", _) => terms.just_ids = true,
            (b"IDLE", 1..) => {
                terms.at = claim.now.checked_sub(number(args, "IDLE option", "XCLAIM")?)
            }
            (b"TIME", 1..) => terms.at = Some(number(args, "TIME option", "XCLAIM")?),
            (b"RETRYCOUNT", 1..) => {
                terms.deliveries = number(args, "RETRYCOUNT option", "XCLAIM")?.try_into().ok();
            }
            (b"LASTID", 1..) => last_id = exact_id(args.bytes()?)?,
            _ => return Err(format!("ERR Unrecognized XCLAIM option '{word}'").into()),
        }
    }

    claim.check_in(&mut call.effects);
    if last_id > claim.group().last_delivered {
        claim.group().last_delivered = last_id;
        claim.reader.replicate_position(claim.group(), &mut call.effects);
        claim.changed = true;
    }
    ids.into_iter().for_each(|id| claim.consider(id, &terms, &mut call.effects));
    claim.finish(&terms, call.reply);
    Ok(())
}

/// XAUTOCLAIM key group consumer min-idle-time start [COUNT count] [JUSTID]
pub fn xautoclaim(call: &mut Call) -> Outcome {
    let args = &mut call.args;
    let reader = reader(args)?;
    let mut terms =
        Terms { min_idle: number(args, "min-idle-time", "XAUTOCLAIM")?, ..Terms::default() };
    let (start, mut count) = (range_start(args.bytes()?)?, 100);
    while let Some(word) = args.keyword() {
        match (&*word, args.len()) {
            (b"JUSTID", _) => terms.just_ids = true,
            (b"COUNT", 1..) => {
                let given =
                    parse_i64(args.bytes()?).filter(|count| (1..=i64::MAX / 16).contains(count));
                count = given.ok_or("ERR COUNT must be > 0")? as usize;
            }
            _ => return Err(Error::SYNTAX),
        }
    }

    let mut claim = Claim::open(call.db, reader)?;
    claim.check_in(&mut call.effects);
    let first_from =
        |claim: &mut Claim, id: StreamId| Some(*claim.group().pending().range(id..).next()?.0);
    let mut cursor = first_from(&mut claim, start);
    for _ in 0..count * LOOKS_PER_CLAIM {
        let Some(id) = cursor.filter(|_| claim.claimed.len() + claim.vanished.len() < count) else {
            break;
        };
        claim.consider(id, &terms, &mut call.effects);
        cursor = id.next().and_then(|next| first_from(&mut claim, next));
    }
    let vanished = claim.vanished.clone();
    call.reply.array(3);
    call.reply.bulk(cursor.unwrap_or_default().text());
    claim.finish(&terms, call.reply);
    call.reply.bulks(vanished.iter().map(|id| id.text()));
    Ok(())
}
