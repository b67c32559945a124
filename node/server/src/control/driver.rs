//! Feeds the [`Member`] state machine and carries out its actions.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use slotwise_core::member::{Action, Duty, Member, Observation, Orders};
use slotwise_core::platform::Vitals;
use slotwise_topology::{Address, Change, Identity, NodeId, Refusal, Topology};
use slotwise_transport::control::{
    Coordinators, LeaseGrant, LeaseRequest, NodeState, Report, Verdict,
};
use tokio::sync::{mpsc, watch};
use tokio::task::AbortHandle;
use tonic::Status;

use super::enlistment::lone_topology;
use super::lease::now;
use super::links;
use super::mailbox::{Input, Mailbox};

use super::state_file::{StateFile, new_node};

/// How far the stored topology may lag in what is not [urgent](is_urgent).
const SAVE_INTERVAL: Duration = Duration::from_secs(2);

pub struct Driver {
    member: Member,
    identity: Identity,
    mailbox: Mailbox,
    file: Arc<Mutex<StateFile>>,
    orders: watch::Sender<Orders>,
    report: watch::Sender<Option<Report>>,
    grant: watch::Sender<Option<LeaseGrant>>,
    /// The coordinators that the node was started with.
    configured: Vec<Address>,
    /// Whether it has been told of a topology as new as its stored one.
    is_informed: bool,
    group: watch::Sender<Arc<Coordinators>>,
    attachments: HashMap<Address, AbortHandle>,
    /// Our link to the primary.
    upstream: Option<(Identity, AbortHandle)>,
    downstream: HashMap<NodeId, mpsc::Sender<Result<LeaseRequest, Status>>>,
    /// The engine's last word, for operators.
    engine: Observation,
    vitals: Vitals,
    observed_at: Instant,
}

impl Driver {
    pub fn new(
        member: Member,
        identity: Identity,
        file: Arc<Mutex<StateFile>>,
        orders: watch::Sender<Orders>,
        group: watch::Sender<Arc<Coordinators>>,
        mailbox: Mailbox,
    ) -> Self {
        let configured = group.borrow().addresses().to_vec();
        Driver {
            member,
            identity,
            mailbox,
            file,
            orders,
            report: watch::Sender::new(None),
            grant: watch::Sender::new(None),
            configured,
            is_informed: false,
            group,
            attachments: HashMap::new(),
            upstream: None,
            downstream: HashMap::new(),
            engine: Observation::default(),
            vitals: Vitals::default(),
            observed_at: Instant::now(),
        }
    }

