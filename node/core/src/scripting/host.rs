//! What Lua gets from the node apart from commands.

use std::time::Duration;

use slotwise_engine::script::{Host, LogLevel, Propagation};
use slotwise_wire::resp::Reply;

use crate::clock::Slice;

const LOAD_TIMEOUT: Duration = Duration::from_millis(500);

/// The host of a library's top level, which can only log.
pub struct Loader {
    /// `None` for a library that was accepted before, by a primary or an earlier process.
    pub stopwatch: Option<Slice>,
}

impl Host for Loader {
    fn call(&mut self, _: &[&[u8]], _: Propagation, reply: &mut Reply) {
        reply.error("ERR Commands cannot run while a library loads");
    }

    fn stop_reason(&mut self) -> Option<&'static str> {
        (self.stopwatch.as_ref()?.elapsed() > LOAD_TIMEOUT).then_some("ERR FUNCTION LOAD timeout")
    }

    fn permits(&mut self, _: &[&[u8]]) -> bool {
        false
    }

    fn log(&mut self, level: LogLevel, message: &[u8]) {
        log(level, message);
    }
}

pub fn log(level: LogLevel, message: &[u8]) {
    let message = String::from_utf8_lossy(message).replace(['\r', '\n'], " ");
    match level {
        LogLevel::Debug => tracing::trace!("{message}"),
        LogLevel::Verbose => tracing::debug!("{message}"),
        LogLevel::Notice => tracing::info!("{message}"),
        LogLevel::Warning => tracing::warn!("{message}"),
    }
}
