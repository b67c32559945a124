//! How operator commands reach a cluster: through any of its nodes, coordinators or routers.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use slotwise_topology::{Address, Change, ChangeKind, Event, Node, NodeId, Refusal, Topology};
use slotwise_transport::control::node_client::NodeClient;
use slotwise_transport::control::{self, CoordinatorState, Coordinators, Empty, NodeState};
use slotwise_transport::security;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tonic::Code;

use crate::credentials;
use crate::entries::Role;

const PATIENCE: Duration = Duration::from_secs(1);
pub const POLL_INTERVAL: Duration = Duration::from_millis(10);

pub struct Cluster {
    /// The node that was named first, if we came in through it.
    pub entry: Option<NodeId>,
    pub coordinators: Coordinators,
    /// The newest that we have seen.
    pub topology: Topology,
}

impl Cluster {
    /// Through the first entry that knows a cluster with nodes, or else the first that answers.
    pub async fn reach(entries: &impl AsRef<[Address]>) -> anyhow::Result<Cluster> {
        let mut fallback = Err(anyhow::anyhow!("--cluster names no address"));
        for (index, address) in entries.as_ref().iter().enumerate() {
            let outcome = Cluster::enter(address).await;
            match outcome.map(|it| Cluster { entry: it.entry.filter(|_| index == 0), ..it }) {
                Ok(it) if it.topology.cluster_id != 0 && !it.topology.nodes.is_empty() => {
                    return Ok(it);
                }
                outcome if index == 0 || (outcome.is_ok() && fallback.is_err()) => {
                    fallback = outcome
                }
                _ => {}
            }
        }
        fallback
    }

    /// For a command that needs the coordinators, and their newest topology. A node that has yet
    /// to join leads to its coordinators' cluster.
    pub async fn reach_leader(entries: &impl AsRef<[Address]>) -> anyhow::Result<Cluster> {
        let mut cluster = Cluster::reach(entries).await?;
        cluster.require_coordinators()?;
        // A leader always refuses to found its cluster again, and its verdict has the topology.
        let id = cluster.topology.cluster_id;
        let verdict = cluster.coordinators.propose(id, ChangeKind::Found(id).into()).await?;
        cluster.topology =
            Topology { cluster_id: verdict.topology.cluster_id, ..Topology::default() };
        cluster.learn(&verdict.topology);
        Ok(cluster)
    }

    async fn enter(address: &Address) -> anyhow::Result<Cluster> {
        let through = |NodeState { topology, coordinators, .. }, entry| Cluster {
            entry,
            coordinators: Coordinators::new(coordinators),
            topology,
        };
        let error = match describe_node(address.clone()).await {
            Ok(state) => {
                let entry = Some(state.identity.process.node);
                return Ok(through(state, entry));
            }
            Err(error) => error,
        };
        match tokio::join!(describe_coordinator(address.clone()), Role::at(address)) {
            (Ok(CoordinatorState { topology, founders, .. }), _) => {
                let coordinators = Coordinators::new(topology.coordinator_addresses(&founders));
                return Ok(Cluster { entry: None, coordinators, topology });
            }
            // Only a node can tell us the secret.
            (_, Some(Role::Router(nodes) | Role::Coordinator(nodes))) => {
                for node in nodes {
                    if let Ok(state) = describe_node(node).await {
                        return Ok(through(state, None));
                    }
                }
            }
            _ => {}
        }
        Err(error)
    }

    fn require_coordinators(&self) -> anyhow::Result<()> {
        let has_any = !self.coordinators.addresses().is_empty();
        ensure!(has_any, "the node was started without --coordinators");
        Ok(())
    }

    /// Asks every coordinator, and keeps the newest topology.
    pub async fn survey_coordinators(&mut self) -> Vec<Option<CoordinatorState>> {
        loop {
            let asked = self.coordinators.addresses().to_vec();
            let states = ask_all(asked.iter().cloned(), describe_coordinator).await;
            states.iter().flatten().for_each(|state| self.learn(&state.topology));
            if asked == self.coordinators.addresses() {
                let is_ours = |it: &CoordinatorState| {
                    [0, it.topology.cluster_id].contains(&self.topology.cluster_id)
                        || it.topology.cluster_id == 0
                };
                return states.into_iter().map(|state| state.filter(is_ours)).collect();
            }
        }
    }

    /// Asks every node of the topology, in its order. Another node at the same address is no answer.
    pub async fn survey_nodes(&self) -> Vec<Option<NodeState>> {
        let nodes = &self.topology.nodes;
        let states = ask_all(nodes.iter().map(|node| node.address().clone()), describe_node).await;
        let own = |(state, node): (Option<NodeState>, &Node)| {
            state.filter(|state| state.identity.process.node == node.id())
        };
        states.into_iter().zip(nodes).map(own).collect()
    }