    pub async fn run(mut self, mut inputs: mpsc::Receiver<Input>) {
        self.link_to_coordinators();
        let stored = Arc::clone(self.member.topology());
        tokio::spawn(keep_saved(Arc::clone(&self.file), stored, self.orders.subscribe()));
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
            Input::Topology(topology) => {
                self.is_informed |= topology.revision >= self.member.topology().revision;
                self.member.handle_topology(now(), topology);
                self.link_to_coordinators();
            }
            Input::Identity(identity) => self.set_identity(*identity),
            Input::StartAfresh(answer) => drop(answer.send(self.start_afresh())),
            Input::Save(answer) => {
                let (file, topology) = (Arc::clone(&self.file), self.member.topology().clone());
                tokio::task::spawn_blocking(move || answer.send(save(&file, &topology)));
            }
            Input::Observation(observation, vitals) => {
                (self.engine, self.vitals) = (observation.clone(), vitals);
                self.observed_at = Instant::now();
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
        self.mailbox.lease.set(self.member.lease_until());
        self.link_to_primary();
        for action in actions {
            match action {
                Action::Order(orders) => drop(self.orders.send_replace(orders)),
                Action::Report(report) => drop(self.report.send_replace(Some(*report))),
                Action::Grant(grant) => _ = self.grant.send_replace(Some(grant)),
                Action::Ask(replica, request) => {
                    if let Some(requests) = self.downstream.get(&replica) {
                        requests.try_send(Ok(request)).ok();
                    }
                }
            }
        }
    }

    /// Until one of them has answered, the configured ones count too: a node that was down for long
    /// may remember only coordinators that are gone.
    fn link_to_coordinators(&mut self) {
        let mut group = self.member.topology().coordinator_addresses(&self.configured);
        if !self.is_informed {
            group.retain(|address| !self.configured.contains(address));
            group.extend_from_slice(&self.configured);
        }
        self.attachments.extract_if(|it, _| !group.contains(it)).for_each(|(_, task)| task.abort());
        for address in &group {
            self.attachments.entry(address.clone()).or_insert_with(|| {
                let (report, mailbox) = (self.report.subscribe(), self.mailbox.clone());
                tokio::spawn(links::to_coordinator(address.clone(), report, mailbox)).abort_handle()
            });
        }
        if self.group.borrow().addresses() != group {
            self.group.send_replace(Arc::new(Coordinators::new(group)));
        }
    }

    fn start_afresh(&mut self) -> anyhow::Result<()> {
        let identity = Identity { process: new_node(), clean_stop: None, ..self.identity.clone() };
        let topology = lone_topology(&identity, &Topology::default())?;
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.process = identity.process;
        file.save(&topology).inspect_err(|_| file.process = self.identity.process)?;
        drop(file);
        tracing::info!("this is now cluster node {}, on its own", identity.process.node);
        self.member.start_afresh(now(), identity.clone(), topology);
        self.identity = identity;
        self.link_to_coordinators();
        Ok(())
    }

    /// The next report tells the coordinators. A node on its own keeps its topology itself.
    fn set_identity(&mut self, identity: Identity) {
        let Identity { process, clean_stop, .. } = self.identity;
        self.identity = Identity { process, clean_stop, ..identity };
        self.member.set_identity(self.identity.clone());
        if self.member.topology().cluster_id == 0 {
            let mut topology = Topology::clone(self.member.topology());
            topology.nodes.iter_mut().for_each(|node| node.identity = self.identity.clone());
            topology.revision += 1;
            self.member.handle_topology(now(), Arc::new(topology));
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
        let greeting =
            LeaseGrant { cluster_id, replica: self.identity.process, ..LeaseGrant::default() };
        self.upstream = primary.map(|primary| {
            let link = links::to_primary(
                primary.clone(),
                greeting,
                self.grant.subscribe(),
                self.mailbox.clone(),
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
            save(&self.file, &topology)?;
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
            coordinators: self.group.borrow().addresses().to_vec(),
            position: self.engine.position,
            keys: self.vitals.key_counts.visible.iter().sum(),
            key_counts: Some(self.vitals.key_counts.clone()),
            disk_is_failing: self.engine.disk_is_failing.then_some(true),
            write_refusal: self.vitals.write_refusal.clone(),
            engine_silent_ms: Some(self.observed_at.elapsed().as_millis() as u64),
            progress: self.vitals.progress.clone(),
            serving: leads && self.mailbox.lease.is_valid(),
        }
    }
}

/// A topology from before the node started afresh is no longer its own.
fn save(file: &Mutex<StateFile>, topology: &Topology) -> std::io::Result<()> {
    let file = file.lock().unwrap_or_else(PoisonError::into_inner);
    let is_own =
        topology.node(file.process.node).is_some() || topology.has_removed(file.process.node);
    if is_own { file.save(topology) } else { Ok(()) }
}

async fn keep_saved(
    file: Arc<Mutex<StateFile>>,
    mut saved: Arc<Topology>,
    mut orders: watch::Receiver<Orders>,
) {
    loop {
        let topology = Arc::clone(&orders.borrow_and_update().topology);
        if topology.cluster_id == 0 || topology == saved {
            match orders.changed().await {
                Ok(()) => continue,
                Err(_) => return,
            }
        }
        saved = Arc::clone(&topology);
        let file = Arc::clone(&file);
        if let Ok(Err(error)) = tokio::task::spawn_blocking(move || save(&file, &topology)).await {
            tracing::warn!("cannot write the node's state file: {error}");
        }
        let urgency = orders.wait_for(|orders| is_urgent(&saved, orders));
        tokio::time::timeout(SAVE_INTERVAL, urgency).await.ok();
    }
}

/// The lasting settings say whether a restart loads the append-only file. And lost coordinators are
/// recovered from these files, which must then say who has this shard's keys. Slots that are moved
/// by hand change too often for that.
fn is_urgent(saved: &Topology, Orders { topology, me, .. }: &Orders) -> bool {
    let stake = |topology: &Topology| {
        let shard = topology.shard(topology.node(me.node)?.shard)?;
        let jobs = topology.reshards.iter().filter(|it| [it.source, it.target].contains(&shard.id));
        Some((shard.id, shard.epoch, Vec::from_iter(jobs.map(|job| job.id))))
    };
    topology.options != saved.options
        || topology.nodes.len() != saved.nodes.len()
        || stake(topology) != stake(saved)
}
