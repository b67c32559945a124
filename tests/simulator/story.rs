//! One seed: a cluster forms, and lives through an act of planned changes and an act of faults.
//! After each it must recover, and every node and every node's files must agree with the model.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use futures_util::FutureExt;
use slotwise_core::platform::first_of;
use slotwise_topology::{Durability, Settings, SlotRange};
use slotwise_wire::resp::Frame;
use slotwise_workload::{Address, Depth, Plan, Shard, Tally, Workload};

use crate::clients::{Clients, MODEL_PORT};
use crate::disk::Files;
use crate::network::Host;
use crate::node::{index_of, port_of};
use crate::promises::BUSY_SLOTS;
use crate::scheduler::{Scheduler, Time};
use crate::server::{Launch, Options, Server};
use crate::shapes;
use crate::world::{FAILURE_TIMEOUT_MS, RECOVERY_LIMIT, Sabotage, World};

const FAULTS: usize = 20;
const PLANNED_CHANGES: usize = 6;
const GROUPS: usize = 6;
/// Shards, and nodes in each.
const SIZES: [(usize, usize); 5] = [(1, 2), (1, 3), (2, 2), (2, 2), (2, 2)];
/// For replicas and files to catch up, and for keys that have moved to be deleted.
const CATCH_UP_LIMIT: Duration = Duration::from_secs(2);

/// Two runs that differ in any step are all but sure to differ here.
#[derive(Debug, PartialEq)]
pub struct Ending {
    pub requests: Tally,
    pub failovers: u64,
    pub moves: u64,
    pub releases: u64,
    time: Time,
    next_throw: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Act {
    PlannedChanges,
    Faults,
}

struct Story {
    world: Rc<World>,
    clients: Rc<Clients>,
    may_fill_memory: bool,
}

/// Every fourth seed has a cluster that forms and mends itself.
pub fn tell(seed: u64, sabotage: Option<Sabotage>) -> Result<Ending, String> {
    let (dice, (shards, copies)) = (Scheduler::new(seed), SIZES[seed as usize % SIZES.len()]);
    let (shards, nodes) =
        if seed % 4 == 1 { (None, shapes::NODES) } else { (Some(shards), shards * copies) };
    let may_fill_memory = dice.chance(0.25);
    let options = choose_options(&dice, may_fill_memory);
    let slowness = Duration::from_micros(dice.pick(&[2, 20, 100]));
    let world = World { slowness, sabotage, ..World::new(dice, nodes, options) };
    world.run(async move |world| {
        let story = Story { clients: Clients::new(world.clone()), world, may_fill_memory };
        story.unfold(seed, shards).await
    })
}

fn choose_options(dice: &Scheduler, may_fill_memory: bool) -> Options {
    vec![
        ("appendonly", dice.pick(&["yes", "no"])),
        ("appendfsync", dice.pick(&["always", "everysec"])),
        ("auto-aof-rewrite-min-size", dice.pick(&["16kb", "64mb"])),
        ("save", dice.pick(&["", "2 1", "3600 1", "3600 1"])),
        ("repl-backlog-size", dice.pick(&["1kb", "16kb", "1mb"])),
        ("shutdown-timeout", "1"),
        ("maxmemory", dice.pick(&["0", "1mb"])),
        ("maxmemory-policy", if may_fill_memory { "noeviction" } else { "allkeys-lru" }),
        ("list-max-listpack-size", dice.pick(&["-2", "3"])),
        ("hash-max-listpack-entries", dice.pick(&["128", "3"])),
        ("zset-max-listpack-entries", dice.pick(&["128", "3"])),
    ]
}

fn address(port: u16) -> Address {
    format!("node:{port}").into()
}

impl Story {
    /// Without `shards`, the cluster has a shape.
    async fn unfold(&self, seed: u64, shards: Option<usize>) -> anyhow::Result<Ending> {
        let (world, dice) = (&self.world, &self.world.scheduler);
        let durability = dice.pick(&[Durability::Async, Durability::Replicated]).into();
        let settings = Settings {
            failure_timeout_ms: FAILURE_TIMEOUT_MS,
            fast_failover: dice.chance(0.8),
            durability,
        };
        tracing::info!("{settings:?}, {:?}", world.options);
        match shards {
            Some(shards) => world.form(settings, &[vec![SlotRange::ALL], vec![]][..shards]).await?,
            None => world.let_form(settings, shapes::pick(dice)).await?,
        }
        // The home of database 0 is a busy slot, and a spread database has keys in all of those.
        let databases = dice.pick(&[1, 2, 2]);
        world.set_kind(1, false).await?;
        if databases > 1 && dice.chance(0.5) {
            world.set_kind(0, true).await?;
        }
        self.start_standalone(MODEL_PORT, vec![("save", "")], Files::default()).await;
        let plan = Plan {
            seed,
            groups: GROUPS,
            busy_slots: BUSY_SLOTS,
            layout: world.topology().databases(),
            databases,
            nodes: (0..world.nodes.len()).map(port_of).map(address).collect(),
            router: None,
            routed_groups: 0,
            replicas: world.nodes.len() / shards.unwrap_or(1) - 1,
            longest_wait: Duration::from_millis(200),
            large_value: dice.pick(&[1, 1, 1, 1, 2, 2, 4, 40].map(|kb| kb << 10)),
            ballast: Rc::default(),
            may_fill_memory: self.may_fill_memory,
        };
        let mut workload = Workload::new(self.clients.clone(), plan).await?;
        let mut acts = [Act::PlannedChanges, Act::Faults];
        dice.random().shuffle(&mut acts);
        for act in acts {
            let is_over = Cell::new(false);
            let drama = async {
                self.play(act).await?;
                is_over.set(true);
                self.fail_later("a whole cluster does not answer its clients").await
            };
            first_of(workload.run(&is_over), drama).await?;
            first_of(self.compare(&mut workload), self.fail_later("the keys cannot be read"))
                .await?;
        }
        Ok(Ending {
            requests: workload.tally(),
            failovers: world.promises.borrow().failovers.len() as u64,
            moves: world.topology().last_reshard(),
            releases: world.topology().released.len() as u64,
            time: dice.now(),
            next_throw: dice.random().u64(..),
        })
    }

