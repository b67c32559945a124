//! All the hosts of one simulation, and how they become a cluster.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{bail, ensure};
use slotwise_collections::slab;
use slotwise_coordinator::{Charter, Coordinator};
use slotwise_topology::{
    ChangeKind, DatabaseChange, DatabaseStep, Join, Settings, Shape, SlotRange, Topology,
};

use crate::coordinator::CoordinatorHost;
use crate::network::{Host, Network};
use crate::node::{self, NodeHost};
use crate::promises::{Promises, describe};
use crate::scheduler::{Scheduler, Thread, Time};
use crate::server::Options;
use crate::socket::Ports;

pub const FOUNDERS: u64 = 3;
pub const FAILURE_TIMEOUT_MS: u64 = 500;
pub const RECOVERY_LIMIT: Duration = Duration::from_secs(20);

/// A rule to break on purpose, to show that the checks can fail. scripts/mutations does the same to
/// the node's own code.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sabotage {
    IgnoreLeases,
    IgnoreVersions,
    ReuseIncarnations,
}

/// The clock by which a host counts leases gains this many thousandths.
#[derive(Clone, Copy, Default)]
pub struct Drift(u32);

impl Drift {
    pub fn clock(self, now: Time) -> Time {
        now + now * self.0 / 1000
    }
}

pub struct World {
    pub scheduler: Rc<Scheduler>,
    pub network: Rc<Network>,
    pub ports: Rc<Ports>,
    /// Runs the simulator's own tasks.
    pub bench: Rc<Thread>,
    /// Without a shape, node `i` is in shard `i % shards + 1`.
    pub nodes: Vec<NodeHost>,
    pub coordinators: RefCell<Vec<Rc<CoordinatorHost>>>,
    pub promises: RefCell<Promises>,
    pub charter: Cell<Charter>,
    pub options: Options,
    pub slowness: Duration,
    pub sabotage: Option<Sabotage>,
}

/// Runs a simulation on a new thread, so that nothing is left in the slab of the one before.
pub fn in_isolation<T: Send + 'static>(
    seed: u64,
    simulation: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    let run = move || {
        slotwise_engine::make_repeatable(seed);
        let outcome = simulation();
        (0..2).for_each(|_| slab::age());
        while slab::trim() {}
        outcome
    };
    let thread = std::thread::Builder::new().name(format!("seed {seed}")).spawn(run).unwrap();
    thread.join().unwrap_or_else(|_| Err("something panicked".into()))
}

impl World {
    pub fn new(scheduler: Rc<Scheduler>, nodes: usize, options: Options) -> World {
        let network = Network::new(scheduler.clone());
        let drift = || Drift(scheduler.random().u32(..=15));
        let founder = |id| CoordinatorHost::new(drift(), Coordinator::first_record(id, FOUNDERS));
        World {
            coordinators: RefCell::new((1..=FOUNDERS).map(founder).collect()),
            nodes: (0..nodes).map(|index| NodeHost::new(index, drift())).collect(),
            ports: Ports::new(network.clone()),
            bench: Thread::on(Host::Bench),
            promises: RefCell::default(),
            charter: Cell::default(),
            slowness: Duration::ZERO,
            sabotage: None,
            options,
            scheduler,
            network,
        }
    }

