//! The Raft group that owns the topology and fails over.
