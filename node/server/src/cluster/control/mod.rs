//! The control thread: it runs the [`Member`] state machine and all of the node's gRPC services,
//! so that a slow command on the engine thread is never taken for a dead node.

mod driver;
mod links;
mod service;

use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use slotwise_proto::control::{
    self, Coordinators, Errand, LeaseGrant, LeaseRequest, NodeState, Publication, ReshardProgress,
    Verdict,
};
use slotwise_proto::topology::{
    Address, Change, ChangeKind, Identity, Join, NodeId, Process, Topology,
};
use tokio::sync::{mpsc, oneshot, watch};
use tonic::Status;

use super::lease::{self, Lease};
use super::member::{Member, Observation, Orders};
use super::state_file::StateFile;
use driver::Driver;

const INPUT_CAPACITY: usize = 1024;
const CALL_CAPACITY: usize = 16;

pub struct Options {
    pub bind: (String, u16),
    pub announced: Address,
    pub coordinators: Vec<Address>,
    pub state_file: PathBuf,
    pub stall_timeout: Duration,
}

pub type Responder<T> = oneshot::Sender<Result<T, Status>>;

/// What other nodes ask of the engine thread.
pub enum Call {
    Migrate(Errand, Responder<Option<Topology>>),
    Publish(Vec<Publication>, Responder<()>),
}

/// What the engine tells operators.
#[derive(Default)]
pub struct Vitals {
    pub keys: u64,
    pub progress: Option<ReshardProgress>,
}

enum Input {
    Topology(Topology),
    Observation(Observation, Vitals),
    /// A replica has opened its lease link.
    Linked(NodeId, mpsc::Sender<Result<LeaseRequest, Status>>),
    Request(LeaseRequest),
    Grant(LeaseGrant),
    Refused(Process),
    /// A change to the topology of a node that is on its own.
    Local(Change, oneshot::Sender<Verdict>),
    Describe(oneshot::Sender<NodeState>),
}

/// The engine thread's end.
#[derive(Clone)]
pub struct Control {
    pub me: Process,
    pub lease: Arc<Lease>,
    pub orders: watch::Receiver<Orders>,
    inputs: mpsc::Sender<Input>,
    coordinators: Arc<Coordinators>,
}

impl Control {
    pub fn start(options: Options) -> anyhow::Result<(Control, mpsc::Receiver<Call>)> {
        let Options { bind, announced, coordinators, state_file, stall_timeout } = options;
        // Bound before the new incarnation exists: a refusal must always mean that it is dead.
        let listener = TcpListener::bind(&bind).with_context(|| {
            format!(
                "cannot listen on {}:{} for gRPC; cluster-port sets another port",
                bind.0, bind.1
            )
        })?;
        listener.set_nonblocking(true)?;
        let (file, mut topology) = StateFile::open(&state_file).with_context(|| {
            format!("cannot use the node's state file {}", state_file.display())
        })?;
        let identity = Identity { process: file.process, address: announced, zone: None };
        if topology.cluster_id == 0 {
            topology = lone_topology(&identity, &topology)?;
        }
        anyhow::ensure!(
            topology.cluster_id == 0 || !coordinators.is_empty(),
            "this node is a member of cluster {:016x}, so it needs --coordinators",
            topology.cluster_id
        );
        let first = Orders { topology: Arc::new(topology.clone()), ..Orders::default() };
        let (orders, (inputs, received)) =
            (watch::Sender::new(first), mpsc::channel(INPUT_CAPACITY));
        let control = Control {
            me: identity.process,
            lease: Arc::default(),
            orders: orders.subscribe(),
            inputs,
            coordinators: Arc::new(Coordinators::new(coordinators)),
        };
        let member = Member::new(identity.clone(), topology, stall_timeout, lease::now());
        let (calls, engine_calls) = mpsc::channel(CALL_CAPACITY);
        let routes = service::Service { control: control.clone(), calls }.routes();
        let driver = Driver::new(member, identity, file, orders, control.clone());

        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = {
            let _context = runtime.enter();
            tokio::net::TcpListener::from_std(listener)?
        };
        std::thread::Builder::new().name("control".into()).spawn(move || {
            runtime.spawn(control::serve(listener, routes));
            runtime.block_on(driver.run(received));
        })?;
        Ok((control, engine_calls))
    }

    pub async fn observe(&self, observation: Observation, vitals: Vitals) {
        self.post(Input::Observation(observation, vitals)).await;
    }

    /// Passes on a topology that came with an answer, which may be ahead of the coordinators' push.
    pub async fn learn(&self, topology: Topology) {
        self.post(Input::Topology(topology)).await;
    }

    /// After an error the change may still be committed.
    pub async fn propose(&self, change: Change) -> anyhow::Result<Verdict> {
        if self.cluster_id() == 0 {
            let (answer, verdict) = oneshot::channel();
            self.post(Input::Local(change, answer)).await;
            return verdict.await.context("cannot write the node's state file");
        }
        Ok(self.coordinators.propose(self.cluster_id(), change).await?)
    }

    fn cluster_id(&self) -> u64 {
        self.orders.borrow().topology.cluster_id
    }

    async fn post(&self, input: Input) {
        self.inputs.send(input).await.ok();
    }
}

/// A node on its own appoints itself at every start, and keeps the slots that it had.
fn lone_topology(identity: &Identity, stored: &Topology) -> anyhow::Result<Topology> {
    let slots = stored.shards.iter().flat_map(|shard| &shard.slots).copied().collect();
    let join = Join { identity: identity.clone(), replica_of: None, slots };
    let mut topology = Topology::default();
    topology.apply(&ChangeKind::Join(join).into(), 0)?;
    Ok(topology)
}