    /// Runs until `plot` ends or anything fails, and then takes the world apart.
    pub fn run<T: 'static>(
        self,
        plot: impl AsyncFnOnce(Rc<World>) -> anyhow::Result<T> + 'static,
    ) -> Result<T, String> {
        let (world, ending) = (Rc::new(self), Rc::new(RefCell::new(None)));
        let (stage, result) = (world.clone(), ending.clone());
        world.scheduler.spawn(&world.bench, async move {
            let outcome = plot(stage.clone()).await.map(|it| *result.borrow_mut() = Some(it));
            stage.scheduler.finish(outcome.map_err(|error| format!("{error:#}")));
        });
        let outcome = world.scheduler.run();
        world.hosts().into_iter().for_each(|host| world.kill(host));
        world.ports.close_all();
        world.network.release();
        world.scheduler.clear_timers();
        outcome?;
        assert_eq!(Rc::strong_count(&world), 1, "something keeps the simulation alive");
        Ok(ending.take().unwrap())
    }

    pub fn hosts(&self) -> Vec<Host> {
        let coordinators = (0..self.coordinators.borrow().len()).map(Host::Coordinator);
        coordinators.chain((0..self.nodes.len()).map(Host::Node)).collect()
    }

    pub fn topology(&self) -> std::sync::Arc<Topology> {
        self.promises.borrow().latest()
    }

    pub fn start(self: &Rc<Self>, host: Host) {
        match host {
            Host::Coordinator(index) => self.start_coordinator(index),
            Host::Node(index) => self.start_node(index),
            Host::Clients | Host::Bench => {}
        }
    }

    pub fn kill(self: &Rc<Self>, host: Host) {
        match host {
            Host::Coordinator(index) => self.kill_coordinator(index),
            Host::Node(index) => self.kill_node(index),
            Host::Clients | Host::Bench => {}
        }
    }

    pub fn note_survivors(&self) {
        let is_alive = |process: slotwise_topology::Process| {
            self.nodes[node::index_of(process.node)].runs(process)
        };
        self.promises.borrow_mut().note_survivors(is_alive);
    }

    /// There is a shard for each entry of `slots`.
    pub async fn form(
        self: &Rc<Self>,
        settings: Settings,
        slots: &[Vec<SlotRange>],
    ) -> anyhow::Result<()> {
        self.hosts().into_iter().for_each(|host| self.start(host));
        while !self.coordinators.borrow().iter().any(|host| host.is_leading.get()) {
            self.scheduler.sleep(Duration::from_millis(50)).await;
        }
        self.scheduler.sleep(Duration::from_millis(50)).await;
        self.order(ChangeKind::Configure(settings));
        for (index, node) in self.nodes.iter().enumerate() {
            let primary = self.nodes[index % slots.len()].identity().process.node;
            let replica_of = (index >= slots.len()).then_some(primary);
            let slots = slots.get(index).cloned().unwrap_or_default();
            self.order(ChangeKind::Join(Join { identity: node.identity(), replica_of, slots }));
        }
        self.demand_recovery().await
    }

    /// The nodes are in three zones, and one of them may be unfit to be promoted.
    pub async fn let_form(self: &Rc<Self>, settings: Settings, shape: Shape) -> anyhow::Result<()> {
        self.charter.set(Charter { shape: Some(shape), settings: Some(settings) });
        let unfit = self.scheduler.below(3 * self.nodes.len());
        for (index, node) in self.nodes.iter().enumerate() {
            let priority = if index == unfit { 0 } else { self.scheduler.pick(&[10, 100]) };
            node.describe_as(index % 3, priority);
        }
        self.hosts().into_iter().for_each(|host| self.start(host));
        self.demand_recovery().await
    }

    pub fn has_shape(&self) -> bool {
        self.charter.get().shape.is_some()
    }

    /// Makes an empty database whole or spread.
    pub async fn set_kind(self: &Rc<Self>, database: usize, is_whole: bool) -> anyhow::Result<()> {
        let limit = self.scheduler.now() + RECOVERY_LIMIT;
        while self.topology().databases().home(database).is_some() != is_whole {
            ensure!(self.scheduler.now() < limit, "database {database} does not change its kind");
            let step = Some(match self.topology().is_closed(database) {
                true => DatabaseStep::Whole(is_whole),
                false => DatabaseStep::Closed(true),
            });
            let (database, revision) = (database as u32, Some(self.topology().revision));
            self.order(ChangeKind::Database(DatabaseChange { database, step, revision }));
            self.scheduler.sleep(Duration::from_millis(50)).await;
        }
        self.demand_recovery().await
    }

    /// Every member must be trusted by its shard and ready, and every change must have ended.
    pub async fn demand_recovery(&self) -> anyhow::Result<()> {
        // A shape's moves pause for half a minute after they were cancelled.
        let limit = self.scheduler.now() + RECOVERY_LIMIT * if self.has_shape() { 4 } else { 1 };
        while self.scheduler.now() < limit {
            self.scheduler.sleep(Duration::from_millis(50)).await;
            if self.is_whole() {
                return Ok(());
            }
        }
        bail!("no recovery from {}", describe(&self.topology()))
    }

    pub fn is_whole(&self) -> bool {
        let topology = self.topology();
        let is_ready = |node: &NodeHost| {
            let (process, running) = (node.identity().process, node.running());
            let Some(core) = running.map(|it| it.server.core) else { return false };
            match topology.shard_of(process.node) {
                Some(shard) => shard.trusts(process) && core.inspect(|it| it.obstacle().is_none()),
                None => topology.shape.is_some() && !topology.has_removed(process.node),
            }
        };
        let is_hosted = |member: &slotwise_topology::Node| {
            !member.down && self.nodes[node::index_of(member.id())].runs(member.process())
        };
        topology.reshards.is_empty()
            && topology.migrations.is_empty()
            && topology.coordinators.iter().all(|member| member.votes)
            && topology.shards.iter().all(|shard| shard.handover.is_none())
            && topology.shape_gap().is_none()
            && topology.drains.is_empty()
            && topology.nodes.iter().all(is_hosted)
            && self.nodes.iter().all(is_ready)
    }
}
