//! Feeds the [`Member`] state machine and carries out its actions.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use slotwise_proto::control::{LeaseGrant, LeaseRequest, NodeState, Report, Verdict};
use slotwise_proto::topology::{Change, Identity, NodeId, Refusal, Topology};
use tokio::sync::{mpsc, watch};
use tokio::task::AbortHandle;
use tonic::Status;

use super::{Control, Input, Vitals, links};
use crate::cluster::lease::now;
use crate::cluster::member::{Action, Duty, Member, Observation, Orders};
use crate::cluster::state_file::StateFile;

/// The stored topology only spares a restarted node a moment of ignorance, so it may lag.
const SAVE_INTERVAL: Duration = Duration::from_secs(2);

pub struct Driver {
    member: Member,
    identity: Identity,
    control: Control,
    file: Arc<Mutex<StateFile>>,
    orders: watch::Sender<Orders>,
    report: watch::Sender<Option<Report>>,
    grant: watch::Sender<Option<LeaseGrant>>,
    /// Our link to the primary.
    upstream: Option<(Identity, AbortHandle)>,
    downstream: HashMap<NodeId, mpsc::Sender<Result<LeaseRequest, Status>>>,
    /// The engine's last word, for operators.
    engine: Observation,
    vitals: Vitals,
}

impl Driver {
    pub fn new(
        member: Member,
        identity: Identity,
        file: StateFile,
        orders: watch::Sender<Orders>,
        control: Control,
    ) -> Self {
        Driver {
            member,
            identity,
            control,
            file: Arc::new(Mutex::new(file)),
            orders,
            report: watch::Sender::new(None),
            grant: watch::Sender::new(None),
            upstream: None,
            downstream: HashMap::new(),
            engine: Observation::default(),
            vitals: Vitals::default(),
        }
    }

    pub async fn run(mut self, mut inputs: mpsc::Receiver<Input>) {
        for address in self.control.coordinators.addresses() {
            tokio::spawn(links::to_coordinator(
                address.clone(),
                self.report.subscribe(),
                self.control.clone(),
            ));
        }
        tokio::spawn(keep_saved(Arc::clone(&self.file), self.orders.subscribe()));
        loop {
            self.act();
            let patience = self.member.deadline().saturating_sub(now());
            if let Ok(Some(input)) = tokio::time::timeout(patience, inputs.recv()).await {
                self.handle(input);
            }
        }
    }

    fn handle(&mut self, input: Input) {
        match input {
            Input::Topology(topology) => self.member.handle_topology(now(), Arc::new(topology)),
            Input::Observation(observation, vitals) => {
                (self.engine, self.vitals) = (observation.clone(), vitals);
                self.member.handle_observation(now(), observation);
            }
            Input::Linked(replica, requests) => {
                self.downstream.retain(|_, requests| !requests.is_closed());
                self.downstream.insert(replica, requests);
            }
            Input::Request(request) => self.member.handle_request(request),
            Input::Grant(grant) => self.member.handle_grant(now(), grant),
            Input::Refused(process) => self.member.handle_refused(process),
            Input::Local(change, answer) => match self.change_alone(&change) {
                Ok(verdict) => drop(answer.send(verdict)),
                Err(error) => tracing::error!("cannot write the node's state file: {error}"),
            },
            Input::Describe(answer) => drop(answer.send(self.state())),
        }
    }

    fn act(&mut self) {
        let actions = self.member.poll(now());
        self.control.lease.set(self.member.lease_until());
        self.link_to_primary();
        for action in actions {
            match action {
                Action::Order(orders) => drop(self.orders.send_replace(orders)),
                Action::Report(report) => drop(self.report.send_replace(Some(report))),
                Action::Grant(grant) => _ = self.grant.send_replace(Some(grant)),
                Action::Ask(replica, request) => {
                    if let Some(requests) = self.downstream.get(&replica) {
                        requests.try_send(Ok(request)).ok();
                    }
                }
            }
        }
    }

    fn link_to_primary(&mut self) {
        let primary = self.member.primary();
        if primary == self.upstream.as_ref().map(|(linked, _)| linked) {
            return;
        }
        if let Some((_, task)) = self.upstream.take() {
            task.abort();
        }
        let cluster_id = self.member.topology().cluster_id;
        let greeting = LeaseGrant { cluster_id, replica: self.control.me, ..LeaseGrant::default() };
        self.upstream = primary.map(|primary| {
            let link = links::to_primary(
                primary.clone(),
                greeting,
                self.grant.subscribe(),
                self.control.clone(),
            );
            (primary.clone(), tokio::spawn(link).abort_handle())
        });
    }

    /// Nobody holds a lease of a node on its own, so this thread may wait for the disk.
    fn change_alone(&mut self, change: &Change) -> std::io::Result<Verdict> {
        let mut topology = Topology::clone(self.member.topology());
        let outcome = match topology.cluster_id {
            0 => topology.apply(change, 0).map(drop),
            _ => Err(Refusal::Outdated),
        };
        if outcome.is_ok() {
            self.file.lock().unwrap_or_else(PoisonError::into_inner).save(&topology)?;
            self.member.handle_topology(now(), Arc::new(topology.clone()));
        }
        Ok(Verdict::new(topology, outcome))
    }

    fn state(&self) -> NodeState {
        let orders = self.orders.borrow();
        let leads = matches!(orders.duty, Duty::Lead { paused: false, .. })
            && self.engine.serial == orders.serial;
        NodeState {
            identity: self.identity.clone(),
            topology: Topology::clone(self.member.topology()),
            coordinators: self.control.coordinators.addresses().to_vec(),
            position: self.engine.position,
            keys: self.vitals.keys,
            progress: self.vitals.progress.clone(),
            serving: leads && self.control.lease.is_valid(),
        }
    }
}

async fn keep_saved(file: Arc<Mutex<StateFile>>, mut orders: watch::Receiver<Orders>) {
    let mut saved = Arc::clone(&orders.borrow().topology);
    while orders.changed().await.is_ok() {
        let topology = Arc::clone(&orders.borrow_and_update().topology);
        if topology.cluster_id == 0 || topology == saved {
            continue;
        }
        saved = Arc::clone(&topology);
        let file = Arc::clone(&file);
        let save = move || file.lock().unwrap_or_else(PoisonError::into_inner).save(&topology);
        if let Ok(Err(error)) = tokio::task::spawn_blocking(save).await {
            tracing::warn!("cannot write the node's state file: {error}");
        }
        tokio::time::sleep(SAVE_INTERVAL).await;
    }
}
