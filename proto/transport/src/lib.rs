//! How processes reach each other: sockets, TLS, gRPC, HTTP, credentials and the RESP client.

pub mod client;
pub mod control;
pub mod net;
pub mod security;
pub mod systemd;
pub mod web;
