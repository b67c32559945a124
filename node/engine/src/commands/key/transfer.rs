//! Deleting, renaming, moving and copying keys.

use crate::{Call, Db, Error, Outcome};

const SAME_KEY: Error = Error::fixed("ERR source and destination objects are the same");

/// DEL key..., and UNLINK: both leave large values to be freed in the background.
pub fn del(call: &mut Call) -> Outcome {
    let mut deleted = 0;
    let delete = |db: &mut Db, key: &&[u8]| deleted += usize::from(db.delete(key));
    call.db.for_each_prefetched(call.args.rest(), |key| key, delete);
    call.reply.count(deleted);
    Ok(())
}

/// RENAME key newkey
pub fn rename(call: &mut Call) -> Outcome {
    rename_if(call, |_, _| true)?;
    call.reply.ok();
    Ok(())
}

/// RENAMENX key newkey
pub fn renamenx(call: &mut Call) -> Outcome {
    let renamed = rename_if(call, |db, to| db.peek(to).is_none())?;
    call.reply.flag(renamed);
    Ok(())
}

fn rename_if(call: &mut Call, allows: fn(&Db, &[u8]) -> bool) -> Result<bool, Error> {
    let (from, to) = (call.args.key()?, call.args.key()?);
    call.db.peek(from).ok_or(Error::NO_SUCH_KEY)?;
    let renaming = from != to && allows(call.db, to);
    if renaming {
        call.db.transfer(from, call.db.selected(), to, ["rename_from", "rename_to"]);
    }
    Ok(renaming)
}

/// MOVE key db
pub fn move_key(call: &mut Call) -> Outcome {
    let (key, database) = (call.args.key()?, call.args.integer()?);
    let database = call.db.database_number(database)?;
    if database == call.db.selected() {
        return Err(SAME_KEY);
    }
    let moving =
        call.db.peek(key).is_some() && call.db.within(database, |db| db.peek(key).is_none());
    if moving {
        call.db.transfer(key, database, key, ["move_from", "move_to"]);
    }
    call.reply.flag(moving);
    Ok(())
}

/// COPY source destination [DB db] [REPLACE]
pub fn copy(call: &mut Call) -> Outcome {
    let (from, to) = (call.args.key()?, call.args.key()?);
    let (mut database, mut replace) = (call.db.selected(), false);
    while let Some(word) = call.args.keyword() {
        match &*word {
            b"REPLACE" => replace = true,
            b"DB" => database = call.db.database_number(call.args.integer()?)?,
            _ => return Err(Error::SYNTAX),
        }
    }
    if database == call.db.selected() && from == to {
        return Err(SAME_KEY);
    }
    let copying = call.db.peek(from).is_some()
        && (replace || call.db.within(database, |db| db.peek(to).is_none()));
    if copying {
        call.db.copy(from, database, to);
    }
    call.reply.flag(copying);
    Ok(())
}