    async fn fail_later(&self, complaint: &'static str) -> anyhow::Result<()> {
        let failure = self.world.scheduler.sleep(RECOVERY_LIMIT).map(|()| Err(anyhow!(complaint)));
        first_of(failure, self.keep_running()).await
    }

    async fn play(&self, act: Act) -> anyhow::Result<()> {
        let (world, dice) = (&self.world, &self.world.scheduler);
        let (steps, echoes, pauses): (_, &[_], &[_]) = match act {
            Act::PlannedChanges => (PLANNED_CHANGES, &[0.0], &[10, 100, 400]),
            // Often so soon that it lands in the middle of the reaction to the last one.
            Act::Faults => (FAULTS, &[0.0, 0.1, 0.5], &[10, 100, 700, 1500]),
        };
        world.network.echoes.set(dice.pick(echoes));
        for _ in 0..steps {
            self.clients.hurry_for(dice.up_to(if act == Act::Faults { 100 } else { 400 }));
            if dice.chance(0.5) {
                note(world.start_chore(self.may_fill_memory));
            }
            if world.topology().shards.len() > 1 && dice.chance(0.7) {
                note(world.order_a_move());
            }
            if world.has_shape() && dice.chance(0.3) {
                note(world.scale_or_drain());
            }
            // About as long as a move takes, so that what follows meets it in any phase.
            dice.sleep(dice.up_to(80)).await;
            match act {
                Act::Faults if world.has_shape() && dice.chance(0.1) => note(world.lose_volume()),
                Act::Faults => note(world.inflict_fault()),
                Act::PlannedChanges if dice.chance(0.4) => note(world.make_planned_change()),
                Act::PlannedChanges => {}
            }
            dice.sleep(dice.up_to(dice.pick(pauses))).await;
        }
        self.heal().await
    }

