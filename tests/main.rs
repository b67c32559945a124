//! Whole-process tests: real binaries, sockets and clients.

mod cluster;
mod drill;
mod manual;
mod node;
mod scripting;
mod security;
mod simulator;
mod support;
mod transfer;
