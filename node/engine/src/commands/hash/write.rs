//! Setting, incrementing and deleting fields.

use slotwise_wire::command::CommandId;
use slotwise_wire::number::{Digits, parse_i64};

use super::options::field_list;
use crate::long_double::LongDouble;
use crate::value::Hash;
use crate::{Call, Error, Outcome};

/// HSET key field value [field value ...], and HMSET
pub fn hset(call: &mut Call) -> Outcome {
    let (key, limits) = (call.args.key()?, call.db.limits);
    let pairs = call.args.pairs().ok_or_else(|| Error::arity(call.spec.name))?;
    let mut hash = call.db.write_or_create::<Hash>(key, "hset")?;
    let added =
        pairs.iter().filter(|[name, value]| hash.insert(name, value, None, &limits)).count();
    hash.note_subkeys(pairs.iter().map(|[name, _]| name));
    if call.spec.id == CommandId::Hmset {
        call.reply.ok()
    } else {
        call.reply.count(added)
    }
    Ok(())
}

/// HSETNX key field value
pub fn hsetnx(call: &mut Call) -> Outcome {
    let (key, name, value) = (call.args.key()?, call.args.bytes()?, call.args.bytes()?);
    let limits = call.db.limits;
    let mut hash = call.db.write_or_create::<Hash>(key, "hset")?;
    let added = hash.get(name).is_none() && hash.insert(name, value, None, &limits);
    hash.note_subkeys(added.then_some(name));
    call.reply.flag(added);
    Ok(())
}

/// HINCRBY key field increment
pub fn hincrby(call: &mut Call) -> Outcome {
    let (key, name, amount) = (call.args.key()?, call.args.bytes()?, call.args.integer()?);
    let limits = call.db.limits;
    let mut hash = call.db.write_or_create::<Hash>(key, "hincrby")?;
    let (current, deadline) =
        hash.get(name).map_or((Some(0), None), |field| (parse_i64(&field.value), field.deadline));
    let current = current.ok_or("ERR hash value is not an integer")?;
    let sum = current.checked_add(amount).ok_or(Error::OVERFLOW)?;
    hash.insert(name, &Digits::of_i64(sum), deadline, &limits);
    hash.note_subkeys([name]);
    call.reply.integer(sum);
    Ok(())
}

/// HINCRBYFLOAT key field increment
pub fn hincrbyfloat(call: &mut Call) -> Outcome {
    let (key, name, limits) = (call.args.key()?, call.args.bytes()?, call.db.limits);
    let amount = LongDouble::parse(call.args.bytes()?).ok_or(Error::NOT_FLOAT)?;
    if !amount.is_finite() {
        return Err("ERR value is NaN or Infinity".into());
    }
    let mut hash = call.db.write_or_create::<Hash>(key, "hincrbyfloat")?;
    let (current, deadline) = match hash.get(name) {
        Some(field) => (LongDouble::parse(&field.value), field.deadline),
        None => (Some(LongDouble::ZERO), None),
    };
    let sum = current.ok_or("ERR hash value is not a float")?.checked_add(amount)?.to_text();
    hash.insert(name, sum.as_bytes(), deadline, &limits);
    hash.note_subkeys([name]);
    call.effects.emit(&[b"HSETEX", key, b"KEEPTTL", b"FIELDS", b"1", name, sum.as_bytes()]);
    call.reply.bulk(sum);
    Ok(())
}

/// HDEL key field [field ...]
pub fn hdel(call: &mut Call) -> Outcome {
    let mut hash = call.db.write_or_create::<Hash>(call.args.key()?, "hdel")?;
    let mut removed = 0;
    for name in call.args.rest() {
        if hash.remove(name) {
            hash.note_subkeys([name]);
            removed += 1;
        }
    }
    hash.changed_if(removed > 0);
    call.reply.count(removed);
    Ok(())
}

/// HGETDEL key FIELDS numfields field [field ...]
pub fn hgetdel(call: &mut Call) -> Outcome {
    let key = call.args.key()?;
    let is_replayed = call.db.is_replaying();
    let mut hash = call.db.write_or_create::<Hash>(key, "hdel")?;
    let (names, mut effect) = (field_list(&mut call.args, is_replayed)?, vec![&b"HDEL"[..], key]);
    call.reply.array(names.len());
    for name in names {
        call.reply.optional_bulk(hash.get(name).map(|field| field.value));
        effect.extend(hash.remove(name).then_some(name));
    }
    hash.note_subkeys(&effect[2..]);
    hash.changed_if(effect.len() > 2);
    if effect.len() > 2 {
        call.effects.emit(&effect);
    }
    Ok(())
}
