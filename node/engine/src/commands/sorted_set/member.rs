//! Single members, and members in no order.

use slotwise_wire::number::Digits;

use crate::commands::ScanOptions;
use crate::commands::random::Draws;
use crate::value::SortedSet;
use crate::value::sample::Population;
use crate::{Call, Error, Outcome};

/// ZCARD key
pub fn zcard(call: &mut Call) -> Outcome {
    call.reply.count(call.db.read_or_empty::<SortedSet>(call.args.key()?)?.len());
    Ok(())
}

/// ZSCORE key member
pub fn zscore(call: &mut Call) -> Outcome {
    let (key, member) = (call.args.key()?, call.args.bytes()?);
    call.reply.optional_double(call.db.read_or_empty::<SortedSet>(key)?.score(member));
    Ok(())
}

/// ZMSCORE key member [member ...]
pub fn zmscore(call: &mut Call) -> Outcome {
    let set = call.db.read_or_empty::<SortedSet>(call.args.key()?)?;
    call.reply.array(call.args.len());
    call.args.rest().iter().for_each(|member| call.reply.optional_double(set.score(member)));
    Ok(())
}

/// ZRANK key member [WITHSCORE], and ZREVRANK
pub fn zrank(call: &mut Call, reverse: bool) -> Outcome {
    let (key, member) = (call.args.key()?, call.args.bytes()?);
    if call.args.len() > 1 {
        return Err(Error::arity(call.spec.name));
    }
    let with_score = call.args.accept("WITHSCORE");
    call.args.finish()?;
    let set = call.db.read_or_empty::<SortedSet>(key)?;
    let directed = |rank| if reverse { set.len() - 1 - rank } else { rank };
    match (set.rank(member), with_score) {
        (None, false) => call.reply.null(),
        (None, true) => call.reply.null_array(),
        (Some((rank, _)), false) => call.reply.count(directed(rank)),
        (Some((rank, score)), true) => {
            call.reply.array(2);
            call.reply.count(directed(rank));
            call.reply.double(score);
        }
    }
    Ok(())
}

/// ZREM key member [member ...]
pub fn zrem(call: &mut Call) -> Outcome {
    let mut set = call.db.write_or_create::<SortedSet>(call.args.key()?, "zrem")?;
    let removed = call.args.rest().iter().filter_map(|member| set.remove(member)).count();
    set.changed_if(removed > 0);
    call.reply.count(removed);
    Ok(())
}

/// ZRANDMEMBER key [count [WITHSCORES]]
pub fn zrandmember(call: &mut Call) -> Outcome {
    let (key, draws) = (call.args.key()?, Draws::parse(&mut call.args, Some("WITHSCORES"))?);
    let set = call.db.read_or_empty::<SortedSet>(key)?;
    let Some(draws) = draws else {
        call.reply.optional_bulk(set.repeated().next().map(|(member, _)| member));
        return Ok(());
    };
    draws.reply(&*set, call.reply, &call.db.limits, |reply, (member, score)| {
        reply.bulk(member);
        if draws.paired {
            reply.double(score);
        }
    })
}

/// ZSCAN key cursor [MATCH pattern] [COUNT count]
pub fn zscan(call: &mut Call) -> Outcome {
    ScanOptions::scan_value(call, |set: &SortedSet, cursor, options, emit| {
        set.scan(cursor, options.count, |member, score| {
            if options.matches(member) {
                emit(member);
                if !options.without_values {
                    emit(&Digits::of_f64(score));
                }
            }
        })
    })
}
