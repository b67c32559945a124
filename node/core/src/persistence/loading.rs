//! How far a load is.

use crate::observation::report::Report;
use crate::platform::Moment;

pub struct Loading {
    started: Moment,
    /// How many of how many bytes are done.
    progress: (u64, u64),
}

impl Loading {
    pub fn new(started: Moment) -> Loading {
        Loading { started, progress: (0, 0) }
    }

    pub fn note(&mut self, progress: (u64, u64)) {
        self.progress = progress;
    }

    pub fn report(&self, now: Moment, report: &mut Report) {
        if let (done @ 1.., total) = self.progress {
            report.add("loading_total_bytes", total);
            report.add("loading_loaded_bytes", done);
            report.add(
                "loading_eta_seconds",
                now.since(self.started).as_secs() * total.saturating_sub(done) / done,
            );
        }
    }
}
