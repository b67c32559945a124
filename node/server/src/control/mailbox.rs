//! How the node's thread, and the gRPC service, reach the control thread's driver.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use slotwise_core::member::{Observation, Orders};
use slotwise_core::platform::Vitals;
use slotwise_topology::{Change, Identity, NodeId, Process, Topology};
use slotwise_transport::control::{
    Coordinators, LeaseGrant, LeaseRequest, NodeState, Proposal, Verdict,
};
use tokio::sync::{mpsc, oneshot, watch};
use tonic::Status;

use super::lease::Lease;

/// How long a change may take to arrive on the node's streams after its verdict has.
const STREAM_PATIENCE: Duration = Duration::from_millis(50);

pub enum Input {
    Topology(Arc<Topology>),
    /// What the node says about itself from now on, but for its process.
    Identity(Box<Identity>),
    Observation(Observation, Vitals),
    /// A replica has opened its lease link.
    Linked(NodeId, mpsc::Sender<Result<LeaseRequest, Status>>),
    Request(LeaseRequest),
    Grant(LeaseGrant),
    Refused(Process),
    /// A change to the topology of a node that is on its own.
    Local(Change, oneshot::Sender<Verdict>),
    Describe(oneshot::Sender<NodeState>),
    StartAfresh(oneshot::Sender<anyhow::Result<()>>),
    Save(oneshot::Sender<std::io::Result<()>>),
}

#[derive(Clone)]
pub struct Mailbox {
    pub lease: Arc<Lease>,
    pub orders: watch::Receiver<Orders>,
    inputs: mpsc::Sender<Input>,
    coordinators: watch::Receiver<Arc<Coordinators>>,
}

impl Mailbox {
    pub fn new(
        orders: watch::Receiver<Orders>,
        inputs: mpsc::Sender<Input>,
        coordinators: watch::Receiver<Arc<Coordinators>>,
    ) -> Mailbox {
        Mailbox { lease: Arc::default(), orders, inputs, coordinators }
    }

    pub fn coordinators(&self) -> Arc<Coordinators> {
        self.coordinators.borrow().clone()
    }

    pub async fn observe(&self, observation: Observation, vitals: Vitals) {
        self.post(Input::Observation(observation, vitals)).await;
    }

    /// Passes on a topology that came with an answer, which may be ahead of the coordinators' push.
    pub async fn learn(&self, topology: Topology) {
        self.post(Input::Topology(Arc::new(topology))).await;
    }

    /// After an error the change may still be committed.
    pub async fn propose(&self, change: Change) -> anyhow::Result<Verdict> {
        if self.cluster_id() == 0 {
            let (answer, verdict) = oneshot::channel();
            self.post(Input::Local(change, answer)).await;
            return verdict.await.context("cannot write the node's state file");
        }
        let (coordinators, cluster_id) = (self.coordinators(), self.cluster_id());
        let proposal = Proposal { cluster_id, change, is_attached: Some(true) };
        let verdict = coordinators.submit(proposal).await?;
        if !verdict.is_abridged() {
            return Ok(verdict);
        }
        let has_change =
            |it: &Topology| it.cluster_id == cluster_id && it.revision >= verdict.topology.revision;
        let topology = match self.await_topology(has_change).await {
            Some(topology) => Some(topology),
            None => coordinators.leaders_topology(cluster_id).await.filter(has_change),
        };
        let topology = topology.context("the coordinators did not send the new topology")?;
        Ok(Verdict::new(topology, verdict.outcome()))
    }

    async fn await_topology(&self, is_awaited: impl Fn(&Topology) -> bool) -> Option<Topology> {
        let mut orders = self.orders.clone();
        let arrival = orders.wait_for(|orders| is_awaited(&orders.topology));
        let orders = tokio::time::timeout(STREAM_PATIENCE, arrival).await.ok()?.ok()?;
        Some(Topology::clone(&orders.topology))
    }

    pub async fn save(&self) -> anyhow::Result<()> {
        let (answer, outcome) = oneshot::channel();
        self.post(Input::Save(answer)).await;
        Ok(outcome.await??)
    }

    pub async fn describe(&self) -> Result<NodeState, Status> {
        let (answer, state) = oneshot::channel();
        self.post(Input::Describe(answer)).await;
        state.await.map_err(|_| Status::unavailable("the node is stopping"))
    }

    pub fn cluster_id(&self) -> u64 {
        self.orders.borrow().topology.cluster_id
    }

    pub async fn post(&self, input: Input) {
        self.inputs.send(input).await.ok();
    }
}
