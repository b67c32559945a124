//! Acknowledging and deleting entries.

use super::{exact_id, references_named};
use crate::value::Stream;
use crate::value::stream::{References, StreamId};
use crate::{Args, Call, Error, Outcome};

/// What `XDELEX` and `XACKDEL` report for each id.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    NotFound = -1,
    Deleted = 1,
    StillNeeded = 2,
}

fn ids(texts: &[&[u8]]) -> Result<Vec<StreamId>, Error> {
    texts.iter().map(|text| exact_id(text)).collect()
}

/// XACK key group id...
pub fn xack(call: &mut Call) -> Outcome {
    let (key, name, mut count) = (call.args.key()?, call.args.bytes()?, 0);
    let stream = call.db.write::<Stream>(key, "")?;
    if let Some(mut stream) = stream.filter(|stream| stream.group(name).is_some()) {
        let ids = ids(call.args.rest())?;
        if let Some(group) = stream.group_mut(name) {
            count = ids.into_iter().filter(|&id| group.acknowledge(id)).count();
        }
        stream.changed_if(count > 0);
    }
    call.reply.count(count);
    Ok(())
}

/// XDEL key id...
pub fn xdel(call: &mut Call) -> Outcome {
    let mut count = 0;
    if let Some(mut stream) = call.db.write::<Stream>(call.args.key()?, "xdel")? {
        count = ids(call.args.rest())?.into_iter().filter(|&id| stream.delete(id)).count();
        stream.changed_if(count > 0);
    }
    call.reply.count(count);
    Ok(())
}

/// XDELEX key [KEEPREF | DELREF | ACKED] IDS numids id...
pub fn xdelex(call: &mut Call) -> Outcome {
    let key = call.args.key()?;
    delete_each(call, key, None)
}

/// XACKDEL key group [KEEPREF | DELREF | ACKED] IDS numids id...
pub fn xackdel(call: &mut Call) -> Outcome {
    let (key, group) = (call.args.key()?, call.args.bytes()?);
    delete_each(call, key, Some(group))
}

/// Deletes entries; with a `group`, only those that it now acknowledges.
fn delete_each(call: &mut Call, key: &[u8], group: Option<&[u8]>) -> Outcome {
    let stream = call.db.write::<Stream>(key, "")?;
    let (references, texts) = options(&mut call.args)?;
    call.reply.array(texts.len());
    let stream = stream.filter(|stream| group.is_none_or(|name| stream.group(name).is_some()));
    let Some(mut stream) = stream else {
        texts.iter().for_each(|_| call.reply.integer(Fate::NotFound as i64));
        return Ok(());
    };
    let pending =
        |stream: &Stream| stream.groups().map(|(_, group)| group.pending().len()).sum::<usize>();
    let before = (stream.len(), pending(&stream));
    for id in ids(texts)? {
        let acknowledged = group.and_then(|name| Some(stream.group_mut(name)?.acknowledge(id)));
        let fate = match acknowledged {
            Some(false) => Fate::NotFound,
            _ if !stream.apply_references(id, references) => Fate::StillNeeded,
            _ if stream.delete(id) || acknowledged.is_some() => Fate::Deleted,
            _ => Fate::NotFound,
        };
        call.reply.integer(fate as i64);
    }
    let after = (stream.len(), pending(&stream));
    stream.set_event(if after.0 < before.0 { "xdel" } else { "" });
    stream.changed_if(after != before);
    Ok(())
}

fn options<'a>(args: &mut Args<'a>) -> Result<(References, &'a [&'a [u8]]), Error> {
    let (mut references, mut ids) = (None, None);
    while let Some(word) = args.keyword() {
        match references_named(&word) {
            Some(named) if references.is_none() => references = Some(named),
            None if &*word == b"IDS" && !args.is_empty() => {
                let count = args.at_least(1, "ERR Number of IDs must be a positive integer")?;
                let mismatch = "ERR The `numids` parameter must match the number of arguments";
                ids = Some(args.take(count).or(Err(mismatch))?);
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    Ok((references.unwrap_or(References::Keep), ids.ok_or("ERR IDS option is required")?))
}
