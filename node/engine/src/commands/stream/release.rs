//! `XNACK`: giving pending entries back, for any consumer to claim at once.

use super::{MAX_DELIVERIES, exact_id, no_key_or_group};
use crate::value::Stream;
use crate::value::stream::StreamId;
use crate::{Args, Call, Error, Outcome};

struct Release {
    ids: Vec<StreamId>,
    /// Gives an entry's new count of deliveries from its old one.
    recount: fn(u64) -> u64,
    deliveries: Option<u64>,
    /// Also release entries that are not pending.
    force: bool,
}

impl Release {
    fn parse(args: &mut Args) -> Result<Release, Error> {
        let recount: fn(u64) -> u64 = match args.keyword().as_deref() {
            Some(b"SILENT") => |count| count.saturating_sub(1),
            Some(b"FAIL") => |count| count,
            Some(b"FATAL") => |_| MAX_DELIVERIES,
            _ => return Err("ERR mode must be SILENT, FAIL, or FATAL".into()),
        };
        let (mut ids, mut deliveries, mut force) = (None, None, false);
        while let Some(word) = args.keyword() {
            match (&*word, args.len()) {
                (b"IDS", 1..) => {
                    let count = args.at_least(1, "ERR numids must be a positive integer")?;
                    ids = Some(args.take(count).or(Err("ERR number of IDs doesn't match numids"))?);
                }
                (b"RETRYCOUNT", 1..) => {
                    let count = args.integer()?.try_into();
                    deliveries = Some(count.or(Err("ERR Invalid RETRYCOUNT value, must be >= 0"))?);
                }
                (b"FORCE", _) => force = true,
                _ => return Err(format!("ERR Unrecognized XNACK option '{word}'").into()),
            }
        }
        let ids = ids.ok_or("ERR syntax error, expected IDS keyword")?;
        let ids = ids.iter().map(|text| exact_id(text)).collect::<Result<_, _>>()?;
        Ok(Release { ids, recount, deliveries, force })
    }
}

/// XNACK key group <SILENT | FAIL | FATAL> IDS numids id... [RETRYCOUNT count] [FORCE]
pub fn xnack(call: &mut Call) -> Outcome {
    let (key, name) = (call.args.key()?, call.args.bytes()?);
    let stream = call.db.write::<Stream>(key, "")?.filter(|stream| stream.group(name).is_some());
    let mut stream = stream.ok_or_else(|| no_key_or_group(key, name))?;
    let (release, mut count) = (Release::parse(&mut call.args)?, 0);
    for id in release.ids {
        let before = match stream.group(name).and_then(|group| group.pending().get(&id)) {
            Some(pending) => pending.deliveries,
            None if release.force && stream.get(id).is_some() => 0,
            None => continue,
        };
        stream.give_back(name, id, release.deliveries.unwrap_or((release.recount)(before)));
        count += 1;
    }
    call.reply.count(count);
    Ok(())
}
