//! Waking the task that does background work.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Poll, Wake, Waker};

use futures_util::task::AtomicWaker;

/// For one task. A call that comes while it is busy ends its next wait.
#[derive(Clone, Default)]
pub struct Wakeup(Arc<State>);

#[derive(Default)]
struct State {
    is_due: AtomicBool,
    task: AtomicWaker,
}

impl Wake for State {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.is_due.store(true, Ordering::Release);
        self.task.wake();
    }
}

impl Wakeup {
    pub fn wake(&self) {
        self.0.wake_by_ref();
    }

    /// For another thread.
    pub fn waker(&self) -> Waker {
        self.0.clone().into()
    }

    pub fn wait(&self) -> impl Future<Output = ()> {
        poll_fn(|cx| {
            self.0.task.register(cx.waker());
            if self.0.is_due.swap(false, Ordering::Acquire) {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
    }
}
