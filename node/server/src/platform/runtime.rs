//! The clocks, and tokio's tasks.

use std::time::{Duration, SystemTime};

use nix::time::{ClockId, clock_gettime};
use slotwise_core::platform::{Moment, Runtime, Task};

pub struct Tokio;

impl Runtime for Tokio {
    fn now(&self) -> Moment {
        let time = clock_gettime(ClockId::CLOCK_MONOTONIC).expect("the monotonic clock exists");
        Moment(time.tv_sec() as u64 * 1_000_000_000 + time.tv_nsec() as u64)
    }

    fn unix_time(&self) -> Duration {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
    }

    fn spawn(&self, task: Task) {
        tokio::task::spawn_local(task);
    }

    fn sleep(&self, duration: Duration) -> Task {
        Box::pin(tokio::time::sleep(duration))
    }

    fn pass(&self) -> Task {
        Box::pin(tokio::task::yield_now())
    }

    fn stall(&self, duration: Duration) {
        std::thread::sleep(duration);
    }

    fn drop_elsewhere(&self, garbage: Box<dyn Send>) -> Task {
        let dropped = tokio::task::spawn_blocking(move || drop(garbage));
        Box::pin(async { drop(dropped.await) })
    }
}
