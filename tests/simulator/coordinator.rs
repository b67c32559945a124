//! A coordinator's host: its log, and the task that drives the real state machine.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_channel::mpsc;
use futures_util::{FutureExt, StreamExt};
use slotwise_coordinator::{Action, Coordinator};
use slotwise_core::Failure;
use slotwise_core::platform::first_of;
use slotwise_topology::{Change, Process};
use slotwise_transport::control::{LogRecord, RaftEnvelope, Report, Verdict};

use crate::network::Host;
use crate::node;
use crate::scheduler::Thread;
use crate::updates::Streams;
use crate::world::{Drift, Sabotage, World};

const LOG_LIMIT: u64 = 8;
const PROPOSAL_ATTEMPTS: usize = 5;
const PROPOSAL_PATIENCE: Duration = Duration::from_millis(600);

#[derive(Default)]
pub struct CoordinatorHost {
    /// It will crash in the middle of its next batch of actions.
    pub is_doomed: Cell<bool>,
    pub is_leading: Cell<bool>,
    pub load: RefCell<Load>,
    drift: Drift,
    disk: RefCell<Vec<LogRecord>>,
    running: RefCell<Option<(Rc<Thread>, mpsc::UnboundedSender<Input>)>>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    pub reports: u64,
    pub syncs: u64,
    pub topologies: u64,
    pub bytes_to_nodes: u64,
    /// Real time, which decides nothing.
    pub busy: Duration,
}

#[derive(Clone)]
pub enum Input {
    Raft(RaftEnvelope),
    Report(Report),
    /// With where the verdict is to go.
    Proposal(Change, Host, mpsc::UnboundedSender<Verdict>),
    NodeRefused(Process),
    PeerRefused(usize),
}

struct Driver {
    world: Rc<World>,
    index: usize,
    host: Rc<CoordinatorHost>,
    machine: Coordinator,
    streams: Streams,
    proposers: BTreeMap<u64, (Host, mpsc::UnboundedSender<Verdict>)>,
    proposals: u64,
}

impl CoordinatorHost {
    pub fn new(drift: Drift, first: LogRecord) -> Rc<Self> {
        Rc::new(CoordinatorHost { drift, disk: vec![first].into(), ..CoordinatorHost::default() })
    }

    pub fn thread(&self) -> Option<Rc<Thread>> {
        self.running.borrow().as_ref().map(|(thread, _)| thread.clone())
    }
}

impl World {
    pub fn coordinator(&self, index: usize) -> Rc<CoordinatorHost> {
        self.coordinators.borrow()[index].clone()
    }

    /// Does nothing if it is running.
    pub fn start_coordinator(self: &Rc<Self>, index: usize) {
        let (host, me) = (self.coordinator(index), Host::Coordinator(index));
        if host.thread().is_some() {
            return;
        }
        self.network.plug_in(me);
        let clock = host.drift.clock(self.scheduler.now());
        let mut machine = Coordinator::new(&host.disk.borrow(), 1, LOG_LIMIT, clock).unwrap();
        machine.adopt_charter(self.charter.get());
        let (thread, (inputs, received)) = (Thread::on(me), mpsc::unbounded());
        host.running.replace(Some((thread.clone(), inputs)));
        let (world, scheduler) = (self.clone(), self.scheduler.clone());
        let (streams, proposers, proposals) = Default::default();
        let driver = Driver { world, index, host, machine, streams, proposers, proposals };
        self.scheduler.spawn(&thread, async move {
            if let Err(error) = driver.run(received).await {
                scheduler.finish(Err(format!("{me:?}: {error:#}")));
            }
        });
    }

    pub fn kill_coordinator(self: &Rc<Self>, index: usize) {
        let host = self.coordinator(index);
        let Some((thread, _)) = host.running.take() else { return };
        host.is_leading.set(false);
        self.scheduler.kill(&thread);
        self.send_to_coordinators(Host::Coordinator(index), Input::PeerRefused(index), false);
    }

    pub fn send_to_coordinators(self: &Rc<Self>, from: Host, input: Input, may_echo: bool) {
        for index in 0..self.coordinators.borrow().len() {
            if may_echo {
                self.network.echo(
                    from,
                    Host::Coordinator(index),
                    self.arrival(index, input.clone()),
                );
            }
            self.send_to_coordinator(from, index, input.clone());
        }
    }

    /// Like the real client, it may send a change several times, and give up on one that is committed.
    pub async fn propose(self: Rc<Self>, from: Host, change: Change) -> Result<Verdict, Failure> {
        let (responder, mut verdicts) = mpsc::unbounded();
        for _ in 0..PROPOSAL_ATTEMPTS {
            let proposal = Input::Proposal(change.clone(), from, responder.clone());
            self.send_to_coordinators(from, proposal, from != Host::Bench);
            let timer = self.scheduler.sleep(PROPOSAL_PATIENCE).map(|()| None);
            if let Some(verdict) = first_of(verdicts.next(), timer).await {
                return Ok(verdict);
            }
        }
        Err(Failure::unavailable("the coordinators have no leader"))
    }

