//! What crosses a wire: RESP, key slots, command specs and the topology.

pub mod command;
pub mod glob;
pub mod number;
pub mod resp;
pub mod slot;

#[cfg(feature = "grpc")]
pub mod control;
#[cfg(feature = "grpc")]
pub mod topology;
