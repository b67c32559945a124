//! Deadlines of fields. Replicas get absolute times, and only the fields that changed.

use slotwise_wire::number::Digits;
use slotwise_wire::resp::Reply;

use super::Visible;
use super::options::{AccessOptions, Clock, ExpireOptions, field_list};
use crate::commands::TimeFormat;
use crate::db::{EventClass, Ttl};
use crate::value::hash::Field;
use crate::value::{Hash, Type};
use crate::{Call, Effects, Error, Outcome};

// What a reply says of each field.
const NO_FIELD: i64 = -2;
const NO_DEADLINE: i64 = -1;
const REFUSED: i64 = 0;
const CHANGED: i64 = 1;
const DELETED: i64 = 2;

/// Reads the key, whose type is checked before any other argument.
fn begin<'a>(call: &mut Call<'a>) -> Result<(&'a [u8], Clock), Error> {
    let key = call.args.key()?;
    if call.db.peek(key).is_some_and(|stored| stored.value_type() != Type::Hash) {
        return Err(Error::WRONG_TYPE);
    }
    Ok((key, Clock::of(call)))
}

/// Emits `head FIELDS count fields...`.
fn emit_with_fields(effects: &mut Effects, head: &[&[u8]], count: usize, fields: &[&[u8]]) {
    effects.emit(&[head, &[b"FIELDS", &Digits::of_i64(count as i64)], fields].concat());
}

/// Gives `deadline` to each named field for which `choose`, which also replies, says so. A
/// deadline that has passed deletes them.
fn reschedule(
    call: &mut Call,
    key: &[u8],
    names: &[&[u8]],
    deadline: Option<i64>,
    choose: impl Fn(&mut Reply, Option<Field>) -> bool,
) -> Outcome {
    let (limits, is_past) = (call.db.limits, deadline.is_some_and(|time| call.db.is_past(time)));
    let event = match deadline {
        Some(_) if is_past => "hdel",
        Some(_) => "hexpire",
        None => "hpersist",
    };
    let (mut hash, mut changed) = (call.db.write_or_create::<Hash>(key, event)?, Vec::new());
    call.reply.array(names.len());
    for &name in names {
        let field = hash.get(name);
        if choose(call.reply, field)
            && let Some(value) = field.map(|field| field.value.to_vec())
        {
            if is_past {
                hash.remove(name)
            } else {
                hash.insert(name, &value, deadline, &limits)
            };
            changed.push(name);
        }
    }
    hash.note_subkeys(&changed);
    match deadline.map(Digits::of_i64) {
        _ if changed.is_empty() => {}
        Some(_) if is_past => call.effects.emit(&[&[b"HDEL", key], &changed[..]].concat()),
        Some(time) => {
            emit_with_fields(
                &mut call.effects,
                &[b"HPEXPIREAT", key, &time],
                changed.len(),
                &changed,
            );
        }
        None => emit_with_fields(&mut call.effects, &[b"HPERSIST", key], changed.len(), &changed),
    }
    Ok(())
}

/// HEXPIRE key time [NX | XX | GT | LT] FIELDS numfields field [field ...], and its siblings
pub fn hexpire(call: &mut Call, format: TimeFormat) -> Outcome {
    let (key, clock) = begin(call)?;
    let ExpireOptions { deadline, condition, names } =
        ExpireOptions::parse(&mut call.args, format, clock)?;
    let success = if call.db.is_past(deadline) { DELETED } else { CHANGED };
    reschedule(call, key, names, Some(deadline), |reply, field| {
        let allowed = |field: Field| condition.is_none_or(|it| it.allows(field.deadline, deadline));
        let outcome =
            field.map_or(NO_FIELD, |field| if allowed(field) { success } else { REFUSED });
        reply.integer(outcome);
        outcome == success
    })
}

/// HPERSIST key FIELDS numfields field [field ...]
pub fn hpersist(call: &mut Call) -> Outcome {
    let (key, _) = begin(call)?;
    let names = field_list(&mut call.args, call.db.is_replaying())?;
    reschedule(call, key, names, None, |reply, field| {
        let outcome =
            field.map_or(NO_FIELD, |field| field.deadline.map_or(NO_DEADLINE, |_| CHANGED));
        reply.integer(outcome);
        outcome == CHANGED
    })
}

