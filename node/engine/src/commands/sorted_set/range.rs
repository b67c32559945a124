//! Reading, counting, storing and removing ranges.

use std::ops::Range;

use slotwise_wire::number::Digits;

use super::Listing;
use super::bounds::{Bounds, By};
use crate::value::SortedSet;
use crate::{Args, Call, Effects, Error, Outcome};

struct Query<'a> {
    bounds: Bounds<'a>,
    reverse: bool,
    with_scores: bool,
    offset: i64,
    /// Negative for all.
    count: i64,
}

impl<'a> Query<'a> {
    /// `fixed` is the order and direction that an older command has in its name.
    #[inline]
    fn parse(args: &mut Args<'a>, fixed: Option<(By, bool)>, storing: bool) -> Result<Self, Error> {
        let (first, last) = (args.bytes()?, args.bytes()?);
        let (mut by, mut reverse) = fixed.unzip();
        let (mut with_scores, mut offset, mut count) = (false, 0, -1);
        while let Some(word) = args.keyword() {
            match &*word {
                b"WITHSCORES" if !storing => with_scores = true,
                b"LIMIT" if args.len() >= 2 => (offset, count) = (args.integer()?, args.integer()?),
                b"REV" if reverse.is_none() => reverse = Some(true),
                b"BYSCORE" if by.is_none() => by = Some(By::Score),
                b"BYLEX" if by.is_none() => by = Some(By::Member),
                _ => return Err(Error::SYNTAX),
            }
        }
        let (by, reverse) = (by.unwrap_or(By::Rank), reverse.unwrap_or(false));
        match by {
            By::Rank if count != -1 => return Err(LIMIT_BY_RANK),
            By::Rank => offset = 0,
            By::Member if with_scores => return Err(SCORES_BY_MEMBER),
            _ => {}
        }
        let bounds = Bounds::parse(by, first, last, reverse)?;
        Ok(Query { bounds, reverse, with_scores, offset, count })
    }

    #[inline]
    fn ranks(&self, set: &SortedSet) -> Range<usize> {
        let ranks = self.bounds.ranks(set);
        let at_most = |wanted: i64, len: usize| usize::try_from(wanted).map_or(len, |n| n.min(len));
        let skipped = at_most(self.offset, ranks.len());
        let taken = at_most(self.count, ranks.len() - skipped);
        let start = if self.reverse { ranks.end - skipped - taken } else { ranks.start + skipped };
        start..start + taken
    }
}

const LIMIT_BY_RANK: Error = Error::fixed(
    "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX",
);
const SCORES_BY_MEMBER: Error =
    Error::fixed("ERR syntax error, WITHSCORES not supported in combination with BYLEX");

/// ZRANGE key start stop [BYSCORE | BYLEX] [REV] [LIMIT offset count] [WITHSCORES], and the five
/// commands that it replaced
pub fn zrange(call: &mut Call, fixed: Option<(By, bool)>) -> Outcome {
    let (key, query) = (call.args.key()?, Query::parse(&mut call.args, fixed, false)?);
    let set = call.db.read_or_empty::<SortedSet>(key)?;
    let (ranks, listing) = (query.ranks(&set), Listing::of(query.with_scores, call.reply));
    listing.write(call.reply, ranks.len(), set.range(ranks, query.reverse));
    Ok(())
}

/// ZRANGESTORE destination source min max [BYSCORE | BYLEX] [REV] [LIMIT offset count]
pub fn zrangestore(call: &mut Call) -> Outcome {
    let (destination, source) = (call.args.key()?, call.args.key()?);
    let query = Query::parse(&mut call.args, None, true)?;
    let result = {
        let set = call.db.read_or_empty::<SortedSet>(source)?;
        let ranks = query.ranks(&set);
        if !query.bounds.is_repeatable(&set) {
            emit_by_rank(&mut call.effects, &[b"ZRANGESTORE", destination, source], &ranks);
        }
        set.copy_ranks(ranks, &call.db.limits)
    };
    call.reply.count(result.len());
    call.db.store(destination, result, "zrangestore");
    Ok(())
}

/// Emits `head start stop`.
fn emit_by_rank(effects: &mut Effects, head: &[&[u8]], ranks: &Range<usize>) {
    let ends = if ranks.is_empty() { [1, 0] } else { [ranks.start, ranks.end - 1] };
    let [start, stop] = ends.map(|rank| Digits::of_i64(rank as i64));
    let tail: [&[u8]; 2] = [&start, &stop];
    effects.emit(&[head, &tail[..]].concat());
}

fn key_and_bounds<'a>(args: &mut Args<'a>, by: By) -> Result<(&'a [u8], Bounds<'a>), Error> {
    Ok((args.key()?, Bounds::parse(by, args.bytes()?, args.bytes()?, false)?))
}

/// ZCOUNT key min max, and ZLEXCOUNT
pub fn zcount(call: &mut Call, by: By) -> Outcome {
    let (key, bounds) = key_and_bounds(&mut call.args, by)?;
    call.reply.count(bounds.ranks(&*call.db.read_or_empty(key)?).len());
    Ok(())
}

/// ZREMRANGEBYRANK key start stop, ZREMRANGEBYSCORE and ZREMRANGEBYLEX
pub fn zremrange(call: &mut Call, by: By) -> Outcome {
    let (key, bounds) = key_and_bounds(&mut call.args, by)?;
    let mut set = call.db.write_or_create::<SortedSet>(key, call.spec.name)?;
    let ranks = bounds.ranks(&set);
    call.reply.count(ranks.len());
    if !ranks.is_empty() {
        if !bounds.is_repeatable(&set) {
            emit_by_rank(&mut call.effects, &[b"ZREMRANGEBYRANK", key], &ranks);
        }
        set.remove_ranks(ranks);
    }
    Ok(())
}
