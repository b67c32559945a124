//! Whole-process tests: real binaries, sockets and clients.

mod client_contracts;
mod cluster;
mod drill;
mod handshakes;
mod keyslot;
mod manual;
mod monitoring;
mod node;
mod options;
mod router;
mod scripting;
mod security;
mod sentinel;
mod support;
mod transfer;
