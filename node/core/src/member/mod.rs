//! A node's part in leases, failover and switchover, as a state machine without I/O.
//!
//! It sits between three parties. The coordinators send it topologies and get [`Report`]s. The
//! other members of its shard exchange leases with it. The engine gets [`Orders`] and sends back
//! [`Observation`]s. Every message states how things are, so losing or repeating one is harmless.
//! `docs/protocols.md` describes the protocol.

mod primary;
mod replica;

use std::sync::Arc;
use std::time::Duration;

use slotwise_topology::control::{
    Candidacy, LeaseGrant, LeaseRequest, REPORT_INTERVAL, Report, Roster, Time,
};
use slotwise_topology::{Address, Identity, NodeId, Position, Process, Shard, Topology};

use primary::Primary;
use replica::Replica;

/// What the engine is to do about replication.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Duty {
    /// Apply what has already arrived, then neither follow nor serve.
    #[default]
    Stand,
    Follow {
        epoch: u64,
        primary: Address,
    },
    Lead {
        epoch: u64,
        /// Change nothing, for a successor is catching up.
        paused: bool,
        /// The replicas that must have a write for it to count as replicated.
        awaited: Vec<Process>,
    },
}

#[derive(Clone, Debug, Default)]
pub struct Orders {
    pub me: Process,
    /// Rises with each new duty.
    pub serial: u64,
    pub duty: Duty,
    pub topology: Arc<Topology>,
}

/// How the engine is doing. It sends these regularly, so their absence shows that it is stuck.
#[derive(Clone, Debug, Default)]
pub struct Observation {
    /// The latest duty that is fully in force.
    pub serial: u64,
    /// `None` while data is being loaded.
    pub position: Option<Position>,
    /// The replicas that have finished their sync, and the offsets that they have acknowledged.
    pub acknowledged: Vec<(Process, u64)>,
    /// As a primary it would refuse writes.
    pub disk_is_failing: bool,
    /// It has loaded its data, and has no key.
    pub is_empty: bool,
    /// `None` unless it leads.
    pub roster: Option<Roster>,
}

#[derive(Debug)]
pub enum Action {
    Order(Orders),
    /// For every coordinator.
    Report(Box<Report>),
    Ask(NodeId, LeaseRequest),
    /// For the primary.
    Grant(LeaseGrant),
}

enum Role {
    Outsider,
    Primary(Primary),
    Replica(Replica),
}

/// What both roles need to know about the moment.
struct Situation<'a> {
    now: Time,
    me: Process,
    topology: &'a Topology,
    shard: &'a Shard,
    timeout: Duration,
    /// Whether silence can be blamed on others: not just after we were paused ourselves.
    may_accuse: bool,
    engine: &'a Observation,
    engine_is_stuck: bool,
    /// The serial of the latest orders.
    serial: u64,
}

impl Situation<'_> {
    /// The engine's offset, if it was taken with the latest orders in force.
    fn settled_offset(&self) -> Option<u64> {
        self.engine.position.filter(|_| self.engine.serial == self.serial).map(|at| at.offset)
    }
}

pub struct Member {
    identity: Identity,
    stall_timeout: Duration,
    orders: Orders,
    topology: Arc<Topology>,
    role: Role,
    engine: Observation,
    observed_at: Time,
    /// The latest request, kept until we know its epoch.
    request: Option<LeaseRequest>,
    /// When the last lease that we granted, in any epoch, is surely over.
    granted_until: Time,
    polled_at: Time,
    calm_until: Time,
    report: Option<Report>,
    next_report: Time,
}

impl Member {
    /// `topology` is the node's stored copy.
    pub fn new(identity: Identity, topology: Topology, stall_timeout: Duration, now: Time) -> Self {
        let mut member = Member {
            identity,
            stall_timeout,
            orders: Orders::default(),
            topology: Arc::default(),
            role: Role::Outsider,
            engine: Observation::default(),
            observed_at: now,
            request: None,
            granted_until: now,
            polled_at: now,
            calm_until: now,
            report: None,
            next_report: now,
        };
        member.adopt(now, Arc::new(topology));
        member
    }

    /// Goes on as another node, which is on its own.
    pub fn start_afresh(&mut self, now: Time, identity: Identity, topology: Topology) {
        self.identity = identity;
        self.adopt(now, Arc::new(topology));
    }

    /// The same process says something else about itself from now on.
    pub fn set_identity(&mut self, identity: Identity) {
        self.identity = Identity { process: self.me(), ..identity };
    }

    pub fn topology(&self) -> &Arc<Topology> {
        &self.topology
    }

    /// The primary to which this node should keep a lease link.
    pub fn primary(&self) -> Option<&Identity> {
        let shard = self.shard().filter(|shard| shard.primary.node != self.me().node)?;
        let identity = &self.topology.primary_of(shard.id)?.identity;
        (identity.process == shard.primary).then_some(identity)
    }

    /// Until when replies may leave this node as a primary's. Read it after each [`Self::poll`].
    pub fn lease_until(&self) -> Time {
        match (&self.role, self.shard()) {
            (Role::Primary(primary), Some(shard)) if shard.failover().is_none() => {
                primary.lease_until(shard)
            }
            _ => Time::ZERO,
        }
    }

    /// Takes a newer topology of our cluster, or the first one of a cluster that we have joined.
    pub fn handle_topology(&mut self, now: Time, topology: Arc<Topology>) {
        let is_newer = match (self.topology.cluster_id, topology.cluster_id) {
            (ours, theirs) if ours == theirs => topology.revision > self.topology.revision,
            // A spare may have been taken in and released again before it heard of either.
            (ours, _) => {
                let me = self.me().node;
                ours == 0 && (topology.node(me).is_some() || topology.released.contains(&me))
            }
        };
        if is_newer {
            self.adopt(now, topology);
        }
    }

