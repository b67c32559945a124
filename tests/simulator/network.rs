//! Messages and timers in order of time. Messages may be delayed, overtaken, repeated, lost or cut off.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use slotwise_topology::{Change, Process, Refusal, Topology};
use slotwise_transport::control::{Errand, LeaseGrant, LeaseRequest, RaftEnvelope, Report, Time};
use tonic::Status;

use super::engine::{Data, Write};
use super::keys::Key;
use super::site::CallId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Host {
    Coordinator(usize),
    Node(usize),
}

pub enum Message {
    /// The state machine's deadline.
    Timer,
    /// The engine thread takes its orders and reports back.
    EngineTurn,
    /// The engine's own timer.
    EngineTick,
    /// A task's sleep has ended.
    Wake,
    ClientWrite,
    /// A client follows an ASK, unless data has been lost since it got that.
    Asking(Key, Write),
    /// From the node with this index.
    Errand(usize, CallId, Errand),
    Proposal(u64, Change),
    Answer(CallId, Result<Result<(), Refusal>, Status>, Option<Arc<Topology>>),
    Raft(RaftEnvelope),
    Report(Report),
    Topology(Arc<Topology>),
    Request(LeaseRequest),
    Grant(LeaseGrant),
    Stream(Host, Data),
    Acknowledgement(Process, u64, usize),
    NodeRefused(Process),
    CoordinatorRefused(usize),
}

pub struct Network {
    pub now: Time,
    pub random: StdRng,
    pub loss: f64,
    /// The share of messages that take very long.
    pub congestion: f64,
    /// The share of requests that arrive once more, much later.
    pub echoes: f64,
    /// The time that every message takes, so that none overtakes another.
    pub fixed_delay: Option<Duration>,
    /// Directions in which nothing gets through.
    pub cuts: BTreeSet<(Host, Host)>,
    queue: BTreeMap<(Time, u64), (Host, Message)>,
    sent: u64,
}

impl Network {
    pub fn new(seed: u64) -> Self {
        let (random, cuts, queue) = (StdRng::seed_from_u64(seed), BTreeSet::new(), BTreeMap::new());
        Network {
            now: Time::ZERO,
            random,
            loss: 0.0,
            congestion: 0.0,
            echoes: 0.0,
            fixed_delay: None,
            cuts,
            queue,
            sent: 0,
        }
    }

    pub fn up_to(&mut self, milliseconds: u64) -> Duration {
        Duration::from_micros(self.random.gen_range(1..=milliseconds * 1000))
    }

    pub fn schedule(&mut self, at: Time, to: Host, message: Message) {
        self.sent += 1;
        self.queue.insert((at, self.sent), (to, message));
    }

    pub fn send(&mut self, from: Host, to: Host, message: Message) {
        if !self.cuts.contains(&(from, to)) && !self.random.gen_bool(self.loss) {
            let longest = if self.random.gen_bool(self.congestion) { 1000 } else { 3 };
            let at = self.now + self.fixed_delay.unwrap_or_else(|| self.up_to(longest));
            self.schedule(at, to, message);
        }
    }

    /// What a connection still held when its sender gave up on it can arrive after all that was
    /// sent on the next.
    pub fn echo(&mut self, from: Host, to: Host, message: Message) {
        if !self.cuts.contains(&(from, to)) && self.random.gen_bool(self.echoes) {
            let at = self.now + self.up_to(4000);
            self.schedule(at, to, message);
        }
    }

    /// The next message, unless it comes after `limit`.
    pub fn next(&mut self, limit: Time) -> Option<(Host, Message)> {
        let next = self.queue.first_entry().filter(|entry| entry.key().0 <= limit);
        self.now = next.as_ref().map_or(limit, |entry| entry.key().0);
        next.map(|entry| entry.remove())
    }
}
