//! What clients and nodes say to each other: RESP, key slots and command specs.

pub mod client_filter;
pub mod cluster_cursor;
pub mod colocation;
pub mod command;
pub mod database;
pub mod glob;
pub mod number;
pub mod resp;
pub mod slot;
pub mod text;
pub mod tracking;
