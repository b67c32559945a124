//! Deadlines of keys.

use slotwise_wire::number::Digits;

use crate::db::Stored;
use crate::{Call, Error, Outcome};

/// How a command states a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeFormat {
    unit: i64,
    relative: bool,
}

impl TimeFormat {
    pub const SECONDS: TimeFormat = TimeFormat { unit: 1000, relative: true };
    pub const MILLISECONDS: TimeFormat = TimeFormat { unit: 1, relative: true };
    pub const UNIX_SECONDS: TimeFormat = TimeFormat { unit: 1000, relative: false };
    pub const UNIX_MILLISECONDS: TimeFormat = TimeFormat { unit: 1, relative: false };

    /// The format of `EX`, `PX`, `EXAT` or `PXAT`.
    pub fn of_option(word: &[u8]) -> Option<TimeFormat> {
        match word {
            b"EX" => Some(TimeFormat::SECONDS),
            b"PX" => Some(TimeFormat::MILLISECONDS),
            b"EXAT" => Some(TimeFormat::UNIX_SECONDS),
            b"PXAT" => Some(TimeFormat::UNIX_MILLISECONDS),
            _ => None,
        }
    }

    /// `time` in Unix milliseconds, unless that overflows.
    pub fn deadline(self, time: i64, now: i64) -> Option<i64> {
        time.checked_mul(self.unit)?.checked_add(if self.relative { now } else { 0 })
    }

    /// The reverse of [`TimeFormat::deadline`], to the nearest unit.
    pub fn express(self, deadline: i64, now: i64) -> i64 {
        let time = deadline.saturating_sub(if self.relative { now } else { 0 }).max(0);
        time / self.unit + i64::from(time % self.unit * 2 >= self.unit)
    }

    /// The same, with a part of a unit counted as a whole one.
    pub fn express_rounding_up(self, deadline: i64, now: i64) -> i64 {
        self.express(deadline + (self.unit - 1) / 2, now)
    }
}

/// Gives an existing key a deadline, or deletes it if that has passed.
pub fn apply_deadline(call: &mut Call, key: &[u8], deadline: i64) {
    if call.db.is_past(deadline) {
        call.db.delete(key);
        call.effects.emit(&[b"DEL", key]);
    } else {
        call.db.set_deadline(key, Some(deadline.max(0)));
        call.effects.emit(&[b"PEXPIREAT", key, &Digits::of_i64(deadline)]);
    }
}

/// EXPIRE key time [NX | XX | GT | LT], and its three siblings
pub fn expire(call: &mut Call, format: TimeFormat) -> Outcome {
    let key = call.args.key()?;
    let time = call.args.integer();
    let [mut nx, mut xx, mut gt, mut lt] = [false; 4];
    while let Some(word) = call.args.keyword() {
        match &*word {
            b"NX" => nx = true,
            b"XX" => xx = true,
            b"GT" => gt = true,
            b"LT" => lt = true,
            _ => return Err(format!("ERR Unsupported option {word}").into()),
        }
    }
    if nx && (xx || gt || lt) {
        return Err("ERR NX and XX, GT or LT options at the same time are not compatible".into());
    }
    if gt && lt {
        return Err("ERR GT and LT options at the same time are not compatible".into());
    }
    let deadline =
        format.deadline(time?, call.db.now).ok_or_else(|| Error::expire_time(call.spec.name))?;
    let allowed = call.db.peek(key).is_some_and(|stored| match stored.deadline() {
        None => !xx && !gt,
        Some(current) => !nx && (!gt || deadline > current) && (!lt || deadline < current),
    });
    if allowed {
        apply_deadline(call, key, deadline);
    }
    call.reply.flag(allowed);
    Ok(())
}

/// TTL key, and its three siblings
pub fn ttl(call: &mut Call, format: TimeFormat) -> Outcome {
    call.reply.integer(match call.db.inspect(call.args.key()?).map(Stored::deadline) {
        None => -2,
        Some(None) => -1,
        Some(Some(deadline)) => format.express(deadline, call.db.now),
    });
    Ok(())
}

/// PERSIST key
pub fn persist(call: &mut Call) -> Outcome {
    let key = call.args.key()?;
    let had_deadline = call.db.peek(key).and_then(Stored::deadline).is_some();
    if had_deadline {
        call.db.set_deadline(key, None);
    }
    call.reply.flag(had_deadline);
    Ok(())
}
