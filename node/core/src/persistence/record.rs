//! How a recurring job has fared.

use std::time::Duration;

use anyhow::Result;

use crate::platform::Moment;

/// How long after a failure the next automatic run waits.
const RETRY_DELAY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Record {
    /// To start as soon as possible.
    pub is_wanted: bool,
    pub successes: u64,
    pub last_duration: Option<Duration>,
    failure: Option<(Moment, String)>,
}

impl Record {
    /// Why the last run failed.
    #[inline]
    pub fn failure(&self) -> Option<&str> {
        self.failure.as_ref().map(|(_, cause)| &cause[..])
    }

    pub fn may_retry(&self, now: Moment) -> bool {
        self.failure.as_ref().is_none_or(|(at, _)| now.since(*at) >= RETRY_DELAY)
    }

    pub fn note(&mut self, what: &str, (started, ended): (Moment, Moment), outcome: Result<()>) {
        self.last_duration = Some(ended.since(started));
        self.successes += u64::from(outcome.is_ok());
        self.failure = outcome.err().map(|error| (ended, format!("{error:#}")));
        match self.failure() {
            Some(cause) => tracing::error!("{what} failed: {cause}"),
            None => tracing::info!("{what} took {:.1?}", ended.since(started)),
        }
    }
}
