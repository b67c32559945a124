//! Coordinators and nodes, wired to the fake network as the servers wire them to the real one.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use rand::Rng;
use slotwise_coordinator::Coordinator;
use slotwise_server::cluster::member::Member;
use slotwise_topology::{
    Address, Change, ChangeKind, Durability, Identity, Join, NodeId, Process, Settings, SlotRange,
    Topology,
};
use slotwise_transport::control::Time;

use super::coordinators::CoordinatorHost;
use super::engine::{Data, Engine, Write};
use super::network::{Host, Message, Network};
use super::nodes::{NodeHost, RunningNode};
use super::promises::{Promises, Verdict};

pub const FOUNDERS: u64 = 3;
pub const ENGINE_TICK: Duration = Duration::from_millis(100);
const FAILURE_TIMEOUT_MS: u64 = 500;
const STALL_TIMEOUT: Duration = Duration::from_millis(1500);
const LOG_LIMIT: u64 = 8;
/// Shards, and nodes in each.
const SHAPES: [(u32, u32); 5] = [(1, 2), (1, 3), (1, 3), (2, 2), (2, 2)];

/// A rule to break on purpose, to show that the checks can fail.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sabotage {
    IgnoreLeases,
    IgnoreVersions,
    ReuseIncarnations,
    IgnoreHolds,
}

/// What coordinators and nodes have in common.
#[derive(Default)]
pub struct Machine {
    /// Its clock gains this many thousandths.
    drift: u32,
    timer: Time,
    pub frozen_until: Time,
    /// Its host is gone too, so connections time out instead of being refused.
    pub unplugged: bool,
}

pub struct World {
    pub network: Network,
    pub coordinators: Vec<CoordinatorHost>,
    pub nodes: Vec<NodeHost>,
    pub promises: Promises,
    pub diary: Vec<String>,
    /// The last number given to a write or a call.
    pub numbers: Rc<Cell<Write>>,
    pub sabotage: Option<Sabotage>,
}

impl Machine {
    pub fn clock(&self, now: Time) -> Time {
        now + now * self.drift / 1000
    }
}

impl World {
    pub fn new(seed: u64, sabotage: Option<Sabotage>) -> Self {
        let (shards, copies) = SHAPES[seed as usize % SHAPES.len()];
        World::with_shape(seed, shards, copies, sabotage)
    }

    pub fn with_shape(seed: u64, shards: u32, copies: u32, sabotage: Option<Sabotage>) -> Self {
        let mut network = Network::new(seed);
        let mut machine =
            || Machine { drift: network.random.gen_range(0..=15), ..Machine::default() };
        let founder = |id| CoordinatorHost::new(machine(), Coordinator::first_record(id, FOUNDERS));
        let coordinators = (1..=FOUNDERS).map(founder).collect();
        let node = |index: u32| NodeHost {
            machine: machine(),
            identity: Identity {
                process: Process {
                    node: NodeId { high: 0, middle: 0, low: index },
                    incarnation: 1,
                },
                address: Address::new("node", index as u16).unwrap(),
                ..Identity::default()
            },
            shard: index % shards + 1,
            running: None,
            stored_topology: Topology::default(),
            stored_data: Data::default(),
        };
        let nodes = (0..shards * copies).map(node).collect();
        let (promises, diary) = (Promises::default(), Vec::new());
        World { network, coordinators, nodes, promises, diary, numbers: Rc::default(), sabotage }
    }

    pub fn run(&mut self) -> Verdict {
        let fast_failover = self.network.random.gen_bool(0.8);
        self.form(fast_failover)?;
        self.inflict_faults()?;
        self.demand_recovery()
    }

    pub fn hosts(&self) -> Vec<Host> {
        (0..self.coordinators.len())
            .map(Host::Coordinator)
            .chain((0..self.nodes.len()).map(Host::Node))
            .collect()
    }

    pub fn note(&mut self, text: String) {
        self.diary.push(format!("{:>10.3?} {text}", self.network.now));
    }

    pub fn machine(&mut self, host: Host) -> &mut Machine {
        match host {
            Host::Coordinator(index) => &mut self.coordinators[index].machine,
            Host::Node(index) => &mut self.nodes[index].machine,
        }
    }

