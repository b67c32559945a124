//! Whole-process tests: real binaries, sockets and clients.

mod simulator;