/// HTTL key FIELDS numfields field [field ...], and its siblings
pub fn httl(call: &mut Call, format: TimeFormat) -> Outcome {
    let hash = Visible::read(call.db, call.args.key()?)?;
    let names = field_list(&mut call.args, false)?;
    call.reply.array(names.len());
    for name in names {
        call.reply.integer(match hash.get(name).map(|field| field.deadline) {
            None => NO_FIELD,
            Some(None) => NO_DEADLINE,
            Some(Some(deadline)) => format.express_rounding_up(deadline, call.db.now),
        });
    }
    Ok(())
}

/// HGETEX key [EX seconds | PX ms | EXAT time | PXAT time | PERSIST] FIELDS numfields field ...
pub fn hgetex(call: &mut Call) -> Outcome {
    let (key, clock) = begin(call)?;
    let AccessOptions { ttl, fields, .. } = AccessOptions::parse(&mut call.args, false, clock)?;
    let deadline = if let Ttl::At(deadline) = ttl { Some(deadline) } else { None };
    reschedule(call, key, fields, deadline, |reply, field| {
        reply.optional_bulk(field.map(|field| field.value));
        deadline.is_some() || ttl == Ttl::Clear && field.is_some_and(|it| it.deadline.is_some())
    })
}

/// HSETEX key [NX | XX] [FNX | FXX] [EX seconds | PX ms | EXAT time | PXAT time | KEEPTTL]
/// FIELDS numfields field value [field value ...]
pub fn hsetex(call: &mut Call) -> Outcome {
    let (key, limits) = (call.args.key()?, call.db.limits);
    let clock = Clock::of(call);
    let AccessOptions { ttl, key_must_exist, must_exist, fields } =
        AccessOptions::parse(&mut call.args, true, clock)?;
    let pairs: &[[&[u8]; 2]] = fields.as_chunks().0;
    let is_past = matches!(ttl, Ttl::At(deadline) if call.db.is_past(deadline));
    let mut hash = call.db.write_or_create::<Hash>(key, "hset")?;
    let allowed = key_must_exist.is_none_or(|wanted| hash.existed() == wanted)
        && must_exist
            .is_none_or(|wanted| pairs.iter().all(|[name, _]| hash.get(name).is_some() == wanted));
    call.reply.flag(allowed);
    if !allowed {
        return Ok(());
    }
    for [name, value] in pairs {
        let deadline = match ttl {
            Ttl::At(deadline) => Some(deadline).filter(|_| !is_past),
            Ttl::Clear => None,
            Ttl::Keep => hash.get(name).and_then(|field| field.deadline),
        };
        hash.insert(name, value, deadline, &limits);
    }
    let names = pairs.iter().map(|[name, _]| *name);
    hash.note_subkeys(names.clone());
    drop(hash);
    match ttl {
        Ttl::At(_) if is_past => {
            let mut hash = call.db.write_or_create::<Hash>(key, "hdel")?;
            hash.note_subkeys(names.clone());
            let names = names.filter(|name| hash.remove(name));
            call.effects.emit(&[b"HDEL", key].into_iter().chain(names).collect::<Vec<_>>());
        }
        Ttl::At(deadline) => {
            call.db.note_subkeys(names);
            call.db.notify(EventClass::HASH, "hexpire", key);
            let head = [b"HSETEX", key, b"PXAT", &Digits::of_i64(deadline)];
            emit_with_fields(&mut call.effects, &head, pairs.len(), fields);
        }
        // Neither Redis nor an older replica knows NX and XX.
        _ if key_must_exist.is_none() => {}
        Ttl::Clear => emit_with_fields(&mut call.effects, &[b"HSETEX", key], pairs.len(), fields),
        Ttl::Keep => {
            emit_with_fields(&mut call.effects, &[b"HSETEX", key, b"KEEPTTL"], pairs.len(), fields);
        }
    }
    Ok(())
}
