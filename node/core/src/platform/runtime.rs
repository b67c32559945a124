//! Time and tasks.

use std::pin::{Pin, pin};
use std::time::Duration;

use futures_channel::oneshot;
use futures_util::FutureExt;
use futures_util::future::{AbortHandle, abortable, select};

pub type Task<T = ()> = Pin<Box<dyn Future<Output = T>>>;

/// A reading of the monotonic clock, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(pub u64);

impl Moment {
    #[inline]
    pub fn nanos_since(self, earlier: Moment) -> u64 {
        self.0.saturating_sub(earlier.0)
    }

    pub fn since(self, earlier: Moment) -> Duration {
        Duration::from_nanos(self.nanos_since(earlier))
    }
}

pub trait Runtime {
    /// Long work stops for others when this has advanced, so it must advance within a task too.
    fn now(&self) -> Moment;

    /// The wall clock.
    fn unix_time(&self) -> Duration;

    /// The task first runs after the running one has yielded.
    fn spawn(&self, task: Task);

    fn sleep(&self, duration: Duration) -> Task;

    /// Ends once the other tasks, and the sockets, have had a turn.
    fn pass(&self) -> Task;

    /// Lets time go by while no task runs.
    fn stall(&self, duration: Duration);

    /// Drops what would hold the node up, and ends when that is done.
    fn drop_elsewhere(&self, garbage: Box<dyn Send>) -> Task;
}

impl dyn Runtime {
    /// `None` if `limit` passes first.
    pub(crate) async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        first_of(work.map(Some), self.sleep(limit).map(|()| None)).await
    }

    /// Runs `work` to its end, whether or not its outcome is still awaited.
    pub(crate) fn detach<T: 'static>(
        &self,
        work: impl Future<Output = T> + 'static,
    ) -> Task<Option<T>> {
        let (sender, outcome) = oneshot::channel();
        self.spawn(Box::pin(work.map(|outcome| drop(sender.send(outcome)))));
        Box::pin(outcome.map(Result::ok))
    }

    pub(crate) fn spawn_abortable(&self, work: impl Future<Output = ()> + 'static) -> AbortHandle {
        let (work, handle) = abortable(work);
        self.spawn(Box::pin(work.map(drop)));
        handle
    }
}

/// The outcome of whichever ends first. A tie goes to `preferred`.
pub async fn first_of<T>(preferred: impl Future<Output = T>, other: impl Future<Output = T>) -> T {
    select(pin!(preferred), pin!(other)).await.factor_first().0
}
