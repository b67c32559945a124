//! Each key's access history, in 24 bits: when it was last used, or how often.

use super::stored::Entry;
use super::{Db, Stored};

const CLOCK_MASK: u32 = (1 << 24) - 1;
/// A new key starts above zero, so that it can collect hits before it is the first to go.
const INITIAL_FREQUENCY: u8 = 5;

/// A key's history, as `OBJECT`, `RESTORE` and snapshots state it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    IdleSeconds(u64),
    Frequency(u8),
}

#[derive(Clone, Copy, Debug)]
pub struct AccessPolicy {
    /// Count uses (a logarithmic counter and the minute of the last use) instead of timing them.
    pub by_frequency: bool,
    /// Only a change counts as a use.
    pub by_modification: bool,
    pub log_factor: u32,
    /// The counter loses one for each period of this many idle minutes; zero for never.
    pub decay_minutes: u32,
    /// False while a client that asked for `NO-TOUCH` runs, and where only changes count.
    pub(crate) touching: bool,
}

impl Default for AccessPolicy {
    fn default() -> AccessPolicy {
        AccessPolicy {
            by_frequency: false,
            by_modification: false,
            log_factor: 10,
            decay_minutes: 1,
            touching: true,
        }
    }
}

#[inline]
fn seconds(now: i64) -> u32 {
    (now as u64 / 1000) as u32 & CLOCK_MASK
}

fn minutes(now: i64) -> u16 {
    (now as u64 / 60_000) as u16
}

fn with_frequency(frequency: u8, now: i64) -> u32 {
    u32::from(minutes(now)) << 8 | u32::from(frequency)
}

impl AccessPolicy {
    #[inline]
    pub(super) fn initial(&self, now: i64) -> u32 {
        if self.by_frequency { with_frequency(INITIAL_FREQUENCY, now) } else { seconds(now) }
    }

    #[inline]
    pub(super) fn touch(&self, entry: &Entry, now: i64) {
        if self.touching {
            entry.set_access(if self.by_frequency {
                self.count_use(entry, now)
            } else {
                seconds(now)
            });
        }
    }

    fn count_use(&self, entry: &Entry, now: i64) -> u32 {
        let frequency = self.frequency(entry, now);
        let odds =
            u64::from(frequency.saturating_sub(INITIAL_FREQUENCY)) * u64::from(self.log_factor);
        with_frequency(frequency.saturating_add((fastrand::u64(..=odds) == 0).into()), now)
    }

    fn frequency(&self, entry: &Entry, now: i64) -> u8 {
        let idle_minutes = minutes(now).wrapping_sub((entry.access() >> 8) as u16);
        let periods = u32::from(idle_minutes).checked_div(self.decay_minutes).unwrap_or(0);
        (entry.access() & 0xff).saturating_sub(periods) as u8
    }

    /// A history of the other kind is ignored.
    pub(super) fn restore(&self, entry: &Entry, access: Access, now: i64) {
        match (access, self.by_frequency) {
            (Access::Frequency(frequency), true) => {
                entry.set_access(with_frequency(frequency, now))
            }
            (Access::IdleSeconds(idle), false) => {
                entry.set_access(seconds(now).wrapping_sub(idle.min(CLOCK_MASK.into()) as u32));
            }
            _ => {}
        }
    }

    pub(super) fn history(&self, entry: &Entry, now: i64) -> Access {
        if self.by_frequency {
            Access::Frequency(self.frequency(entry, now))
        } else {
            Access::IdleSeconds((seconds(now).wrapping_sub(entry.access()) & CLOCK_MASK).into())
        }
    }
}

impl Db {
    #[inline(never)]
    pub(super) fn note_modification(&self, key: &[u8]) {
        self.peek(key).into_iter().for_each(|stored| stored.0.set_access(seconds(self.now)));
    }

    pub fn history(&self, stored: Stored) -> Access {
        self.access.history(stored.0, self.now)
    }
}
