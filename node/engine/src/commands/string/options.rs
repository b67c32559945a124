//! The expiry options that several string commands share.

use slotwise_wire::number::parse_i64;

use crate::commands::TimeFormat;
use crate::db::Ttl;
use crate::{Args, Call, Error};

/// `EX`, `PX`, `EXAT`, `PXAT`, or a word without a time such as `KEEPTTL`. Its time is checked
/// only after all options are read, so that syntax errors come first.
#[derive(Clone, Copy, Default)]
pub(super) enum ExpiryOption<'a> {
    #[default]
    Absent,
    Word(Ttl),
    Time(TimeFormat, &'a [u8]),
}

impl<'a> ExpiryOption<'a> {
    /// Takes `word`, which nothing else has claimed, and its time. Only repeats may follow it.
    pub fn accept(&mut self, word: &[u8], args: &mut Args<'a>) -> Result<(), Error> {
        let format = TimeFormat::of_option(word).ok_or(Error::SYNTAX)?;
        match *self {
            ExpiryOption::Absent => {}
            ExpiryOption::Time(earlier, _) if earlier == format => {}
            _ => return Err(Error::SYNTAX),
        }
        *self = ExpiryOption::Time(format, args.bytes()?);
        Ok(())
    }

    pub fn accept_word(&mut self, ttl: Ttl) -> Result<(), Error> {
        match std::mem::replace(self, ExpiryOption::Word(ttl)) {
            ExpiryOption::Time(..) => Err(Error::SYNTAX),
            _ => Ok(()),
        }
    }

    pub fn resolve(self, call: &Call, absent: Ttl) -> Result<Ttl, Error> {
        match self {
            ExpiryOption::Absent => Ok(absent),
            ExpiryOption::Word(ttl) => Ok(ttl),
            ExpiryOption::Time(format, time) => {
                let time = parse_i64(time).ok_or(Error::NOT_INTEGER)?;
                let deadline = format.deadline(time, call.db.now).filter(|_| time > 0);
                deadline.map(Ttl::At).ok_or_else(|| Error::expire_time(call.spec.name))
            }
        }
    }
}
