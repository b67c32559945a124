//! What the workload needs from whoever runs it.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use slotwise_wire::resp::Frame;
use slotwise_wire::slot::SlotSet;

use crate::request::Command;

/// Since the Unix epoch.
pub type Time = Duration;
/// `host:port`, as in a redirection.
pub type Address = Rc<str>;

pub trait Connection {
    /// Sends all the commands, and waits for their replies for as long as it takes. After an
    /// error they must have run already or never run, so a time limit will not do.
    fn exchange(&mut self, commands: &[Command]) -> impl Future<Output = io::Result<Vec<Frame>>>;
}

pub trait Environment {
    type Connection: Connection;

    /// To a node or the router. It gives up if there is no answer.
    fn connect(&self, address: &str) -> impl Future<Output = io::Result<Self::Connection>>;

    fn connect_to_model(&self) -> impl Future<Output = io::Result<Self::Connection>>;

    fn now(&self) -> Time;

    fn sleep(&self, duration: Duration) -> impl Future<Output = ()>;

    /// Waits until a group is to begin its next operation.
    fn pace(&self) -> impl Future<Output = ()>;

    /// Every unplanned failover whose effects a client can have seen.
    fn failovers(&self) -> impl Future<Output = Vec<Failover>>;

    /// No failover from now on may lose a write that was answered before this time.
    fn safe_until(&self) -> Time;
}

/// An unplanned change of a shard's primary.
#[derive(Clone, Debug)]
pub struct Failover {
    /// Those that the shard had, gave or got.
    pub slots: SlotSet,
    /// When the successor was appointed. No write that was sent later may be lost.
    pub at: Time,
    pub loss: Loss,
    /// The keys of a slot were on two shards, so some may go back while others do not.
    pub splits_slots: bool,
    /// The successor may have only the start of a move, and so of a large value.
    pub tears_values: bool,
}

/// What docs/guarantees.md allows a failover to lose.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Loss {
    Nothing,
    /// Writes that were answered since the replicas were last known to have everything, unless
    /// `WAIT` confirmed them.
    Unreplicated {
        since: Time,
    },
    /// No process that had the data has survived, so `WAIT` does not count.
    Unsaved {
        since: Time,
    },
}
