//! What a transfer tells its caller while it runs.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub(crate) fn reset(&self) {
        self.0.store(0, Relaxed);
    }
}

pub enum Notice<'a> {
    /// The copy has caught up with every primary of a live source, for the first time.
    InSync,
    /// Something that the user should know, and that stops nothing.
    Remark(&'a str),
}

#[derive(Default)]
pub struct Progress {
    pub keys: Counter,
    pub bytes: Counter,
    /// Of the files to read, if that is known.
    pub total_bytes: Counter,
    /// Keys that were not chosen, or that exist already and were to be kept.
    pub left_out: Counter,
    /// Followed after the snapshots.
    pub changes: Counter,
    /// Keys of the target that the source does not have.
    pub removed: Counter,
    /// Taken of a live source's shards.
    pub snapshots: Counter,
    synced: Mutex<Option<Instant>>,
    listener: Option<fn(Notice)>,
}

impl Progress {
    pub fn new(listener: fn(Notice)) -> Progress {
        Progress { listener: Some(listener), ..Progress::default() }
    }

    /// The copy has all that the source had this long ago. `None` until it first has.
    pub fn lag(&self) -> Option<Duration> {
        self.synced.lock().unwrap_or_else(PoisonError::into_inner).map(|since| since.elapsed())
    }

    pub(crate) fn note_synced(&self, since: Instant) {
        let earlier = self.synced.lock().unwrap_or_else(PoisonError::into_inner).replace(since);
        if earlier.is_none() {
            self.notify(Notice::InSync);
        }
    }

    pub(crate) fn notify(&self, notice: Notice) {
        if let Some(listener) = self.listener {
            listener(notice);
        }
    }

    pub(crate) fn remark(&self, text: impl AsRef<str>) {
        self.notify(Notice::Remark(text.as_ref()));
    }
}
