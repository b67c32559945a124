//! Runs a recorded workload through a fault, and checks what it was promised.
//!
//! `workload` and its `client`s make a `history`, which `audit` checks and `report` presents. A
//! `session` adds the coordinators' view, and a `stage` the means to harm a `throwaway` cluster.
//! `mixed` puts commands of every family, and a model to judge them by, on that stage, and
//! `application` a user's own program.

pub mod application;
mod audit;
mod chaos;
mod client;
mod cue;
pub mod existing;
mod history;
mod hosts;
mod mixed;
pub mod network;
pub mod report;
mod reshard;
mod scenario;
mod scout;
mod session;
mod stage;
mod throwaway;
mod timeline;
mod workload;

use std::time::Duration;

pub use chaos::Chaos;
pub use history::History;
pub use scenario::Scenario;
pub use throwaway::{Drill, Setup, WorkloadKind};

/// Before the fault and after the recovery, to show what is normal.
const CALM: Duration = Duration::from_millis(250);
