//! The members of one set.

use crate::commands::ScanOptions;
use crate::commands::operands::optional_count;
use crate::commands::random::Draws;
use crate::db::Stored;
use crate::value::Set;
use crate::value::sample::Population;
use crate::{Call, Error, Outcome};

/// The most members in one of the SREM commands that stand for an SPOP.
const MEMBERS_PER_EFFECT: usize = 1024;

/// SADD key member [member ...]
pub fn sadd(call: &mut Call) -> Outcome {
    let (key, members, limits) = (call.args.key()?, call.args.rest(), call.db.limits);
    let mut set = call.db.write_or_create::<Set>(key, "sadd")?;
    let added = members.iter().filter(|member| set.insert(member, &limits)).count();
    set.changed_if(added > 0);
    call.reply.count(added);
    Ok(())
}

/// SREM key member [member ...]
pub fn srem(call: &mut Call) -> Outcome {
    let mut set = call.db.write_or_create::<Set>(call.args.key()?, "srem")?;
    let removed = call.args.rest().iter().filter(|member| set.remove(member)).count();
    set.changed_if(removed > 0);
    call.reply.count(removed);
    Ok(())
}

/// SMOVE source destination member
pub fn smove(call: &mut Call) -> Outcome {
    let (source, destination) = (call.args.key()?, call.args.key()?);
    let (member, limits) = (call.args.bytes()?, call.db.limits);
    let typed = |key| call.db.peek(key).map(Stored::typed::<Set>).transpose();
    let is_member = match typed(source)? {
        Some(set) => typed(destination).map(|_| set.contains(member))?,
        None => false,
    };
    if is_member && source != destination {
        call.db.write_or_create::<Set>(source, "srem")?.remove(member);
        let mut set = call.db.write_or_create::<Set>(destination, "sadd")?;
        let is_new = set.insert(member, &limits);
        set.changed_if(is_new);
    }
    call.reply.flag(is_member);
    Ok(())
}

/// SCARD key
pub fn scard(call: &mut Call) -> Outcome {
    call.reply.count(call.db.read_or_empty::<Set>(call.args.key()?)?.len());
    Ok(())
}

/// SISMEMBER key member
pub fn sismember(call: &mut Call) -> Outcome {
    let (key, member) = (call.args.key()?, call.args.bytes()?);
    call.reply.flag(call.db.read_or_empty::<Set>(key)?.contains(member));
    Ok(())
}

/// SMISMEMBER key member [member ...]
pub fn smismember(call: &mut Call) -> Outcome {
    let set = call.db.read_or_empty::<Set>(call.args.key()?)?;
    call.reply.array(call.args.len());
    call.args.rest().iter().for_each(|member| call.reply.flag(set.contains(member)));
    Ok(())
}

/// SMEMBERS key
pub fn smembers(call: &mut Call) -> Outcome {
    let set = call.db.read_or_empty::<Set>(call.args.key()?)?;
    call.reply.set(set.len());
    set.iter().for_each(|member| call.reply.bulk(member));
    Ok(())
}

/// SPOP key [count]
pub fn spop(call: &mut Call) -> Outcome {
    let key = call.args.key()?;
    if call.args.len() > 1 {
        return Err(Error::SYNTAX);
    }
    let count = optional_count(&mut call.args)?;
    let mut set = call.db.write_or_create::<Set>(key, "spop")?;
    let chosen: Vec<_> =
        set.distinct(count.unwrap_or(1)).iter().map(|text| text.to_vec()).collect();
    match count {
        Some(_) => call.reply.set(chosen.len()),
        None if chosen.is_empty() => call.reply.null(),
        None => {}
    }
    for member in &chosen {
        set.remove(member);
        call.reply.bulk(member);
    }
    if count.is_some() && set.existed() && set.is_empty() {
        call.effects.emit(&[b"DEL", key]);
        return Ok(());
    }
    for members in chosen.chunks(MEMBERS_PER_EFFECT) {
        let members = members.iter().map(Vec::as_slice);
        call.effects.emit(&[b"SREM", key].into_iter().chain(members).collect::<Vec<_>>());
    }
    Ok(())
}

/// SRANDMEMBER key [count]
pub fn srandmember(call: &mut Call) -> Outcome {
    let key = call.args.key()?;
    if call.args.len() > 1 {
        return Err(Error::SYNTAX);
    }
    let draws = Draws::parse(&mut call.args, None)?;
    let set = call.db.read_or_empty::<Set>(key)?;
    let Some(draws) = draws else {
        call.reply.optional_bulk(set.repeated().next());
        return Ok(());
    };
    draws.reply(&*set, call.reply, &call.db.limits, |reply, member| reply.bulk(member))
}

/// SSCAN key cursor [MATCH pattern] [COUNT count]
pub fn sscan(call: &mut Call) -> Outcome {
    ScanOptions::scan_value(call, |set: &Set, cursor, options, emit| {
        set.scan(cursor, options.count, |member| {
            if options.matches(member) {
                emit(member);
            }
        })
    })
}
