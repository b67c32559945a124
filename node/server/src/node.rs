//! The state of a node. One thread owns it; its tasks borrow it between their awaits.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use slotwise_engine::Db;
use slotwise_engine::db::{Eviction, Expiry, Victim};
use slotwise_transport::net::Tls;
use tokio::sync::Notify;

use crate::acl::Acl;
use crate::blocking::Waiters;
use crate::client::Clients;
use crate::clock::{Clock, Moment};
use crate::cluster::{Cluster, SlotMeter};
use crate::commands::latency::{Delay, Delays};
use crate::commands::pause::Pause;
use crate::commands::slowlog::Slowlog;
use crate::config::Config;
use crate::defrag::Defrag;
use crate::dispatch::Handlers;
use crate::hot_keys::HotKeys;
use crate::memory::Meter;
use crate::monitor::Monitors;
use crate::persistence::Persistence;
use crate::pubsub::Subscriptions;
use crate::replication::Replication;
use crate::scripting::Scripting;
use crate::snapshot::Snapshots;
use crate::stats::Stats;
use crate::tracking::Tracking;
use crate::transaction::Watchers;

pub type Shared = Rc<RefCell<Node>>;

pub struct Node {
    pub config: Config,
    pub acl: Acl,
    pub tls: Option<Tls>,
    pub db: Db,
    pub clock: Clock,
    pub clients: Clients,
    pub handlers: Handlers,
    pub replication: Replication,
    pub persistence: Persistence,
    /// `None` on a standalone node.
    pub cluster: Option<Cluster>,
    pub slot_meter: SlotMeter,
    pub snapshots: Snapshots,
    pub subscriptions: Subscriptions,
    pub waiters: Waiters,
    pub watchers: Watchers,
    pub tracking: Tracking,
    pub monitors: Monitors,
    pub scripting: Scripting,
    pub slowlog: Slowlog,
    pub delays: Delays,
    pub hot_keys: HotKeys,
    /// A command that takes this many nanoseconds may be slow or a delay.
    pub notable_nanos: u64,
    pub stats: Stats,
    pub memory: Meter,
    pub defrag: Defrag,
    /// Whether memory was over its limit, with nothing to evict, when the command was admitted.
    pub is_out_of_memory: bool,
    pub pause: Option<Pause>,
    /// While set, the node writes nothing by itself: no expiry, eviction or ping moves its offset.
    pub frozen: bool,
    pub active_expiry: bool,
    pub shutting_down: bool,
    /// The replicas or the append-only file have yet to be sent something.
    pub has_unpublished: bool,
    pub run_id: String,
    pub started: Moment,
    /// Wakes the task that does background work.
    pub work: Arc<Notify>,
    /// Ends the process.
    pub exit: Rc<Notify>,
    pub spare_events: slotwise_engine::db::Events,
    this: Weak<RefCell<Node>>,
}

impl Node {
    pub fn new(config: Config, acl: Acl, tls: Option<Tls>) -> Shared {
        let db =
            if config.cluster_enabled { Db::clustered() } else { Db::standalone(config.databases) };
        let clock = Clock::default();
        Rc::new_cyclic(|this| {
            let mut node = Node {
                acl,
                tls,
                db,
                clients: Clients::default(),
                handlers: Handlers::new(),
                replication: Replication::default(),
                persistence: Persistence::new(&clock),
                snapshots: Snapshots::default(),
                subscriptions: Subscriptions::default(),
                waiters: Waiters::default(),
                watchers: Watchers::default(),
                tracking: Tracking::default(),
                monitors: Monitors::default(),
                scripting: Scripting::default(),
                slowlog: Slowlog::default(),
                delays: Delays::default(),
                hot_keys: HotKeys::default(),
                notable_nanos: 0,
                stats: Stats::default(),
                memory: Meter::new(),
                defrag: Defrag::default(),
                is_out_of_memory: false,
                pause: None,
                cluster: None,
                slot_meter: SlotMeter::default(),
                frozen: false,
                active_expiry: true,
                shutting_down: false,
                has_unpublished: false,
                run_id: random_id(),
                started: clock.moment,
                work: Arc::default(),
                exit: Rc::default(),
                spare_events: Default::default(),
                this: this.clone(),
                clock,
                config,
            };
            node.memory.at_startup = node.memory.used();
            node.apply_config();
            RefCell::new(node)
        })
    }

    /// A handle for a task to keep.
    pub fn shared(&self) -> Shared {
        self.this.upgrade().expect("the node is alive while it is borrowed")
    }

    /// Reads the clock for what follows.
    #[inline]
    pub fn tick(&mut self) {
        self.clock.tick();
        self.db.now = self.clock.unix_millis();
    }

    /// Brings everything that keeps a copy of an option up to date.
    pub fn apply_config(&mut self) {
        self.db.limits = self.config.limits();
        let access = &mut self.db.access;
        access.by_frequency =
            matches!(self.config.maxmemory_policy, Some(Eviction(_, Victim::LeastFrequent)));
        access.log_factor = self.config.lfu_log_factor;
        access.decay_minutes = self.config.lfu_decay_time;
        let slow = (self.config.slowlog_log_slower_than as u64).saturating_mul(1000);
        self.notable_nanos = slow.min(1_000_000);
        self.slot_meter.configure(self.config.cluster_slot_stats_enabled);
        crate::logging::set_level(self.config.loglevel);
        self.refresh_interest();
        self.refresh_role();
        self.work.notify_one();
    }

    /// Whether the node may change data on its own initiative.
    pub fn may_write_unasked(&self) -> bool {
        self.replication.is_primary()
            && self.pause.is_none()
            && !self.frozen
            && !self.persistence.is_loading()
    }

    /// To be called after a change of role, pause, [`Node::frozen`] or who reads the journal.
    pub fn refresh_role(&mut self) {
        self.db.expiry = if self.may_write_unasked() { Expiry::Delete } else { Expiry::Hide };
        let has_reader = self.replication.wants_journal() || self.persistence.aof.is_some();
        self.db.journal.set_has_reader(has_reader && !self.persistence.is_loading());
    }

    /// Ends the journal's open unit, and gives each reader its records.
    #[inline]
    pub fn read_journal(&mut self) {
        if !self.db.journal.is_empty() && !self.scripting.is_busy() {
            self.db.journal.drain(|unit| {
                self.replication.append(unit);
                self.persistence.append(unit);
            });
            self.has_unpublished = true;
        }
    }

    /// Hands what commands have written to the append-only file and the replicas' sockets. This
    /// comes before their replies leave, so that a crash loses nothing that was acknowledged.
    #[inline]
    pub fn publish_journal(&mut self) {
        self.read_journal();
        if std::mem::take(&mut self.has_unpublished) {
            self.replication.publish(&mut self.clients, &self.config);
            let is_timed =
                self.config.latency_monitor_threshold > 0 && self.persistence.aof.is_some();
            let start = is_timed.then(Moment::now);
            self.write_append_only_file();
            if let Some(start) = start {
                self.note_delay(Delay::AppendOnlyWrite, Moment::now().nanos_since(start));
            }
            self.flush_replicas();
        }
    }
}

/// Forty random hexadecimal digits.
pub fn random_id() -> String {
    hex::encode(rand::random::<[u8; 20]>())
}
