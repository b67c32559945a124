//! Taking the lowest or highest members, at once or when some arrive.

use slotwise_wire::number::Digits;
use slotwise_wire::resp::Reply;

use super::Listing;
use crate::commands::operands::{MultiPop, optional_count};
use crate::db::Mut;
use crate::value::{SortedSet, Type};
use crate::{Args, Call, Error, Outcome, Timeout};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Min,
    Max,
}

impl Side {
    fn parse(args: &mut Args) -> Result<Side, Error> {
        match args.keyword().as_deref() {
            Some(b"MIN") => Ok(Side::Min),
            Some(b"MAX") => Ok(Side::Max),
            _ => Err(Error::SYNTAX),
        }
    }

    /// The name of both the plain command and its notification.
    fn command(self) -> &'static str {
        if self == Side::Min { "zpopmin" } else { "zpopmax" }
    }

    /// Lists and removes up to `count` members.
    fn pop(self, set: &mut Mut<SortedSet>, count: usize, listing: Listing, reply: &mut Reply) {
        let (len, count) = (set.len(), count.min(set.len()));
        let ranks = if self == Side::Min { 0..count } else { len - count..len };
        listing.write(reply, count, set.range(ranks.clone(), self == Side::Max));
        if count > 0 {
            set.remove_ranks(ranks);
        }
    }
}

/// ZPOPMIN key [count], and ZPOPMAX
pub fn zpop(call: &mut Call, side: Side) -> Outcome {
    let key = call.args.key()?;
    if call.args.len() > 1 {
        return Err(Error::SYNTAX);
    }
    let count = optional_count(&mut call.args)?;
    let listing = if count.is_some() { Listing::of(true, call.reply) } else { Listing::Flat };
    let mut set = call.db.write_or_create(key, side.command())?;
    side.pop(&mut set, count.unwrap_or(1), listing, call.reply);
    Ok(())
}

/// BZPOPMIN key [key ...] timeout, and BZPOPMAX
pub fn bzpop(call: &mut Call, side: Side) -> Outcome {
    let keys = call.args.take(call.args.len() - 1)?;
    let timeout = Timeout::from_seconds(call.args.bytes()?, call.db.now)?;
    for &key in keys {
        if let Some(mut set) = call.db.write::<SortedSet>(key, side.command())? {
            let rank = if side == Side::Min { 0 } else { set.len() - 1 };
            call.reply.array(3);
            call.reply.bulk(key);
            for (member, score) in set.range(rank..rank + 1, false) {
                call.reply.bulk(member);
                call.reply.double(score);
            }
            set.remove_ranks(rank..rank + 1);
            call.effects.emit(&[side.command().as_bytes(), key]);
            return Ok(());
        }
    }
    call.block_or_give_up(keys, Type::SortedSet, Some(timeout));
    Ok(())
}

/// ZMPOP numkeys key [key ...] MIN | MAX [COUNT count]
pub fn zmpop(call: &mut Call) -> Outcome {
    let request = MultiPop::parse(&mut call.args, Side::parse)?;
    pop_first(call, request, None)
}

/// BZMPOP timeout numkeys key [key ...] MIN | MAX [COUNT count]
pub fn bzmpop(call: &mut Call) -> Outcome {
    let timeout = call.args.bytes()?;
    let request = MultiPop::parse(&mut call.args, Side::parse)?;
    pop_first(call, request, Some(Timeout::from_seconds(timeout, call.db.now)?))
}

fn pop_first(call: &mut Call, request: MultiPop<Side>, timeout: Option<Timeout>) -> Outcome {
    let MultiPop { keys, side, count } = request;
    for &key in keys {
        if let Some(mut set) = call.db.write::<SortedSet>(key, side.command())? {
            let count = count.min(set.len());
            call.reply.array(2);
            call.reply.bulk(key);
            side.pop(&mut set, count, Listing::Pairs, call.reply);
            call.effects.emit(&[side.command().as_bytes(), key, &Digits::of_i64(count as i64)]);
            return Ok(());
        }
    }
    call.block_or_give_up(keys, Type::SortedSet, timeout);
    Ok(())
}
