//! Lua 5.1 scripts and functions. They reach the outside world only through a [`Host`].

mod api;
mod cache;
mod convert;
mod functions;
mod interpreter;
mod library;
mod lua;
mod manage;
mod sandbox;
mod shebang;
#[cfg(test)]
mod tests;

use std::cell::{Cell, RefCell};

use slotwise_wire::resp::{Protocol, Reply};

pub use cache::{Script, ScriptCache, Sha};
pub use functions::{Function, Libraries, Library, OnConflict};
pub use interpreter::{Callable, Invocation};
pub use shebang::ScriptFlags;

/// How much memory the scripts of a node may hold together; the same again for its functions.
pub const MEMORY_LIMIT: usize = 1 << 30;

pub use crate::db::Propagation;

/// What a running script needs from its server.
pub trait Host {
    /// Runs a command, or refuses to, and writes exactly one reply.
    fn call(&mut self, argv: &[&[u8]], propagation: Propagation, reply: &mut Reply);

    /// Asked every few thousand instructions. Once it gives an error, it must keep giving it.
    fn stop_reason(&mut self) -> Option<&'static str>;

    /// Whether the script's user may run this command.
    fn permits(&mut self, argv: &[&[u8]]) -> bool;

    fn log(&mut self, level: LogLevel, message: &[u8]);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogLevel {
    Debug,
    Verbose,
    Notice,
    Warning,
}

/// What an interpreter's callbacks keep between calls.
#[derive(Default)]
struct Session {
    /// The version in which `redis.call` gets its replies.
    protocol: Cell<Protocol>,
    propagation: Cell<Propagation>,
    /// Reused for the reply to each `redis.call`.
    buffer: Cell<Vec<u8>>,
    /// Whether the host has ended the running script.
    stopped: Cell<bool>,
    /// Where the error that ends the script was raised.
    failed_at: Cell<Option<String>>,
    /// The functions of the library that is being loaded, if one is.
    registered: RefCell<Option<Vec<Function>>>,
    json: library::json::Settings,
    random: library::random::Generator,
}
