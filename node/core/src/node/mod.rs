//! The node: it joins the parts, and derives what follows from their state.
//!
//! One thread owns it. Tasks reach it through a [`Handle`], for one turn at a time.

mod admission;
mod background;
mod changes;
mod commands;
mod credentials;
mod detours;
mod duty;
mod entrance;
mod follower;
mod handle;
mod lifecycle;
mod listeners;
mod moves;
mod reconfigure;
mod release;
mod request;
mod roles;
mod setup;
mod storage;
mod turns;
mod visitors;

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use event_listener::Event;
use slotwise_engine::Db;
use slotwise_engine::db::{EventClass, Events, Eviction, Expiry, Mode, Propagation, Victim};

pub use handle::Handle;
pub use reconfigure::{ReconfigureProcess, Rejection};
pub use setup::Setup;
pub use turns::{Input, Next, PREFETCH_BATCH, Replies, Turn};
pub use visitors::{Figures, VisitorRights};

use crate::acl::Acl;
use crate::batch::Served;
use crate::blocking::Waiters;
use crate::client_memory::ClientMemory;
use crate::clock::Clock;
use crate::cluster::Cluster;
use crate::config::Config;
use crate::defrag::Defrag;
use crate::observation::clients::Clients;
use crate::observation::command_log::CommandLog;
use crate::observation::delays::{Delay, Delays};
use crate::observation::hot_keys::HotKeys;
use crate::observation::monitor::Monitors;
use crate::observation::slot_meter::SlotMeter;
use crate::observation::stats::Stats;
use crate::pause::Pause;
use crate::persistence::{AppendOnly, Loading, Saves};
use crate::platform::{Moment, Platform};
use crate::pubsub::Subscriptions;
use crate::replication::Replication;
use crate::scripting::Scripting;
use crate::session::{Session, Sessions};
use crate::snapshot::Snapshots;
use crate::steering::Steering;
use crate::tracking::Tracking;
use crate::wakeup::Wakeup;
use crate::watch::Watchers;
use request::{Handlers, Origin};

/// Serves the other clients while a busy script keeps the runtime from turning.
pub type ServeDirectly = Rc<dyn Fn(&mut Node)>;

pub struct Node {
    config: Config,
    platform: Platform,
    clock: Clock,
    served: Served,
    handlers: Handlers,

    db: Db,
    acl: Acl,
    sessions: Sessions,
    client_memory: ClientMemory,
    scripting: Scripting,
    subscriptions: Subscriptions,
    waiters: Waiters,
    watchers: Watchers,
    tracking: Tracking,
    pause: Pause,
    replication: Replication,
    aof: AppendOnly,
    saves: Saves,
    snapshots: Snapshots,
    loading: Option<Loading>,
    defrag: Defrag,
    /// `None` on a standalone node.
    cluster: Option<Cluster>,
    steering: Steering,

    stats: Stats,
    clients: Clients,
    monitors: Monitors,
    command_log: CommandLog,
    delays: Delays,
    hot_keys: HotKeys,
    slot_meter: SlotMeter,
    /// A command that takes this many nanoseconds may be slow or a delay.
    notable_nanos: u64,
    startup_memory: usize,
    peak_memory: usize,
    run_id: String,
    started: Moment,

    active_expiry: bool,
    is_shutting_down: bool,
    /// Wakes the task that does background work.
    work: Wakeup,
    /// Wakes the tasks in [`Handle::until`].
    changed: Event,
    spare_events: Events,
    serve_directly: Option<ServeDirectly>,
    reconfigure_process: Option<ReconfigureProcess>,
    this: Weak<RefCell<Node>>,
}

impl Node {
    pub fn db(&self) -> &Db {
        &self.db
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Why the node cannot play its part just now.
    pub fn obstacle(&self) -> Option<&'static str> {
        if self.loading.is_some() {
            Some("loading data")
        } else if self.is_shutting_down {
            Some("shutting down")
        } else if let Some(cluster) = &self.cluster {
            cluster.obstacle()
        } else {
            let is_linked = self.replication.is_primary() || self.replication.link_is_up();
            (!is_linked).then_some("no link to the primary")
        }
    }

