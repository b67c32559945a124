//! The mixed workload of the drill and the simulator: commands of every family, judged against an
//! unclustered node, the model, that gets the same commands. It does no I/O of its own.
//!
//! Keys come in small `group`s, each with one operation under way. The `generator` makes an
//! operation from `templates`, a `client` carries it out, and the group's keys are read back. The
//! `judge` then looks for a way in which the `model` gives the same replies and contents. While the
//! groups rest, a `census` compares every member of every shard with the model.

mod ballast;
mod census;
mod client;
mod contents;
mod detours;
mod environment;
mod generator;
mod group;
mod judge;
mod keys;
mod model;
mod request;
mod tally;
mod templates;
mod workload;

pub use ballast::Ballast;
pub use census::{Depth, Shard, scan_for};
pub use environment::{Address, Connection, Environment, Failover, Loss, Time};
pub use request::{Command, command};
pub use tally::Tally;
pub use workload::{Plan, Workload};
