//! Taking elements from an end, at once or when some arrive.

use slotwise_wire::number::Digits;

use super::push_event;
use crate::commands::operands::{MultiPop, optional_count};
use crate::value::list::End;
use crate::value::{List, Type};
use crate::{Args, Call, Error, Outcome, Timeout};

fn parse_end(args: &mut Args) -> Result<End, Error> {
    match args.keyword().as_deref() {
        Some(b"LEFT") => Ok(End::Front),
        Some(b"RIGHT") => Ok(End::Back),
        _ => Err(Error::SYNTAX),
    }
}

/// The name of both the plain command and its notification.
fn pop_command(end: End) -> &'static str {
    if end == End::Front { "lpop" } else { "rpop" }
}

/// LPOP key [count], and RPOP
pub fn pop(call: &mut Call, end: End) -> Outcome {
    let (key, limits) = (call.args.key()?, call.db.limits);
    if call.args.len() > 1 {
        return Err(Error::arity(call.spec.name));
    }
    let count = optional_count(&mut call.args)?;
    match (call.db.write::<List>(key, pop_command(end))?, count) {
        (None, None) => call.reply.null(),
        (None, Some(_)) => call.reply.null_array(),
        (Some(mut list), None) => list.pop(end, 1, &limits, |element| call.reply.bulk(element)),
        (Some(_), Some(0)) => call.reply.array(0),
        (Some(mut list), Some(count)) => {
            call.reply.array(count.min(list.len()));
            list.pop(end, count, &limits, |element| call.reply.bulk(element));
        }
    }
    Ok(())
}

/// BLPOP key [key ...] timeout, and BRPOP
pub fn blocking_pop(call: &mut Call, end: End) -> Outcome {
    let (keys, limits) = (call.args.take(call.args.len() - 1)?, call.db.limits);
    let timeout = Timeout::from_seconds(call.args.bytes()?, call.db.now)?;
    for &key in keys {
        if let Some(mut list) = call.db.write::<List>(key, pop_command(end))? {
            call.reply.array(2);
            call.reply.bulk(key);
            list.pop(end, 1, &limits, |element| call.reply.bulk(element));
            call.effects.emit(&[pop_command(end).as_bytes(), key]);
            return Ok(());
        }
    }
    call.block_or_give_up(keys, Type::List, Some(timeout));
    Ok(())
}

/// LMPOP numkeys key [key ...] LEFT | RIGHT [COUNT count]
pub fn lmpop(call: &mut Call) -> Outcome {
    let request = MultiPop::parse(&mut call.args, parse_end)?;
    pop_first(call, request, None)
}

/// BLMPOP timeout numkeys key [key ...] LEFT | RIGHT [COUNT count]
pub fn blmpop(call: &mut Call) -> Outcome {
    let timeout = call.args.bytes()?;
    let request = MultiPop::parse(&mut call.args, parse_end)?;
    pop_first(call, request, Some(Timeout::from_seconds(timeout, call.db.now)?))
}

fn pop_first(call: &mut Call, request: MultiPop<End>, timeout: Option<Timeout>) -> Outcome {
    let (MultiPop { keys, side: end, count }, limits) = (request, call.db.limits);
    for &key in keys {
        if let Some(mut list) = call.db.write::<List>(key, pop_command(end))? {
            let count = count.min(list.len());
            call.reply.array(2);
            call.reply.bulk(key);
            call.reply.array(count);
            list.pop(end, count, &limits, |element| call.reply.bulk(element));
            call.effects.emit(&[pop_command(end).as_bytes(), key, &Digits::of_i64(count as i64)]);
            return Ok(());
        }
    }
    call.block_or_give_up(keys, Type::List, timeout);
    Ok(())
}

/// LMOVE source destination LEFT | RIGHT LEFT | RIGHT, or RPOPLPUSH with its `ends` fixed; the
/// blocking form of each adds a timeout
pub fn lmove(call: &mut Call, ends: Option<(End, End)>) -> Outcome {
    let (source, destination, limits) = (call.args.key()?, call.args.key()?, call.db.limits);
    let (from, to) = match ends {
        Some(ends) => ends,
        None => (parse_end(&mut call.args)?, parse_end(&mut call.args)?),
    };
    let timeout = call.args.optional().map(|text| Timeout::from_seconds(text, call.db.now));
    let timeout = timeout.transpose()?;
    let Some(stored) = call.db.peek(source) else {
        match timeout.filter(|_| call.may_block) {
            Some(timeout) => drop(call.block(&[source], Type::List, timeout)),
            None => call.reply.null(),
        }
        return Ok(());
    };
    let mut element = Vec::new();
    let list = stored.typed::<List>()?;
    list.for_each(list.nearest(from, 1), from, |found| element.extend_from_slice(found));
    drop(list);

    // Pushing first keeps a list of one, and so its deadline, alive while it is rotated.
    call.db.as_one_change(|db| -> Outcome {
        db.write_or_create::<List>(destination, push_event(to))?.push(to, &element, &limits);
        db.write_or_create::<List>(source, pop_command(from))?.pop(from, 1, &limits, |_| ());
        Ok(())
    })?;
    if timeout.is_some() {
        let mut argv = call.args.all().to_vec();
        argv.pop();
        argv[0] = if ends.is_some() { b"RPOPLPUSH" } else { b"LMOVE" };
        call.effects.emit(&argv);
    }
    call.reply.bulk(element);
    Ok(())
}
