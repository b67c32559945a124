//! `maxmemory-clients`: closes the clients with the largest buffers while all together have too much.

use std::cmp::Reverse;

use crate::config::Config;
use crate::session::{Closing, Kind, Session, Sessions};

/// So that an operator can still connect, and mend a limit that is too low.
const LEAST_LIMIT: usize = 128 << 10;
/// Adding up takes a pass over all sessions, so it waits until memory has grown by this part of the limit.
const SLACK: usize = 16;

#[derive(Default)]
pub struct ClientMemory {
    /// Zero for none.
    limit: usize,
    /// The least that the node has used since the last pass.
    low_mark: usize,
    pub evicted: u64,
}

impl ClientMemory {
    pub fn configure(&mut self, config: &Config) {
        self.limit = match config.client_memory_limit() {
            0 => 0,
            limit => limit.max(LEAST_LIMIT),
        };
    }

    #[inline]
    pub fn is_limited(&self) -> bool {
        self.limit > 0
    }

    /// After a client's turn, with the memory that the whole node uses.
    pub fn heed(&mut self, used: usize, sessions: &mut Sessions) {
        self.low_mark = self.low_mark.min(used);
        if used - self.low_mark > self.limit / SLACK {
            self.low_mark = used;
            self.enforce(sessions);
        }
    }

    pub fn enforce(&mut self, sessions: &mut Sessions) {
        if !self.is_limited() {
            return;
        }
        // A router's link carries many clients, for which the router has its own limits.
        let counts = |it: &&mut Session| {
            it.kind == Kind::Normal
                && it.closing != Closing::Now
                && it.routed.is_none()
                && !it.no_evict
        };
        let mut clients: Vec<_> = sessions.iter_mut().filter(counts).collect();
        let mut total: usize = clients.iter().map(|it| it.memory_usage()).sum();
        if total > self.limit {
            clients.sort_by_key(|it| Reverse(it.memory_usage()));
        }
        for client in clients {
            if total <= self.limit {
                break;
            }
            let bytes = client.memory_usage();
            tracing::warn!(
                client = client.address(),
                bytes,
                "closing a client past maxmemory-clients"
            );
            client.close(Closing::Now);
            (total, self.evicted) = (total - bytes, self.evicted + 1);
        }
    }
}
