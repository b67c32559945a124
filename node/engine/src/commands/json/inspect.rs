//! Types, lengths, names and sizes.

use super::format::Allowance;
use super::target::{
    NO_ARRAY, NO_KEY, NO_PATH, NOT_A_STRING, find, is_legacy, optional_path, read, reply_with_each,
};
use crate::value::Json;
use crate::value::json::path::{Budget, Matches, Path};
use crate::value::json::{Item, Number, Shape, text};
use crate::{Call, Error, Outcome};

const NO_OBJECT: Error = Error::fixed("ERR Path does not exist or not an object");

/// The errors of a command that tells a length. Where one is `None`, the reply is null.
struct Complaints {
    /// For a JSONPath.
    no_key: Error,
    /// These two are for a legacy path.
    no_match: Option<Error>,
    wrong_type: Error,
}

/// `None` for a missing key. To a lenient command, a malformed legacy path matches nothing.
fn matches<'a>(
    json: Option<&'a Json>,
    path: &str,
    is_lenient: bool,
) -> Result<Option<Matches<'a>>, Error> {
    match json.map(|json| find(json, path, &mut Budget::default())).transpose() {
        Err(_) if is_lenient && is_legacy(path) && Path::parse(path).is_err() => Ok(None),
        found => found,
    }
}

/// JSON.ARRLEN key [path]
pub fn arrlen(call: &mut Call) -> Outcome {
    let complaints = Complaints { no_key: NO_KEY, no_match: Some(NO_PATH), wrong_type: NO_ARRAY };
    lengths(call, complaints, |item| item.is_array().then(|| item.count()))
}

/// JSON.OBJLEN key [path]
pub fn objlen(call: &mut Call) -> Outcome {
    let wrong_type = "WRONGTYPE wrong type of path value - expected object".into();
    let complaints = Complaints { no_key: NO_OBJECT, no_match: None, wrong_type };
    lengths(call, complaints, |item| item.is_object().then(|| item.count()))
}

/// JSON.STRLEN key [path]
pub fn strlen(call: &mut Call) -> Outcome {
    let complaints =
        Complaints { no_key: NO_KEY, no_match: Some(NO_PATH), wrong_type: NOT_A_STRING };
    lengths(call, complaints, |item| match item.shape() {
        Shape::String(text) => Some(text.len()),
        _ => None,
    })
}

fn lengths(call: &mut Call, complaints: Complaints, len: fn(Item) -> Option<usize>) -> Outcome {
    let (key, path) = (call.args.key()?, optional_path(&mut call.args)?);
    let json = read(call.db, key)?;
    let matches = matches(json.as_deref(), path, complaints.no_match.is_none())?;
    match (matches.as_deref(), is_legacy(path)) {
        (None, false) => return Err(complaints.no_key),
        (None, true) => call.reply.null(),
        (Some(matches), false) => {
            reply_with_each(call.reply, matches.iter().copied().map(len), |it, len| it.count(len));
        }
        (Some([]), true) => complaints.no_match.map_or(Ok(()), Err).map(|()| call.reply.null())?,
        (Some([first, ..]), true) => call.reply.count(len(*first).ok_or(complaints.wrong_type)?),
    }
    Ok(())
}

/// JSON.OBJKEYS key [path]
pub fn objkeys(call: &mut Call) -> Outcome {
    let (key, path) = (call.args.key()?, optional_path(&mut call.args)?);
    let json = read(call.db, key)?;
    let matches = matches(json.as_deref(), path, true)?;
    match (matches.as_deref(), is_legacy(path)) {
        (None, false) => return Err(NO_KEY),
        (None | Some([]), true) => call.reply.null(),
        (Some([first, ..]), true) if !first.is_object() => return Err(NO_OBJECT),
        (Some(_), true) => {}
        (Some(matches), false) => call.reply.array(matches.len()),
    }
    let mut allowance = Allowance::new();
    for item in matches.unwrap_or_default() {
        if !item.is_object() {
            call.reply.null();
            continue;
        }
        call.reply.array(item.count());
        for (name, _) in item.children() {
            allowance.spend(name.text().len() + "\"\":0".len())?;
            call.reply.bulk(name.text());
        }
    }
    Ok(())
}

/// JSON.TYPE key [path]
pub fn type_of(call: &mut Call) -> Outcome {
    let (key, path) = (call.args.key()?, optional_path(&mut call.args)?);
    let json = read(call.db, key)?;
    let matches = matches(json.as_deref(), path, true)?;
    if call.reply.is_resp3() {
        call.reply.array(1);
    }
    match matches {
        Some(matches) if !is_legacy(path) => call.reply.bulks(matches.into_iter().map(type_name)),
        _ => call.reply.optional_bulk(matches.and_then(|it| it.first().copied()).map(type_name)),
    }
    Ok(())
}

fn type_name(item: Item) -> &'static str {
    match item.shape() {
        Shape::Null => "null",
        Shape::Boolean(_) => "boolean",
        Shape::Number(Number::Float(_)) => "number",
        Shape::Number(_) => "integer",
        Shape::String(_) => "string",
        Shape::Array => "array",
        Shape::Object => "object",
    }
}

/// JSON.DEBUG MEMORY key [path]
pub fn memory(call: &mut Call) -> Outcome {
    call.args.accept("MEMORY");
    let (key, path) = (call.args.key()?, optional_path(&mut call.args)?);
    let (json, budget) = (read(call.db, key)?, &mut Budget::default());
    let matches = json.as_ref().map(|json| find(json, path, budget)).transpose()?;
    match (matches.as_deref(), is_legacy(path)) {
        (None, true) => call.reply.count(0),
        (Some([]), true) => return Err(NO_PATH),
        (_, true) => {}
        (matches, false) => call.reply.array(matches.map_or(0, <[_]>::len)),
    }
    for item in matches.unwrap_or_default() {
        budget.spend_on_bytes(text::len(item))?;
        call.reply.count(item.memory_usage());
    }
    Ok(())
}
