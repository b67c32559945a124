//! Showing how far a transfer is.

use std::io::{IsTerminal, stderr};
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};
use slotwise_transfer::{Counter, Notice, Progress};

use crate::output::say;

pub fn remark(notice: Notice) {
    match notice {
        Notice::InSync => eprintln!("In sync."),
        Notice::Remark(text) => eprintln!("slotwise: {text}"),
    }
}

fn describe(progress: &Progress) -> String {
    let mut text =
        format!("{} keys, {:.1} MB", progress.keys.get(), progress.bytes.get() as f64 / 1e6);
    let share = (progress.bytes.get() * 100).checked_div(progress.total_bytes.get());
    text.extend(share.filter(|&share| share < 100).map(|share| format!(" ({share}%)")));
    for (counter, what) in [
        (&progress.changes, "later changes"),
        (&progress.left_out, "keys left out"),
        (&progress.removed, "keys deleted"),
    ] {
        text.extend((counter.get() > 0).then(|| format!(", {} {what}", counter.get())));
    }
    text
}

pub struct Report {
    verb: &'static str,
    as_json: bool,
    progress: Arc<Progress>,
    start: Instant,
}

impl Report {
    pub fn new(verb: &'static str, as_json: bool, progress: Progress) -> Report {
        Report { verb, as_json, progress: progress.into(), start: Instant::now() }
    }

    pub fn progress(&self) -> Arc<Progress> {
        self.progress.clone()
    }

    pub fn show(self, work: impl FnOnce(&Arc<Progress>) -> Result<()>) -> Result<()> {
        self.during(work).map(|()| self.sum_up(json!({})))
    }

    /// Runs `work`, with a line on standard error now and then.
    pub fn during<T>(&self, work: impl FnOnce(&Arc<Progress>) -> Result<T>) -> Result<T> {
        let progress = &self.progress;
        let (period, ending) = if stderr().is_terminal() { (200, "\r") } else { (5000, "\n") };
        let outcome = std::thread::scope(|scope| {
            let (_running, finished) = channel::<()>();
            scope.spawn(move || {
                while finished.recv_timeout(Duration::from_millis(period))
                    == Err(RecvTimeoutError::Timeout)
                {
                    let lag =
                        progress.lag().map(|it| format!(", {:.1} s behind", it.as_secs_f64()));
                    eprint!("{}{}   {ending}", describe(progress), lag.unwrap_or_default());
                }
            });
            work(progress)
        });
        outcome.map_err(|error| match progress.keys.get() {
            0 => error,
            keys => anyhow::anyhow!("{error:#} (stopped after {keys} keys)"),
        })
    }

    /// `details` is an object, with more for a program to read.
    pub fn sum_up(&self, mut details: Value) {
        let (progress, seconds) = (&self.progress, self.start.elapsed().as_secs_f64());
        if !self.as_json {
            return say(format_args!("{} {} in {seconds:.1} s.", self.verb, describe(progress)));
        }
        let Progress { keys, bytes, changes, left_out, removed, .. } = &**progress;
        let counters = [keys, bytes, changes, left_out, removed].map(Counter::get);
        for (name, count) in
            ["keys", "bytes", "changes", "left_out", "removed"].into_iter().zip(counters)
        {
            details[name] = count.into();
        }
        details["seconds"] = seconds.into();
        say(details);
    }
}
