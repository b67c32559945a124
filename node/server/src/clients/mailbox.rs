//! How one task that serves many connections hears which of them need it, from any thread.

use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Wake, Waker};

slotmap::new_key_type! {
    /// Names a connection, and no later one.
    pub struct Token;
}

/// The messages, and the task's waker while it sleeps.
pub struct Mailbox<T>(Mutex<(Vec<T>, Option<Waker>)>);

impl<T> Default for Mailbox<T> {
    fn default() -> Self {
        Mailbox(Mutex::default())
    }
}

impl<T> Mailbox<T> {
    fn lock(&self) -> MutexGuard<'_, (Vec<T>, Option<Waker>)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn fill(&self, fill: impl FnOnce(&mut Vec<T>)) {
        let mut state = self.lock();
        fill(&mut state.0);
        let sleeper = state.1.take();
        drop(state);
        sleeper.into_iter().for_each(Waker::wake);
    }

    pub fn post(&self, message: T) {
        self.fill(|messages| messages.push(message));
    }

    pub fn post_all(&self, batch: &mut Vec<T>) {
        if !batch.is_empty() {
            self.fill(|messages| match messages.is_empty() {
                true => std::mem::swap(messages, batch),
                false => messages.append(batch),
            });
        }
    }

    pub fn take_now(&self) -> Vec<T> {
        std::mem::take(&mut self.lock().0)
    }

    /// Waits for messages, and trades the empty `batch` for them. Other tasks and the sockets have
    /// a turn first in any case.
    pub async fn take(&self, batch: &mut Vec<T>) {
        if !self.lock().0.is_empty() {
            tokio::task::yield_now().await;
        }
        poll_fn(|cx| {
            let (messages, sleeper) = &mut *self.lock();
            if messages.is_empty() {
                *sleeper = Some(cx.waker().clone());
                return Poll::Pending;
            }
            std::mem::swap(messages, batch);
            Poll::Ready(())
        })
        .await
    }
}

/// A waker that posts its connection's token, once until that is answered.
pub struct Bell<T> {
    mailbox: Arc<Mailbox<T>>,
    token: Token,
    has_rung: AtomicBool,
}

impl<T: From<Token> + Send + 'static> Bell<T> {
    pub fn new(mailbox: &Arc<Mailbox<T>>, token: Token) -> Arc<Self> {
        Arc::new(Bell { mailbox: mailbox.clone(), token, has_rung: false.into() })
    }

    /// Comes before looking at the connection, so that any later news rings again.
    #[inline]
    pub fn answer(&self) {
        self.has_rung.swap(false, Ordering::AcqRel);
    }
}

impl<T: From<Token> + Send + 'static> Wake for Bell<T> {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.has_rung.swap(true, Ordering::AcqRel) {
            self.mailbox.post(self.token.into());
        }
    }
}
