//! Reading values.

use std::collections::HashSet;

use slotwise_wire::resp::Reply;
use smallvec::SmallVec;

use super::format::{self, Allowance, Format, NEEDS_RESP3};
use super::target::{NO_PATH, ROOT, find, is_legacy, optional_path, read, utf8};
use crate::value::Json;
use crate::value::json::path::{Budget, Path};
use crate::value::json::text::{Layout, Printer};
use crate::{Call, Error, Outcome};

/// JSON.GET key [INDENT indent] [NEWLINE newline] [SPACE space] [FORMAT format] [path...]
pub fn get(call: &mut Call) -> Outcome {
    let (key, mut paths) = (call.args.key()?, SmallVec::<[&str; 2]>::new());
    let (mut layout, mut format) = (Layout::default(), Format::String);
    while let Some(word) = call.args.keyword() {
        let mut value = || utf8(call.args.optional().ok_or_else(|| Error::arity(call.spec.name))?);
        match &*word {
            b"INDENT" => layout.indent = value()?.as_bytes(),
            b"NEWLINE" => layout.newline = value()?.as_bytes(),
            b"SPACE" => layout.space = value()?.as_bytes(),
            b"FORMAT" if !call.reply.is_resp3() => return Err(NEEDS_RESP3),
            b"FORMAT" => format = Format::parse(value()?.as_bytes(), Format::String)?,
            // RedisJSON 1 escaped all but ASCII unless it was told this.
            b"NOESCAPE" => {}
            _ => paths.push(utf8(word.original)?),
        }
    }
    if paths.is_empty() {
        paths.push(ROOT);
    }
    let Some(json) = read(call.db, key)? else {
        call.reply.null();
        return Ok(());
    };
    if format != Format::String {
        return expand(call.reply, &json, &paths, (format, layout));
    }
    let (printer, budget) = (&mut Printer::new(layout), &mut Budget::default());
    match paths[..] {
        [path] => print(printer, &json, &Path::parse(path)?, is_legacy(path), budget)?,
        _ => print_by_path(printer, &json, &paths, budget)?,
    }
    call.reply.bulk(printer.text());
    Ok(())
}

/// The first match, or else an array of all.
#[inline]
fn print(
    printer: &mut Printer,
    json: &Json,
    path: &Path,
    is_single: bool,
    budget: &mut Budget,
) -> Outcome {
    if is_single {
        return printer.value(path.first(json.root(), budget)?.ok_or(NO_PATH)?);
    }
    printer.open(false);
    for &item in &path.matches(json.root(), budget)? {
        printer.begin_child(None)?;
        printer.value(item)?;
    }
    printer.close(false)
}

/// An object with a member for each path. RedisJSON leaves out those that are malformed.
fn print_by_path(
    printer: &mut Printer,
    json: &Json,
    paths: &[&str],
    budget: &mut Budget,
) -> Outcome {
    let (is_single, mut seen) = (paths.iter().all(|path| is_legacy(path)), HashSet::new());
    printer.open(true);
    for text in paths.iter().filter(|text| seen.insert(*text)) {
        if let Ok(path) = Path::parse(text) {
            printer.begin_child(Some(text.as_bytes()))?;
            print(printer, json, &path, is_single, budget)?;
        }
    }
    printer.close(true)
}

/// An array of the matches of each path.
fn expand(reply: &mut Reply, json: &Json, paths: &[&str], how: (Format, Layout)) -> Outcome {
    let (budget, mut allowance) = (&mut Budget::default(), Allowance::new());
    reply.array(paths.len());
    for text in paths {
        let matches = Path::parse(text).ok().map(|path| path.matches(json.root(), budget));
        let matches = matches.transpose()?.unwrap_or_default();
        reply.array(matches.len());
        for item in matches {
            let before = reply.bytes.len();
            how.0.write(reply, item, how.1)?;
            allowance.spend(reply.bytes.len() - before)?;
        }
    }
    Ok(())
}

/// JSON.MGET key... path
pub fn mget(call: &mut Call) -> Outcome {
    let (keys, text) = (call.args.take(call.args.len() - 1)?, utf8(call.args.bytes()?)?);
    let path = Path::parse(text).ok();
    call.reply.array(keys.len());
    for key in keys {
        let (Ok(Some(json)), Some(path)) = (read(call.db, key), &path) else {
            call.reply.null();
            continue;
        };
        let printer = &mut Printer::new(Layout::default());
        match print(printer, &json, path, path.is_legacy(), &mut Budget::default()) {
            Err(error) if error == NO_PATH => call.reply.null(),
            outcome => outcome.map(|()| call.reply.bulk(printer.text()))?,
        }
    }
    Ok(())
}

/// JSON.RESP key [path]
pub fn resp(call: &mut Call) -> Outcome {
    let (key, path) = (call.args.key()?, optional_path(&mut call.args)?);
    let Some(json) = read(call.db, key)? else {
        call.reply.null();
        return Ok(());
    };
    let matches = find(&json, path, &mut Budget::default())?;
    Allowance::new().spend_on(&matches)?;
    match is_legacy(path) {
        true if matches.is_empty() => return Err(NO_PATH),
        true => {}
        false => call.reply.array(matches.len()),
    }
    matches.into_iter().for_each(|item| format::bracketed(call.reply, item));
    Ok(())
}
