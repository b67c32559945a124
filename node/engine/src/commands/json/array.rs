//! The commands on arrays.

use slotwise_wire::command::CommandId;
use slotwise_wire::number::{Digits, parse_i64};
use smallvec::SmallVec;

use super::format::{Format, NEEDS_RESP3};
use super::target::{
    NO_ARRAY, NO_KEY, NO_PATH, find, integer, is_legacy, no_more_arguments, operand, optional_path,
    read, reply_with_each, update, utf8, value, write,
};
use crate::value::Json;
use crate::value::json::path::{Budget, are_equal};
use crate::value::json::text::Layout;
use crate::value::json::{Item, Parsed};
use crate::{Call, Error, Outcome};

/// JSON.ARRAPPEND key path value...
pub fn arrappend(call: &mut Call) -> Outcome {
    let (key, path) = (call.args.key()?, utf8(call.args.bytes()?)?);
    if call.args.is_empty() {
        return Err(Error::arity(call.spec.name));
    }
    insert(call, (key, path), "json.arrappend", Some)
}

/// JSON.ARRINSERT key path index value...
pub fn arrinsert(call: &mut Call) -> Outcome {
    let (key, path) = (call.args.key()?, utf8(call.args.bytes()?)?);
    let index = integer(call.args.bytes()?)?;
    insert(call, (key, path), "json.arrinsert", |len| {
        let position = if index < 0 { index + len as i64 } else { index };
        usize::try_from(position).ok().filter(|&position| position <= len)
    })
}

/// `position` gets an array's length.
fn insert(
    call: &mut Call,
    (key, path): (&[u8], &str),
    event: &'static str,
    position: impl Fn(usize) -> Option<usize>,
) -> Outcome {
    let values = call.args.rest().iter().map(|text| value(utf8(text)?));
    let values = values.collect::<Result<SmallVec<[Parsed; 2]>, _>>()?;
    let added: SmallVec<[Item; 2]> = values.iter().map(Parsed::item).collect();
    let mut json = write(call.db, key, event)?.ok_or(NO_KEY)?;
    let lengths = update(&mut json, path, &added, |json, array| {
        let Some(len) = length(json, array) else { return Ok(None) };
        json.insert(array, position(len).ok_or("ERR index out of bounds")?, &values)?;
        Ok(Some(len + values.len()))
    })?;
    let single = if call.spec.id == CommandId::JsonArrappend {
        lengths.last()
    } else {
        lengths.outermost(&json)
    };
    lengths.reply(call.reply, path, single.ok_or(NO_ARRAY))
}

fn length(json: &Json, location: &[u32]) -> Option<usize> {
    Some(json.at(location)).filter(|item| item.is_array()).map(Item::count)
}

/// A negative index counts from the end, and stops at the start.
fn from_start(index: i64, len: usize) -> usize {
    (if index < 0 { (index + len as i64).max(0) } else { index }) as usize
}

/// JSON.ARRPOP key [FORMAT format] [path [index]]
pub fn arrpop(call: &mut Call) -> Outcome {
    let (key, mut format) = (call.args.key()?, Format::Strings);
    let has_format = call.args.len() > 1 && call.args.accept("FORMAT");
    if has_format {
        format = Format::parse(utf8(call.args.bytes()?)?.as_bytes(), Format::Strings)?;
        if !call.reply.is_resp3() && !call.db.is_replaying() {
            return Err(NEEDS_RESP3);
        }
    }
    let path = optional_path(&mut call.args)?;
    let index = call.args.optional().and_then(parse_i64).unwrap_or(-1);
    if is_legacy(path) && format != Format::Strings {
        return Err("Legacy paths are supported only with FORMAT STRINGS".into());
    }
    let mut json = write(call.db, key, "json.arrpop")?.ok_or(NO_KEY)?;
    let popped = update(&mut json, path, &[], |json, array| {
        Ok(match length(json, array) {
            None => None,
            // For a legacy path, an empty array is not an error.
            Some(0) => is_legacy(path).then_some(None),
            Some(len) => {
                let position = from_start(index, len).min(len - 1);
                let element = Json::from(json.at(array).child(position).1);
                json.remove_elements(array, position..position + 1);
                Some(Some(element))
            }
        })
    })?;
    if has_format && popped.last().is_some() {
        // Replicas speak RESP2, in which RedisJSON would refuse the format.
        call.effects.emit(&[b"JSON.ARRPOP", key, path.as_bytes(), &Digits::of_i64(index)]);
    }
    // Without a layout, no element's text is too long.
    let write = |reply: &mut _, it: &Json| _ = format.write(reply, it.root(), Layout::default());
    if !is_legacy(path) {
        reply_with_each(call.reply, popped.iter().map(|it| it?.as_ref()), write);
    } else if let Some(element) = popped.outermost(&json).ok_or(NO_ARRAY)? {
        write(call.reply, element);
    } else {
        call.reply.null();
    }
    Ok(())
}

/// JSON.ARRTRIM key path start stop
pub fn arrtrim(call: &mut Call) -> Outcome {
    let (key, path) = (call.args.key()?, utf8(call.args.bytes()?)?);
    let (start, stop) = (integer(call.args.bytes()?)?, integer(call.args.bytes()?)?);
    let mut json = write(call.db, key, "json.arrtrim")?.ok_or(NO_KEY)?;
    let lengths = update(&mut json, path, &[], |json, array| {
        Ok(length(json, array).map(|len| {
            let end = (from_start(stop, len) + 1).min(len);
            let start = from_start(start, len).min(end);
            json.remove_elements(array, end..len);
            json.remove_elements(array, 0..start);
            end - start
        }))
    })?;
    lengths.reply(call.reply, path, lengths.outermost(&json).ok_or(NO_ARRAY))
}

/// JSON.ARRINDEX key path value [start [stop]]
pub fn arrindex(call: &mut Call) -> Outcome {
    let (key, path) = (call.args.key()?, utf8(call.args.bytes()?)?);
    let wanted = operand(utf8(call.args.bytes()?)?)?;
    let mut bound = || call.args.optional().map_or(Ok(0), integer);
    let (start, stop) = (bound()?, bound()?);
    no_more_arguments(call)?;
    let (json, budget) = (read(call.db, key)?.ok_or(NO_PATH)?, &mut Budget::default());
    let matches = find(&json, path, budget)?;
    let search = |array: Item| -> Result<Option<i64>, Error> {
        if !array.is_array() {
            return Ok(None);
        }
        let len = array.count();
        let start = from_start(start, len).min(len.saturating_sub(1));
        let end = if stop == 0 { len } else { from_start(stop, len) };
        for (position, (_, element)) in (start..end).zip(array.children_from(start)) {
            if are_equal(element, wanted.item(), budget)? {
                return Ok(Some(position as i64));
            }
        }
        Ok(Some(-1))
    };
    let positions = matches.into_iter().map(search).collect::<Result<Vec<_>, _>>()?;
    if is_legacy(path) {
        let not_an_array = "WRONGTYPE wrong type of path value - expected array";
        call.reply.integer(positions.first().ok_or(NO_PATH)?.ok_or(not_an_array)?);
    } else {
        reply_with_each(call.reply, positions.into_iter(), |reply, it| reply.integer(it));
    }
    Ok(())
}