    pub fn handle_observation(&mut self, now: Time, observation: Observation) {
        if let Role::Primary(primary) = &mut self.role {
            primary.handle_observation(now, &observation);
        }
        (self.engine, self.observed_at) = (observation, now);
    }

    pub fn handle_request(&mut self, request: LeaseRequest) {
        let home = |node| self.topology.node(node).map(|node| node.shard);
        let is_ours = home(request.primary.node) == home(self.me().node);
        if is_ours && self.request.is_none_or(|kept| kept.epoch <= request.epoch) {
            self.request = Some(request);
        }
    }

    pub fn handle_grant(&mut self, now: Time, grant: LeaseGrant) {
        if let Role::Primary(primary) = &mut self.role
            && grant.cluster_id == self.topology.cluster_id
        {
            primary.handle_grant(now, grant);
        }
    }

    /// A connection to `process` was refused.
    pub fn handle_refused(&mut self, process: Process) {
        let is_our_primary = self.shard().is_some_and(|shard| shard.primary == process);
        if let Role::Replica(replica) = &mut self.role
            && is_our_primary
        {
            replica.handle_refused();
        }
    }

    /// When to call [`Self::poll`] if nothing arrives.
    pub fn deadline(&self) -> Time {
        let timeout = self.topology.settings.failure_timeout();
        let of_role = match &self.role {
            Role::Outsider => None,
            Role::Primary(primary) => Some(primary.next_ask()),
            Role::Replica(replica) => Some(replica.heard_at() + timeout),
        };
        let exact =
            [of_role, Some(self.granted_until), Some(self.next_report)].into_iter().flatten();
        exact.filter(|&at| at > self.polled_at).fold(self.polled_at + timeout / 5, Time::min)
    }

    pub fn poll(&mut self, now: Time) -> Vec<Action> {
        let (topology, me) = (Arc::clone(&self.topology), self.me());
        let timeout = topology.settings.failure_timeout();
        if now > std::mem::replace(&mut self.polled_at, now) + timeout / 2 {
            self.calm_until = now + timeout;
        }
        let mut actions = Vec::new();
        let (cluster_id, identity) = (topology.cluster_id, self.identity.clone());
        let mut report = Report { cluster_id, identity, ..Report::default() };
        let mut duty = Duty::Stand;
        let shard = topology.shard_of(me.node);
        let is_bare = cluster_id == 0 && shard.is_some_and(|shard| shard.slots.is_empty());
        report.is_spare = (is_bare && self.engine.is_empty).then_some(true);
        if let Some(shard) = shard.filter(|shard| shard.failover().is_none()) {
            let situation = Situation {
                now,
                me,
                topology: &topology,
                shard,
                timeout,
                may_accuse: now >= self.calm_until,
                engine: &self.engine,
                engine_is_stuck: now >= self.observed_at + self.stall_timeout,
                serial: self.orders.serial,
            };
            match &mut self.role {
                Role::Outsider => {}
                Role::Primary(primary) => {
                    (duty, report.wish) = primary.poll(&situation, &mut actions)
                }
                Role::Replica(replica) => {
                    let request = self.request.take_if(|request| request.epoch <= shard.epoch);
                    if let Some((grant, until)) = replica.answer(&situation, request) {
                        self.granted_until = self.granted_until.max(until);
                        actions.push(Action::Grant(grant));
                    }
                    (duty, report.accusation) =
                        (replica.duty(&situation), replica.accuse(&situation));
                }
            }
        }
        actions.extend(self.order(duty).map(Action::Order));
        report.candidacy = shard.and_then(|shard| self.candidacy(now, shard));
        if now >= self.next_report || self.report.as_ref() != Some(&report) {
            self.next_report = now + REPORT_INTERVAL;
            // The roster is never urgent, so it waits for a report that is due anyway.
            let roster = self.engine.roster.clone();
            let report = Report { roster, ..self.report.insert(report).clone() };
            actions.push(Action::Report(report.into()));
        }
        actions
    }

    fn me(&self) -> Process {
        self.identity.process
    }

    fn shard(&self) -> Option<&Shard> {
        self.topology.shard_of(self.me().node)
    }

    fn adopt(&mut self, now: Time, topology: Arc<Topology>) {
        let term = |member: &Self| member.shard().map(|it| (member.topology.cluster_id, it.epoch));
        let (before, home) = (term(self), self.shard().map(|shard| shard.id));
        self.topology = topology;
        if self.shard().map(|shard| shard.id) != home {
            self.request = None;
        }
        if term(self) != before {
            self.role = match self.shard() {
                None => Role::Outsider,
                Some(shard) if shard.primary == self.me() => {
                    Role::Primary(Primary::new(now, shard))
                }
                Some(_) => Role::Replica(Replica::new(now)),
            };
        }
    }

    fn order(&mut self, duty: Duty) -> Option<Orders> {
        let is_new_duty = duty != self.orders.duty;
        if !is_new_duty && Arc::ptr_eq(&self.topology, &self.orders.topology) {
            return None;
        }
        let serial = self.orders.serial + u64::from(is_new_duty);
        self.orders = Orders { me: self.me(), serial, duty, topology: Arc::clone(&self.topology) };
        Some(self.orders.clone())
    }

    fn candidacy(&self, now: Time, shard: &Shard) -> Option<Candidacy> {
        let (round, failover) = shard.failover()?;
        let primary_is_fenced = failover.primary_dead || now >= self.granted_until;
        let is_standing = self.engine.serial == self.orders.serial;
        let position = self.engine.position.filter(|_| primary_is_fenced && is_standing)?;
        Some(Candidacy { shard: shard.id, round, position })
    }
}
