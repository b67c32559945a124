//! The arguments of the commands that name their fields after `FIELDS`.

use crate::commands::TimeFormat;
use crate::db::Ttl;
use crate::value::hash::MAX_DEADLINE;
use crate::{Args, Call, Error};

const REPEATED_FIELDS: Error = Error::fixed("ERR FIELDS keyword specified multiple times");
const MISSING_FIELDS: Error = Error::fixed("ERR missing FIELDS argument");
const TOO_FEW_FIELDS: Error = Error::fixed("ERR wrong number of arguments");

/// Reads `FIELDS numfields field [field ...]` where nothing else may stand.
pub fn field_list<'a>(args: &mut Args<'a>, is_replayed: bool) -> Result<&'a [&'a [u8]], Error> {
    // Valkey takes any word for the keyword, and replicates it.
    if !(args.accept("FIELDS") || is_replayed && args.optional().is_some()) {
        return Err("ERR Mandatory argument FIELDS is missing or not at the right position".into());
    }
    if args.at_least::<usize>(1, "ERR Number of fields must be a positive integer")? != args.len() {
        return Err("ERR The `numfields` parameter must match the number of arguments".into());
    }
    Ok(args.rest())
}

/// The time that a command runs at, and its name, for reading deadlines.
#[derive(Clone, Copy)]
pub struct Clock {
    pub now: i64,
    pub command: &'static str,
    is_replaying: bool,
}

impl Clock {
    pub fn of(call: &Call) -> Clock {
        Clock { now: call.db.now, command: call.spec.name, is_replaying: call.db.is_replaying() }
    }

    fn deadline(self, args: &mut Args, format: TimeFormat) -> Result<i64, Error> {
        let time = args.integer()?;
        if time < 0 {
            return Err("ERR invalid expire time, must be >= 0".into());
        }
        // Valkey's deadlines may be later than ours and Redis's, which end in the year 4199.
        let deadline = format.deadline(time, self.now);
        let deadline = deadline.filter(|&it| it <= MAX_DEADLINE || self.is_replaying);
        // Zero is how "no deadline" is stored, and one is as long past.
        deadline.map(|it| it.clamp(1, MAX_DEADLINE)).ok_or_else(|| Error::expire_time(self.command))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    Unset,
    Set,
    Later,
    Sooner,
}

impl Condition {
    /// No deadline counts as later than any.
    pub fn allows(self, current: Option<i64>, new: i64) -> bool {
        match self {
            Condition::Unset => current.is_none(),
            Condition::Set => current.is_some(),
            Condition::Later => current.is_some_and(|current| new > current),
            Condition::Sooner => current.is_none_or(|current| new < current),
        }
    }
}

/// What follows the key in HEXPIRE and its siblings.
pub struct ExpireOptions<'a> {
    pub deadline: i64,
    pub condition: Option<Condition>,
    pub names: &'a [&'a [u8]],
}

impl<'a> ExpireOptions<'a> {
    pub fn parse(args: &mut Args<'a>, format: TimeFormat, clock: Clock) -> Result<Self, Error> {
        let deadline = clock.deadline(args, format)?;
        let (mut condition, mut conflicting, mut names) = (None, false, None);
        while let Some(word) = args.keyword() {
            let given = match &*word {
                b"NX" => Condition::Unset,
                b"XX" => Condition::Set,
                b"GT" => Condition::Later,
                b"LT" => Condition::Sooner,
                b"FIELDS" if names.is_some() => return Err(REPEATED_FIELDS),
                b"FIELDS" if args.len() < 2 => {
                    return Err(
                        "ERR FIELDS requires at least numfields and one field argument".into()
                    );
                }
                b"FIELDS" => {
                    let count: i32 =
                        args.at_least(1, "ERR Parameter `numFields` should be greater than 0")?;
                    names = Some(args.take(count as usize).or(Err(TOO_FEW_FIELDS))?);
                    continue;
                }
                _ => return Err(format!("ERR unknown argument: {word}").into()),
            };
            conflicting |= condition.replace(given).is_some_and(|earlier| earlier != given);
        }
        let names = names.ok_or(MISSING_FIELDS)?;
        if conflicting {
            return Err("ERR Multiple condition flags specified".into());
        }
        Ok(ExpireOptions { deadline, condition, names })
    }
}

/// What follows the key in HGETEX and HSETEX.
pub struct AccessOptions<'a> {
    pub ttl: Ttl,
    /// Whether the key must exist, or must not.
    pub key_must_exist: Option<bool>,
    /// Whether all of the fields must exist, or none of them.
    pub must_exist: Option<bool>,
    /// Names, each followed by a value when setting.
    pub fields: &'a [&'a [u8]],
}

impl<'a> AccessOptions<'a> {
    pub fn parse(args: &mut Args<'a>, setting: bool, clock: Clock) -> Result<Self, Error> {
        let (usual, other, other_name, stride) = match setting {
            true => (Ttl::Clear, Ttl::Keep, "KEEPTTL", 2),
            false => (Ttl::Keep, Ttl::Clear, "PERSIST", 1),
        };
        let (mut ttl, mut key_must_exist, mut must_exist, mut fields) = (None, None, None, None);
        while let Some(word) = args.keyword() {
            let format = TimeFormat::of_option(&word);
            match &*word {
                option if format.is_some() || option == other_name.as_bytes() => {
                    ttl = Some(match format {
                        _ if ttl.is_some() => {
                            let options = format_args!("EX, PX, EXAT, PXAT or {other_name}");
                            return Err(only_one_of(options));
                        }
                        Some(_) if args.is_empty() => return Err("ERR missing expire time".into()),
                        Some(format) => Ttl::At(clock.deadline(args, format)?),
                        None => other,
                    });
                }
                option @ (b"NX" | b"XX") if setting => {
                    let wanted = option == b"XX";
                    if key_must_exist.replace(wanted) == Some(!wanted) {
                        return Err(Error::SYNTAX);
                    }
                }
                option @ (b"FNX" | b"FXX") if setting => {
                    if must_exist.replace(option == b"FXX").is_some() {
                        return Err(only_one_of("FXX or FNX"));
                    }
                }
                b"FIELDS" if fields.is_some() => return Err(REPEATED_FIELDS),
                b"FIELDS" if args.is_empty() => return Err(Error::arity(clock.command)),
                b"FIELDS" => {
                    let count: i32 = args.at_least(1, "ERR invalid number of fields")?;
                    fields = Some(args.take(count as usize * stride).or(Err(TOO_FEW_FIELDS))?);
                }
                _ => return Err(format!("ERR unknown argument: {word}").into()),
            }
        }
        Ok(AccessOptions {
            ttl: ttl.unwrap_or(usual),
            key_must_exist,
            must_exist,
            fields: fields.ok_or(MISSING_FIELDS)?,
        })
    }
}

fn only_one_of(options: impl std::fmt::Display) -> Error {
    format!("ERR Only one of {options} arguments can be specified").into()
}
