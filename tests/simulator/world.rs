//! Coordinators and nodes, wired to the fake network as the servers wire them to the real one.

use std::sync::Arc;
use std::time::Duration;

use rand::Rng;
use slotwise_coordinator::{Action as CoordinatorAction, Coordinator};
use slotwise_proto::control::{LogRecord, Time};
use slotwise_proto::topology::{
    Address, Change, ChangeKind, Durability, Identity, Join, NodeId, Process, Settings, ShardId,
    SlotRange, Topology,
};
use slotwise_server::cluster::member::{Action, Member, Orders};

use super::engine::{Data, Engine, Write};
use super::network::{Host, Message, Network};
use super::promises::{Promises, Verdict};

pub const COORDINATORS: usize = 3;
const FAILURE_TIMEOUT_MS: u64 = 500;
const STALL_TIMEOUT: Duration = Duration::from_millis(1500);
const ENGINE_TICK: Duration = Duration::from_millis(100);
const LOG_LIMIT: u64 = 8;

/// A rule to break on purpose, to show that the checks can fail.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sabotage {
    IgnoreLeases,
    IgnoreVersions,
    ReuseIncarnations,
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

pub struct CoordinatorHost {
    pub machine: Machine,
    pub running: Option<Coordinator>,
    disk: Vec<LogRecord>,
    /// It will crash in the middle of its next batch of actions.
    pub doomed: bool,
}

pub struct NodeHost {
    pub machine: Machine,
    pub identity: Identity,
    pub shard: ShardId,
    pub running: Option<RunningNode>,
    pub stored_topology: Topology,
    pub stored_data: Data,
}

pub struct RunningNode {
    pub member: Member,
    pub engine: Engine,
    pub stuck_until: Time,
    /// Sent, but not yet taken by the engine.
    orders: Option<Orders>,
}

pub struct World {
    pub network: Network,
    pub coordinators: Vec<CoordinatorHost>,
    pub nodes: Vec<NodeHost>,
    pub promises: Promises,
    pub diary: Vec<String>,
    pub last_write: Write,
    sabotage: Option<Sabotage>,
}

impl Machine {
    fn clock(&self, now: Time) -> Time {
        now + now * self.drift / 1000
    }
}

impl World {
    pub fn new(seed: u64, sabotage: Option<Sabotage>) -> Self {
        let mut network = Network::new(seed);
        let (shards, copies) = [(1, 2), (1, 3), (1, 3), (2, 2)][network.random.gen_range(0..4)];
        let mut machine =
            || Machine { drift: network.random.gen_range(0..=15), ..Machine::default() };
        let coordinator = |member| CoordinatorHost {
            machine: machine(),
            running: None,
            disk: vec![Coordinator::first_record(member, COORDINATORS as u64)],
            doomed: false,
        };
        let coordinators = (1..=COORDINATORS as u64).map(coordinator).collect();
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
        World { network, coordinators, nodes, promises, diary, last_write: 0, sabotage }
    }

    pub fn run(&mut self) -> Verdict {
        self.form()?;
        self.inflict_faults()?;
        self.demand_recovery()
    }