    /// Starts the host's process unless it is running.
    pub fn start(&mut self, host: Host) {
        let now = self.network.now;
        let clock = self.machine(host).clock(now);
        match host {
            Host::Coordinator(index) => {
                let CoordinatorHost { running, disk, .. } = &mut self.coordinators[index];
                running.get_or_insert_with(|| Coordinator::new(disk, 1, LOG_LIMIT, clock).unwrap());
            }
            Host::Node(index) if self.nodes[index].running.is_none() => {
                let node = &mut self.nodes[index];
                if self.sabotage != Some(Sabotage::ReuseIncarnations) {
                    node.identity.process.incarnation += 1;
                }
                let (identity, topology) = (node.identity.clone(), node.stored_topology.clone());
                let member = Member::new(identity, topology, STALL_TIMEOUT, clock);
                let engine = Engine::new(node.stored_data.clone(), self.numbers.clone());
                node.running = Some(RunningNode::new(member, engine));
            }
            Host::Node(_) => {}
        }
        let machine = self.machine(host);
        (machine.unplugged, machine.timer) = (false, now);
        self.network.schedule(now, host, Message::Timer);
    }

    pub fn propose(&mut self, change: Change) {
        let running = self.coordinators.iter_mut().filter_map(|host| host.running.as_mut());
        running.for_each(|coordinator| coordinator.handle_proposal(0, 0, change.clone()));
    }

    pub fn run_for(&mut self, duration: Duration) -> Verdict {
        let limit = self.network.now + duration;
        while let Some((host, message)) = self.network.next(limit) {
            let now = self.network.now;
            let &mut Machine { frozen_until, timer, .. } = self.machine(host);
            if matches!(message, Message::Timer) && now < timer {
                continue;
            }
            match host {
                _ if now < frozen_until => self.network.schedule(frozen_until, host, message),
                Host::Coordinator(index) => self.step_coordinator(index, message)?,
                Host::Node(index) => self.step_node(index, message)?,
            }
        }
        Ok(())
    }

    pub fn form(&mut self, fast_failover: bool) -> Verdict {
        for host in self.hosts() {
            self.start(host);
        }
        self.run_for(Duration::from_millis(200))?;
        let random = &mut self.network.random;
        let durability =
            if random.gen_bool(0.5) { Durability::Replicated } else { Durability::Async };
        let durability = durability.into();
        let settings =
            Settings { failure_timeout_ms: FAILURE_TIMEOUT_MS, fast_failover, durability };
        self.propose(ChangeKind::Configure(settings).into());
        let shards = self.nodes.iter().map(|node| node.shard).max().unwrap();
        for index in 0..self.nodes.len() {
            let (identity, first) =
                (self.nodes[index].identity.clone(), self.nodes[index].shard - 1);
            let primary = self.nodes[first as usize].identity.process.node;
            let (replica_of, slots) = match primary == identity.process.node {
                true => (None, vec![SlotRange::share(first, shards)]),
                false => (Some(primary), vec![]),
            };
            self.propose(ChangeKind::Join(Join { identity, replica_of, slots }).into());
            self.network.schedule(self.network.now, Host::Node(index), Message::EngineTick);
            self.network.schedule(self.network.now, Host::Node(index), Message::ClientWrite);
        }
        self.demand_recovery()
    }

    pub fn set_timer(&mut self, host: Host, deadline: Time) {
        let now = self.network.now;
        let machine = self.machine(host);
        let at = now + deadline.saturating_sub(machine.clock(now));
        if machine.timer <= now || at + Duration::from_millis(2) < machine.timer {
            machine.timer = at;
            self.network.schedule(at, host, Message::Timer);
        }
    }

    /// Tells `asker` if connecting to the node would be refused.
    pub fn probe(&mut self, asker: Host, process: Process) {
        let index = process.node.low as usize;
        let (node, target) = (&self.nodes[index], Host::Node(index));
        if node.running.is_none()
            && !node.machine.unplugged
            && !self.network.cuts.contains(&(asker, target))
        {
            self.network.send(target, asker, Message::NodeRefused(process));
        }
    }

    pub fn excuse(&mut self) {
        self.promises.excuse(self.numbers.get(), |process| {
            let node = &self.nodes[process.node.low as usize];
            node.running.is_some() && node.identity.process == process
        });
    }
}
