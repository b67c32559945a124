//! A node's host: its files, its core, and the control thread that drives its real `Member`.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use event_listener::Event;
use futures_channel::mpsc;
use futures_util::future::ready;
use futures_util::{FutureExt, StreamExt};
use slotwise_core::Failure;
use slotwise_core::member::{Action, Member, Observation, Orders};
use slotwise_core::platform::{Control, Task, Vitals, first_of};
use slotwise_topology::control::{
    Enlistment, LeaseGrant, LeaseRequest, MoveRequest, NodeState, Publication, Verdict,
};
use slotwise_topology::{Address, Change, ChangeKind, Identity, Join, NodeId, Process, Topology};

use crate::coordinator;
use crate::disk::Files;
use crate::network::Host;
use crate::scheduler::{Thread, Time};
use crate::server::{Launch, Server};
use crate::updates::Packet;
use crate::world::{Drift, Sabotage, World};

const STALL_TIMEOUT: Duration = Duration::from_millis(1500);
/// After this long, a call whose request or answer was lost fails as a broken connection would.
const CALL_PATIENCE: Duration = Duration::from_millis(1200);

pub struct NodeHost {
    pub files: Rc<Files>,
    drift: Drift,
    identity: RefCell<Identity>,
    stored_topology: RefCell<Option<Arc<Topology>>>,
    running: RefCell<Option<Running>>,
}

#[derive(Clone)]
pub struct Running {
    pub server: Server,
    pub control_thread: Rc<Thread>,
    link: Rc<Link>,
}

#[derive(Clone)]
pub enum Input {
    Topology(Arc<Topology>),
    Observation(Observation),
    Request(LeaseRequest),
    Grant(LeaseGrant),
    Refused(Process),
    StartAfresh,
}

/// What a node's two threads share.
struct Link {
    world: Rc<World>,
    index: usize,
    inputs: mpsc::UnboundedSender<Input>,
    orders: RefCell<Orders>,
    lease_until: Cell<Time>,
    has_news: Cell<bool>,
    news: Event,
}

pub fn index_of(node: NodeId) -> usize {
    node.low as usize
}

pub fn port_of(index: usize) -> u16 {
    index as u16 + 1
}

impl NodeHost {
    pub fn new(index: usize, drift: Drift) -> NodeHost {
        let node = NodeId { high: 0, middle: 0, low: index as u32 };
        let address = Address::new("node", port_of(index)).unwrap();
        let identity = Identity::of_this_program(Process { node, incarnation: 1 }, address);
        let (files, stored_topology, running) = Default::default();
        NodeHost { files, drift, identity: identity.into(), stored_topology, running }
    }

    /// That of its latest run.
    pub fn identity(&self) -> Identity {
        self.identity.borrow().clone()
    }

    /// As a node with no state file does.
    pub fn take_new_id(&self) {
        self.identity.borrow_mut().process.node.middle += 1;
        self.stored_topology.take();
    }

    pub fn describe_as(&self, zone: usize, priority: u32) {
        let identity = &mut *self.identity.borrow_mut();
        (identity.zone, identity.priority) = (Some(zone.to_string()), Some(priority));
    }

    pub fn running(&self) -> Option<Running> {
        self.running.borrow().clone()
    }

    pub fn runs(&self, process: Process) -> bool {
        self.running.borrow().is_some() && self.identity.borrow().process == process
    }

    fn post(&self, input: Input) {
        if let Some(running) = &*self.running.borrow() {
            running.link.post(input);
        }
    }
}

impl World {
    /// Does nothing if it is running.
    pub fn start_node(self: &Rc<Self>, index: usize) {
        let (host, me) = (&self.nodes[index], Host::Node(index));
        if host.running().is_some() {
            return;
        }
        self.network.plug_in(me);
        if self.sabotage != Some(Sabotage::ReuseIncarnations) {
            host.identity.borrow_mut().process.incarnation += 1;
        }
        let identity = host.identity();
        let topology = host.stored_topology.borrow().clone().unwrap_or_else(|| alone(&identity));
        let orders =
            Orders { me: identity.process, topology: topology.clone(), ..Orders::default() };
        let clock = host.drift.clock(self.scheduler.now());
        let member = Member::new(identity, Topology::clone(&topology), STALL_TIMEOUT, clock);
        let (inputs, received) = mpsc::unbounded();
        let (lease_until, has_news, news) = Default::default();
        let world = self.clone();
        let link = Rc::new(Link {
            world,
            index,
            inputs,
            orders: orders.into(),
            lease_until,
            has_news,
            news,
        });
        let (control_thread, world) = (Thread::on(me), self.clone());
        self.scheduler.spawn(&control_thread, link.clone().drive(member, received));
        let launch = Launch {
            host: me,
            port: port_of(index),
            options: self.options.clone(),
            files: host.files.clone(),
            control: Some(Rc::new(EngineEnd(link.clone()))),
            slowness: self.slowness,
            on_exit: Rc::new(move || world.kill_node(index)),
        };
        let server = Server::start(&self.ports, launch);
        host.running.replace(Some(Running { server, control_thread, link }));
    }

