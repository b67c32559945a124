//! A throwaway cluster, and everything that can be done to it.

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use anyhow::{Context, bail};
use nix::sys::signal::Signal;
use slotwise_admin::cluster::POLL_INTERVAL;
use slotwise_admin::local::{Child, LocalCluster};
use slotwise_topology::{Node, NodeId, ShardId};
use slotwise_transport::control::NodeState;
use tokio::time::{sleep, timeout};

use super::history::Micros;
use super::network::{Cut, Network, Party};
use super::session::Session;
use super::timeline::Step;

/// Nodes are counted first, then coordinators.
pub type ProcessIndex = usize;

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Both,
    /// It hears nothing, but is heard.
    Inbound,
    Outbound,
}

#[derive(Clone, Copy, PartialEq)]
enum Condition {
    Frozen,
    Stopped,
    /// Stopped, on a host that drops every packet.
    Lost,
}

pub struct Stage<'a> {
    pub session: &'a mut Session,
    local: &'a mut LocalCluster,
    network: &'a mut Network,
    harmed: BTreeMap<ProcessIndex, Condition>,
    cuts: Vec<Cut>,
    /// The shards that may lose writes until the cluster is whole again, and since when.
    exposed: Vec<(ShardId, Micros)>,
}

impl<'a> Stage<'a> {
    pub fn new(
        session: &'a mut Session,
        local: &'a mut LocalCluster,
        network: &'a mut Network,
    ) -> Self {
        Stage { session, local, network, harmed: BTreeMap::new(), cuts: vec![], exposed: vec![] }
    }

    pub fn nodes(&self) -> std::ops::Range<ProcessIndex> {
        0..self.local.nodes.len()
    }

    pub fn coordinators(&self) -> std::ops::Range<ProcessIndex> {
        self.nodes().end..self.nodes().end + self.local.coordinators.len()
    }

    pub fn primary(&self, shard: ShardId) -> anyhow::Result<ProcessIndex> {
        self.index_of(self.session.shard(shard)?.primary.node)
    }

    pub fn replicas(&self, shard: ShardId) -> anyhow::Result<Vec<ProcessIndex>> {
        let primary = self.primary(shard)?;
        let members = self.nodes().filter(|&node| self.shard_of(node) == Some(shard));
        Ok(members.filter(|&node| node != primary).collect())
    }

    pub async fn leader(&mut self) -> anyhow::Result<ProcessIndex> {
        let patience = self.session.patience;
        let search = async {
            loop {
                let states = self.session.cluster.survey_coordinators().await;
                match states.iter().position(|it| it.as_ref().is_some_and(|it| it.leading)) {
                    Some(member) => return self.coordinators().start + member,
                    None => sleep(POLL_INTERVAL).await,
                }
            }
        };
        timeout(patience, search).await.ok().context("the coordinators elected no leader")
    }

    /// What the topology says of a node.
    pub fn member(&self, process: ProcessIndex) -> Option<&Node> {
        let address = &self.local.layout.nodes.get(process)?.announced;
        self.session.cluster.topology.nodes.iter().find(|node| node.address() == address)
    }

    /// Where clients reach a node.
    pub fn address(&self, node: ProcessIndex) -> String {
        self.local.layout.nodes[node].announced.to_string()
    }

    pub fn pid(&mut self, process: ProcessIndex) -> anyhow::Result<u32> {
        pid_of(self.child(process))
    }

    pub fn router_pid(&self) -> anyhow::Result<u32> {
        pid_of(self.local.router.as_ref().context("the drill has no router")?)
    }

    /// Learns the newest topology, unless a coordinator is slow to answer.
    pub async fn refresh(&mut self) {
        timeout(Duration::from_millis(50), self.session.cluster.survey_coordinators()).await.ok();
    }

    pub async fn await_moves(&mut self) -> anyhow::Result<()> {
        let (patience, cluster) = (self.session.patience, &mut self.session.cluster);
        let end = async {
            while !cluster.topology.reshards.is_empty() {
                sleep(3 * POLL_INTERVAL).await;
                cluster.survey_coordinators().await;
            }
        };
        tokio::select! {
            end = timeout(patience, end) => end.ok().context("the move neither finished nor rolled back"),
            failure = self.local.first_failure() => Err(failure),
        }
    }

    pub fn is_harmed(&self, process: ProcessIndex) -> bool {
        self.harmed.contains_key(&process)
    }

