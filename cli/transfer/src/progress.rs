//! What a transfer tells its caller while it runs.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

pub enum Notice<'a> {
    /// The target has caught up with every primary of a live source.
    InSync,
    /// A snapshot holds the settings of this module, which have no place in the target.
    ModuleLeftOut(&'a str),
}

pub struct Progress {
    pub keys: Counter,
    pub bytes: Counter,
    /// Of the files to read, if that is known.
    pub total_bytes: Counter,
    /// In other databases than the chosen one.
    pub left_out: Counter,
    /// Followed after the snapshots.
    pub changes: Counter,
    pub(crate) notify: fn(Notice),
}

impl Progress {
    pub fn new(notify: fn(Notice)) -> Progress {
        let [keys, bytes, total_bytes, left_out, changes] = Default::default();
        Progress { keys, bytes, total_bytes, left_out, changes, notify }
    }
}
