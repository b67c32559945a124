//! Metrics, probes, logs, the doctor and the dashboard.

mod dashboard;
mod doctor;
mod health;
mod logs;
mod metrics;

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use crate::support::Client;

/// A name that would break out of HTML, of quotes and of a line.
const HOSTILE: &str = "<img src=x onerror='pwned=1'>\"\r\nforged";
/// The same, as an argument of a command.
const HOSTILE_WORD: &str = r#""<img src=x onerror='pwned=1'>\"\r\nforged""#;

/// Repeats `work` until `look` returns.
fn during<T>(mut work: impl FnMut() + Send, look: impl FnOnce() -> T) -> T {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                work();
            }
        });
        let _stop = Stop(&is_over);
        look()
    })
}

impl Client {
    /// Runs a pipeline of `count` commands, whatever their replies.
    fn repeat(&mut self, count: usize, command: impl Fn(usize) -> String) {
        self.send_together(&Vec::from_iter((0..count).map(command)));
        (0..count).for_each(|_| drop(self.read()));
    }
}
