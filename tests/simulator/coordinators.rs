//! The coordinators' hosts.

use std::sync::Arc;
use std::time::{Duration, Instant};

use prost::Message as _;
use rand::Rng;
use slotwise_coordinator::{Action, Coordinator};
use slotwise_topology::{Process, Topology};
use slotwise_transport::control::LogRecord;

use super::network::{Host, Message};
use super::promises::Verdict;
use super::world::{Machine, Sabotage, World};

#[derive(Default)]
pub struct CoordinatorHost {
    pub machine: Machine,
    pub running: Option<Coordinator>,
    pub disk: Vec<LogRecord>,
    /// It will crash in the middle of its next batch of actions.
    pub doomed: bool,
    pub load: Load,
    published: Arc<Topology>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    pub reports: u64,
    pub syncs: u64,
    pub topologies: u64,
    /// As if every node were sent every topology.
    pub bytes_to_nodes: u64,
    /// Real time, which decides nothing.
    pub busy: Duration,
}

impl CoordinatorHost {
    pub fn new(machine: Machine, first: LogRecord) -> Self {
        CoordinatorHost { machine, disk: vec![first], ..CoordinatorHost::default() }
    }
}

impl World {
    pub fn step_coordinator(&mut self, index: usize, message: Message) -> Verdict {
        let (me, host) = (Host::Coordinator(index), &mut self.coordinators[index]);
        let (clock, start) = (host.machine.clock(self.network.now), Instant::now());
        let Some(coordinator) = &mut host.running else { return Ok(()) };
        match message {
            Message::Raft(envelope) if !coordinator.has_removed(envelope.from) => {
                coordinator.handle_raft(envelope).map_err(|it| it.to_string())?
            }
            Message::NodeRefused(process) => coordinator.handle_node_refused(process),
            Message::CoordinatorRefused(peer) => {
                coordinator.handle_peer_refused(clock, peer as u64 + 1)
            }
            Message::Proposal(ticket, change) => coordinator.handle_proposal(0, ticket, change),
            Message::Report(mut report) => {
                if let Some(wish) = &mut report.wish
                    && let Some(shard) = coordinator.topology().shard(wish.shard)
                    && self.sabotage == Some(Sabotage::IgnoreVersions)
                {
                    wish.version = shard.version;
                }
                // A real stream would have delivered this already, or does on reconnecting.
                let node = Host::Node(report.identity.process.node.low as usize);
                self.network.send(me, node, Message::Topology(host.published.clone()));
                host.load.reports += 1;
                coordinator.handle_report(clock, report);
            }
            _ => {}
        }
        let mut actions = coordinator.poll(clock, 0).map_err(|error| error.to_string())?;
        let deadline = coordinator.deadline();
        host.load.busy += start.elapsed();
        if !actions.is_empty() && std::mem::take(&mut host.doomed) {
            actions.truncate(self.network.random.gen_range(0..actions.len()));
            host.running = None;
        }
        self.set_timer(me, deadline);
        actions.into_iter().try_for_each(|action| self.perform(index, action))
    }

    fn perform(&mut self, index: usize, action: Action) -> Verdict {
        let (me, host) = (Host::Coordinator(index), &mut self.coordinators[index]);
        match action {
            Action::Store(record) => {
                if record.checkpoint.is_some() {
                    host.disk.clear();
                }
                host.disk.push(record);
                host.load.syncs += 1;
            }
            Action::Send(envelope) => {
                let to = Host::Coordinator(envelope.to as usize - 1);
                self.network.send(me, to, Message::Raft(envelope));
            }
            Action::Publish(topology) => {
                host.published = topology.clone();
                host.load.topologies += 1;
                host.load.bytes_to_nodes += (topology.encoded_len() * self.nodes.len()) as u64;
                if topology.revision > self.promises.latest().revision {
                    self.note(describe(&topology));
                }
                self.promises.published(&topology)?;
                self.excuse();
                for node in (0..self.nodes.len()).map(Host::Node) {
                    self.network.send(me, node, Message::Topology(topology.clone()));
                }
            }
            Action::Probe(process, _) => self.probe(me, process),
            // A ticket is a node's index and its call, or else 0 for the operator.
            Action::Answer(ticket @ 1.., Some(verdict)) => {
                let (node, outcome) = (Host::Node((ticket >> 32) as usize), Ok(verdict.outcome()));
                let answer = Message::Answer(ticket as u32, outcome, Some(verdict.topology.into()));
                self.network.send(me, node, answer);
            }
            Action::Answer(..) => {}
        }
        Ok(())
    }
}

pub fn describe(topology: &Topology) -> String {
    let name = |process: &Process| format!("{}/{}", process.node.low, process.incarnation);
    let shards = topology.shards.iter().map(|shard| {
        let in_sync: Vec<_> = shard.in_sync.iter().map(name).collect();
        let (epoch, primary, handover) =
            (shard.epoch, name(&shard.primary), shard.handover.map(|it| it.kind));
        format!("[epoch {epoch} version {} {primary} {in_sync:?} {handover:?}]", shard.version)
    });
    let jobs = topology.reshards.iter().map(|job| format!("[{job}, {:?}]", job.mode()));
    let open = topology.migrations.iter().map(|open| format!("[slot {} is open]", open.slot));
    let group = topology.coordinators.iter().map(|it| format!("[member {} {}]", it.id, it.votes));
    let parts: String = shards.chain(jobs).chain(open).chain(group).collect();
    format!("revision {} {parts}", topology.revision)
}
