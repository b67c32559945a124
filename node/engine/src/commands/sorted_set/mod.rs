//! Sorted-set commands.

mod add;
mod bounds;
mod combine;
mod member;
mod pop;
mod range;
#[cfg(test)]
mod tests;

use bounds::By;
use pop::Side;
use slotwise_wire::command::CommandId;
use slotwise_wire::resp::Reply;

use super::operands::Operation;
use crate::Handler;

pub(super) fn handler(id: CommandId) -> Option<Handler> {
    Some(match id {
        CommandId::Bzmpop => pop::bzmpop,
        CommandId::Bzpopmax => |call| pop::bzpop(call, Side::Max),
        CommandId::Bzpopmin => |call| pop::bzpop(call, Side::Min),
        CommandId::Zadd => |call| add::zadd(call, false),
        CommandId::Zcard => member::zcard,
        CommandId::Zcount => |call| range::zcount(call, By::Score),
        CommandId::Zdiff => |call| combine::combine(call, Operation::Difference),
        CommandId::Zdiffstore => |call| combine::store(call, Operation::Difference),
        CommandId::Zincrby => |call| add::zadd(call, true),
        CommandId::Zinter => |call| combine::combine(call, Operation::Intersection),
        CommandId::Zintercard => combine::zintercard,
        CommandId::Zinterstore => |call| combine::store(call, Operation::Intersection),
        CommandId::Zlexcount => |call| range::zcount(call, By::Member),
        CommandId::Zmpop => pop::zmpop,
        CommandId::Zmscore => member::zmscore,
        CommandId::Zpopmax => |call| pop::zpop(call, Side::Max),
        CommandId::Zpopmin => |call| pop::zpop(call, Side::Min),
        CommandId::Zrandmember => member::zrandmember,
        CommandId::Zrange => |call| range::zrange(call, None),
        CommandId::Zrangebylex => |call| range::zrange(call, Some((By::Member, false))),
        CommandId::Zrangebyscore => |call| range::zrange(call, Some((By::Score, false))),
        CommandId::Zrangestore => range::zrangestore,
        CommandId::Zrank => |call| member::zrank(call, false),
        CommandId::Zrem => member::zrem,
        CommandId::Zremrangebylex => |call| range::zremrange(call, By::Member),
        CommandId::Zremrangebyrank => |call| range::zremrange(call, By::Rank),
        CommandId::Zremrangebyscore => |call| range::zremrange(call, By::Score),
        CommandId::Zrevrange => |call| range::zrange(call, Some((By::Rank, true))),
        CommandId::Zrevrangebylex => |call| range::zrange(call, Some((By::Member, true))),
        CommandId::Zrevrangebyscore => |call| range::zrange(call, Some((By::Score, true))),
        CommandId::Zrevrank => |call| member::zrank(call, true),
        CommandId::Zscan => member::zscan,
        CommandId::Zscore => member::zscore,
        CommandId::Zunion => |call| combine::combine(call, Operation::Union),
        CommandId::Zunionstore => |call| combine::store(call, Operation::Union),
        _ => return None,
    })
}

/// How a reply lists members.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Listing {
    Members,
    /// Each member followed by its score.
    Flat,
    /// An array of two for each member.
    Pairs,
}

impl Listing {
    fn of(with_scores: bool, reply: &Reply) -> Listing {
        match (with_scores, reply.is_resp3()) {
            (false, _) => Listing::Members,
            (true, false) => Listing::Flat,
            (true, true) => Listing::Pairs,
        }
    }

    /// Writes an array of `len` entries.
    #[inline]
    fn write<M: AsRef<[u8]>>(
        self,
        reply: &mut Reply,
        len: usize,
        entries: impl Iterator<Item = (M, f64)>,
    ) {
        reply.array(if self == Listing::Flat { 2 * len } else { len });
        if self == Listing::Members {
            return entries.for_each(|(member, _)| reply.bulk(member));
        }
        entries.for_each(|(member, score)| {
            if self == Listing::Pairs {
                reply.array(2);
            }
            reply.bulk(member);
            reply.double(score);
        });
    }
}
