//! A whole node without I/O. What it needs of the world is in [`platform`].
//!
//! Each module but `node` is a part that keeps its state to itself and knows nothing of [`Node`],
//! which joins them.

pub mod config;
pub mod member;
pub mod platform;

mod acl;
mod batch;
mod blocking;
mod client_memory;
mod clock;
mod cluster;
mod defrag;
mod failure;
mod migration;
mod node;
mod notifications;
mod observation;
mod offset;
mod pause;
mod persistence;
mod pubsub;
mod refusal;
mod replay;
mod replication;
mod scripting;
mod session;
mod snapshot;
mod steering;
mod tracking;
mod user;
mod wakeup;
mod watch;

pub use acl::ClusterSecret;
pub use failure::{Failure, FailureKind};
pub use node::{
    Figures, Handle, Input, Next, Node, PREFETCH_BATCH, ReconfigureProcess, Rejection, Replies,
    Setup, Turn, VisitorRights,
};
pub use observation::stats::Stats;
pub use replication::ReplicaLag;
pub use session::SessionId;

/// Its order follows from the engine's seed, so that a simulation can be repeated.
type Map<K, V> = std::collections::HashMap<K, V, slotwise_collections::table::Seed>;
