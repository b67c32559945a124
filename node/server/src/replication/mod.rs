//! Asynchronous replication, in Redis's protocol.

mod backlog;
mod commands;
mod failover;
mod follower;
mod lag;
mod link;
mod primary;
mod transfer;
mod wait;

use std::collections::BTreeSet;
use std::rc::Rc;

use slotwise_engine::db::{Encoder, Propagation};
use slotwise_topology::Process;
use tokio::sync::Notify;
use tokio::task::AbortHandle;

use crate::client::{ClientId, Closing};
use crate::clock::Moment;
use crate::node::{Node, random_id};
use backlog::Backlog;
pub use commands::handler;
pub use link::Link;
pub use primary::{Handshake, Replica, ReplicaState};
pub use transfer::Transfer;
pub use wait::Awaited;

/// A place in a replication stream.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct History {
    pub id: String,
    pub offset: u64,
    /// The database that the stream has selected there.
    pub database: usize,
}

pub enum Role {
    /// Neither leads nor follows. Every node starts so.
    Detached,
    Primary,
    Replica(Upstream),
}

/// The primary that a replica follows.
pub struct Upstream {
    pub host: String,
    pub port: u16,
    pub is_syncing: bool,
    pub down_since: Option<Moment>,
    task: AbortHandle,
}

pub struct Replication {
    pub role: Role,
    pub id: String,
    /// The history that ours branched from, and the offset at which it did.
    pub previous: Option<(String, u64)>,
    offset: u64,
    encoder: Encoder,
    /// What follows `offset` in a primary's stream.
    unpublished: Vec<u8>,
    /// The database that our primary's stream has selected.
    database: usize,
    /// Kept from the first replica on. Without it the offset does not follow the data.
    pub backlog: Option<Backlog>,
    marks: lag::Marks,
    pub replicas: Vec<Replica>,
    /// The connection to our primary, once it carries commands.
    pub link: Option<Link>,
    /// Acknowledge every batch at once, for a primary whose replies wait for that.
    pub eager_acks: bool,
    /// Our primary has sent `REPLCONF GETACK`.
    ack_requested: bool,
    /// How this process introduces itself to its primary.
    pub process: Option<Process>,
    /// Notified when a replica acknowledges or goes.
    pub changed: Rc<Notify>,
    /// Clients in `WAIT` or `WAITAOF`.
    waiting: BTreeSet<ClientId>,
    /// How often a write of our primary has failed here.
    pub replay_failures: u64,
    last_ping: Moment,
    failover: Option<failover::Failover>,
}

impl Default for Replication {
    fn default() -> Replication {
        Replication {
            role: Role::Detached,
            id: random_id(),
            previous: None,
            offset: 0,
            encoder: Encoder::new(Propagation::REPLICAS),
            unpublished: Vec::new(),
            replay_failures: 0,
            database: 0,
            backlog: None,
            marks: lag::Marks::default(),
            replicas: Vec::new(),
            link: None,
            eager_acks: false,
            ack_requested: false,
            process: None,
            changed: Rc::default(),
            waiting: BTreeSet::new(),
            last_ping: Moment::now(),
            failover: None,
        }
    }
}

impl Replication {
    #[inline]
    pub fn is_primary(&self) -> bool {
        matches!(self.role, Role::Primary)
    }

    pub fn link_is_up(&self) -> bool {
        self.link.is_some()
    }

    pub fn wants_journal(&self) -> bool {
        self.is_primary() && self.backlog.is_some()
    }

    /// How far the stream has been published or applied.
    #[inline]
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Where the data stands, if that is being kept track of.
    pub fn history(&self) -> Option<History> {
        let history = History { id: self.id.clone(), offset: self.offset, database: self.database };
        self.backlog.is_some().then_some(history)
    }

    /// From now on the offset follows the data, so that replicas can continue from it.
    pub fn keep_history(&mut self) {
        self.backlog.get_or_insert_default();
    }

    /// Continues the present history under another id.
    fn branch(&mut self, id: String) {
        let old = std::mem::replace(&mut self.id, id);
        self.previous = self.backlog.is_some().then_some((old, self.offset));
    }
}

impl Node {
    /// The offset that the stream has once the journal is published.
    #[inline]
    pub fn offset(&self) -> u64 {
        self.replication.offset + self.replication.unpublished.len() as u64
    }

    /// Says where freshly loaded data stands, or that this is unknown.
    pub fn adopt_history(&mut self, history: Option<History>) {
        let replication = &mut self.replication;
        replication.backlog = history.is_some().then(Backlog::default);
        let history = history.unwrap_or_else(|| History { id: random_id(), ..History::default() });
        (replication.id, replication.offset, replication.database) =
            (history.id, history.offset, history.database);
        replication.previous = None;
        self.disconnect_replicas();
    }

    /// Becomes a primary, with a history called `id` that continues the present one.
    pub fn promote(&mut self, id: String) {
        self.detach();
        self.replication.branch(id);
        self.replication.role = Role::Primary;
        self.replication.encoder.forget_database();
        self.refresh_role();
        self.annotate_history();
        self.work.notify_one();
    }

    /// Becomes a replica, and keeps trying to reach this primary.
    pub fn follow(&mut self, host: String, port: u16) {
        self.detach();
        tracing::info!("following {host}:{port}");
        let task = tokio::task::spawn_local(follower::follow(self.shared(), host.clone(), port))
            .abort_handle();
        self.replication.role =
            Role::Replica(Upstream { host, port, is_syncing: false, down_since: None, task });
    }

    /// Applies what has arrived from any primary, and then neither follows nor leads. Replicas are
    /// disconnected, and blocked clients are left to the caller.
    pub fn detach(&mut self) {
        self.publish_journal();
        self.drain_link();
        if let Role::Replica(upstream) =
            std::mem::replace(&mut self.replication.role, Role::Detached)
        {
            upstream.task.abort();
        }
        self.disconnect_replicas();
        self.refresh_role();
    }

    /// Replicas must come back to learn of a new history.
    fn disconnect_replicas(&mut self) {
        for replica in std::mem::take(&mut self.replication.replicas) {
            self.clients.deliver(replica.client, |client| client.close(Closing::Now));
        }
        self.replication.changed.notify_one();
    }

    pub fn tend_replication(&mut self) {
        self.tend_replicas();
        self.mark_offset();
        self.tend_link();
    }
}