    /// Proposes a change once, as an operator who does not wait for the verdict.
    pub fn order(self: &Rc<Self>, change: impl Into<Change>) {
        let proposal = Input::Proposal(change.into(), Host::Bench, mpsc::unbounded().0);
        self.send_to_coordinators(Host::Bench, proposal, false);
    }

    fn send_to_coordinator(&self, from: Host, index: usize, input: Input) {
        self.network.send(from, Host::Coordinator(index), self.arrival(index, input));
    }

    fn arrival(&self, index: usize, input: Input) -> impl FnOnce() + use<> {
        let host = self.coordinator(index);
        move || {
            if let Some((_, inputs)) = &*host.running.borrow() {
                inputs.unbounded_send(input).ok();
            }
        }
    }
}

impl Driver {
    fn clock(&self) -> Duration {
        self.host.drift.clock(self.world.scheduler.now())
    }

    async fn run(mut self, mut inputs: mpsc::UnboundedReceiver<Input>) -> anyhow::Result<()> {
        let mut input = None;
        loop {
            let start = Instant::now();
            input.into_iter().try_for_each(|input| self.handle(input))?;
            let mut actions = self.machine.poll(self.clock(), 0)?;
            self.host.load.borrow_mut().busy += start.elapsed();
            self.host.is_leading.set(self.machine.is_leading());
            let crashes = !actions.is_empty() && self.host.is_doomed.take();
            if crashes {
                actions.truncate(self.world.scheduler.below(actions.len()));
            }
            actions.into_iter().try_for_each(|action| self.perform(action))?;
            if crashes {
                self.world.kill_coordinator(self.index);
                return Ok(());
            }
            let timer =
                self.world.scheduler.sleep(self.machine.deadline().saturating_sub(self.clock()));
            input = first_of(inputs.next(), timer.map(|()| None)).await;
        }
    }

    fn handle(&mut self, input: Input) -> anyhow::Result<()> {
        let now = self.clock();
        match input {
            Input::Raft(envelope) if self.machine.has_removed(envelope.from) => {}
            Input::Raft(envelope) => self.machine.handle_raft(envelope)?,
            Input::NodeRefused(process) => self.machine.handle_node_refused(process),
            Input::PeerRefused(peer) => self.machine.handle_peer_refused(now, peer as u64 + 1),
            Input::Proposal(change, proposer, responder) => {
                self.proposals += 1;
                self.proposers.insert(self.proposals, (proposer, responder));
                self.machine.handle_proposal(0, self.proposals, change);
            }
            Input::Report(mut report) => {
                if let Some(wish) = &mut report.wish
                    && let Some(shard) = self.machine.topology().shard(wish.shard)
                    && self.world.sabotage == Some(Sabotage::IgnoreVersions)
                {
                    wish.version = shard.version;
                }
                // A real node reconnects by itself if its stream has broken.
                self.inform(node::index_of(report.identity.process.node))?;
                self.host.load.borrow_mut().reports += 1;
                self.machine.handle_report(now, report);
            }
        }
        Ok(())
    }

    fn perform(&mut self, action: Action) -> anyhow::Result<()> {
        let (world, me) = (&self.world, Host::Coordinator(self.index));
        let mut load = self.host.load.borrow_mut();
        match action {
            Action::Store(record) => {
                let mut disk = self.host.disk.borrow_mut();
                if record.checkpoint.is_some() {
                    disk.clear();
                }
                disk.push(record);
                load.syncs += 1;
            }
            Action::Send(envelope) => {
                world.send_to_coordinator(me, envelope.to as usize - 1, Input::Raft(envelope));
            }
            Action::Publish(topology) => {
                load.topologies += 1;
                drop(load);
                world.promises.borrow_mut().published(world.scheduler.unix_time(), &topology)?;
                world.note_survivors();
                self.streams.publish(topology);
                (0..world.nodes.len()).try_for_each(|node| self.inform(node))?;
            }
            Action::Probe(process, _) if world.refuses(me, process) => {
                let node = Host::Node(node::index_of(process.node));
                world.send_to_coordinator(node, self.index, Input::NodeRefused(process));
            }
            Action::Probe(..) => {}
            Action::Answer(proposal, verdict) => {
                if let Some(((to, responder), verdict)) =
                    self.proposers.remove(&proposal).zip(verdict)
                {
                    world.network.send(me, to, move || drop(responder.unbounded_send(*verdict)));
                }
            }
        }
        Ok(())
    }

    fn inform(&mut self, node: usize) -> anyhow::Result<()> {
        let Some(running) = self.world.nodes[node].running() else { return Ok(()) };
        if let Some(packet) = self.streams.update(node, &running.control_thread)? {
            self.host.load.borrow_mut().bytes_to_nodes += packet.bytes as u64;
            self.world.send_update(Host::Coordinator(self.index), node, packet);
        }
        Ok(())
    }
}
