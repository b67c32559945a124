//! The Raft group that owns the topology and fails over.
//!
//! [`Coordinator`] is one member as a state machine without I/O. [`run`] gives it a clock, a log
//! file and a network; the simulator gives it fake ones.

mod companions;
mod founding;
mod log_file;
mod machine;
mod network;
mod planner;
mod presence;
mod process;
mod recovery_claim;
mod sentinel;
mod start;
mod store;
mod wire;

pub use founding::{Course, choose_course};
pub use machine::{Action, Coordinator, MemberId, ProposalId};
pub use planner::Charter;
pub use process::{Introspection, Options, run};
pub use start::{Origin, refound};
