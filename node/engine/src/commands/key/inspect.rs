//! Facts about keys.

use slotwise_wire::command::CommandId;

use crate::db::Access;
use crate::{Call, Error, Outcome};

/// DBSIZE
pub fn dbsize(call: &mut Call) -> Outcome {
    call.reply.count(call.db.key_count());
    Ok(())
}

/// EXISTS key...
pub fn exists(call: &mut Call) -> Outcome {
    call.reply.count(call.args.rest().iter().filter_map(|key| call.db.inspect(key)).count());
    Ok(())
}

/// TOUCH key...
pub fn touch(call: &mut Call) -> Outcome {
    // Even for a client that asked for NO-TOUCH.
    let touching = std::mem::replace(&mut call.db.access.touching, true);
    call.reply.count(call.args.rest().iter().filter_map(|key| call.db.lookup(key)).count());
    call.db.access.touching = touching;
    Ok(())
}

/// TYPE key
pub fn type_of(call: &mut Call) -> Outcome {
    let stored = call.db.inspect(call.args.key()?);
    call.reply.simple(stored.map_or("none", |stored| stored.value_type().name()));
    Ok(())
}

/// OBJECT ENCODING | FREQ | IDLETIME | REFCOUNT key
pub fn object(call: &mut Call) -> Outcome {
    const SWITCHING: &str = "Please note that when switching between policies at runtime LRU and \
        LFU data will take some time to adjust.";
    let Some(stored) = call.db.inspect(call.args.take(2)?[1]) else {
        call.reply.null();
        return Ok(());
    };
    match (call.spec.id, call.db.history(stored)) {
        (CommandId::ObjectEncoding, _) => call.reply.bulk(stored.encoding()),
        (CommandId::ObjectRefcount, _) => call.reply.count(1),
        (CommandId::ObjectFreq, Access::Frequency(frequency)) => call.reply.count(frequency.into()),
        (CommandId::ObjectIdletime, Access::IdleSeconds(idle)) => call.reply.integer(idle as i64),
        (_, Access::Frequency(_)) => {
            let problem = "An LFU maxmemory policy is selected, idle time not tracked.";
            return Err(format!("ERR {problem} {SWITCHING}").into());
        }
        (_, Access::IdleSeconds(_)) => {
            let problem = "An LFU maxmemory policy is not selected, access frequency not tracked.";
            return Err(format!("ERR {problem} {SWITCHING}").into());
        }
    }
    Ok(())
}

/// MEMORY USAGE key [SAMPLES count]. Each type knows its size or chooses its own sample.
pub fn memory_usage(call: &mut Call) -> Outcome {
    let key = call.args.take(2)?[1];
    while call.args.accept("SAMPLES") {
        if call.args.integer()? < 0 {
            return Err(Error::SYNTAX);
        }
    }
    call.args.finish()?;
    match call.db.peek(key) {
        Some(stored) => call.reply.count(stored.memory_usage()),
        None => call.reply.null(),
    }
    Ok(())
}
