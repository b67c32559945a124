//! The one fact that the node's thread needs from the control thread before every reply.

use std::sync::atomic::{AtomicU64, Ordering};

use nix::time::{ClockId, clock_gettime};
use slotwise_transport::control::Time;
use tokio::sync::Notify;

/// Goes on counting while the machine is suspended, as the replicas' clocks do.
#[cfg(target_os = "linux")]
const CLOCK: ClockId = ClockId::CLOCK_BOOTTIME;
#[cfg(not(target_os = "linux"))]
const CLOCK: ClockId = ClockId::CLOCK_MONOTONIC;

const UNLIMITED: u64 = u64::MAX;

pub fn now() -> Time {
    clock_gettime(CLOCK).expect("the monotonic clock exists").into()
}

/// Until when this node may answer as a primary.
#[derive(Default)]
pub struct Lease {
    until_us: AtomicU64,
    /// Signalled when it becomes valid after a gap.
    pub regained: Notify,
}

impl Lease {
    /// Reads the clock only if there is a limit.
    #[inline]
    pub fn is_valid(&self) -> bool {
        let until_us = || self.until_us.load(Ordering::SeqCst);
        until_us() == UNLIMITED || microseconds(now()) < until_us()
    }

    pub fn set(&self, until: Time) {
        let previous = self.until_us.swap(microseconds(until), Ordering::SeqCst);
        if (previous..microseconds(until)).contains(&microseconds(now())) {
            self.regained.notify_one();
        }
    }
}

fn microseconds(time: Time) -> u64 {
    time.as_micros().try_into().unwrap_or(UNLIMITED)
}
