//! The messages of the control plane, from `schema/control.proto`.

use std::time::Duration;

use prost::Message;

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

/// How long a new primary waits for the clients of the old one.
pub const STRAGGLER_PATIENCE: Duration = Duration::from_secs(10);

/// A smaller topology costs less to send again than to wait for.
const ABRIDGED_FROM_BYTES: usize = 4096;

impl From<Topology> for Update {
    fn from(topology: Topology) -> Self {
        Update { topology: Some(topology), delta: None }
    }
}

impl Verdict {
    pub fn new(topology: Topology, outcome: Result<(), Refusal>) -> Self {
        let refusal = outcome.err().map(|refusal| match refusal {
            Refusal::Outdated => verdict::Refusal::Outdated(Empty {}),
            Refusal::Invalid(reason) => verdict::Refusal::Invalid(reason),
        });
        Verdict { topology, refusal, is_abridged: None }
    }

    /// Leaves out a large topology, for a proposer that gets it on its stream.
    pub fn abridged(self) -> Self {
        if self.topology.encoded_len() < ABRIDGED_FROM_BYTES {
            return self;
        }
        let Topology { cluster_id, revision, .. } = self.topology;
        let topology = Topology { cluster_id, revision, ..Topology::default() };
        Verdict { topology, is_abridged: Some(true), ..self }
    }

    pub fn outcome(&self) -> Result<(), Refusal> {
        match &self.refusal {
            None => Ok(()),
            Some(verdict::Refusal::Outdated(_)) => Err(Refusal::Outdated),
            Some(verdict::Refusal::Invalid(reason)) => Err(Refusal::Invalid(reason.clone())),
        }
    }
}