    pub fn kill_node(self: &Rc<Self>, index: usize) {
        let Some(Running { server, control_thread, link }) = self.nodes[index].running.take()
        else {
            return;
        };
        server.kill(&self.ports);
        self.scheduler.kill(&control_thread);
        self.note_survivors();
        // Its replicas see their links close, and try it again at once.
        let Orders { me, topology, .. } = link.orders.take();
        let members = topology.shard_of(me.node).into_iter().flat_map(|it| topology.members(it.id));
        members.for_each(|member| self.probe_for_node(index_of(member.id()), me));
    }

    pub fn send_to_node(self: &Rc<Self>, from: Host, index: usize, input: Input) {
        let world = self.clone();
        self.network.send(from, Host::Node(index), move || world.nodes[index].post(input));
    }

    pub fn send_update(self: &Rc<Self>, from: Host, index: usize, packet: Packet) {
        let world = self.clone();
        self.network.send(from, Host::Node(index), move || {
            packet.arrive().into_iter().for_each(|it| world.nodes[index].post(Input::Topology(it)));
        });
    }

    /// Whether a connection to it would be refused.
    pub fn refuses(&self, asker: Host, process: Process) -> bool {
        let index = index_of(process.node);
        self.nodes[index].running.borrow().is_none()
            && self.network.is_open(asker, Host::Node(index))
    }

    fn probe_for_node(self: &Rc<Self>, asker: usize, process: Process) {
        if self.refuses(Host::Node(asker), process) {
            self.send_to_node(Host::Node(index_of(process.node)), asker, Input::Refused(process));
        }
    }
}

/// A node that has joined no cluster yet appoints itself.
fn alone(identity: &Identity) -> Arc<Topology> {
    let join = Join { identity: identity.clone(), replica_of: None, slots: vec![] };
    let mut topology = Topology::default();
    topology.apply(&ChangeKind::Join(join).into(), 0).unwrap();
    Arc::new(topology)
}

impl Link {
    fn clock(&self) -> Time {
        self.world.nodes[self.index].drift.clock(self.world.scheduler.now())
    }

    fn post(&self, input: Input) {
        self.inputs.unbounded_send(input).ok();
    }

    async fn drive(self: Rc<Self>, mut member: Member, mut inputs: mpsc::UnboundedReceiver<Input>) {
        let (world, mut next_probe) = (&self.world, Time::ZERO);
        loop {
            self.act(&mut member);
            if let Some(primary) = member.primary().filter(|_| self.clock() >= next_probe) {
                world.probe_for_node(self.index, primary.process);
                next_probe = self.clock() + world.scheduler.up_to(100);
            }
            let timer = world.scheduler.sleep(member.deadline().saturating_sub(self.clock()));
            match first_of(inputs.next(), timer.map(|()| None)).await {
                Some(Input::Topology(topology)) => member.handle_topology(self.clock(), topology),
                Some(Input::Observation(seen)) => member.handle_observation(self.clock(), seen),
                Some(Input::Request(request)) => member.handle_request(request),
                Some(Input::Grant(grant)) => member.handle_grant(self.clock(), grant),
                Some(Input::Refused(process)) => member.handle_refused(process),
                Some(Input::StartAfresh) => {
                    let host = &world.nodes[self.index];
                    host.take_new_id();
                    let topology = Topology::clone(&alone(&host.identity()));
                    member.start_afresh(self.clock(), host.identity(), topology);
                }
                None => {}
            }
        }
    }

    fn act(&self, member: &mut Member) {
        let (world, me, now) = (&self.world, Host::Node(self.index), self.clock());
        let actions = member.poll(now);
        if (self.lease_until.replace(member.lease_until())..member.lease_until()).contains(&now) {
            self.announce();
        }
        for action in actions {
            match action {
                Action::Order(orders) => {
                    self.store(&orders.topology);
                    self.orders.replace(orders);
                    self.announce();
                }
                Action::Report(report) => {
                    let may_echo = report.wish.is_some();
                    world.send_to_coordinators(me, coordinator::Input::Report(*report), may_echo);
                }
                Action::Ask(to, request) => {
                    world.send_to_node(me, index_of(to), Input::Request(request))
                }
                Action::Grant(grant) => {
                    if let Some(primary) = member.primary() {
                        world.send_to_node(me, index_of(primary.process.node), Input::Grant(grant));
                    }
                }
            }
        }
    }