    /// Waits a moment for every node that answers to know what we know, so that whatever an
    /// operator does next finds them agreeing.
    pub async fn await_agreement(&self) {
        let is_behind = |state: &NodeState| state.topology.revision < self.topology.revision;
        let agreement = async {
            while self.survey_nodes().await.iter().flatten().any(is_behind) {
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        };
        timeout(PATIENCE, agreement).await.ok();
    }

    pub async fn events(&mut self) -> anyhow::Result<Vec<Event>> {
        let states = self.survey_coordinators().await;
        let newest = states.into_iter().flatten().max_by_key(|state| state.topology.revision);
        Ok(newest.context("the coordinators keep the events, and none answers")?.events)
    }

    pub fn learn(&mut self, topology: &Topology) {
        if topology.cluster_id == self.topology.cluster_id
            && topology.revision > self.topology.revision
        {
            self.topology = topology.clone();
            let group = topology.coordinator_addresses(self.coordinators.addresses());
            if group != self.coordinators.addresses() {
                self.coordinators = Coordinators::new(group);
            }
        }
    }

    /// Commits a change. Returns false if its shard had changed first.
    pub async fn commit(&mut self, change: impl Into<Change>) -> anyhow::Result<bool> {
        self.require_coordinators()?;
        let verdict = self.coordinators.propose(self.topology.cluster_id, change.into()).await?;
        self.learn(&verdict.topology);
        match verdict.outcome() {
            Err(Refusal::Invalid(reason)) => bail!(reason),
            outcome => Ok(outcome.is_ok()),
        }
    }

    /// Finds a node by its address or its id.
    pub fn node(&self, name: &str) -> anyhow::Result<&Node> {
        // The control port plays no part, and the usual one may be out of range.
        let address =
            format!("{}@1", name.split('@').next().unwrap_or(name)).parse::<Address>().ok();
        let is_meant = |node: &&Node| {
            let is_at = |by_name| {
                address.as_ref().is_some_and(|it| {
                    it.port == node.address().port && is_same_host(&it.host, node.endpoint(by_name))
                })
            };
            is_at(false) || is_at(true) || name.parse() == Ok(node.id())
        };
        let mut meant = self.topology.nodes.iter().filter(is_meant);
        let node = meant.next();
        if let Some((one, other)) = node.zip(meant.next()) {
            bail!(
                "both {} and {} have the address {name}; name one by its id",
                one.id(),
                other.id()
            );
        }
        node.with_context(|| format!("no node is called {name}; `slotwise status` lists them"))
    }
}

/// An IPv6 address can be spelled in many ways.
fn is_same_host(one: &str, other: &str) -> bool {
    let as_ip = |host: &str| host.parse::<IpAddr>().ok();
    one.eq_ignore_ascii_case(other) || as_ip(one).is_some_and(|ip| Some(ip) == as_ip(other))
}

/// Another node at its address is no answer.
pub async fn describe_member(node: &Node) -> Option<NodeState> {
    let state = describe_node(node.address().clone()).await.ok();
    state.filter(|state| state.identity.process.node == node.id())
}

/// If the node wants the cluster secret and we have none, this asks for it as a client.
pub async fn describe_node(address: Address) -> anyhow::Result<NodeState> {
    let call = async || {
        let mut node = NodeClient::new(control::channel(&address).await?);
        anyhow::Ok(node.describe(Empty {}).await)
    };
    loop {
        let problem = match timeout(PATIENCE, call()).await.unwrap_or_else(|late| Err(late.into()))
        {
            Ok(Ok(state)) => return Ok(state.into_inner()),
            Ok(Err(status)) if status.code() == Code::Unauthenticated => {
                ensure!(security::current().secret.is_none(), "{address}: {}", status.message());
                credentials::fetch_secret(&address).await?;
                continue;
            }
            Ok(Err(status)) => status.into(),
            Err(error) => error,
        };
        let (port, cause) = (address.control_port, problem.root_cause());
        bail!(
            "no cluster node answers at {address} (gRPC port {port}: {cause}); is it running, with \
             cluster-enabled yes and the same choice of TLS?"
        );
    }
}

async fn describe_coordinator(address: Address) -> anyhow::Result<CoordinatorState> {
    control::describe_coordinator(&address, PATIENCE).await
}

/// Asks all at once, so that silent ones cost one timeout between them.
pub async fn ask_all<
    A,
    T: Send + 'static,
    F: Future<Output = anyhow::Result<T>> + Send + 'static,
>(
    addresses: impl Iterator<Item = A>,
    ask: impl Fn(A) -> F,
) -> Vec<Option<T>> {
    let calls =
        addresses.map(ask).enumerate().map(|(index, call)| async move { (index, call.await.ok()) });
    let mut answers = calls.collect::<JoinSet<_>>().join_all().await;
    answers.sort_by_key(|&(index, _)| index);
    answers.into_iter().map(|(_, answer)| answer).collect()
}
