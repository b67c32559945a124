//! Whole-process tests: real binaries, sockets and clients.

mod cluster;
mod manual;
mod scripting;
mod node;
mod simulator;
mod support;
mod transfer;
