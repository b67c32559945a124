//! The Raft group that owns the topology and fails over.
//!
//! [`Coordinator`] is one member as a state machine without I/O. [`run`] gives it a clock, a log
//! file and a network; the simulator gives it fake ones.

mod log_file;
mod machine;
mod network;
mod planner;
mod process;
mod sentinel;
mod start;
mod store;
mod stragglers;
mod wire;

pub use machine::{Action, Coordinator, MemberId, ProposalId};
pub use process::{Options, run};
pub use start::{Origin, refound};
