//! Adding, replacing and removing elements.

use std::ops::ControlFlow;

use super::{end_of_sign, existing_index, push_event};
use crate::commands::operands::{index_range, negatable};
use crate::value::List;
use crate::value::list::End;
use crate::{Call, Error, Outcome};

/// LPUSH key element [element ...], RPUSH, and the two that do not `create` a list
pub fn push(call: &mut Call, end: End, create: bool) -> Outcome {
    let limits = call.db.limits;
    let mut list = call.db.write_or_create::<List>(call.args.key()?, push_event(end))?;
    if create || list.existed() {
        call.args.rest().iter().for_each(|element| list.push(end, element, &limits));
    }
    call.reply.count(list.len());
    Ok(())
}

/// LINSERT key BEFORE | AFTER pivot element
pub fn linsert(call: &mut Call) -> Outcome {
    let (key, limits) = (call.args.key()?, call.db.limits);
    let distance = match call.args.keyword().as_deref() {
        Some(b"BEFORE") => 0,
        Some(b"AFTER") => 1,
        _ => return Err(Error::SYNTAX),
    };
    let (pivot, element) = (call.args.bytes()?, call.args.bytes()?);
    let (mut list, mut found) = (call.db.write_or_create::<List>(key, "linsert")?, None);
    list.search(pivot, End::Front, usize::MAX, |index| {
        found = Some(index);
        ControlFlow::Break(())
    });
    match found {
        Some(index) => list.insert(index + distance, element, &limits),
        None if list.existed() => {
            call.reply.integer(-1);
            return Ok(());
        }
        None => {}
    }
    call.reply.count(list.len());
    Ok(())
}

/// LSET key index element
pub fn lset(call: &mut Call) -> Outcome {
    let limits = call.db.limits;
    let mut list = call.db.write::<List>(call.args.key()?, "lset")?.ok_or(Error::NO_SUCH_KEY)?;
    let index = existing_index(&list, call.args.integer()?).ok_or("ERR index out of range")?;
    list.replace(index, call.args.bytes()?, &limits);
    call.reply.ok();
    Ok(())
}

/// LREM key count element
pub fn lrem(call: &mut Call) -> Outcome {
    let (key, count, limits) = (call.args.key()?, negatable(&mut call.args)?, call.db.limits);
    let element = call.args.bytes()?;
    let limit = if count == 0 { usize::MAX } else { count.unsigned_abs() as usize };
    let mut list = call.db.write_or_create::<List>(key, "lrem")?;
    let removed = list.remove_equal(element, limit, end_of_sign(count), &limits);
    list.changed_if(removed > 0);
    call.reply.count(removed);
    Ok(())
}

/// LTRIM key start stop
pub fn ltrim(call: &mut Call) -> Outcome {
    let (key, start, stop) = (call.args.key()?, call.args.integer()?, call.args.integer()?);
    let limits = call.db.limits;
    if let Some(mut list) = call.db.write::<List>(key, "ltrim")? {
        let (len, kept) = (list.len(), index_range(start, stop, list.len()));
        list.remove(kept.end..len, &limits);
        list.remove(0..kept.start, &limits);
    }
    call.reply.ok();
    Ok(())
}
