//! The messages of the control plane, from `schema/control.proto`.

use std::time::Duration;

pub use generated::*;
/// What one primary asks of another while slots move.
pub use generated::{Errand as MoveRequest, errand as move_request};

use crate::{Refusal, Topology};

mod generated {
    include!(concat!(env!("OUT_DIR"), "/slotwise.control.v1.rs"));
}

/// A reading of one process's monotonic clock. The state machines are told the time and never ask.
pub type Time = Duration;

/// A node repeats its report this often, which tells the coordinators that it is alive.
pub const REPORT_INTERVAL: Duration = Duration::from_secs(1);

impl Verdict {
    pub fn new(topology: Topology, outcome: Result<(), Refusal>) -> Self {
        let refusal = outcome.err().map(|refusal| match refusal {
            Refusal::Outdated => verdict::Refusal::Outdated(Empty {}),
            Refusal::Invalid(reason) => verdict::Refusal::Invalid(reason),
        });
        Verdict { topology, refusal }
    }

    pub fn outcome(&self) -> Result<(), Refusal> {
        match &self.refusal {
            None => Ok(()),
            Some(verdict::Refusal::Outdated(_)) => Err(Refusal::Outdated),
            Some(verdict::Refusal::Invalid(reason)) => Err(Refusal::Invalid(reason.clone())),
        }
    }
}
