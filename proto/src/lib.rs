//! What crosses a wire: RESP, key slots, command specs and the topology.

pub mod command;
pub mod glob;
pub mod number;
pub mod resp;
pub mod slot;
