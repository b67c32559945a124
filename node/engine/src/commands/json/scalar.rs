//! Changing numbers, booleans and strings.

use super::format;
use super::target::{
    NO_KEY, NOT_A_STRING, ROOT, is_legacy, operand, reply_with_each, update, utf8, write,
};
use crate::value::json::{Number, Parsed, Shape, text};
use crate::{Call, Error, Outcome};

type Operation = fn(Number, Number) -> Result<Number, Error>;

/// JSON.NUMINCRBY key path number, JSON.NUMMULTBY and JSON.NUMPOWBY
pub fn calculate(call: &mut Call, event: &'static str, operation: Operation) -> Outcome {
    let (key, path) = (call.args.key()?, utf8(call.args.bytes()?)?);
    // A bad operand is an error only if there is a number to apply it to.
    let operand = operand(utf8(call.args.bytes()?)?).and_then(|it| match it.item().shape() {
        Shape::Number(number) => Ok(number),
        _ => Err("bad input number".into()),
    });
    let mut json = write(call.db, key, event)?.ok_or(NO_KEY)?;
    let results = update(&mut json, path, &[], |json, location| {
        let Shape::Number(number) = json.at(location).shape() else { return Ok(None) };
        let result = operation(number, operand.clone()?)?;
        json.set(location, Shape::Number(result));
        Ok(Some(result))
    })?;
    if call.reply.is_resp3() {
        reply_with_each(call.reply, results.iter(), |reply, &it| format::number(reply, it));
        return Ok(());
    }
    let mut reply = Vec::with_capacity(32);
    if is_legacy(path) {
        let complaint = "ERR Path does not exist or does not contains a number";
        text::write_number(&mut reply, *results.last().ok_or(complaint)?);
    } else {
        reply.push(b'[');
        for (position, result) in results.iter().enumerate() {
            reply.extend((position > 0).then_some(b','));
            match result {
                Some(&number) => text::write_number(&mut reply, number),
                None => reply.extend(b"null"),
            }
        }
        reply.push(b']');
    }
    call.reply.bulk(reply);
    Ok(())
}

/// JSON.TOGGLE key path
pub fn toggle(call: &mut Call) -> Outcome {
    let (key, path) = (call.args.key()?, utf8(call.args.bytes()?)?);
    let mut json = write(call.db, key, "json.toggle")?.ok_or(NO_KEY)?;
    let results = update(&mut json, path, &[], |json, location| {
        let Shape::Boolean(old) = json.at(location).shape() else { return Ok(None) };
        json.set(location, Shape::Boolean(!old));
        Ok(Some(!old))
    })?;
    if is_legacy(path) {
        let new = results.last().ok_or("ERR Path does not exist or not a bool")?;
        call.reply.bulk(new.to_string());
    } else {
        reply_with_each(call.reply, results.iter(), |reply, &new| reply.flag(new));
    }
    Ok(())
}

/// JSON.STRAPPEND key [path] value
pub fn strappend(call: &mut Call) -> Outcome {
    let key = call.args.key()?;
    let path = if call.args.len() > 1 { utf8(call.args.bytes()?)? } else { ROOT };
    // A bad operand is an error only if there is a string to append it to.
    let operand = operand(utf8(call.args.bytes()?)?);
    let added = operand.as_ref().map(Parsed::item);
    let mut json = write(call.db, key, "json.strappend")?.ok_or(NO_KEY)?;
    let lengths = update(&mut json, path, added.ok().as_slice(), |json, location| {
        let Shape::String(old) = json.at(location).shape() else { return Ok(None) };
        let Shape::String(more) = added.map_err(Error::clone)?.shape() else {
            return Err(NOT_A_STRING);
        };
        let len = old.len() + more.len();
        json.append_text(location, more);
        Ok(Some(len))
    })?;
    lengths.reply(
        call.reply,
        path,
        lengths.last().ok_or("ERR Path does not exist or not a string".into()),
    )
}
