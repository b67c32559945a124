//! Asynchronous replication, in Redis's protocol.

mod attach;
mod backlog;
mod download;
mod lag;
mod link;
mod replica;
mod replicas;
mod report;
mod transfer;
mod wait;

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

use futures_util::future::AbortHandle;
use slotwise_engine::db::{Encoder, Propagation, Unit};
use slotwise_wire::resp::encode_command;

pub use download::Download;
pub use lag::ReplicaLag;
pub use replica::ReplicaAddress;
pub use transfer::Transfer;

use crate::clock::Clock;
use crate::config::Config;
use crate::offset::Offset;
use crate::platform::Moment;
use crate::session::{SessionId, Sessions};
use backlog::Backlog;
use link::Link;
use replica::Replica;

/// A place in a replication stream.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct History {
    pub id: String,
    pub offset: Offset,
    /// The database that the stream has selected there.
    pub database: usize,
}

enum Role {
    /// Neither leads nor follows. Every node starts so.
    Detached,
    Primary,
    Replica(Upstream),
}

/// The primary that a replica follows.
struct Upstream {
    host: String,
    port: u16,
    is_syncing: bool,
    down_since: Option<Moment>,
    task: AbortHandle,
}

pub struct Replication {
    clock: Clock,
    role: Role,
    is_standby: bool,
    /// How often it has ceased to be a standby, which tells a follower if others may have written.
    standby_promotions: u64,
    id: String,
    /// The history that ours branched from, and the offset at which it did.
    previous: Option<(String, Offset)>,
    /// How far the stream has gone to the backlog and the replicas.
    published: Offset,
    /// What follows that.
    unpublished: Vec<u8>,
    /// The latest stretch of the stream that was for the replicas alone.
    pings: Range<Offset>,
    encoder: Encoder,
    /// The database that the stream has selected, for whoever continues from here.
    database: usize,
    /// Kept from the first replica on. Without it the offset does not follow the data.
    backlog: Option<Backlog>,
    backlog_size: usize,
    /// When the stream had reached some offsets that a replica has yet to acknowledge, oldest first.
    marks: VecDeque<(Moment, Offset)>,
    replicas: Vec<Replica>,
    /// The connection to our primary, once it carries commands.
    link: Option<Link>,
    /// Sessions in `WAIT` or `WAITAOF`.
    waiting: BTreeSet<SessionId>,
    syncs: SyncCounts,
    /// How often a write of our primary has failed here.
    replay_failures: u64,
    last_ping: Moment,
    /// The task of a `FAILOVER` that is under way.
    failover: Option<AbortHandle>,
}

#[derive(Default)]
struct SyncCounts {
    full: u64,
    partial: u64,
    partial_refused: u64,
}

impl Replication {
    pub fn new(clock: Clock, id: String) -> Replication {
        Replication {
            role: Role::Detached,
            is_standby: false,
            standby_promotions: 0,
            id,
            previous: None,
            published: Offset::ZERO,
            unpublished: Vec::new(),
            pings: Range::default(),
            encoder: Encoder::new(Propagation::REPLICAS),
            database: 0,
            backlog: None,
            backlog_size: 0,
            marks: VecDeque::new(),
            replicas: Vec::new(),
            link: None,
            waiting: BTreeSet::new(),
            syncs: SyncCounts::default(),
            replay_failures: 0,
            last_ping: clock.now(),
            failover: None,
            clock,
        }
    }

    pub fn configure(&mut self, config: &Config) {
        self.backlog_size = config.repl_backlog_size;
        self.standby_promotions += u64::from(self.is_standby && !config.standby);
        self.is_standby = config.standby;
    }

    #[inline]
    pub fn is_primary(&self) -> bool {
        matches!(self.role, Role::Primary)
    }

    pub fn is_replica(&self) -> bool {
        matches!(self.role, Role::Replica(_))
    }

    pub fn link_is_up(&self) -> bool {
        self.link.is_some()
    }

    #[inline]
    pub fn wants_journal(&self) -> bool {
        self.is_primary() && self.backlog.is_some()
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    #[inline]
    pub fn offset(&self) -> Offset {
        self.published + self.unpublished.len()
    }

    /// Where the data stands, if that is being kept track of.
    pub fn history(&self) -> Option<History> {
        let history =
            || History { id: self.id.clone(), offset: self.offset(), database: self.database };
        self.backlog.is_some().then(history)
    }

    /// From now on the offset follows the data, so that replicas can continue from it.
    pub fn keep_history(&mut self) {
        self.backlog.get_or_insert_default();
    }

    /// Says where freshly loaded data stands.
    pub fn adopt_history(&mut self, sessions: &mut Sessions, history: History) {
        self.forget_history(sessions, history.id);
        (self.published, self.database) = (history.offset, history.database);
        self.keep_history();
    }

    /// Says that nobody can continue from the data, which gets the new `id`.
    pub fn forget_history(&mut self, sessions: &mut Sessions, id: String) {
        self.disconnect_replicas(sessions);
        (self.id, self.published, self.database) = (id, Offset::ZERO, 0);
        (self.previous, self.backlog) = (None, None);
    }

    /// Continues the present history under `id`.
    pub fn branch(&mut self, sessions: &mut Sessions, id: String) {
        if id != self.id {
            self.disconnect_replicas(sessions);
            let old = std::mem::replace(&mut self.id, id);
            self.previous = self.backlog.is_some().then_some((old, self.offset()));
        }
    }

    /// Neither follows nor leads any longer. The link must be closed.
    pub fn detach(&mut self, sessions: &mut Sessions) {
        if let Role::Replica(upstream) = std::mem::replace(&mut self.role, Role::Detached) {
            upstream.task.abort();
        }
        self.disconnect_replicas(sessions);
    }

    /// Once detached, becomes a primary whose history `id` continues the present one.
    pub fn lead(&mut self, sessions: &mut Sessions, id: String) {
        self.branch(sessions, id);
        self.role = Role::Primary;
        self.encoder.forget_database();
    }

    /// Once detached, becomes a replica. `task` keeps trying to reach the primary.
    pub fn follow(&mut self, host: String, port: u16, task: AbortHandle) {
        tracing::info!("following {host}:{port}");
        self.role =
            Role::Replica(Upstream { host, port, is_syncing: false, down_since: None, task });
    }

    pub fn note_full_sync(&mut self) {
        if let Role::Replica(upstream) = &mut self.role {
            upstream.is_syncing = true;
        }
    }

    #[inline]
    pub fn append(&mut self, unit: Unit) {
        if self.is_primary() {
            self.encoder.write(unit, &mut self.unpublished);
            self.database = self.encoder.database().unwrap_or(self.database);
        }
    }

    /// Adds a command that is for the replicas alone.
    pub fn tell_replicas(&mut self, argv: &[&str]) {
        let start = self.end_of_writes();
        encode_command(&mut self.unpublished, argv);
        self.pings = start..self.offset();
    }

    /// The offset, less the pings and requests for acknowledgements that end the stream.
    pub fn end_of_writes(&self) -> Offset {
        if self.pings.end == self.offset() { self.pings.start } else { self.offset() }
    }

    #[inline]
    pub fn has_unpublished(&self) -> bool {
        !self.unpublished.is_empty()
    }

    pub fn is_failing_over(&self) -> bool {
        self.failover.is_some()
    }

    pub fn begin_failover(&mut self, task: AbortHandle) {
        self.failover = Some(task);
    }

    /// False if none was under way.
    pub fn end_failover(&mut self) -> bool {
        self.failover.take().inspect(AbortHandle::abort).is_some()
    }
}
