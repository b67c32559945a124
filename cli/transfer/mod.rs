//! Moving data in and out: `import`, `backup` and `restore`.
//!
//! All three speak Redis's own protocols, so either end may be Slotwise, Redis or Valkey, as a
//! cluster or a single server.

pub mod backup;
pub mod connection;
mod follow;
pub mod import;
mod progress;
mod snapshot;
mod target;
