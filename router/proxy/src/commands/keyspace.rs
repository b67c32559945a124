//! The commands whose replies name keys. Colocated keys get their clients' names back here.

use foldhash::HashSet;
use slotwise_wire::cluster_cursor;
use slotwise_wire::colocation::Colocation;
use slotwise_wire::command::CommandId;
use slotwise_wire::glob;
use slotwise_wire::resp::Reply;
use slotwise_wire::resp::routed::SlotCursor;

use super::handling::Reach;
use super::{Outcome, Request, merge};
use crate::call::{Call, Target, encode};
use crate::client::Session;
use crate::frames::{elements, split, text};

/// SCAN cursor [MATCH pattern] [COUNT count] [TYPE type]. The nodes keep the cursor true.
pub fn scan(session: &mut Session, request: Request) -> Outcome {
    let cursor = SlotCursor::parse(request.argv[1]).ok_or("ERR invalid cursor")?;
    scan_at(Target::Slot(cursor.slot), session, request)
}

/// CLUSTERSCAN cursor [MATCH pattern] [COUNT count] [TYPE type] [SLOT slot]
pub fn cluster_scan(session: &mut Session, request: Request) -> Outcome {
    let cursor = cluster_cursor::parse(request.argv[1]);
    scan_at(cursor.map_or(Target::Any, |cursor| Target::Slot(cursor.slot)), session, request)
}

fn scan_at(target: Target, session: &mut Session, Request { spec, argv, .. }: Request) -> Outcome {
    let (mut words, mut pattern): (Vec<_>, _) =
        (argv.iter().map(|&word| word.into()).collect(), b"*".to_vec());
    for at in (3..argv.len()).step_by(2).filter(|&at| argv[at - 1].eq_ignore_ascii_case(b"match")) {
        (words[at], pattern) = (session.colocation().widen(argv[at]), argv[at].to_vec());
    }
    let call = Call::new(target, spec, &encode(&words));
    let colocation = session.colocation().clone();
    Ok(session.gather([call], move |Session { client, .. }, replies| {
        let (header, mut halves) = split(&replies[0]);
        client.reply.raw(header);
        if let Some((cursor, keys)) = halves.next().zip(halves.next()) {
            client.reply.raw(cursor);
            client.reply.bulks(matching(keys, &pattern, &colocation).collect::<Vec<_>>());
        }
    }))
}

/// KEYS pattern
pub fn keys(session: &mut Session, request: Request) -> Outcome {
    if !session.is_alone() {
        return Ok(false);
    }
    let pattern = request.argv[1].to_vec();
    let bytes = &encode(&[request.argv[0], &session.colocation().widen(&pattern)]);
    let calls = session.calls_to(Reach::Shards, Request { bytes, ..request });
    let colocation = session.colocation().clone();
    Ok(session.gather(calls, move |Session { client, .. }, replies| {
        if !merge::has_failed(&mut client.reply, replies) {
            // A key that is moving can be on two shards.
            let keys = replies.iter().flat_map(|keys| matching(keys, &pattern, &colocation));
            client.reply.bulks(keys.collect::<HashSet<_>>());
        }
    }))
}

fn matching<'a>(
    keys: &'a [u8],
    pattern: &[u8],
    colocation: &Colocation,
) -> impl Iterator<Item = &'a [u8]> {
    let names = elements(keys).filter_map(text).filter_map(|key| colocation.listed(key));
    names.filter(move |name| pattern == b"*" || glob::matches(pattern, name))
}

/// RANDOMKEY
pub fn random_key(session: &mut Session, request: Request) -> Outcome {
    if !session.is_alone() {
        return Ok(false);
    }
    let (calls, colocation) =
        (session.calls_to(Reach::Shards, request), session.colocation().clone());
    Ok(session.gather(calls, move |Session { client, .. }, replies| {
        if !merge::has_failed(&mut client.reply, replies) {
            let keys = replies.iter().filter_map(|key| colocation.listed(text(key)?));
            client.reply.optional_bulk(fastrand::choice(keys.collect::<Vec<_>>()));
        }
    }))
}

/// Passes on the reply to a command whose keys were renamed.
pub fn restore_names(reply: &mut Reply, id: CommandId, answer: &[u8], colocation: &Colocation) {
    use CommandId::*;
    let (header, elements) = split(answer);
    let is_name: fn(usize) -> bool = match id {
        Blmpop | Blpop | Brpop | Bzmpop | Bzpopmax | Bzpopmin | Lmpop | Zmpop => |at| at == 0,
        Xread | Xreadgroup if header.starts_with(b"%") => |at| at % 2 == 0,
        Xread | Xreadgroup => {
            reply.raw(header);
            return elements.for_each(|stream| restore_names(reply, Lmpop, stream, colocation));
        }
        _ => return reply.raw(answer),
    };
    reply.raw(header);
    for (at, element) in elements.enumerate() {
        match text(element).filter(|_| is_name(at)) {
            Some(key) => reply.bulk(colocation.restore(key)),
            None => reply.raw(element),
        }
    }
}