    /// Brings every part that keeps a copy of an option up to date.
    fn apply_config(&mut self) {
        let config = &self.config;
        self.db.limits = config.limits();
        let access = &mut self.db.access;
        access.by_frequency =
            matches!(config.maxmemory_policy, Some(Eviction(_, Victim::LeastFrequent)));
        access.by_modification =
            matches!(config.maxmemory_policy, Some(Eviction(_, Victim::LeastRecentlyModified)));
        (access.log_factor, access.decay_minutes) = (config.lfu_log_factor, config.lfu_decay_time);
        self.notable_nanos =
            (config.slowlog_log_slower_than as u64).saturating_mul(1000).min(1_000_000);
        self.acl.configure(config);
        self.sessions.configure(config);
        self.client_memory.configure(config);
        self.replication.configure(config);
        self.steering.configure(config);
        self.delays.set_threshold(config.latency_monitor_threshold);
        self.slot_meter.configure(config.cluster_slot_stats_enabled);
        self.platform.system.set_log_level(config.loglevel);
        if self.cluster.as_mut().is_some_and(|cluster| cluster.configure(config)) {
            self.refresh_slots();
        }
        self.work.wake();
    }

    /// Whether the node may change data on its own initiative.
    #[inline]
    fn may_write_unasked(&self) -> bool {
        self.replication.is_primary()
            && !self.pause.is_on()
            && self.loading.is_none()
            && self.cluster.as_ref().is_none_or(Cluster::may_write)
    }

    /// How the keyspace behaves at this moment. All of it follows from the state of the parts.
    #[inline]
    fn mode(&self, database: usize) -> Mode {
        let mut events = self.config.notify_keyspace_events.recorded;
        let is_unheard =
            self.watchers.is_empty() && self.waiters.is_empty() && self.tracking.is_empty();
        events.set(EventClass::CHANGE, !is_unheard);
        Mode {
            now: self.clock.unix_millis(),
            database,
            expiry: if self.may_write_unasked() { Expiry::Delete } else { Expiry::Hide },
            propagation: Propagation::all(),
            is_journaled: (self.replication.wants_journal() || self.aof.is_on())
                && self.loading.is_none(),
            events,
            touches: true,
        }
    }

    #[inline]
    fn mode_for(&self, session: &Session) -> Mode {
        Mode { touches: !session.no_touch, ..self.mode(session.database) }
    }

    /// What follows is the node's own doing.
    fn begin_turn(&mut self) {
        self.clock.tick();
        self.db.enter(self.mode(0));
    }

    fn end_turn(&mut self) {
        self.settle();
        self.publish();
        self.heed_disk();
    }

    /// Ends a top-level command or a piece of the node's own work: its writes become one unit, and
    /// the sessions that it unblocked are served.
    #[inline(always)]
    fn settle(&mut self) {
        // What runs beside a busy script must not cut its unit in two.
        if !self.scripting.is_busy() {
            self.end_unit();
            self.announce_events(None, Origin::Node);
            if self.waiters.has_ready_keys() {
                self.serve_blocked();
            }
        }
    }

    /// Gives each reader of the journal the records so far. Besides [`Node::settle`], only what
    /// changes the readers in the middle of a transaction needs this.
    #[inline]
    fn end_unit(&mut self) {
        if !self.db.journal.is_empty() && !self.scripting.is_busy() {
            self.read_journal();
        }
    }

    #[inline(never)]
    fn read_journal(&mut self) {
        self.db.journal.drain(|unit| {
            self.replication.append(unit);
            self.aof.append(unit);
        });
    }

    #[inline]
    fn has_unpublished(&self) -> bool {
        self.replication.has_unpublished() || self.aof.has_unwritten()
    }

    /// Hands the finished units to the append-only file and the replicas' sockets. It comes before
    /// any reply leaves, so that a crash of the process loses nothing that was acknowledged.
    #[inline]
    fn publish(&mut self) {
        if !self.has_unpublished() {
            return;
        }
        if self.aof.is_on() {
            let stopwatch = self.delays.is_on().then(|| self.clock.slice());
            self.aof.write(self.config.appendfsync, self.replication.offset());
            if let Some(stopwatch) = stopwatch {
                self.delays.note(Delay::AppendOnlyWrite, stopwatch.elapsed().as_nanos() as u64);
            }
        }
        self.replication.publish(&mut self.sessions);
        if self.aof.is_on() {
            self.heed_disk();
        }
    }

    fn heed_disk(&mut self) {
        let progress = self.aof.take_progress();
        if progress.has_recovered {
            self.sessions.wake_held();
        }
        if progress.is_more_durable {
            self.answer_waits();
        }
    }
}
