//! What goes wrong, and what operators do meanwhile. Each returns a line for the diary.

use std::rc::Rc;

use slotwise_coordinator::Coordinator;
use slotwise_topology::{
    self as topology, Address, ChangeKind, Mode, Regroup, RegroupStep, ReshardOrders, ReshardStep,
    SlotMove, SlotRange, Step,
};
use slotwise_workload::{Connection, command};

use crate::clients::Caller;
use crate::coordinator::CoordinatorHost;
use crate::disk::Files;
use crate::network::{Host, Weather};
use crate::node::{index_of, port_of};
use crate::promises::BUSY_SLOTS;
use crate::world::{Drift, FOUNDERS, World};

const MOST_COORDINATORS: usize = 5;

impl World {
    pub fn inflict_fault(self: &Rc<Self>) -> String {
        let (dice, hosts, network) = (&self.scheduler, self.hosts(), &self.network);
        let (node, until, coin) =
            (self.pick_node(), dice.now() + dice.up_to(2500), dice.chance(0.5));
        let host = if dice.chance(0.7) { Host::Node(node) } else { dice.pick(&hosts) };
        let way = |other| if coin { (host, other) } else { (other, host) };
        match dice.below(20) {
            0..=2 => self.crash(host, coin),
            3 => {
                let crash = self.crash(host, false);
                self.start(host);
                format!("{crash} and restarts")
            }
            4..=6 => {
                hosts.into_iter().for_each(|host| self.start(host));
                "dead processes start".into()
            }
            7 => {
                let threads = match host {
                    Host::Coordinator(index) => Vec::from_iter(self.coordinator(index).thread()),
                    Host::Node(index) => {
                        let running = self.nodes[index].running().into_iter();
                        running.flat_map(|it| [it.server.thread, it.control_thread]).collect()
                    }
                    _ => vec![],
                };
                threads.iter().for_each(|thread| thread.paused_until.set(until));
                format!("{host:?} freezes until {until:?}")
            }
            8 => {
                self.nodes[node]
                    .running()
                    .iter()
                    .for_each(|it| it.server.thread.paused_until.set(until));
                format!("the engine of node {node} is stuck until {until:?}")
            }
            9..=10 => {
                let with_clients = dice.chance(0.25);
                let others = hosts.into_iter().chain(with_clients.then_some(Host::Clients));
                network.cut(others.flat_map(|other| [(host, other), (other, host)]));
                format!("{host:?} is isolated, also from clients: {with_clients}")
            }
            11 => {
                let other = if dice.chance(0.2) { Host::Clients } else { dice.pick(&hosts) };
                network.cut([way(other)]);
                format!("nothing gets through {:?}", way(other))
            }
            12 => {
                network.cut((0..self.nodes.len()).map(Host::Node).map(way));
                format!("a one-way cut between {host:?} and the nodes, outwards: {coin}")
            }
            13 => {
                let [loss, congestion] = [0.3, 0.4].map(|most| most * dice.random().f64());
                network.weather.set(Weather { loss, congestion });
                "the network turns bad".into()
            }
            14..=16 => {
                network.heal();
                "the network heals".into()
            }
            17 => {
                let index = dice.below(self.coordinators.borrow().len());
                self.coordinator(index).is_doomed.set(true);
                format!("coordinator {index} will crash with writes under way")
            }
            18 => self.regroup(coin),
            _ => self.make_planned_change(),
        }
    }

    /// Something that must lose no write.
    pub fn make_planned_change(self: &Rc<Self>) -> String {
        let (dice, topology, node) = (&self.scheduler, self.topology(), self.pick_node());
        match dice.below(6) {
            0 => {
                let stop = || ReshardStep::Stop("cancelled".into());
                topology.reshards.iter().for_each(|job| self.order(job.change(stop())));
                "any move is cancelled".into()
            }
            1 => {
                let Some(running) = self.nodes[node].running() else { return "nothing".into() };
                let (core, world) = (running.server.core, self.clone());
                dice.spawn(&running.server.thread, async move { core.shut_down().await });
                dice.after(dice.up_to(1000), move || world.start_node(node));
                format!("node {node} is told to stop, and will be started again")
            }
            _ => {
                let shard = dice.pick(&topology.shards);
                let successor = if shard.in_sync.is_empty() {
                    shard.primary
                } else {
                    dice.pick(&shard.in_sync)
                };
                self.order(shard.change(Step::BeginSwitchover(successor)));
                format!("shard {} switches over", shard.id)
            }
        }
    }

