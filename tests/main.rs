//! Whole-process tests: real binaries, sockets and clients.

mod cluster;
mod simulator;
mod support;
