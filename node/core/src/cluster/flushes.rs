//! Tells the coordinators of a flush, since whoever misses the keys looks among the events.

use std::time::Duration;

use slotwise_topology::{ChangeKind, Feature, Remark};

use super::Cluster;
use crate::session::Session;

/// A test suite flushes all the time, and must not push the failovers out of the list.
const QUIET: Duration = Duration::from_secs(10);

impl Cluster {
    pub fn report_flush(&mut self, session: &Session, command: &str, keys: usize) {
        let is_recent = self.last_flush.is_some_and(|at| self.clock.since(at) < QUIET);
        let is_recorded = self.topology.cluster_id != 0 && self.topology.has(Feature::FlushEvents);
        if keys == 0 || is_recent || !is_recorded || !self.is_leading() {
            return;
        }
        self.last_flush = Some(self.clock.now());
        let (node, user) = (self.topology.name(self.me.node), session.user_name().escape_ascii());
        let client = session.address();
        let text = format!("{command} deleted {keys} keys on {node}, for user {user} at {client}");
        let remark = Remark { shard: self.shard.id, text };
        let proposal = self.control.propose(ChangeKind::Flushed(remark).into());
        self.clock.runtime().spawn(Box::pin(async { drop(proposal.await) }));
    }
}
