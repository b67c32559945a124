//! The control plane's gRPC services, from `schema/control.proto`, and how to call them.

mod addressee;
mod announcer;
mod call_stream;
mod coordinators;
mod dial;
mod follower;
mod guard;
mod serve;
mod whole_messages;

pub use addressee::refusing_misdirected_calls;
pub use announcer::Announcer;
pub use call_stream::CallStream;
pub use coordinators::{Coordinators, ProposeError, describe_coordinator};
pub use dial::{Backoff, Channel, channel, channel_to_coordinator, channel_to_node, is_refused};
pub use follower::{Follower, refusal_in};
pub use generated::*;
pub use serve::{Routes, serve};
pub use slotwise_topology::control::*;
pub use tonic::Code;

mod generated {
    tonic::include_proto!("slotwise.control.v1");
}

/// The wall clock, for events and incarnations; never for a timeout.
pub fn unix_ms() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}
