//! Reading elements by their indexes.

use super::{Span, index, limit, reply_found};
use crate::value::Array;
use crate::{Call, Error, Outcome};

/// The most indexes that `ARGETRANGE` lists, since even an empty one takes room in the reply.
const MAX_RANGE: u64 = 1_000_000;

/// ARGET key index
pub fn arget(call: &mut Call) -> Outcome {
    let array = call.db.read_or_empty::<Array>(call.args.key()?)?;
    call.reply.optional_bulk(array.get(index(call.args.bytes()?)?));
    Ok(())
}

/// ARMGET key index...
pub fn armget(call: &mut Call) -> Outcome {
    let array = call.db.read_or_empty::<Array>(call.args.key()?)?;
    call.reply.array(call.args.len());
    for text in call.args.rest() {
        call.reply.optional_bulk(array.get(index(text)?));
    }
    Ok(())
}

/// ARGETRANGE key start end
pub fn argetrange(call: &mut Call) -> Outcome {
    let (key, span) = (call.args.key()?, Span::parse(&mut call.args)?);
    let (array, len) = (call.db.read_or_empty::<Array>(key)?, span.high() - span.low() + 1);
    if len > MAX_RANGE {
        return Err(format!("ERR range exceeds maximum of {MAX_RANGE} items").into());
    }
    let mut elements = span.elements(&array).peekable();
    call.reply.array(len as usize);
    for distance in 0..len {
        let element = elements.next_if(|(index, _)| index.abs_diff(span.start) == distance);
        call.reply.optional_bulk(element.map(|(_, value)| value));
    }
    Ok(())
}

/// ARSCAN key start end [LIMIT limit]
pub fn arscan(call: &mut Call) -> Outcome {
    let (key, span) = (call.args.key()?, Span::parse(&mut call.args)?);
    let limit = match call.args.len() {
        0 => usize::MAX,
        2 if call.args.accept("LIMIT") => limit(&mut call.args)?,
        2 => return Err(Error::SYNTAX),
        _ => return Err(Error::arity(call.spec.name)),
    };
    let array = call.db.read_or_empty::<Array>(key)?;
    reply_found(call.reply, span.elements(&array).take(limit), true);
    Ok(())
}

/// ARLASTITEMS key count [REV]
pub fn arlastitems(call: &mut Call) -> Outcome {
    let (key, count) = (call.args.key()?, call.args.integer().or(Err("ERR invalid COUNT"))?);
    if count <= 0 {
        call.reply.array(0);
        return Ok(());
    }
    if call.args.len() > 1 {
        return Err(Error::arity(call.spec.name));
    }
    let is_newest_first = call.args.accept("REV");
    call.args.finish()?;
    let array = call.db.read_or_empty::<Array>(key)?;
    let indexes = array.indexes_back_from(array.newest()).take(array.count().min(count as usize));
    let mut values: Vec<_> = indexes.map(|index| array.get(index)).collect();
    if !is_newest_first {
        values.reverse();
    }
    call.reply.array(values.len());
    values.into_iter().for_each(|value| call.reply.optional_bulk(value));
    Ok(())
}
