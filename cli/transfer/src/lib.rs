//! Moving data in and out: imports, standbys, backups, archives, and comparing two copies.
//!
//! All speak Redis's own protocols, so either end may be Slotwise, Redis or Valkey, as a cluster or
//! a single server. They block, so call them outside any runtime.

pub mod archive;
mod assignments;
pub mod backup;
pub mod compare;
mod follow;
mod holding;
mod import;
mod layout;
mod mirror;
mod progress;
mod replay;
mod selection;
mod servers;
mod snapshot;
mod survey;
mod sweep;
mod target;
mod users;

pub use import::import_files;
pub use mirror::LiveImport;
pub use progress::{Counter, Notice, Progress};
pub use selection::{Existing, Selection};
pub use servers::Location;

use slotwise_transport::control::unix_ms;
