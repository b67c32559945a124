//! The control thread: it runs the [`Member`] state machine and all of the node's gRPC services,
//! so that a slow command on the engine thread is never taken for a dead node.

mod driver;
mod enlistment;
mod links;
mod service;

use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use slotwise_topology::{Address, Change, Identity, NodeId, Process, Topology};
use slotwise_transport::control::{
    self, Coordinators, Errand, LeaseGrant, LeaseRequest, NodeState, Publication, ReshardProgress,
    Verdict, Weighing, Weights,
};
use tokio::sync::{mpsc, oneshot, watch};
use tonic::Status;

use super::lease::{self, Lease};
use super::member::{Member, Observation, Orders};
use super::state_file::StateFile;
use driver::Driver;
use enlistment::lone_topology;

const INPUT_CAPACITY: usize = 1024;
const CALL_CAPACITY: usize = 16;

pub struct Options {
    pub bind: (String, u16),
    pub announced: Address,
    pub hostname: Option<String>,
    pub zone: Option<String>,
    pub coordinators: Vec<Address>,
    pub state_file: PathBuf,
    pub stall_timeout: Duration,
}

pub type Responder<T> = oneshot::Sender<Result<T, Status>>;

/// What other nodes ask of the engine thread.
pub enum Call {
    Migrate(Errand, Responder<Option<Topology>>),
    Publish(Vec<Publication>, Responder<()>),
    Weigh(Weighing, Responder<Weights>),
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
    StartAfresh(oneshot::Sender<anyhow::Result<()>>),
    Save(oneshot::Sender<std::io::Result<()>>),
}

/// The engine thread's end.
#[derive(Clone)]
pub struct Control {
    pub lease: Arc<Lease>,
    pub orders: watch::Receiver<Orders>,
    inputs: mpsc::Sender<Input>,
    coordinators: watch::Receiver<Arc<Coordinators>>,
}

impl Control {
    pub fn start(options: Options) -> anyhow::Result<(Control, mpsc::Receiver<Call>)> {
        let Options { bind, announced, hostname, zone, coordinators, state_file, stall_timeout } =
            options;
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
        let identity = Identity { process: file.process, address: announced, zone, hostname };
        if topology.cluster_id == 0 {
            topology = lone_topology(&identity, &topology)?;
        }
        anyhow::ensure!(
            topology.cluster_id == 0 || !coordinators.is_empty(),
            "this node is a member of cluster {:016x}, so it needs --coordinators",
            topology.cluster_id
        );
        let me = identity.process;
        let first = Orders { me, topology: Arc::new(topology.clone()), ..Orders::default() };
        let group = watch::Sender::new(Arc::new(Coordinators::new(coordinators)));
        let (orders, (inputs, received)) =
            (watch::Sender::new(first), mpsc::channel(INPUT_CAPACITY));
        let control = Control {
            lease: Arc::default(),
            orders: orders.subscribe(),
            inputs,
            coordinators: group.subscribe(),
        };
        let member = Member::new(identity.clone(), topology, stall_timeout, lease::now());
        let (calls, engine_calls) = mpsc::channel(CALL_CAPACITY);
        let routes = service::Service { control: control.clone(), calls }.routes();
        let driver = Driver::new(member, identity, file, orders, group, control.clone());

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
        let coordinators = self.coordinators.borrow().clone();
        Ok(coordinators.propose(self.cluster_id(), change).await?)
    }

    pub async fn save(&self) -> anyhow::Result<()> {
        let (answer, outcome) = oneshot::channel();
        self.post(Input::Save(answer)).await;
        Ok(outcome.await??)
    }

    async fn describe(&self) -> Result<NodeState, Status> {
        let (answer, state) = oneshot::channel();
        self.post(Input::Describe(answer)).await;
        state.await.map_err(|_| Status::unavailable("the node is stopping"))
    }

    fn cluster_id(&self) -> u64 {
        self.orders.borrow().topology.cluster_id
    }

    async fn post(&self, input: Input) {
        self.inputs.send(input).await.ok();
    }
}