    pub fn start_chore(self: &Rc<Self>, may_fill_memory: bool) -> String {
        let (dice, node) = (&self.scheduler, self.pick_node());
        let line = match dice.below(7) {
            0 => "CLIENT KILL TYPE replica".into(),
            1..=2 if may_fill_memory => {
                format!("CONFIG SET maxmemory {}", dice.pick(&[0, 1000, 3000, 9000]))
            }
            1..=3 => "BGSAVE".into(),
            _ => "BGREWRITEAOF".to_owned(),
        };
        let (world, note) = (self.clone(), format!("node {node} gets {line}"));
        dice.spawn(&self.bench, async move { drop(world.tell(node, &line).await) });
        note
    }

    pub async fn tell(
        &self,
        node: usize,
        line: &str,
    ) -> std::io::Result<slotwise_wire::resp::Frame> {
        let mut caller = Caller::connect(self, &self.bench, port_of(node)).await?;
        Ok(caller.exchange(&[command(line)]).await?.remove(0))
    }

    pub fn order_a_move(self: &Rc<Self>) -> String {
        let (dice, topology) = (&self.scheduler, self.topology());
        let all = || (0..BUSY_SLOTS as u32).map(SlotRange::single);
        let some = || SlotRange::merged(all().filter(|_| dice.chance(0.6)));
        // Only a shard with every slot runs commands that span them, so the slots often come home.
        let (first, last) = (topology.shards[0].id, topology.shards[topology.shards.len() - 1].id);
        let (to_shard, slots) = match topology.shards[0].has_every_slot() {
            true => (last, some()),
            false if dice.chance(0.5) => (first, SlotRange::merged(all())),
            false => (dice.pick(&[first, last]), some()),
        };
        let mode = dice.pick(&[Mode::Atomic, Mode::Keys]);
        let bytes_per_second = dice.pick(&[None, Some(4_000), Some(40_000)]);
        let note = format!("{} to go to shard {to_shard}", SlotRange::describe(&slots));
        let moves = vec![SlotMove { slots, to_shard }];
        let orders =
            ReshardOrders { moves, mode: mode.into(), bytes_per_second, allow_eviction: None };
        self.order(ChangeKind::BeginReshards(orders));
        format!("{note}: {mode:?}, at {bytes_per_second:?} bytes per second")
    }

    /// Repeating an order changes its rate.
    pub fn lift_rate_limits(self: &Rc<Self>) {
        for job in self
            .topology()
            .reshards
            .iter()
            .filter(|job| job.bytes_per_second.is_some_and(|it| it < 1 << 30))
        {
            let moves = vec![SlotMove { slots: job.slots.clone(), to_shard: job.target }];
            let bytes_per_second = Some(1 << 30);
            let orders =
                ReshardOrders { moves, mode: job.mode, bytes_per_second, allow_eviction: None };
            self.order(ChangeKind::BeginReshards(orders));
        }
    }

    /// More often a primary than not.
    fn pick_node(&self) -> usize {
        match self.scheduler.chance(0.5) {
            true => index_of(self.scheduler.pick(&self.topology().shards).primary.node),
            false => self.scheduler.below(self.nodes.len()),
        }
    }

    fn crash(self: &Rc<Self>, host: Host, loses_power: bool) -> String {
        if loses_power {
            self.network.unplug(host);
        }
        self.kill(host);
        let mut fate = if loses_power { "loses power" } else { "crashes" };
        if let Host::Node(index) = host {
            let files = &self.nodes[index].files;
            if self.scheduler.chance(0.2) {
                files.replace_with(Files::default());
                fate = "loses its data";
            } else if loses_power {
                files.lose_power(&self.scheduler);
            }
        }
        format!("{host:?} {fate}")
    }

    fn regroup(self: &Rc<Self>, grows: bool) -> String {
        let address = |id: u64| Address::new("coordinator", id as u16).unwrap();
        let (founders, count) =
            (Vec::from_iter((1..=FOUNDERS).map(address)), self.coordinators.borrow().len());
        let step = if grows && count < MOST_COORDINATORS {
            let id = count as u64 + 1;
            let host = CoordinatorHost::new(Drift::default(), Coordinator::first_record(id, 0));
            self.coordinators.borrow_mut().push(host);
            self.start_coordinator(count);
            RegroupStep::Add(topology::Coordinator { id, address: address(id), votes: false })
        } else {
            RegroupStep::Remove(self.scheduler.pick(&self.topology().group(&founders)).id)
        };
        let note = format!("the coordinators change: {step:?}");
        self.order(ChangeKind::Regroup(Regroup { founders, step: Some(step) }));
        note
    }
}