    /// Announces an unplanned fault. First waits until the replicas have all that was acknowledged
    /// so far, since only what comes after may be lost, and only with asynchronous replication.
    pub async fn expose(&mut self, shards: &[ShardId]) -> anyhow::Result<()> {
        let (since, cluster) = (self.session.workload.clock.now(), &self.session.cluster);
        if cluster.topology.settings.is_replicated() {
            return Ok(());
        }
        let mut goals = BTreeMap::new();
        let catch_up = async {
            // A node tells its position ten times per failure timeout, or per second.
            sleep((self.session.failure_timeout() / 5).min(Duration::from_millis(200))).await;
            loop {
                let states = cluster.survey_nodes().await;
                let offsets = cluster.topology.nodes.iter().zip(states).map(|(node, state)| {
                    let position = state.and_then(|NodeState { position, .. }| position);
                    (node.shard, position.map(|position| position.offset))
                });
                let offsets: Vec<_> = offsets.filter(|(shard, _)| shards.contains(shard)).collect();
                let furthest =
                    |shard| offsets.iter().filter(|it| it.0 == shard).map(|it| it.1).max();
                let mut has_caught_up = |&(shard, offset): &(ShardId, Option<u64>)| {
                    Some(offset) >= *goals.entry(shard).or_insert_with(|| furthest(shard))
                };
                if offsets.iter().all(&mut has_caught_up) {
                    return;
                }
                sleep(POLL_INTERVAL).await;
            }
        };
        timeout(self.session.patience, catch_up).await.ok().context("a replica did not keep up")?;
        self.exposed.extend(shards.iter().map(|&shard| (shard, since)));
        Ok(())
    }

    /// Sends SIGKILL to all at once.
    pub async fn kill(&mut self, processes: &[ProcessIndex]) {
        for &process in processes {
            self.announce(process, "kill");
            self.child(process).signal(Signal::SIGKILL);
        }
        for &process in processes {
            self.child(process).wait().await;
            self.mark_stopped(process).await;
        }
    }

    /// Ends all at once as their host would by failing: no peer or client is told.
    pub async fn lose(&mut self, processes: &[ProcessIndex]) -> anyhow::Result<()> {
        processes.iter().for_each(|&process| self.announce(process, "lose"));
        self.network.lose(processes).await?;
        processes.iter().for_each(|&process| self.child(process).signal(Signal::SIGKILL));
        for &process in processes {
            self.child(process).wait().await;
            self.harmed.insert(process, Condition::Lost);
        }
        Ok(())
    }

    /// Sends SIGTERM, and waits for a clean end.
    pub async fn stop(&mut self, process: ProcessIndex) -> anyhow::Result<()> {
        self.announce(process, "stop");
        let (patience, child) = (self.session.patience, self.child(process));
        child.signal(Signal::SIGTERM);
        if !timeout(patience, child.wait())
            .await
            .is_ok_and(|end| end.is_some_and(|it| it.success()))
        {
            bail!("{} did not stop cleanly: {}", child.name, child.last_log_line());
        }
        self.mark_stopped(process).await;
        Ok(())
    }

    /// Stops everything in the order of `slotwise up`.
    pub async fn stop_all(&mut self) -> anyhow::Result<()> {
        self.session.note(Step::Fault, None, "stop every process, as `slotwise up` does".into());
        let stopped = timeout(self.session.patience, self.local.stop()).await;
        stopped.ok().context("the cluster did not stop")??;
        for process in 0..self.coordinators().end {
            self.mark_stopped(process).await;
        }
        // It keeps nothing, and holds its clients' requests until the rest is back.
        self.local.router.iter_mut().try_for_each(Child::start)
    }

    pub fn freeze(&mut self, process: ProcessIndex) {
        self.announce(process, "freeze");
        self.child(process).signal(Signal::SIGSTOP);
        self.harmed.insert(process, Condition::Frozen);
    }

    /// Deletes the data of a stopped node. It keeps its identity.
    pub fn wipe(&mut self, node: ProcessIndex) {
        fs::remove_file(self.child(node).directory.join("dump.rdb")).ok();
        fs::remove_dir_all(self.child(node).directory.join("appendonlydir")).ok();
    }

    /// Cuts a process off from all others, and from the clients that are not pinned to it.
    pub async fn isolate(
        &mut self,
        process: ProcessIndex,
        direction: Direction,
    ) -> anyhow::Result<()> {
        self.announce(
            process,
            match direction {
                Direction::Both => "isolate",
                Direction::Inbound => "drop all that is sent to",
                Direction::Outbound => "drop all that is sent by",
            },
        );
        let others = (0..self.coordinators().end).filter(|&other| other != process);
        for other in others.map(Party::Process).chain([Party::Clients]) {
            let cut = |from, to| Cut { from, to, only_data: false };
            self.cuts.extend(
                (direction != Direction::Inbound).then(|| cut(Party::Process(process), other)),
            );
            self.cuts.extend(
                (direction != Direction::Outbound).then(|| cut(other, Party::Process(process))),
            );
        }
        self.network.impose(&self.cuts).await
    }

