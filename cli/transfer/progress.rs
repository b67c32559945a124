//! Counting what has been moved, and showing it.

use std::io::{IsTerminal, stderr};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;

use crate::output::say;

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

#[derive(Default)]
pub struct Progress {
    pub keys: Counter,
    pub bytes: Counter,
    /// Of the files to read, if that is known.
    pub total_bytes: Counter,
    /// In other databases than the chosen one.
    pub left_out: Counter,
    /// Followed after the snapshots.
    pub changes: Counter,
}

impl Progress {
    fn describe(&self) -> String {
        let mut text = format!("{} keys, {:.1} MB", self.keys.get(), self.bytes.get() as f64 / 1e6);
        let share = (self.bytes.get() * 100).checked_div(self.total_bytes.get());
        text.extend(share.filter(|&share| share < 100).map(|share| format!(" ({share}%)")));
        for (counter, what) in
            [(&self.changes, "later changes"), (&self.left_out, "keys of other databases left out")]
        {
            text.extend((counter.get() > 0).then(|| format!(", {} {what}", counter.get())));
        }
        text
    }

    /// Runs `work`, with a line on standard error now and then, and a summary at the end.
    pub fn show(
        verb: &str,
        as_json: bool,
        work: impl FnOnce(&Progress) -> Result<()>,
    ) -> Result<()> {
        let (progress, start) = (&Progress::default(), Instant::now());
        let (period, ending) = if stderr().is_terminal() { (200, "\r") } else { (5000, "\n") };
        let outcome = std::thread::scope(|scope| {
            let (_running, finished) = channel::<()>();
            scope.spawn(move || {
                while finished.recv_timeout(Duration::from_millis(period))
                    == Err(RecvTimeoutError::Timeout)
                {
                    eprint!("{}   {ending}", progress.describe());
                }
            });
            work(progress)
        });
        outcome.map_err(|error| {
            anyhow::anyhow!("{error:#} (stopped after {} keys)", progress.keys.get())
        })?;
        let seconds = start.elapsed().as_secs_f64();
        if as_json {
            let [keys, bytes, changes, left_out] =
                [&progress.keys, &progress.bytes, &progress.changes, &progress.left_out]
                    .map(Counter::get);
            say(
                json!({ "keys": keys, "bytes": bytes, "changes": changes, "left_out": left_out, "seconds": seconds }),
            );
        } else {
            say(format_args!("{verb} {} in {seconds:.1} s.", progress.describe()));
        }
        Ok(())
    }
}
