//! Keeping within `maxmemory`.

use slotwise_engine::Error;

use crate::clock::Slice;
use crate::node::Node;

pub const OUT_OF_MEMORY: Error =
    Error::fixed("OOM command not allowed when used memory > 'maxmemory'.");

impl Node {
    /// Buffers for replicas, files and slot moves. Evicting on their account would fill them further.
    pub fn memory_not_counted(&mut self) -> usize {
        self.replication.buffered(&mut self.clients)
            + self.persistence.buffered()
            + self.snapshots.buffered(&self.db)
            + self.db.export_backlog()
    }

    /// Whether this many more bytes fit without eviction.
    pub fn has_room_for(&mut self, bytes: usize) -> bool {
        let counted = self.memory.used().saturating_sub(self.memory_not_counted());
        self.config.maxmemory == 0 || counted.saturating_add(bytes) <= self.config.maxmemory
    }

    #[inline]
    pub fn is_over_maxmemory(&mut self) -> bool {
        let limit = self.config.maxmemory;
        limit > 0
            && self.memory.used() > limit
            && self.memory.used().saturating_sub(self.memory_not_counted()) > limit
    }

    /// Evicts for a bounded time, leaving any rest to the background. False if memory is over the
    /// limit and nothing can be freed.
    #[inline]
    pub fn make_room(&mut self) -> bool {
        if !self.is_over_maxmemory() || !self.replication.is_primary() {
            return true;
        }
        let mut last_step = None;
        if Slice::start().repeat(|| {
            last_step = self.evict_some();
            last_step == Some(true)
        }) {
            self.work.notify_one();
        }
        self.announce_events();
        last_step != Some(false)
    }

    /// Frees a little: whether it could, or `None` if there is no need.
    pub fn evict_some(&mut self) -> Option<bool> {
        if !self.is_over_maxmemory() {
            return None;
        }
        let policy = self.config.maxmemory_policy.filter(|_| self.may_write_unasked());
        Some(
            self.db.reclaim()
                || policy
                    .is_some_and(|policy| self.db.evict(policy, self.config.maxmemory_samples)),
        )
    }
}
