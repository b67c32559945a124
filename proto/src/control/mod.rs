//! The control plane's gRPC services, from `schema/control.proto`, and how to call them.

mod coordinators;
mod dial;
mod follower;
mod guard;

use std::time::Duration;

pub use coordinators::{Coordinators, ProposeError};
pub use dial::{Backoff, Channel, channel, is_refused, serve};
pub use follower::Follower;
pub use generated::*;

mod generated {
    tonic::include_proto!("slotwise.control.v1");
}

/// A reading of one process's monotonic clock. The state machines are told the time and never ask.
pub type Time = Duration;

/// A node repeats its report this often, which tells the coordinators that it is alive.
pub const REPORT_INTERVAL: Duration = Duration::from_secs(1);

/// The wall clock, for events and incarnations; never for a timeout.
pub fn unix_ms() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}
