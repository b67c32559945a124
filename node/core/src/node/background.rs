//! Work that nobody asked for just now, and keeping within `maxmemory`. It runs in short slices,
//! with clients served in between.

use std::time::Duration;

use slotwise_collections::slab;
use slotwise_engine::db::{Candidates, Eviction};

use super::request::Origin;
use super::{Handle, Node};
use crate::cluster::Cluster;
use crate::observation::delays::Delay;
use crate::pause::Reason;
use crate::platform::first_of;

const RECENT_SHORTAGE: Duration = Duration::from_secs(2);
const TICK: Duration = Duration::from_millis(100);
const TICKS_PER_SECOND: u64 = 10;

pub async fn run(node: Handle) {
    let (work, runtime) = (node.inspect(|node| node.work.clone()), node.runtime());
    for ticks in 0.. {
        let start = runtime.now();
        node.with(|node| node.tick(ticks));
        loop {
            let has_more = node.with(Node::work_a_slice);
            runtime.pass().await;
            let Some(left) =
                TICK.checked_sub(runtime.now().since(start)).filter(|it| !it.is_zero())
            else {
                break;
            };
            if !has_more {
                first_of(work.wait(), runtime.sleep(left)).await;
            }
        }
    }
}

impl Node {
    fn tick(&mut self, ticks: u64) {
        self.clock.synchronise();
        self.stats.sample(self.clock.now(), self.sessions.output_bytes());
        self.peak_memory = self.peak_memory.max(self.platform.system.used_memory());
        if self.config.activedefrag && self.loading.is_none() {
            self.defrag.consider(self.clock.now(), self.stats.commands_processed);
        }
        self.client_memory.enforce(&mut self.sessions);
        self.hot_keys.tend(&mut self.sessions);
        self.tend_storage();
        self.tend_replication();
        self.steering.tick(&mut self.sessions, self.clock.now());
        if self.cluster.as_ref().is_some_and(Cluster::is_serving) {
            self.clients.update_roster();
        }
        if self.pause.has_client_pause_run_out(self.clock.unix_millis()) {
            self.end_pause(Reason::Client);
        }
        if ticks.is_multiple_of(TICKS_PER_SECOND / 2) {
            slab::age();
        }
        if ticks.is_multiple_of(TICKS_PER_SECOND) {
            self.sessions.tend(self.config.timeout);
        }
    }

    pub(super) fn end_pause(&mut self, reason: Reason) {
        self.pause.end(reason);
        self.waiters.resume_postponed();
        self.sessions.wake_held();
    }

    /// Every kind of work takes at least one step, so none starves. True if more remains.
    fn work_a_slice(&mut self) -> bool {
        let slice = self.clock.slice();
        let expiring = self.active_expiry
            && self.may_write_unasked()
            && slice.repeat(|| self.db.expire_next(32));
        let evicting = slice.repeat(|| self.evict_some() == Freed::Some);
        let freeing = slice.repeat(|| self.db.reclaim() || slab::trim());
        let compacting = self.defrag.advance(&mut self.db, &slice, self.clock.now());
        self.settle();
        let copying = self.advance_snapshots(&slice);
        self.delays.note(Delay::Background, slice.elapsed().as_nanos() as u64);
        expiring || evicting || freeing || compacting || copying
    }

    /// Buffers for replicas, files and slot moves. Evicting on their account would fill them further.
    pub(super) fn memory_not_counted(&self) -> usize {
        self.replication.buffered(&self.sessions)
            + self.replication.unpublished_capacity()
            + self.aof.buffered()
            + self.snapshots.buffered(&self.db)
            + self.db.export_backlog()
    }

    /// Whether this many more bytes fit without eviction.
    #[inline]
    pub(super) fn has_room_for(&self, bytes: usize) -> bool {
        let limit = self.config.maxmemory;
        limit == 0 || {
            let needed = self.platform.system.used_memory().saturating_add(bytes);
            needed <= limit || needed.saturating_sub(self.memory_not_counted()) <= limit
        }
    }

    /// Evicts for a bounded time, leaving any rest to the background. False if memory is over the
    /// limit and nothing can be freed.
    #[inline]
    pub(super) fn make_room(&mut self) -> bool {
        if self.has_room_for(0) || !self.replication.is_primary() {
            return true;
        }
        let mut freed = Freed::NoNeed;
        if self.clock.slice().repeat(|| {
            freed = self.evict_some();
            freed == Freed::Some
        }) {
            self.work.wake();
        }
        self.announce_events(None, Origin::Node);
        if freed == Freed::Nothing {
            self.stats.last_out_of_memory = Some(self.clock.now());
        }
        freed != Freed::Nothing
    }

    /// At the limit, a request's own buffers may be what passes it. So a recent failure counts too.
    pub(super) fn is_out_of_memory(&self) -> bool {
        let may_evict = || match self.config.maxmemory_policy {
            Some(Eviction(Candidates::Volatile, _)) => {
                self.db.summaries().any(|it| it.expiring > 0)
            }
            policy => policy.is_some(),
        };
        let is_recent = |time| self.clock.since(time) < RECENT_SHORTAGE;
        self.stats.last_out_of_memory.is_some_and(is_recent)
            || !(self.has_room_for(0) || may_evict())
    }

    fn evict_some(&mut self) -> Freed {
        if self.has_room_for(0) {
            return Freed::NoNeed;
        }
        let policy = self.config.maxmemory_policy.filter(|_| self.may_write_unasked());
        let samples = self.config.maxmemory_samples;
        match self.db.reclaim() || policy.is_some_and(|policy| self.db.evict(policy, samples)) {
            true => Freed::Some,
            false => Freed::Nothing,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Freed {
    Some,
    Nothing,
    NoNeed,
}
