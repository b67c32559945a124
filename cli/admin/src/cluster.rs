//! How operator commands reach a cluster: through any node, which knows the coordinators.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use slotwise_topology::{Address, Change, Event, Node, NodeId, Refusal, Topology};
use slotwise_transport::control::coordinator_client::CoordinatorClient;
use slotwise_transport::control::node_client::NodeClient;
use slotwise_transport::control::{self, CoordinatorState, Coordinators, Empty, NodeState};
use slotwise_transport::security;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tonic::Code;

use crate::credentials;

const PATIENCE: Duration = Duration::from_secs(1);
pub const POLL_INTERVAL: Duration = Duration::from_millis(10);

pub struct Cluster {
    /// The node through which we came in.
    pub entry: NodeId,
    pub coordinators: Coordinators,
    /// The newest that we have seen.
    pub topology: Topology,
}

impl Cluster {
    pub async fn reach(address: &Address) -> anyhow::Result<Cluster> {
        let NodeState { identity, topology, coordinators, .. } =
            describe_node(address.clone()).await?;
        Ok(Cluster {
            entry: identity.process.node,
            coordinators: Coordinators::new(coordinators),
            topology,
        })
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
        ensure!(
            !self.coordinators.addresses().is_empty(),
            "the node was started without --coordinators"
        );
        let verdict = self.coordinators.propose(self.topology.cluster_id, change.into()).await?;
        self.learn(&verdict.topology);
        match verdict.outcome() {
            Err(Refusal::Invalid(reason)) => bail!(reason),
            outcome => Ok(outcome.is_ok()),
        }
    }

    /// Finds a node by its address or its id.
    pub fn node(&self, name: &str) -> anyhow::Result<&Node> {
        let is_meant = |node: &&Node| {
            let is_at = |by_name| {
                let address = format!("{}:{}", node.endpoint(by_name), node.address().port);
                name.split('@').next().is_some_and(|name| name.eq_ignore_ascii_case(&address))
            };
            is_at(false) || is_at(true) || name.parse() == Ok(node.id())
        };
        let node = self.topology.nodes.iter().find(is_meant);
        node.with_context(|| format!("no node is called {name}; `slotwise status` lists them"))
    }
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
    let call = async {
        anyhow::Ok(
            CoordinatorClient::new(control::channel(&address).await?).describe(Empty {}).await?,
        )
    };
    Ok(timeout(PATIENCE, call).await??.into_inner())
}

/// Asks all at once, so that silent ones cost one timeout between them.
pub async fn ask_all<T: Send + 'static, F: Future<Output = anyhow::Result<T>> + Send + 'static>(
    addresses: impl Iterator<Item = Address>,
    ask: impl Fn(Address) -> F,
) -> Vec<Option<T>> {
    let calls =
        addresses.map(ask).enumerate().map(|(index, call)| async move { (index, call.await.ok()) });
    let mut answers = calls.collect::<JoinSet<_>>().join_all().await;
    answers.sort_by_key(|&(index, _)| index);
    answers.into_iter().map(|(_, answer)| answer).collect()
}
