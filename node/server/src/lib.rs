//! Sockets, threads, files, clocks and signals around a node's core.

mod allocator;
mod clients;
mod config_file;
mod control;
mod data_locks;
mod files;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod lifecycle;
mod logging;
mod offline;
mod platform;
mod resources;
mod security;
mod supervisor;
mod web;

pub use lifecycle::run;
pub use logging::{log_to_stdout, set_log_level};
pub use offline::snapshot_from_log;
pub use slotwise_core::config::{LogFormat, lasting, parse_size};
pub use slotwise_engine::REDIS_VERSION;
pub use supervisor::ignore_hangups;
