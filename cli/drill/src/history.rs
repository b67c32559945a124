//! What the drill's clients asked, and what they were told.
//!
//! Every shard has one list. A write appends a number that no other write uses and learns
//! the new length; a read learns the length. So the list that is left at the end shows the fate and
//! the order of every write.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use slotwise_transport::control::unix_ms;

/// Microseconds since the drill began.
pub type Micros = u64;

#[derive(Clone, Copy)]
pub struct Clock {
    start: Instant,
    start_unix_ms: u64,
}

impl Clock {
    pub fn start() -> Self {
        Clock { start: Instant::now(), start_unix_ms: unix_ms() }
    }

    pub fn now(&self) -> Micros {
        self.start.elapsed().as_micros() as Micros
    }

    pub fn unix_micros(&self, at: Micros) -> u64 {
        self.start_unix_ms * 1000 + at
    }

    /// The end of that millisecond, so that no effect seems to come before its cause. `None` if it
    /// was before the drill.
    pub fn at_unix_ms(&self, unix_ms: u64) -> Option<Micros> {
        let since = unix_ms.checked_sub(self.start_unix_ms)?;
        Some(Duration::from_millis(since + 1).as_micros() as Micros)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Write,
    Read,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum Outcome {
    /// No answer came, so it may or may not have run.
    Unknown,
    /// The answer said that it did not run.
    Refused,
    Acknowledged {
        replied_us: Micros,
        length: u64,
    },
}

#[derive(Clone, Debug, Serialize)]
pub struct Operation {
    /// What a write appends.
    pub id: u64,
    pub client: u32,
    /// Its client tries one node only, whatever that answers.
    pub pinned: bool,
    #[serde(serialize_with = "str::serialize")]
    pub node: Arc<str>,
    pub kind: Kind,
    pub sent_us: Micros,
    #[serde(flatten)]
    pub outcome: Outcome,
}

impl Operation {
    /// When it was acknowledged, and with what length.
    pub fn answer(&self) -> Option<(Micros, u64)> {
        match self.outcome {
            Outcome::Acknowledged { replied_us, length } => Some((replied_us, length)),
            _ => None,
        }
    }

    /// When it was acknowledged, if it is a write.
    pub fn written_at(&self) -> Option<Micros> {
        self.answer().filter(|_| self.kind == Kind::Write).map(|(at, _)| at)
    }
}

#[derive(Clone, Default, Serialize)]
pub struct ListHistory {
    pub shard: u32,
    pub key: String,
    /// Only its pinned clients know which node answered them.
    pub routed: bool,
    /// In the order in which they were sent. An operation's id is its index.
    pub operations: Vec<Operation>,
    /// The list, as it was read at the end.
    pub stored: Vec<u64>,
}

/// The file that `--history` writes.
#[derive(Serialize)]
pub struct History<'a> {
    pub version: u32,
    #[serde(rename = "lanes")]
    pub lists: &'a [ListHistory],
}
