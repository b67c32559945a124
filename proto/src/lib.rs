//! What crosses a wire: RESP, key slots, command specs and the topology.

pub mod command;
