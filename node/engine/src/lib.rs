//! The keyspace and its commands, without sockets, files or a clock.
pub mod rdb;
