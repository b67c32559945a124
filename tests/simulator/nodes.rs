//! The nodes' hosts: the control thread, the engine thread and the clients of each.

use rand::Rng;
use slotwise_server::cluster::member::{Action, Member, Orders};
use slotwise_server::cluster::migration::{self, Course, Gate, Presence, Site, Store};
use slotwise_topology::{Identity, NodeId, ShardId, Topology};
use slotwise_transport::control::{Time, errand};

use super::engine::{Data, Engine};
use super::keys::Key;
use super::network::{Host, Message};
use super::promises::Verdict;
use super::site::{Output, Simulated, Tasks};
use super::world::{ENGINE_TICK, Machine, Sabotage, World};

pub struct NodeHost {
    pub machine: Machine,
    pub identity: Identity,
    pub shard: ShardId,
    pub running: Option<RunningNode>,
    pub stored_topology: Topology,
    pub stored_data: Data,
}

pub struct RunningNode {
    pub member: Member,
    pub site: Simulated,
    pub stuck_until: Time,
    tasks: Tasks,
    /// Sent, but not yet taken by the engine.
    orders: Option<Orders>,
}

impl RunningNode {
    pub fn new(member: Member, engine: Engine) -> Self {
        let (site, tasks) = (Simulated::new(engine), Tasks::default());
        RunningNode { member, site, stuck_until: Time::ZERO, tasks, orders: None }
    }
}

fn host_of(node: NodeId) -> Host {
    Host::Node(node.low as usize)
}

impl World {
    pub fn step_node(&mut self, index: usize, message: Message) -> Verdict {
        let (me, now) = (Host::Node(index), self.network.now);
        match message {
            Message::EngineTick => {
                self.network.schedule(now + ENGINE_TICK, me, Message::EngineTick)
            }
            Message::ClientWrite => {
                let at = now + self.network.up_to(200);
                self.network.schedule(at, me, Message::ClientWrite);
            }
            _ => {}
        }
        let host = &mut self.nodes[index];
        let clock = host.machine.clock(now);
        let Some(RunningNode { member, site, .. }) = &mut host.running else { return Ok(()) };
        match message {
            Message::Timer => {
                if let Some(primary) = member.primary().map(|identity| identity.process) {
                    self.probe(me, primary);
                }
            }
            Message::Topology(topology) => member.handle_topology(clock, topology),
            Message::Request(request) => member.handle_request(request),
            Message::Grant(grant) => member.handle_grant(clock, grant),
            Message::NodeRefused(process) => member.handle_refused(process),
            Message::Answer(call, outcome, topology) => {
                let revision = topology.as_ref().map_or(0, |topology| topology.revision);
                topology.into_iter().for_each(|topology| member.handle_topology(clock, topology));
                site.0.answers.borrow_mut().insert(call, (outcome, revision));
                self.network.schedule(now, me, Message::Wake);
            }
            message => self.step_engine(index, message)?,
        }
        self.poll_member(index, clock);
        Ok(())
    }

    fn poll_member(&mut self, index: usize, clock: Time) {
        let (me, network) = (Host::Node(index), &mut self.network);
        let Some(RunningNode { member, orders, .. }) = &mut self.nodes[index].running else {
            return;
        };
        for action in member.poll(clock) {
            match action {
                Action::Order(new) => {
                    *orders = Some(new);
                    let at = network.now + network.up_to(5);
                    network.schedule(at, me, Message::EngineTurn);
                }
                Action::Report(report) => {
                    for to in (0..self.coordinators.len()).map(Host::Coordinator) {
                        network.send(me, to, Message::Report(report.clone()));
                        if report.wish.is_some() {
                            network.echo(me, to, Message::Report(report.clone()));
                        }
                    }
                }
                Action::Ask(to, request) => {
                    network.send(me, host_of(to), Message::Request(request))
                }
                Action::Grant(grant) => {
                    if let Some(primary) = member.primary() {
                        network.send(me, host_of(primary.process.node), Message::Grant(grant));
                    }
                }
            }
        }
        let deadline = member.deadline();
        self.set_timer(me, deadline);
    }