    /// The stored topology may lag, but not from before the node joined.
    fn store(&self, topology: &Arc<Topology>) {
        let mut stored = self.world.nodes[self.index].stored_topology.borrow_mut();
        if topology.cluster_id != 0 && (stored.is_none() || self.world.scheduler.chance(0.2)) {
            *stored = Some(topology.clone());
        }
    }

    fn announce(&self) {
        self.has_news.set(true);
        self.news.notify(usize::MAX);
    }
}

struct EngineEnd(Rc<Link>);

impl Control for EngineEnd {
    fn orders(&self) -> Orders {
        self.0.orders.borrow().clone()
    }

    fn changed(&self) -> Task {
        let link = self.0.clone();
        Box::pin(async move {
            while !link.has_news.get() {
                link.news.listen().await;
            }
            // The engine's thread takes a while to wake.
            link.world.scheduler.sleep(link.world.scheduler.up_to(2)).await;
            link.has_news.set(false);
        })
    }

    fn has_lease(&self) -> bool {
        self.0.clock() < self.0.lease_until.get()
            || self.0.world.sabotage == Some(Sabotage::IgnoreLeases)
    }

    fn observe(&self, observation: Observation, _: Vitals) -> Task {
        let Link { world, orders, .. } = &*self.0;
        world.promises.borrow_mut().observed(
            world.scheduler.unix_time(),
            &orders.borrow(),
            &observation,
        );
        self.0.post(Input::Observation(observation));
        Box::pin(ready(()))
    }

    fn learn(&self, topology: Topology) -> Task {
        self.0.post(Input::Topology(Arc::new(topology)));
        Box::pin(ready(()))
    }

    fn propose(&self, change: Change) -> Task<Result<Verdict, Failure>> {
        Box::pin(self.0.world.clone().propose(Host::Node(self.0.index), change))
    }

    fn call(
        &self,
        node: &Address,
        request: MoveRequest,
    ) -> Task<Result<Option<Topology>, Failure>> {
        let (world, index) = (self.0.world.clone(), node.port as usize - 1);
        let (me, callee) = (Host::Node(self.0.index), Host::Node(index));
        let (responder, mut answers) = mpsc::unbounded();
        let arrival = |responder: Option<mpsc::UnboundedSender<_>>| {
            let (world, request) = (world.clone(), request.clone());
            move || {
                let network = world.network.clone();
                let respond = move |answer| {
                    let Some(responder) = responder else { return };
                    network.send(callee, me, move || drop(responder.unbounded_send(answer)));
                };
                match world.nodes[index].running() {
                    Some(Running { server: Server { thread, core, .. }, .. }) => world
                        .scheduler
                        .spawn(&thread, async move { respond(core.answer(request).await) }),
                    None => respond(Err(Failure::unavailable("connection refused"))),
                }
            }
        };
        world.network.echo(me, callee, arrival(None));
        world.network.send(me, callee, arrival(Some(responder)));
        Box::pin(async move {
            if let Some(answer) = answers.next().await {
                return answer;
            }
            world.scheduler.sleep(CALL_PATIENCE.mul_f64(world.scheduler.pick(&[0.01, 1.0]))).await;
            Err(Failure::unavailable("the connection broke"))
        })
    }

    fn relay(&self, _: &Topology, _: Publication) {}

    fn describe(&self, _: &Address) -> Task<Option<NodeState>> {
        Box::pin(ready(None))
    }

    fn has_coordinators(&self) -> bool {
        true
    }

    fn enlist(&self, _: Option<&Address>, _: Enlistment) -> Task<Result<Topology, Failure>> {
        Box::pin(ready(Err(Failure::unimplemented("the simulator has no CLUSTER MEET"))))
    }

    fn start_afresh(&self) -> Task<Result<(), Failure>> {
        self.0.post(Input::StartAfresh);
        Box::pin(ready(Ok(())))
    }

    fn save(&self) -> Task<Result<(), Failure>> {
        let topology = self.0.orders.borrow().topology.clone();
        self.0.world.nodes[self.0.index].stored_topology.replace(Some(topology));
        Box::pin(ready(Ok(())))
    }

    /// It changes only the words of an event.
    fn record_stop(&self, _: slotwise_topology::Position) {}
}
