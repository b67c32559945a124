//! The node's clock, read once per command.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use crate::platform::{Moment, Runtime};

/// Its clones share their readings.
#[derive(Clone)]
pub struct Clock(Rc<Readings>);

struct Readings {
    runtime: Rc<dyn Runtime>,
    latest: Cell<Moment>,
    /// Unix time minus the monotonic clock, in nanoseconds.
    unix_offset: Cell<i64>,
}

impl Clock {
    pub fn new(runtime: Rc<dyn Runtime>) -> Clock {
        let clock = Clock(Rc::new(Readings {
            runtime,
            latest: Cell::default(),
            unix_offset: Cell::new(0),
        }));
        clock.synchronise();
        clock
    }

    pub fn runtime(&self) -> &(dyn Runtime + 'static) {
        &*self.0.runtime
    }

    /// Takes a new reading.
    #[inline]
    pub fn tick(&self) -> Moment {
        self.0.latest.set(self.0.runtime.now());
        self.now()
    }

    /// The latest reading.
    #[inline]
    pub fn now(&self) -> Moment {
        self.0.latest.get()
    }

    pub fn since(&self, earlier: Moment) -> Duration {
        self.now().since(earlier)
    }

    /// Follows any step of the system's time.
    pub fn synchronise(&self) {
        let offset = self.0.runtime.unix_time().as_nanos() as i64 - self.tick().0 as i64;
        // Smaller differences are only the time between the two readings.
        if offset.abs_diff(self.0.unix_offset.get()) > 1_000_000 {
            self.0.unix_offset.set(offset);
        }
    }

    #[inline]
    pub fn unix_micros(&self) -> i64 {
        (self.now().0 as i64 + self.0.unix_offset.get()) / 1000
    }

    #[inline]
    pub fn unix_millis(&self) -> i64 {
        (self.now().0 as i64 + self.0.unix_offset.get()) / 1_000_000
    }

    pub fn unix_seconds(&self) -> i64 {
        self.unix_millis() / 1000
    }

    pub fn slice(&self) -> Slice {
        Slice { start: self.0.runtime.now(), runtime: self.0.runtime.clone() }
    }
}

/// The time that one turn of long work may take, so that no command waits long for it.
pub struct Slice {
    start: Moment,
    runtime: Rc<dyn Runtime>,
}

impl Slice {
    const LENGTH: Duration = Duration::from_micros(400);

    pub fn elapsed(&self) -> Duration {
        self.runtime.now().since(self.start)
    }

    /// Repeats `step` while it says that there is more. True if the time ran out first.
    pub fn repeat(&self, mut step: impl FnMut() -> bool) -> bool {
        while step() {
            if self.elapsed() >= Slice::LENGTH {
                return true;
            }
        }
        false
    }
}
