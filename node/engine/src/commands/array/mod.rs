//! Array commands. Each depends only on the array, so each replicates as it came.

mod aggregate;
mod grep;
mod info;
mod read;
#[cfg(test)]
mod tests;
mod write;

use either::Either;
use slotwise_wire::command::CommandId;
use slotwise_wire::resp::Reply;

use crate::value::array::{Array, MAX_INDEX};
use crate::{Args, Error, Handler};

pub(super) fn handler(id: CommandId) -> Option<Handler> {
    Some(match id {
        CommandId::Arcount => info::arcount,
        CommandId::Ardel => write::ardel,
        CommandId::Ardelrange => write::ardelrange,
        CommandId::Arget => read::arget,
        CommandId::Argetrange => read::argetrange,
        CommandId::Argrep => grep::argrep,
        CommandId::Arinfo => info::arinfo,
        CommandId::Arinsert => write::arinsert,
        CommandId::Arlastitems => read::arlastitems,
        CommandId::Arlen => info::arlen,
        CommandId::Armget => read::armget,
        CommandId::Armset => write::armset,
        CommandId::Arnext => info::arnext,
        CommandId::Arop => aggregate::arop,
        CommandId::Arring => write::arring,
        CommandId::Arscan => read::arscan,
        CommandId::Arseek => write::arseek,
        CommandId::Arset => write::arset,
        _ => return None,
    })
}

const INVALID_INDEX: Error = Error::fixed("ERR invalid array index");

/// An index, or the one past the last that a cursor can reach.
fn position(text: &[u8]) -> Result<u64, Error> {
    match text.trim_ascii_start() {
        b"-0" => Ok(0),
        text => str::from_utf8(text).ok().and_then(|text| text.parse().ok()).ok_or(INVALID_INDEX),
    }
}

fn index(text: &[u8]) -> Result<u64, Error> {
    Some(position(text)?).filter(|&index| index <= MAX_INDEX).ok_or(INVALID_INDEX)
}

/// The number after `LIMIT`.
fn limit(args: &mut Args) -> Result<usize, Error> {
    match args.integer()? {
        ..=0 => Err("ERR LIMIT must be positive".into()),
        limit => Ok(limit as usize),
    }
}

/// The indexes from one to another, upwards or downwards.
#[derive(Clone, Copy)]
struct Span {
    start: u64,
    end: u64,
}

impl Span {
    fn parse(args: &mut Args) -> Result<Span, Error> {
        Ok(Span { start: index(args.bytes()?)?, end: index(args.bytes()?)? })
    }

    fn low(self) -> u64 {
        self.start.min(self.end)
    }

    fn high(self) -> u64 {
        self.start.max(self.end)
    }

    fn elements(self, array: &Array) -> impl Iterator<Item = (u64, &[u8])> {
        let upwards = array.range(self.low(), self.high());
        if self.start <= self.end { Either::Left(upwards) } else { Either::Right(upwards.rev()) }
    }
}

fn reply_index(reply: &mut Reply, index: u64) {
    match i64::try_from(index) {
        Ok(index) => reply.integer(index),
        Err(_) => reply.big_number(itoa::Buffer::new().format(index).as_bytes()),
    }
}

/// Lists elements by their indexes, each with its value or not.
fn reply_found<'a>(
    reply: &mut Reply,
    elements: impl Iterator<Item = (u64, &'a [u8])>,
    with_values: bool,
) {
    let (start, mut count) = (reply.defer(), 0);
    for (index, value) in elements {
        if with_values {
            reply.array(2);
            reply_index(reply, index);
            reply.bulk(value);
        } else {
            reply_index(reply, index);
        }
        count += 1;
    }
    reply.finish(start, |reply| reply.array(count));
}
