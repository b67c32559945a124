//! Work that nobody asked for just now. It runs in short slices, with clients served in between.

use std::time::Duration;

use slotwise_collections::slab;
use tokio::time::{MissedTickBehavior, interval};

use crate::clock::Slice;
use crate::commands::latency::Delay;
use crate::node::{Node, Shared};

const TICK: Duration = Duration::from_millis(100);
const TICKS_PER_SECOND: u64 = 10;

pub async fn run(node: Shared) {
    let work = node.borrow().work.clone();
    let mut timer = interval(TICK);
    timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut ticks, mut busy) = (0, false);
    loop {
        tokio::select! {
            biased;
            _ = timer.tick() => {
                node.borrow_mut().on_tick(ticks);
                ticks += 1;
            }
            () = work.notified(), if !busy => {}
            () = std::future::ready(()), if busy => {}
        }
        busy = node.borrow_mut().work_a_slice();
        tokio::task::yield_now().await;
    }
}

impl Node {
    fn on_tick(&mut self, ticks: u64) {
        self.clock.synchronise();
        self.tick();
        self.stats.sample(self.clock.moment);
        self.memory.note_peak();
        if self.config.activedefrag {
            self.defrag.consider();
        }
        self.tend_persistence();
        self.tend_replication();
        self.end_pause_if_due();
        if ticks.is_multiple_of(TICKS_PER_SECOND / 2) {
            slab::age();
        }
        if ticks.is_multiple_of(TICKS_PER_SECOND) {
            self.tend_clients();
        }
    }

    /// Every kind of work takes at least one step, so none starves. True if more remains.
    fn work_a_slice(&mut self) -> bool {
        self.tick();
        let slice = Slice::start();
        let expiring = self.active_expiry
            && self.may_write_unasked()
            && slice.repeat(|| self.db.expire_next(32));
        let evicting =
            self.config.maxmemory > 0 && slice.repeat(|| self.evict_some() == Some(true));
        let freeing = slice.repeat(|| self.db.reclaim() || slab::trim());
        let compacting = self.defrag.advance(&mut self.db, slice);
        self.settle();
        self.publish_journal();
        let copying = self.advance_snapshots(slice);
        self.note_delay(Delay::Background, slice.nanos());
        expiring || evicting || freeing || compacting || copying
    }
}
