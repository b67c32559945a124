//! HOTKEYS, for which every node measures and the router adds up.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use slotwise_wire::colocation::Colocation;
use slotwise_wire::resp::Reply;
use slotwise_wire::slot::Slot;

use super::handling::Reach;
use super::{Outcome, Request, merge};
use crate::call::Bytes;
use crate::client::Session;
use crate::frames::{elements, integer, text};

/// Names and their values, as a node has encoded them.
type Fields<'a> = Vec<(&'a [u8], &'a [u8])>;

/// HOTKEYS START
pub fn start(session: &mut Session, request: Request) -> Outcome {
    if request.argv.iter().any(|word| word.eq_ignore_ascii_case(b"slots")) {
        return Err("ERR SLOTS parameter cannot be used in non-cluster mode".into());
    }
    Ok(session.everywhere(Reach::Nodes, request, merge::all_succeeded))
}

/// A node that was not measuring answers HOTKEYS STOP with a null.
pub fn merge_stops(reply: &mut Reply, replies: &[Bytes]) {
    if !merge::has_failed(reply, replies) {
        reply.raw(replies.iter().find(|it| it.starts_with(b"+")).unwrap_or(&replies[0]));
    }
}

/// HOTKEYS GET
pub fn get(session: &mut Session, request: Request) -> Outcome {
    Ok(session.gather(session.calls_to(Reach::Nodes, request), |session, replies| {
        if !merge::has_failed(&mut session.client.reply, replies) {
            add_up(&mut session.client.reply, replies, &session.router.nodes.colocation);
        }
    }))
}

fn add_up(reply: &mut Reply, replies: &[Bytes], colocation: &Colocation) {
    let nodes: Vec<_> = replies.iter().flat_map(|it| elements(it)).map(fields).collect();
    let Some(first) = nodes.first() else { return reply.null() };
    let values = |name: &[u8]| values_of(&nodes, name);
    let numbers = |name: &[u8]| values(name).into_iter().filter_map(integer);
    let top_keys = |ranking: &[u8]| {
        let mut keys = totals(values(ranking));
        keys.truncate(numbers(b"count").max().unwrap_or(0) as usize);
        keys
    };
    reply.array(1);
    reply.map(first.len());
    for &(name, _) in first {
        reply.bulk(name);
        if let Some(ranking) = name.strip_prefix(b"clients-") {
            let (keys, senders) =
                (top_keys(ranking), Vec::from_iter(values(name).into_iter().map(fields)));
            reply.array(2 * keys.len());
            for (key, _) in keys {
                reply.bulk(colocation.restore(key));
                write_totals(reply, totals(values_of(&senders, key)));
            }
            continue;
        }
        match name {
            b"selected-slots" => {
                reply.array(1);
                reply.array(2);
                reply.count(0);
                reply.count(Slot::COUNT - 1);
            }
            [b'b', b'y', b'-', ..] => {
                let restored =
                    top_keys(name).into_iter().map(|(key, it)| (colocation.restore(key), it));
                write_totals(reply, restored.collect());
            }
            b"collection-start-time-unix-ms" => reply.integer(numbers(name).min().unwrap_or(0)),
            b"tracking-active" | b"sample-ratio" | b"collection-duration-ms" | b"count" => {
                reply.integer(numbers(name).max().unwrap_or(0))
            }
            _ => reply.integer(numbers(name).fold(0, i64::saturating_add)),
        }
    }
}

fn fields(reply: &[u8]) -> Fields<'_> {
    let mut elements = elements(reply);
    std::iter::from_fn(|| Some((text(elements.next()?)?, elements.next()?))).collect()
}

fn values_of<'a>(lists: &[Fields<'a>], name: &[u8]) -> Vec<&'a [u8]> {
    lists.iter().flatten().filter(|(field, _)| *field == name).map(|(_, value)| *value).collect()
}

/// Adds up lists of names and numbers. The greatest comes first.
fn totals(lists: Vec<&[u8]>) -> Vec<(&[u8], i64)> {
    let mut totals = BTreeMap::<_, i64>::new();
    for (name, number) in lists.into_iter().flat_map(fields) {
        let total = totals.entry(name).or_default();
        *total = total.saturating_add(integer(number).unwrap_or(0));
    }
    let mut totals = Vec::from_iter(totals);
    totals.sort_by_key(|&(_, total)| Reverse(total));
    totals
}

fn write_totals(reply: &mut Reply, totals: Vec<(&[u8], i64)>) {
    reply.array(2 * totals.len());
    for (name, total) in totals {
        reply.bulk(name);
        reply.integer(total);
    }
}
