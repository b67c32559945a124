//! Reading lists.

use std::ops::ControlFlow;

use super::{end_of_sign, existing_index};
use crate::commands::operands::{index_range, negatable};
use crate::value::List;
use crate::value::list::End;
use crate::{Call, Error, Outcome};

/// LLEN key
pub fn llen(call: &mut Call) -> Outcome {
    call.reply.count(call.db.read_or_empty::<List>(call.args.key()?)?.len());
    Ok(())
}

/// LINDEX key index
pub fn lindex(call: &mut Call) -> Outcome {
    let list = call.db.read_or_empty::<List>(call.args.key()?)?;
    let index = if list.is_empty() { None } else { existing_index(&list, call.args.integer()?) };
    match index {
        Some(index) => list.for_each(index..index + 1, End::Front, |found| call.reply.bulk(found)),
        None => call.reply.null(),
    }
    Ok(())
}

/// LRANGE key start stop
pub fn lrange(call: &mut Call) -> Outcome {
    let (key, start, stop) = (call.args.key()?, call.args.integer()?, call.args.integer()?);
    let list = call.db.read_or_empty::<List>(key)?;
    let indexes = index_range(start, stop, list.len());
    call.reply.array(indexes.len());
    list.for_each(indexes, End::Front, |element| call.reply.bulk(element));
    Ok(())
}

const ZERO_RANK: Error = Error::fixed(
    "ERR RANK can't be zero: use 1 to start from the first match, 2 from the second ... \
     or use negative to start from the end of the list",
);

/// LPOS key element [RANK rank] [COUNT count] [MAXLEN len]
pub fn lpos(call: &mut Call) -> Outcome {
    let (key, element) = (call.args.key()?, call.args.bytes()?);
    let (mut rank, mut count, mut reach) = (1, None, 0);
    while let Some(word) = call.args.keyword() {
        match &*word {
            b"RANK" => {
                rank = Some(negatable(&mut call.args)?).filter(|&n| n != 0).ok_or(ZERO_RANK)?
            }
            b"COUNT" => count = Some(call.args.at_least(0, "ERR COUNT can't be negative")?),
            b"MAXLEN" => reach = call.args.at_least(0, "ERR MAXLEN can't be negative")?,
            _ => return Err(Error::SYNTAX),
        }
    }
    let reach = if reach == 0 { usize::MAX } else { reach };
    let (mut to_skip, mut indexes) = (1..rank.abs(), Vec::new());
    call.db.read_or_empty::<List>(key)?.search(element, end_of_sign(rank), reach, |index| {
        if to_skip.next().is_none() {
            indexes.push(index);
            if indexes.len() == count.unwrap_or(1) {
                return ControlFlow::Break(());
            }
        }
        ControlFlow::Continue(())
    });
    match count {
        Some(_) => call.reply.array(indexes.len()),
        None if indexes.is_empty() => call.reply.null(),
        None => {}
    }
    indexes.into_iter().for_each(|index| call.reply.count(index));
    Ok(())
}
