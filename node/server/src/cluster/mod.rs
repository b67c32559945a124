//! What makes a node part of a cluster.

pub mod member;
