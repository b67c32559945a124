//! Setting, appending and deleting elements.

use smallvec::SmallVec;

use super::{Span, index, position, reply_index};
use crate::value::Array;
use crate::{Call, Error, Outcome};

/// ARSET key index value...
pub fn arset(call: &mut Call) -> Outcome {
    let (key, first, values) = (call.args.key()?, index(call.args.bytes()?)?, call.args.rest());
    let end = first.checked_add(values.len() as u64).ok_or("ERR array index overflow")?;
    let mut array = call.db.write_or_create::<Array>(key, "arset")?;
    call.reply.count((first..end).zip(values).filter(|&(at, value)| array.set(at, value)).count());
    Ok(())
}

/// ARMSET key <index value>...
pub fn armset(call: &mut Call) -> Outcome {
    let key = call.args.key()?;
    let pairs = call.args.pairs().ok_or_else(|| Error::arity(call.spec.name))?;
    let pairs = pairs.iter().map(|&[at, value]| Ok((index(at)?, value)));
    let pairs: SmallVec<[_; 8]> = pairs.collect::<Result<_, Error>>()?;
    let mut array = call.db.write_or_create::<Array>(key, "armset")?;
    call.reply.count(pairs.into_iter().filter(|&(at, value)| array.set(at, value)).count());
    Ok(())
}

/// ARINSERT key value...
pub fn arinsert(call: &mut Call) -> Outcome {
    let mut array = call.db.write_or_create::<Array>(call.args.key()?, "arinsert")?;
    let (first, values) = (array.cursor, call.args.rest());
    let end = first.checked_add(values.len() as u64).ok_or("ERR insert index overflow")?;
    for (index, value) in (first..end).zip(values) {
        array.set(index, value);
    }
    array.cursor = end;
    reply_index(call.reply, array.newest());
    Ok(())
}

/// ARRING key size value...
pub fn arring(call: &mut Call) -> Outcome {
    let key = call.args.key()?;
    let size = match call.args.integer().or(Err("ERR invalid size"))? {
        ..=0 => return Err("ERR size must be positive".into()),
        size => size as u64,
    };
    let mut array = call.db.write_or_create::<Array>(key, "arring")?;
    array.fit_ring(size);
    for value in call.args.rest() {
        let index = array.cursor % size;
        array.set(index, value);
        array.cursor = index + 1;
    }
    reply_index(call.reply, array.newest());
    Ok(())
}

/// ARSEEK key index
pub fn arseek(call: &mut Call) -> Outcome {
    let (key, cursor) = (call.args.key()?, position(call.args.bytes()?)?);
    let array = call.db.write::<Array>(key, "arseek")?;
    call.reply.flag(array.is_some());
    if let Some(mut array) = array {
        array.cursor = cursor;
    }
    Ok(())
}

/// ARDEL key index...
pub fn ardel(call: &mut Call) -> Outcome {
    let key = call.args.key()?;
    let spans = call.args.rest().iter().map(|at| index(at).map(|at| Span { start: at, end: at }));
    delete(call, key, spans)
}

/// ARDELRANGE key <start end>...
pub fn ardelrange(call: &mut Call) -> Outcome {
    let key = call.args.key()?;
    let pairs = call.args.pairs().ok_or_else(|| Error::arity(call.spec.name))?;
    let spans =
        pairs.iter().map(|[start, end]| Ok(Span { start: index(start)?, end: index(end)? }));
    delete(call, key, spans)
}

fn delete(
    call: &mut Call,
    key: &[u8],
    spans: impl Iterator<Item = Result<Span, Error>>,
) -> Outcome {
    let spans: SmallVec<[_; 8]> = spans.collect::<Result<_, _>>()?;
    let mut array = call.db.write_or_create::<Array>(key, call.spec.name)?;
    let removed: usize = spans.iter().map(|span| array.remove(span.low(), span.high())).sum();
    array.changed_if(removed > 0);
    call.reply.count(removed);
    Ok(())
}
