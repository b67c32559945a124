//! Values in their serialized form.

use slotwise_wire::number::Digits;

use super::TimeFormat;
use crate::db::Access;
use crate::rdb::{self, payload};
use crate::{Call, Error, Outcome};

/// DUMP key
pub fn dump(call: &mut Call) -> Outcome {
    let stored = call.db.lookup(call.args.key()?);
    call.reply.optional_bulk(stored.map(|stored| payload::dump(&stored.value(), true)));
    Ok(())
}

/// RESTORE key ttl payload [REPLACE] [ABSTTL] [IDLETIME seconds | FREQ frequency]
pub fn restore(call: &mut Call) -> Outcome {
    let (key, ttl, serialized) = (call.args.key()?, call.args.integer(), call.args.bytes()?);
    let (mut replace, mut format, mut access) = (false, TimeFormat::MILLISECONDS, None);
    while let Some(word) = call.args.keyword() {
        match (&*word, access) {
            (b"REPLACE", _) => replace = true,
            (b"ABSTTL", _) => format = TimeFormat::UNIX_MILLISECONDS,
            (b"IDLETIME", None | Some(Access::IdleSeconds(_))) => {
                let seconds = call.args.integer()?.try_into();
                let seconds = seconds.or(Err("ERR Invalid IDLETIME value, must be >= 0"))?;
                access = Some(Access::IdleSeconds(seconds));
            }
            (b"FREQ", None | Some(Access::Frequency(_))) => {
                let counter = call.args.integer()?.try_into();
                let counter = counter.or(Err("ERR Invalid FREQ value, must be >= 0 and <= 255"))?;
                access = Some(Access::Frequency(counter));
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    if !replace && call.db.peek(key).is_some() {
        return Err("BUSYKEY Target key name already exists.".into());
    }
    let deadline = match ttl? {
        ..0 => return Err("ERR Invalid TTL value, must be >= 0".into()),
        0 => None,
        ttl => Some(format.deadline(ttl, call.db.now).ok_or(Error::expire_time("restore"))?),
    };
    let value = payload::restore(serialized, &call.db.limits).map_err(|error| match error {
        rdb::Error::Version(_) | rdb::Error::Checksum => Error::BAD_PAYLOAD,
        rdb::Error::Unsupported(_) => Error::new(format_args!("ERR Bad data format: {error}")),
        _ => Error::fixed("ERR Bad data format"),
    })?;
    if deadline.is_some_and(|deadline| call.db.is_past(deadline)) {
        call.delete_key(key);
    } else {
        call.db.restore(key, value, deadline, access);
        if let Some(deadline) = deadline.filter(|_| format == TimeFormat::MILLISECONDS) {
            let (deadline, mut argv) = (Digits::of_i64(deadline), call.args.all().to_vec());
            argv[2] = &deadline;
            argv.push(b"ABSTTL");
            call.effects.emit(&argv);
        }
    }
    call.reply.ok();
    Ok(())
}
