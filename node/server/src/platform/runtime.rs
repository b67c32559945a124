//! The clocks, and tokio's tasks.

use std::time::{Duration, SystemTime};

use slotwise_core::platform::{Moment, Runtime, Task};

use super::clock::Clock;

#[derive(Default)]
pub struct Tokio(Clock);

impl Runtime for Tokio {
    fn now(&self) -> Moment {
        Moment(self.0.nanos())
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
