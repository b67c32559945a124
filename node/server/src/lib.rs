//! A node: connections, configuration, persistence, replication and leases.

mod acl;
mod allocator;
mod background;
mod blocking;
mod client;
mod clock;
pub mod cluster;
mod commands;
mod config;
mod defrag;
mod dispatch;
mod events;
mod eviction;
mod files;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod histogram;
mod hot_keys;
mod lifecycle;
mod logging;
mod memory;
mod monitor;
mod node;
mod persistence;
mod pubsub;
mod replication;
mod scripting;
mod security;
mod snapshot;
mod stats;
mod tracking;
mod transaction;
mod web;

pub use config::parse_size;
pub use lifecycle::run;
pub use logging::{LogFormat, log_to_stdout, set_level as set_log_level};
pub use slotwise_engine::REDIS_VERSION;