    pub fn hosts(&self) -> Vec<Host> {
        (0..COORDINATORS)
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
                let engine = Engine::new(node.stored_data.clone());
                node.running = Some(RunningNode { member, engine, stuck_until: now, orders: None });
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

    fn form(&mut self) -> Verdict {
        for host in self.hosts() {
            self.start(host);
        }
        self.run_for(Duration::from_millis(200))?;
        let random = &mut self.network.random;
        let durability =
            if random.gen_bool(0.5) { Durability::Replicated } else { Durability::Async };
        let (fast_failover, durability) = (random.gen_bool(0.8), durability.into());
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

    fn set_timer(&mut self, host: Host, deadline: Time) {
        let now = self.network.now;
        let machine = self.machine(host);
        let at = now + deadline.saturating_sub(machine.clock(now));
        if machine.timer <= now || at + Duration::from_millis(2) < machine.timer {
            machine.timer = at;
            self.network.schedule(at, host, Message::Timer);
        }
    }

    /// Tells `asker` if connecting to the node would be refused.
    fn probe(&mut self, asker: Host, process: Process) {
        let index = process.node.low as usize;
        let (node, target) = (&self.nodes[index], Host::Node(index));
        if node.running.is_none()
            && !node.machine.unplugged
            && !self.network.cuts.contains(&(asker, target))
        {
            self.network.send(target, asker, Message::NodeRefused(process));
        }
    }

    fn step_coordinator(&mut self, index: usize, message: Message) -> Verdict {
        let (me, host) = (Host::Coordinator(index), &mut self.coordinators[index]);
        let clock = host.machine.clock(self.network.now);
        let Some(coordinator) = &mut host.running else { return Ok(()) };
        match message {
            Message::Raft(envelope) => {
                coordinator.handle_raft(envelope).map_err(|it| it.to_string())?
            }
            Message::NodeRefused(process) => coordinator.handle_node_refused(process),
            Message::CoordinatorRefused(peer) => {
                coordinator.handle_peer_refused(clock, peer as u64 + 1)
            }
            Message::Report(mut report) => {
                if let Some(wish) = &mut report.wish
                    && let Some(shard) = coordinator.topology().shard(wish.shard)
                    && self.sabotage == Some(Sabotage::IgnoreVersions)
                {
                    wish.version = shard.version;
                }
                // A real stream would have delivered this already, or does on reconnecting.
                let node = Host::Node(report.identity.process.node.low as usize);
                self.network.send(
                    me,
                    node,
                    Message::Topology(Arc::new(coordinator.topology().clone())),
                );
                coordinator.handle_report(clock, report);
            }
            _ => {}
        }
        let mut actions = coordinator.poll(clock, 0).map_err(|error| error.to_string())?;
        let deadline = coordinator.deadline();
        if !actions.is_empty() && std::mem::take(&mut host.doomed) {
            actions.truncate(self.network.random.gen_range(0..actions.len()));
            host.running = None;
        }
        self.set_timer(me, deadline);
        actions.into_iter().try_for_each(|action| self.perform(index, action))
    }

    fn perform(&mut self, index: usize, action: CoordinatorAction) -> Verdict {
        let me = Host::Coordinator(index);
        match action {
            CoordinatorAction::Store(record) => {
                let disk = &mut self.coordinators[index].disk;
                if record.checkpoint.is_some() {
                    disk.clear();
                }
                disk.push(record);
            }
            CoordinatorAction::Send(envelope) => {
                self.network.send(
                    me,
                    Host::Coordinator(envelope.to as usize - 1),
                    Message::Raft(envelope),
                );
            }
            CoordinatorAction::Publish(topology) => {
                if topology.revision > self.promises.latest().revision {
                    self.note(describe(&topology));
                }
                self.promises.published(&topology)?;
                self.excuse();
                for node in (0..self.nodes.len()).map(Host::Node) {
                    self.network.send(me, node, Message::Topology(topology.clone()));
                }
            }
            CoordinatorAction::Probe(process, _) => self.probe(me, process),
            CoordinatorAction::Answer(..) => {}
        }
        Ok(())
    }

    pub fn excuse(&mut self) {
        self.promises.excuse(|process| {
            let node = &self.nodes[process.node.low as usize];
            node.running.is_some() && node.identity.process == process
        });
    }

    fn step_node(&mut self, index: usize, message: Message) -> Verdict {
        let (me, now) = (Host::Node(index), self.network.now);
        match message {
            Message::EngineTick => {
                self.network.schedule(now + ENGINE_TICK, me, Message::EngineTick)
            }
            Message::ClientWrite => {
                let at = now + self.network.up_to(200);
                self.network.schedule(at, me, Message::ClientWrite);
            }
            _ => {}
        }
        let host = &mut self.nodes[index];
        let clock = host.machine.clock(now);
        let Some(RunningNode { member, .. }) = &mut host.running else { return Ok(()) };
        match message {
            Message::Timer => {
                if let Some(primary) = member.primary().map(|identity| identity.process) {
                    self.probe(me, primary);
                }
            }
            Message::Topology(topology) => member.handle_topology(clock, topology),
            Message::Request(request) => member.handle_request(request),
            Message::Grant(grant) => member.handle_grant(clock, grant),
            Message::NodeRefused(process) => member.handle_refused(process),
            message => self.step_engine(index, message)?,
        }
        self.poll_member(index, clock);
        Ok(())
    }

    fn poll_member(&mut self, index: usize, clock: Time) {
        let (me, network) = (Host::Node(index), &mut self.network);
        let Some(RunningNode { member, orders, .. }) = &mut self.nodes[index].running else {
            return;
        };
        for action in member.poll(clock) {
            match action {
                Action::Order(new) => {
                    *orders = Some(new);
                    let at = network.now + network.up_to(5);
                    network.schedule(at, me, Message::EngineTurn);
                }
                Action::Report(report) => (0..COORDINATORS).for_each(|to| {
                    network.send(me, Host::Coordinator(to), Message::Report(report.clone()));
                }),
                Action::Ask(to, request) => {
                    network.send(me, Host::Node(to.low as usize), Message::Request(request))
                }
                Action::Grant(grant) => {
                    if let Some(primary) = member.primary() {
                        network.send(
                            me,
                            Host::Node(primary.process.node.low as usize),
                            Message::Grant(grant),
                        );
                    }
                }
            }
        }
        let deadline = member.deadline();
        self.set_timer(me, deadline);
    }

    fn step_engine(&mut self, index: usize, message: Message) -> Verdict {
        let (me, now) = (Host::Node(index), self.network.now);
        let NodeHost { machine, identity, shard, running, .. } = &mut self.nodes[index];
        let (clock, shard) = (machine.clock(now), *shard);
        let Some(node) = running.as_mut().filter(|node| now >= node.stuck_until) else {
            return Ok(());
        };
        let RunningNode { member, engine, orders, .. } = node;
        let has_lease =
            clock < member.lease_until() || self.sabotage == Some(Sabotage::IgnoreLeases);
        let mut streams = false;
        match message {
            Message::ClientWrite if has_lease && engine.takes_writes() => {
                self.last_write += 1;
                engine.write(self.last_write);
                streams = true;
            }
            Message::Stream(primary, data) => {
                let epoch = data.epoch;
                if let Some(offset) = engine.receive(data) {
                    self.network.send(
                        me,
                        primary,
                        Message::Acknowledgement(identity.process, epoch, offset),
                    );
                }
            }
            Message::Acknowledgement(replica, epoch, offset) => {
                engine.note_acknowledgement(clock, replica, epoch, offset);
            }
            Message::EngineTurn | Message::EngineTick => {
                if orders.take().is_some_and(|orders| engine.obey(orders)) {
                    self.promises.took_office(shard, &engine.data)?;
                }
                member.handle_observation(clock, engine.observe(clock));
                streams = engine.leads();
            }
            _ => {}
        }
        if streams {
            for node in engine
                .orders
                .topology
                .members(shard)
                .filter(|node| node.id() != identity.process.node)
            {
                self.network.send(
                    me,
                    Host::Node(node.id().low as usize),
                    Message::Stream(me, engine.data.clone()),
                );
            }
        }
        if has_lease && engine.leads() {
            let epoch = engine.data.epoch;
            self.promises.replicated(shard, epoch, engine.replicated());
            engine
                .answer()
                .into_iter()
                .try_for_each(|write| self.promises.acknowledged(shard, epoch, write))?;
        }
        Ok(())
    }
}

fn describe(topology: &Topology) -> String {
    let name = |process: &Process| format!("{}/{}", process.node.low, process.incarnation);
    let shards = topology.shards.iter().map(|shard| {
        let in_sync: Vec<_> = shard.in_sync.iter().map(name).collect();
        let (epoch, primary, handover) =
            (shard.epoch, name(&shard.primary), shard.handover.map(|it| it.kind));
        format!("[epoch {epoch} version {} {primary} {in_sync:?} {handover:?}]", shard.version)
    });
    format!("revision {} {}", topology.revision, shards.collect::<String>())
}