    /// Cuts two processes off from each other only.
    pub async fn separate(&mut self, one: ProcessIndex, other: ProcessIndex) -> anyhow::Result<()> {
        let verb = format!("cut the link between {} and", self.child(other).name);
        self.announce(one, &verb);
        let [one, other] = [one, other].map(Party::Process);
        self.cuts.extend([(one, other), (other, one)].map(|(from, to)| Cut {
            from,
            to,
            only_data: false,
        }));
        self.network.impose(&self.cuts).await
    }

    /// Holds back what a primary replicates, while its leases go on.
    pub async fn starve(
        &mut self,
        primary: ProcessIndex,
        replicas: &[ProcessIndex],
    ) -> anyhow::Result<()> {
        for &replica in replicas {
            self.announce(replica, "hold back the replication stream of");
            let (from, to) = (Party::Process(primary), Party::Process(replica));
            self.cuts.push(Cut { from, to, only_data: true });
        }
        self.network.impose(&self.cuts).await
    }

    /// Undoes every fault, without waiting for the cluster to recover.
    pub async fn heal(&mut self) -> anyhow::Result<()> {
        if !std::mem::take(&mut self.cuts).is_empty() {
            self.session.note(Step::Heal, None, "mend the network".into());
            self.network.impose(&self.cuts).await?;
        }
        for (process, condition) in std::mem::take(&mut self.harmed) {
            let verb = if condition == Condition::Frozen { "thaw" } else { "start" };
            let text = format!("{verb} {}", self.child(process).name);
            self.session.note(Step::Heal, self.shard_of(process), text);
            if condition == Condition::Lost {
                self.network.reboot(process).await?;
            }
            match condition {
                Condition::Frozen => self.child(process).signal(Signal::SIGCONT),
                Condition::Stopped | Condition::Lost => {
                    self.network.open(process)?;
                    self.child(process).start()?;
                }
            }
        }
        Ok(())
    }

    /// Undoes every fault, and demands a whole cluster that serves.
    pub async fn recover(&mut self) -> anyhow::Result<()> {
        self.session.await_application().await;
        self.heal().await?;
        let settled = tokio::select! {
            settled = self.session.settle() => settled,
            failure = self.local.first_failure() => Err(failure),
        };
        self.end_exposure();
        settled
    }

    pub fn end_exposure(&mut self) {
        let now = self.session.workload.clock.now();
        self.session
            .at_risk
            .extend(self.exposed.drain(..).map(|(shard, since)| (shard, since..now)));
    }

    fn child(&mut self, process: ProcessIndex) -> &mut Child {
        match process.checked_sub(self.local.nodes.len()) {
            None => &mut self.local.nodes[process],
            Some(member) => &mut self.local.coordinators[member],
        }
    }

    fn index_of(&self, id: NodeId) -> anyhow::Result<ProcessIndex> {
        let address = self.session.cluster.topology.node(id).map(|node| node.address());
        let index = self.local.layout.nodes.iter().position(|it| Some(&it.announced) == address);
        index.with_context(|| format!("node {id} is not one of the drill's"))
    }

    fn shard_of(&self, process: ProcessIndex) -> Option<ShardId> {
        self.member(process).map(|node| node.shard)
    }

    fn announce(&mut self, process: ProcessIndex, verb: &str) {
        let shard = self.shard_of(process);
        let role = match shard.map(|shard| self.primary(shard).is_ok_and(|it| it == process)) {
            Some(true) => "primary",
            Some(false) => "replica",
            None => "node",
        };
        let text = format!("{verb} {}", self.child(process).name.replace("node", role));
        self.session.note(Step::Fault, shard, text);
    }

    async fn mark_stopped(&mut self, process: ProcessIndex) {
        self.network.close(process).await;
        self.harmed.insert(process, Condition::Stopped);
    }
}

fn pid_of(child: &Child) -> anyhow::Result<u32> {
    let pid = fs::read_to_string(child.directory.join("pid")).ok();
    let pid = pid.and_then(|text| text.trim().parse().ok());
    pid.with_context(|| format!("{} is not running", child.name))
}
