//! What a node records about its own work, for operators.

pub mod clients;
pub mod command_log;
pub mod delays;
mod histogram;
pub mod hot_keys;
pub mod monitor;
pub mod report;
pub mod slot_meter;
pub mod stats;
