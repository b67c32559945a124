//! Showing how far a transfer is.

use std::io::{IsTerminal, stderr};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;
use slotwise_transfer::{Counter, Notice, Progress};

use crate::output::say;

fn announce(notice: Notice) {
    match notice {
        Notice::InSync => eprintln!(
            "In sync. Stop the writes to the source, press Ctrl-C, and then switch your clients."
        ),
        Notice::ModuleLeftOut(module) => {
            eprintln!("slotwise: the settings of the module {module} are left out")
        }
    }
}

fn describe(progress: &Progress) -> String {
    let mut text =
        format!("{} keys, {:.1} MB", progress.keys.get(), progress.bytes.get() as f64 / 1e6);
    let share = (progress.bytes.get() * 100).checked_div(progress.total_bytes.get());
    text.extend(share.filter(|&share| share < 100).map(|share| format!(" ({share}%)")));
    for (counter, what) in [
        (&progress.changes, "later changes"),
        (&progress.left_out, "keys of other databases left out"),
    ] {
        text.extend((counter.get() > 0).then(|| format!(", {} {what}", counter.get())));
    }
    text
}

/// Runs `work`, with a line on standard error now and then, and a summary at the end.
pub fn show(verb: &str, as_json: bool, work: impl FnOnce(&Progress) -> Result<()>) -> Result<()> {
    let (progress, start) = (&Progress::new(announce), Instant::now());
    let (period, ending) = if stderr().is_terminal() { (200, "\r") } else { (5000, "\n") };
    let outcome = std::thread::scope(|scope| {
        let (_running, finished) = channel::<()>();
        scope.spawn(move || {
            while finished.recv_timeout(Duration::from_millis(period))
                == Err(RecvTimeoutError::Timeout)
            {
                eprint!("{}   {ending}", describe(progress));
            }
        });
        work(progress)
    });
    outcome.map_err(|error| match progress.keys.get() {
        0 => error,
        keys => anyhow::anyhow!("{error:#} (stopped after {keys} keys)"),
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
        say(format_args!("{verb} {} in {seconds:.1} s.", describe(progress)));
    }
    Ok(())
}
