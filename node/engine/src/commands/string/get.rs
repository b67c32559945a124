//! Reading strings.

use super::options::ExpiryOption;
use crate::commands::key::apply_deadline;
use crate::db::Ttl;
use crate::{Call, Db, Outcome};

/// GET key
pub fn get(call: &mut Call) -> Outcome {
    call.reply.optional_bulk(call.db.string(call.args.key()?)?);
    Ok(())
}

/// MGET key...
pub fn mget(call: &mut Call) -> Outcome {
    let keys = call.args.rest();
    call.reply.array(keys.len());
    let read = |db: &mut Db, key: &&[u8]| call.reply.optional_bulk(db.string(key).unwrap_or(None));
    call.db.for_each_prefetched(keys, |key| key, read);
    Ok(())
}

/// STRLEN key
pub fn strlen(call: &mut Call) -> Outcome {
    call.reply.count(call.db.string(call.args.key()?)?.map_or(0, |string| string.len()));
    Ok(())
}

/// GETDEL key
pub fn getdel(call: &mut Call) -> Outcome {
    let key = call.args.key()?;
    call.reply.optional_bulk(call.db.string(key)?);
    call.delete_key(key);
    Ok(())
}

/// GETEX key [EX seconds | PX milliseconds | EXAT time | PXAT time | PERSIST]
pub fn getex(call: &mut Call) -> Outcome {
    let (key, mut expiry) = (call.args.key()?, ExpiryOption::default());
    while let Some(word) = call.args.keyword() {
        match &*word {
            b"PERSIST" => expiry.accept_word(Ttl::Clear)?,
            word => expiry.accept(word, &mut call.args)?,
        }
    }
    let Some(stored) = call.db.lookup(key) else {
        call.reply.null();
        return Ok(());
    };
    call.reply.bulk(stored.string()?);
    match expiry.resolve(call, Ttl::Keep)? {
        Ttl::At(deadline) => apply_deadline(call, key, deadline),
        Ttl::Clear if stored.deadline().is_some() => {
            call.db.set_deadline(key, None);
            call.effects.emit(&[b"PERSIST", key]);
        }
        Ttl::Clear | Ttl::Keep => {}
    }
    Ok(())
}
