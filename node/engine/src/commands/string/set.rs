//! Writing whole strings.

use slotwise_wire::number::Digits;

use super::compare::Comparison;
use super::options::ExpiryOption;
use crate::commands::TimeFormat;
use crate::db::{EventClass, Ttl};
use crate::{Call, Db, Error, Outcome};

#[derive(Clone, Copy, PartialEq)]
enum Condition<'a> {
    Absent,
    Present,
    Compare(Comparison, &'a [u8]),
}

impl Condition<'_> {
    /// Takes the place of `earlier`, which may only be a condition of the same kind.
    fn after(self, earlier: Option<Self>) -> Result<Option<Self>, Error> {
        match (earlier, self) {
            (Some(Condition::Compare(a, _)), Condition::Compare(b, _)) if a == b => Ok(Some(self)),
            (Some(earlier), _) if earlier != self => Err(Error::SYNTAX),
            _ => Ok(Some(self)),
        }
    }

    fn holds(self, db: &Db, key: &[u8]) -> Result<bool, Error> {
        match (self, db.peek(key)) {
            (Condition::Absent, found) => Ok(found.is_none()),
            (Condition::Present, found) => Ok(found.is_some()),
            (Condition::Compare(comparison, _), None) => Ok(!comparison.wants_equal),
            (Condition::Compare(comparison, operand), Some(stored)) => {
                comparison.holds(&stored.string()?, operand)
            }
        }
    }
}

/// SET key value [NX | XX | IFEQ value | ...] [GET] [EX seconds | ... | KEEPTTL]
pub fn set(call: &mut Call) -> Outcome {
    let (key, value) = (call.args.key()?, call.args.bytes()?);
    if call.args.is_empty() {
        call.db.set_string(key, value, Ttl::Clear, "set");
        call.reply.ok();
        return Ok(());
    }
    let (mut condition, mut get, mut expiry) = (None, false, ExpiryOption::default());
    while let Some(word) = call.args.keyword() {
        match (&*word, Comparison::of_option(&word)) {
            (b"NX", _) => condition = Condition::Absent.after(condition)?,
            (b"XX", _) => condition = Condition::Present.after(condition)?,
            (_, Some(test)) => {
                condition = Condition::Compare(test, call.args.bytes()?).after(condition)?
            }
            (b"GET", _) => get = true,
            (b"KEEPTTL", _) => expiry.accept_word(Ttl::Keep)?,
            (word, _) => expiry.accept(word, &mut call.args)?,
        }
    }
    let ttl = expiry.resolve(call, Ttl::Clear)?;
    if get {
        call.reply.optional_bulk(call.db.string(key)?);
    }
    let allowed = condition.map_or(Ok(true), |condition| condition.holds(call.db, key))?;
    if allowed {
        write(call, key, value, ttl, "set");
    }
    match (get, allowed) {
        (true, _) => {}
        (false, true) => call.reply.ok(),
        (false, false) => call.reply.null(),
    }
    Ok(())
}

/// Writes a string, and replicates that as a SET without conditions or relative times.
pub(super) fn write(call: &mut Call, key: &[u8], value: &[u8], ttl: Ttl, event: &'static str) {
    if matches!(ttl, Ttl::At(deadline) if call.db.is_past(deadline)) {
        call.delete_key(key);
        return;
    }
    call.db.set_string(key, value, ttl, event);
    match ttl {
        Ttl::Clear => call.effects.emit(&[b"SET", key, value]),
        Ttl::Keep => call.effects.emit(&[b"SET", key, value, b"KEEPTTL"]),
        Ttl::At(deadline) => {
            call.db.notify(EventClass::GENERIC, "expire", key);
            call.effects.emit(&[b"SET", key, value, b"PXAT", &Digits::of_i64(deadline)]);
        }
    }
}

/// SETEX key seconds value, and PSETEX
pub fn setex(call: &mut Call, format: TimeFormat) -> Outcome {
    let (key, time, value) = (call.args.key()?, call.args.bytes()?, call.args.bytes()?);
    let ttl = ExpiryOption::Time(format, time).resolve(call, Ttl::Clear)?;
    write(call, key, value, ttl, "set");
    call.reply.ok();
    Ok(())
}

/// GETSET key value
pub fn getset(call: &mut Call) -> Outcome {
    let (key, value) = (call.args.key()?, call.args.bytes()?);
    call.reply.optional_bulk(call.db.string(key)?);
    write(call, key, value, Ttl::Clear, "set");
    Ok(())
}

/// MSET <key value>...
pub fn mset(call: &mut Call) -> Outcome {
    let pairs = call.args.pairs().ok_or_else(|| Error::arity(call.spec.name))?;
    write_all(call.db, pairs);
    call.reply.ok();
    Ok(())
}

/// MSETNX <key value>..., and SETNX
pub fn msetnx(call: &mut Call) -> Outcome {
    let pairs = call.args.pairs().ok_or_else(|| Error::arity(call.spec.name))?;
    let all_new = pairs.iter().all(|[key, _]| call.db.peek(key).is_none());
    if all_new {
        write_all(call.db, pairs);
    }
    call.reply.flag(all_new);
    Ok(())
}

fn write_all(db: &mut Db, pairs: &[[&[u8]; 2]]) {
    let write =
        |db: &mut Db, [key, value]: &[&[u8]; 2]| db.set_string(key, value, Ttl::Clear, "set");
    db.for_each_prefetched(pairs, |[key, _]| key, write);
}

/// MSETEX numkeys <key value>... [NX | XX] [EX seconds | ... | KEEPTTL]
pub fn msetex(call: &mut Call) -> Outcome {
    let count: i32 = call.args.at_least(1, "ERR invalid numkeys value")?;
    let pairs =
        call.args.take(count as usize * 2).or(Err("ERR wrong number of key-value pairs"))?;
    let (pairs, _) = pairs.as_chunks();
    let (mut condition, mut expiry) = (None, ExpiryOption::default());
    while let Some(word) = call.args.keyword() {
        match &*word {
            b"NX" => condition = Condition::Absent.after(condition)?,
            b"XX" => condition = Condition::Present.after(condition)?,
            b"KEEPTTL" => expiry.accept_word(Ttl::Keep)?,
            word => expiry.accept(word, &mut call.args)?,
        }
    }
    let ttl = expiry.resolve(call, Ttl::Clear)?;
    let allows = |key| condition.is_none_or(|condition| condition.holds(call.db, key) == Ok(true));
    let allowed = pairs.iter().all(|&[key, _]| allows(key));
    if allowed {
        pairs.iter().for_each(|[key, value]| write(call, key, value, ttl, "set"));
    }
    call.reply.flag(allowed);
    Ok(())
}
