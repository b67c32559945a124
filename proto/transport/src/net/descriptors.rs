//! How a process shares out its file descriptors, so that idle clients cannot take those that it
//! needs for its files and for the rest of the cluster.

use std::sync::Arc;
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;

use super::Socket;

/// For files, listeners and unauthenticated connections.
const MOST_RESERVED: usize = 512;
const MOST_SLOW_REFUSALS: usize = 16;
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(5);

fn limit() -> usize {
    getrlimit(Resource::RLIMIT_NOFILE).map_or(usize::MAX, |(soft, _)| soft as usize)
}

/// Raises `ulimit -n` as far as it goes, and returns how many of `wanted` clients fit. They get at
/// most half of what is not reserved, which leaves one connection to the cluster for each.
pub fn for_clients(wanted: usize) -> usize {
    // If this fails, the old limit is shared out.
    getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard))
        .ok();
    let limit = limit();
    let allowed = (limit - MOST_RESERVED.min(limit / 4)) / 2;
    if allowed < wanted {
        tracing::warn!("maxclients is lowered to {allowed}, since `ulimit -n` is {limit}");
    }
    allowed.min(wanted)
}

/// How many of `wanted` connections a port may keep open for callers that it does not know yet.
pub(crate) fn for_unauthenticated(wanted: usize) -> usize {
    (limit() / 16).clamp(1, wanted)
}

/// Tells clients why they are turned away, without keeping a descriptor for each.
pub struct Refusals(Arc<Semaphore>);

impl Default for Refusals {
    fn default() -> Refusals {
        Refusals(Arc::new(Semaphore::new(for_unauthenticated(MOST_SLOW_REFUSALS))))
    }
}

impl Refusals {
    pub const TOO_MANY_CLIENTS: &str = "ERR max number of clients reached";

    /// Under TLS the error has to wait for the handshake. If many do, the client is just closed.
    pub fn refuse(&self, mut socket: Socket, error: &str) {
        let reply = format!("-{error}\r\n");
        if socket.write_now(reply.as_bytes()).is_err()
            && let Ok(permit) = Arc::clone(&self.0).try_acquire_owned()
        {
            tokio::spawn(async move {
                let _permit = permit;
                tokio::time::timeout(REFUSAL_TIMEOUT, socket.write_all(reply.as_bytes())).await
            });
        }
    }
}