    async fn heal(&self) -> anyhow::Result<()> {
        let world = &self.world;
        note("everything heals".into());
        world.network.heal();
        world.network.echoes.set(0.0);
        world.coordinators.borrow().iter().for_each(|host| host.is_doomed.set(false));
        let tend = async {
            if !self.may_fill_memory {
                // A cluster that shrinks may turn out to need the room too.
                world.scheduler.sleep(RECOVERY_LIMIT).await;
            }
            for (index, node) in world.nodes.iter().enumerate() {
                if (self.may_fill_memory || world.has_shape()) && node.running().is_some() {
                    world.tell(index, "CONFIG SET maxmemory 0").await.ok();
                }
            }
            std::future::pending().await
        };
        first_of(first_of(self.keep_running(), tend), world.demand_recovery()).await
    }

    /// Never ends, since a node that was told to stop may do so much later.
    async fn keep_running(&self) -> anyhow::Result<()> {
        let world = &self.world;
        loop {
            world.hosts().into_iter().for_each(|host| world.start(host));
            if world.has_shape() {
                world.intervene();
            }
            // A slow move would take long now, and prove no more.
            world.lift_rate_limits();
            world.scheduler.sleep(Duration::from_millis(200)).await;
        }
    }

    /// Compares each node with the model, and then what it would load if it were restarted.
    async fn compare(&self, workload: &mut Workload<Clients>) -> anyhow::Result<()> {
        let (world, dice) = (&self.world, &self.world.scheduler);
        let limit = dice.now() + 3 * CATCH_UP_LIMIT;
        loop {
            let topology = world.topology();
            let outcome = self.compare_once(workload).await;
            // A late message may still set off a change, and a file may be behind.
            let has_changed = world.topology() != topology || !world.is_whole();
            match outcome {
                Err(error) if error.to_string().contains("differ from the model") => {
                    return Err(error);
                }
                Err(_) if has_changed => self.heal().await?,
                Err(_) if dice.now() < limit => dice.sleep(Duration::from_millis(100)).await,
                outcome => return outcome,
            }
        }
    }

    async fn compare_once(&self, workload: &mut Workload<Clients>) -> anyhow::Result<()> {
        let (world, topology) = (&self.world, self.world.topology());
        let shards = |first_port: u16| {
            let shard = |shard: &slotwise_topology::Shard| {
                let ports =
                    topology.members(shard.id).map(|it| first_port + index_of(it.id()) as u16);
                Shard { slots: shard.slots.iter().collect(), members: ports.map(address).collect() }
            };
            Vec::from_iter(topology.shards.iter().map(shard))
        };
        workload.compare(&shards(port_of(0)), Depth::Groups, CATCH_UP_LIMIT).await?;

        let mut restarted = Vec::new();
        for (index, node) in world.nodes.iter().enumerate() {
            if !world.options.contains(&("appendonly", "yes")) {
                let reply = world.tell(index, "SAVE").await?;
                ensure!(matches!(reply, Frame::Simple(_)), "node {index} cannot save: {reply:?}");
            }
            let port = MODEL_PORT + port_of(index);
            restarted
                .push(self.start_standalone(port, world.options.clone(), node.files.copy()).await);
        }
        let outcome =
            workload.compare(&shards(MODEL_PORT + port_of(0)), Depth::Groups, Duration::ZERO).await;
        restarted.into_iter().for_each(|server| server.kill(&world.ports));
        outcome.map_err(|error| anyhow!("{error:#}, as a restart would load it"))
    }

    /// Returns once it has loaded its files.
    async fn start_standalone(&self, port: u16, options: Options, files: Files) -> Server {
        let (files, on_exit) = (Rc::new(files), Rc::new(|| {}));
        let launch = Launch {
            host: Host::Bench,
            port,
            options,
            files,
            control: None,
            slowness: Duration::ZERO,
            on_exit,
        };
        let server = Server::start(&self.world.ports, launch);
        while server.core.inspect(|node| node.obstacle().is_some()) {
            self.world.scheduler.sleep(Duration::from_millis(1)).await;
        }
        server
    }
}

fn note(line: String) {
    tracing::info!("{line}");
}
