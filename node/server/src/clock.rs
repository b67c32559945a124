//! The node's clock, read once per command.

use std::time::{Duration, SystemTime};

use nix::time::{ClockId, clock_gettime};

/// A monotonic reading, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(u64);

impl Moment {
    #[inline]
    pub fn now() -> Moment {
        let time = clock_gettime(ClockId::CLOCK_MONOTONIC).expect("the monotonic clock exists");
        Moment(time.tv_sec() as u64 * 1_000_000_000 + time.tv_nsec() as u64)
    }

    #[inline]
    pub fn nanos_since(self, earlier: Moment) -> u64 {
        self.0.saturating_sub(earlier.0)
    }

    pub fn since(self, earlier: Moment) -> Duration {
        Duration::from_nanos(self.nanos_since(earlier))
    }

    pub fn elapsed(self) -> Duration {
        Moment::now().since(self)
    }
}

pub struct Clock {
    /// The latest reading.
    pub moment: Moment,
    /// Unix time minus the monotonic clock, in nanoseconds.
    unix_offset: i64,
}

impl Default for Clock {
    fn default() -> Clock {
        let mut clock = Clock { moment: Moment::default(), unix_offset: 0 };
        clock.synchronise();
        clock
    }
}

impl Clock {
    #[inline]
    pub fn tick(&mut self) -> Moment {
        self.moment = Moment::now();
        self.moment
    }

    /// Follows any step of the system's time.
    pub fn synchronise(&mut self) {
        let unix = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let offset = unix.as_nanos() as i64 - self.tick().0 as i64;
        // Smaller differences are only the time between the two readings.
        if offset.abs_diff(self.unix_offset) > 1_000_000 {
            self.unix_offset = offset;
        }
    }

    #[inline]
    pub fn unix_micros(&self) -> i64 {
        (self.moment.0 as i64 + self.unix_offset) / 1000
    }

    #[inline]
    pub fn unix_millis(&self) -> i64 {
        (self.moment.0 as i64 + self.unix_offset) / 1_000_000
    }

    pub fn unix_seconds(&self) -> i64 {
        self.unix_millis() / 1000
    }
}

/// The time that one turn of background work may take, so that no command waits long for it.
#[derive(Clone, Copy)]
pub struct Slice(Moment);

impl Slice {
    const LENGTH: Duration = Duration::from_micros(400);

    pub fn start() -> Slice {
        Slice(Moment::now())
    }

    pub fn nanos(self) -> u64 {
        Moment::now().nanos_since(self.0)
    }

    pub fn is_over(self) -> bool {
        self.0.elapsed() >= Slice::LENGTH
    }

    /// Repeats `step` while it says that there is more. True if the time ran out first.
    pub fn repeat(self, mut step: impl FnMut() -> bool) -> bool {
        while step() {
            if self.is_over() {
                return true;
            }
        }
        false
    }
}
