//! Ways to make one reply of the replies of several nodes. There is always at least one.

use foldhash::HashSet;
use slotwise_wire::resp::{ErrorCode, Reply};

use crate::call::Bytes;
use crate::frames::{elements, integer, is_error, split};

pub type Merge = fn(&mut Reply, &[Bytes]);

/// Passes on the first error, and says whether there was one.
pub fn has_failed(reply: &mut Reply, replies: &[Bytes]) -> bool {
    replies.iter().find(|it| is_error(it)).inspect(|error| reply.raw(error)).is_some()
}

pub fn all_succeeded(reply: &mut Reply, replies: &[Bytes]) {
    if !has_failed(reply, replies) {
        reply.raw(&replies[0]);
    }
}

/// A node with nothing to kill has the least to say.
pub fn any_success(reply: &mut Reply, replies: &[Bytes]) {
    let rank = |it: &&Bytes| (is_error(it), ErrorCode::of_reply(it) == Some(ErrorCode::NotBusy));
    reply.raw(replies.iter().min_by_key(rank).unwrap_or(&replies[0]));
}

/// FUNCTION STATS is longest where a function runs.
pub fn running_function(reply: &mut Reply, replies: &[Bytes]) {
    if !has_failed(reply, replies) {
        reply.raw(replies.iter().max_by_key(|it| it.len()).unwrap_or(&replies[0]));
    }
}

pub fn sum(reply: &mut Reply, replies: &[Bytes]) {
    combine(reply, replies, i64::saturating_add);
}

pub fn least(reply: &mut Reply, replies: &[Bytes]) {
    combine(reply, replies, i64::min);
}

pub fn greatest(reply: &mut Reply, replies: &[Bytes]) {
    combine(reply, replies, i64::max);
}

/// Combines integers, or the integers at each position of arrays that are otherwise alike.
fn combine(reply: &mut Reply, replies: &[Bytes], operation: fn(i64, i64) -> i64) {
    if has_failed(reply, replies) {
        return;
    }
    if let Some(total) = replies.iter().filter_map(|it| integer(it)).reduce(operation) {
        return reply.integer(total);
    }
    let (header, first) = split(&replies[0]);
    let mut others: Vec<_> = replies[1..].iter().map(|it| elements(it)).collect();
    reply.raw(header);
    for element in first {
        let numbers = others.iter_mut().filter_map(|other| integer(other.next()?));
        match integer(element).into_iter().chain(numbers).reduce(operation) {
            Some(total) => reply.integer(total),
            None => reply.raw(element),
        }
    }
}

/// The elements of all arrays, each once.
pub fn union(reply: &mut Reply, replies: &[Bytes]) {
    if !has_failed(reply, replies) {
        let mut seen = HashSet::default();
        let all: Vec<_> =
            replies.iter().flat_map(|it| elements(it)).filter(|&it| seen.insert(it)).collect();
        reply.array(all.len());
        all.into_iter().for_each(|element| reply.raw(element));
    }
}