    fn step_engine(&mut self, index: usize, message: Message) -> Verdict {
        let (me, now) = (Host::Node(index), self.network.now);
        let NodeHost { machine, identity, shard, running, .. } = &mut self.nodes[index];
        let (clock, shard) = (machine.clock(now), *shard);
        let Some(node) = running.as_mut().filter(|node| now >= node.stuck_until) else {
            return Ok(());
        };
        let (RunningNode { member, site, orders, .. }, mut streams) = (node, false);
        let (site, process) = (site.clone(), identity.process);
        let mut engine = site.0.engine.borrow_mut();
        site.0.now.set(clock);
        engine.has_lease =
            clock < member.lease_until() || self.sabotage == Some(Sabotage::IgnoreLeases);
        let length = engine.data.writes.len();
        match message {
            Message::ClientWrite if engine.takes_writes() => {
                engine.write(None);
                for key in Key::all() {
                    if self.network.random.gen_bool(0.3) {
                        self.serve(index, &site, &mut engine, key, false)?;
                    }
                }
            }
            Message::Asking(key, forgiven)
                if forgiven == self.promises.keys.replicated.forgiven =>
            {
                self.serve(index, &site, &mut engine, key, true)?
            }
            Message::Stream(primary, data) => {
                let epoch = data.epoch;
                if let Some(offset) = engine.receive(data) {
                    self.network.send(
                        me,
                        primary,
                        Message::Acknowledgement(process, epoch, offset),
                    );
                }
            }
            Message::Acknowledgement(replica, epoch, offset) => {
                engine.note_acknowledgement(clock, replica, epoch, offset);
            }
            Message::Errand(caller, call, errand) => {
                let (callee, kind) = (site.clone(), &errand.kind);
                let informs =
                    matches!(kind, Some(errand::Kind::Claim(_) | errand::Kind::Release(_)));
                site.spawn(async move {
                    let outcome = migration::answer(&callee, errand).await;
                    callee.emit(Output::Reply(caller, call, outcome, informs));
                });
            }
            Message::EngineTurn | Message::EngineTick => {
                if orders.take().is_some_and(|orders| engine.obey(orders)) {
                    self.promises.took_office(shard, &engine.data, self.numbers.get())?;
                }
                member.handle_observation(clock, engine.observe(clock));
                streams = true;
            }
            _ => {}
        }
        drop(engine);
        if streams {
            migration::tend(&site);
        }
        self.run_tasks(index, &site);
        site.with(|engine| {
            let streams = streams || engine.data.writes.len() > length;
            self.finish_turn(me, engine, streams)
        })
    }

    /// Routes a client's write as the server does. One that would wait or be moved is dropped.
    fn serve(
        &mut self,
        index: usize,
        site: &Simulated,
        engine: &mut Engine,
        key: Key,
        is_asking: bool,
    ) -> Verdict {
        let (view, slot, found) = (engine.view(), key.slot(), engine.data.get(key));
        let ignores_holds = self.sabotage == Some(Sabotage::IgnoreHolds);
        let gate = match view.gate(slot, is_asking) {
            Gate::Hold if ignores_holds && view.shard.owns(slot.number().into()) => Gate::Owned,
            gate => gate,
        };
        if !engine.is_serving() || matches!(gate, Gate::Hold | Gate::Moved) {
            return Ok(());
        }
        let presence = || found.map_or(Presence::None, |_| Presence::All);
        match view.course(slot, gate, migration::Reach::OneKey, presence) {
            Course::Run => return self.promises.keys.executed(key, engine.write(Some(key)), found),
            Course::Ask(target) => {
                let target = host_of(view.topology.shard(target).unwrap().primary.node);
                let request = Message::Asking(key, self.promises.keys.replicated.forgiven);
                self.network.send(Host::Node(index), target, request);
            }
            Course::SendAhead if !engine.moves.is_held(slot) => {
                let transfer =
                    migration::start_transfer(site, engine, slot, vec![key.name().into()]);
                site.spawn(async { drop(transfer.await) });
            }
            _ => {}
        }
        Ok(())
    }

    fn run_tasks(&mut self, index: usize, site: &Simulated) {
        let (me, network) = (Host::Node(index), &mut self.network);
        self.nodes[index].running.iter_mut().for_each(|node| node.tasks.run(site));
        let topology = site.with(|engine| engine.orders.topology.clone());
        for output in site.0.outputs.take() {
            match output {
                Output::Wake(after) => network.schedule(network.now + after, me, Message::Wake),
                Output::Call(call, shard, errand) => {
                    let callee = host_of(topology.shard(shard).unwrap().primary.node);
                    network.echo(me, callee, Message::Errand(index, call, errand.clone()));
                    network.send(me, callee, Message::Errand(index, call, errand));
                }
                Output::Propose(call, change) => {
                    let ticket = (index as u64) << 32 | u64::from(call);
                    for to in (0..self.coordinators.len()).map(Host::Coordinator) {
                        network.echo(me, to, Message::Proposal(0, change.clone()));
                        network.send(me, to, Message::Proposal(ticket, change.clone()));
                    }
                }
                Output::Reply(caller, call, outcome, informs) => {
                    let topology = (informs && outcome.is_ok()).then(|| topology.clone());
                    let answer = Message::Answer(call, outcome.map(Ok), topology);
                    network.send(me, Host::Node(caller), answer);
                }
            }
        }
    }

    /// Sends the replicas the data, and then the clients their replies.
    fn finish_turn(&mut self, me: Host, engine: &mut Engine, streams: bool) -> Verdict {
        let (shard, epoch) = (engine.shard.id, engine.data.epoch);
        if streams && engine.leads() {
            let members = engine.orders.topology.members(shard).map(|node| host_of(node.id()));
            for replica in members.filter(|&member| member != me) {
                self.network.send(me, replica, Message::Stream(me, engine.data.clone()));
            }
        }
        if engine.has_lease && engine.leads() {
            self.promises.replicated(shard, epoch, engine.replicated());
            for write in engine.answer() {
                self.promises.acknowledged(shard, epoch, write)?;
            }
        }
        Ok(())
    }
}
