//! What crosses a wire: RESP, key slots, command specs and the topology.

pub mod colocation;
pub mod command;
pub mod glob;
pub mod number;
pub mod resp;
pub mod slot;
pub mod text;

#[cfg(feature = "grpc")]
pub mod control;
#[cfg(feature = "grpc")]
pub mod net;
#[cfg(feature = "grpc")]
pub mod security;
#[cfg(feature = "grpc")]
pub mod topology;
#[cfg(feature = "grpc")]
pub mod web;
