//! `XGROUP`.

use super::{exact_id, id_or_end, no_group};
use crate::db::Mut;
use crate::value::Stream;
use crate::value::stream::{Group, StreamId};
use crate::{Args, Call, Db, Error, Outcome};

const NO_KEY: Error = Error::fixed(
    "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to \
     use the MKSTREAM option to create an empty stream automatically.",
);

/// The key and the group's name, which follow every subcommand.
fn names<'a>(args: &mut Args<'a>) -> Result<(&'a [u8], &'a [u8]), Error> {
    args.bytes()?;
    Ok((args.key()?, args.bytes()?))
}

/// Opens a stream that has the group.
fn open<'a>(
    db: &'a mut Db,
    key: &'a [u8],
    name: &[u8],
    event: &'static str,
) -> Result<Mut<'a, Stream>, Error> {
    let stream = db.write::<Stream>(key, event)?.ok_or(NO_KEY)?;
    stream.group(name).ok_or_else(|| no_group(key, name))?;
    Ok(stream)
}

/// `ENTRIESREAD`'s number, and whether `MKSTREAM` is given.
fn options(args: &mut Args, may_create: bool) -> Result<(Option<u64>, bool), Error> {
    let (mut entries_read, mut create) = (None, false);
    let excess = args.len() > 2 + usize::from(may_create);
    while let Some(word) = args.keyword() {
        match (&*word, args.len()) {
            (b"MKSTREAM", _) if may_create => create = true,
            (b"ENTRIESREAD", 1..) => match args.integer()? {
                ..-1 => return Err("ERR value for ENTRIESREAD must be positive or -1".into()),
                count => entries_read = count.try_into().ok(),
            },
            _ => return Err(args.subcommand_syntax_error()),
        }
    }
    if excess { Err(args.subcommand_syntax_error()) } else { Ok((entries_read, create)) }
}

/// XGROUP CREATE key group <id | $> [MKSTREAM] [ENTRIESREAD count]
pub fn create(call: &mut Call) -> Outcome {
    let ((key, name), id) = (names(&mut call.args)?, call.args.bytes()?);
    let (entries_read, create) = options(&mut call.args, true)?;
    let mut stream = call.db.write_or_create::<Stream>(key, "xgroup-create")?;
    if !create && !stream.existed() {
        return Err(NO_KEY);
    }
    let id = if id == b"$" { stream.last_id } else { exact_id(id)? };
    if stream.group(name).is_some() {
        return Err("BUSYGROUP Consumer Group name already exists".into());
    }
    let group = Group::new(id, entries_read.map(|read| read.min(stream.entries_added)));
    stream.add_group(name, group);
    call.reply.ok();
    Ok(())
}

/// XGROUP SETID key group <id | $> [ENTRIESREAD count]
pub fn set_id(call: &mut Call) -> Outcome {
    let ((key, name), id) = (names(&mut call.args)?, call.args.bytes()?);
    let (entries_read, _) = options(&mut call.args, false)?;
    let is_replayed = call.db.is_replaying();
    let mut stream = open(call.db, key, name, "xgroup-setid")?;
    let id: StreamId = if id == b"$" { stream.last_id } else { id_or_end(id, 0)? };
    let most = if is_replayed { u64::MAX } else { stream.entries_added };
    let entries_read = entries_read.map(|read| read.min(most));
    if let Some(group) = stream.group_mut(name) {
        (group.last_delivered, group.entries_read) = (id, entries_read);
    }
    call.reply.ok();
    Ok(())
}

/// XGROUP DESTROY key group
pub fn destroy(call: &mut Call) -> Outcome {
    let (key, name) = names(&mut call.args)?;
    let mut stream = call.db.write::<Stream>(key, "xgroup-destroy")?.ok_or(NO_KEY)?;
    call.reply.flag(stream.group(name).is_some() && stream.remove_group(name));
    Ok(())
}

/// XGROUP CREATECONSUMER key group consumer
pub fn create_consumer(call: &mut Call) -> Outcome {
    let ((key, name), consumer, now) = (names(&mut call.args)?, call.args.bytes()?, call.db.now);
    let mut stream = open(call.db, key, name, "xgroup-createconsumer")?;
    let created = stream.group_mut(name).is_some_and(|group| group.add_consumer(consumer, now));
    stream.changed_if(created);
    call.reply.flag(created);
    Ok(())
}

/// XGROUP DELCONSUMER key group consumer
pub fn delete_consumer(call: &mut Call) -> Outcome {
    let ((key, name), consumer) = (names(&mut call.args)?, call.args.bytes()?);
    let mut stream = open(call.db, key, name, "xgroup-delconsumer")?;
    let pending = stream.group_mut(name).and_then(|group| group.remove_consumer(consumer));
    stream.changed_if(pending.is_some());
    call.reply.count(pending.unwrap_or(0));
    Ok(())
}
