//! The course of a drain: the longer it has taken, the less quiet a connection needs to be before
//! the router closes it.

use std::time::{Duration, Instant, SystemTime};

/// The longest that the router holds out for a client to fall silent.
const LONGEST_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Drain {
    started: Instant,
    timeout: Duration,
    /// Tells this drain's `MOVING` from any other's.
    pub sequence: i64,
}

/// When a connection may be closed.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Phase {
    /// Once it has been silent for a moment, which is not in the middle of a pipeline.
    WhenSilent,
    /// As soon as it has all its replies.
    WhenAnswered,
    /// It is given no more requests, except those of an open transaction.
    AfterTransaction,
    /// Nor those, as the rest of the time is for the replies.
    AfterReplies,
}

impl Drain {
    pub fn start(timeout: Duration) -> Drain {
        let sequence = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64;
        Drain { started: Instant::now(), timeout, sequence }
    }

    pub fn phase(&self, now: Instant) -> Phase {
        let quarter = self.timeout / 4;
        match now - self.started {
            age if age < quarter.min(LONGEST_PATIENCE) => Phase::WhenSilent,
            age if age < 2 * quarter => Phase::WhenAnswered,
            age if age < 3 * quarter => Phase::AfterTransaction,
            _ => Phase::AfterReplies,
        }
    }

    /// The whole seconds for which a client that is told to move is still served.
    pub fn seconds_to_move(&self) -> u64 {
        (self.timeout / 2).as_secs()
    }
}
