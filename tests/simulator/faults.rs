//! What goes wrong, and the recovery that must follow once it stops.

use std::time::Duration;

use rand::Rng;
use rand::seq::SliceRandom;
use slotwise_coordinator::Coordinator;
use slotwise_server::cluster::migration::Site;
use slotwise_topology::{
    self as topology, Address, ChangeKind, Mode, Regroup, RegroupStep, Reshard, ReshardOrders,
    ReshardStep, Shard, SlotMove, SlotRange, Step, Topology,
};

use super::coordinators::{CoordinatorHost, describe};
use super::engine::{Data, Engine, Write};
use super::keys::Key;
use super::network::{Host, Message};
use super::promises::Verdict;
use super::world::{FOUNDERS, Machine, World};

const FAULTS: usize = 20;
const MOST_COORDINATORS: usize = 5;
const RECOVERY_LIMIT: Duration = Duration::from_secs(20);

impl World {
    pub fn inflict_faults(&mut self) -> Verdict {
        self.network.echoes = *[0.0, 0.1, 0.5].choose(&mut self.network.random).unwrap();
        for _ in 0..FAULTS {
            if self.promises.latest().shards.len() > 1 && self.network.random.gen_bool(0.6) {
                self.order_a_move();
                // About as long as a move takes, so that the fault meets it in any phase.
                let pause = self.network.up_to(80);
                self.run_for(pause)?;
            }
            let fault = self.inflict_one();
            self.note(fault);
            // Often so soon that it lands in the middle of the reaction to the last one.
            let longest = *[10, 100, 700, 1500].choose(&mut self.network.random).unwrap();
            let pause = self.network.up_to(longest);
            self.run_for(pause)?;
        }
        self.note("everything heals".into());
        self.heal_network();
        self.network.echoes = 0.0;
        self.hosts().into_iter().for_each(|host| self.start(host));
        self.coordinators.iter_mut().for_each(|coordinator| coordinator.doomed = false);
        Ok(())
    }

    /// Every shard must acknowledge a new write, with all its replicas in sync and holding it. So
    /// must every key, with all moves ended and no copy left behind.
    pub fn demand_recovery(&mut self) -> Verdict {
        let (limit, before) = (self.network.now + RECOVERY_LIMIT, self.numbers.get());
        while self.network.now < limit {
            self.run_for(Duration::from_millis(100))?;
            let topology = self.promises.latest();
            let is_whole = |shard| self.is_whole(shard, &topology, before);
            if topology.nodes.len() == self.nodes.len()
                && topology.reshards.is_empty()
                && topology.migrations.is_empty()
                && topology.coordinators.iter().all(|member| member.votes)
                && self.promises.keys.all_acknowledged_after(before)
                && topology.shards.iter().all(is_whole)
            {
                return Ok(());
            }
        }
        Err(format!("no recovery from {}", describe(&self.promises.latest())))
    }

    fn is_whole(&self, shard: &Shard, topology: &Topology, before: Write) -> bool {
        let Some(write) = self.promises.first_acknowledged_after(shard.id, before) else {
            return false;
        };
        let is_current = |engine: &mut Engine| {
            let is_stray = |key: Key| !shard.owns(key.slot().number().into());
            engine.data.has(write)
                && Key::all().all(|key| !is_stray(key) || engine.data.get(key).is_none())
        };
        let mut nodes = self.nodes.iter().filter(|node| node.shard == shard.id);
        shard.handover.is_none()
            && topology.members(shard.id).all(|node| !node.down)
            && nodes.all(|node| {
                node.running.as_ref().is_some_and(|it| it.site.with(is_current))
                    && shard.trusts(node.identity.process)
            })
    }

    fn inflict_one(&mut self) -> String {
        let (hosts, topology, now) = (self.hosts(), self.promises.latest(), self.network.now);
        let until = now + self.network.up_to(2500);
        let random = &mut self.network.random;
        let shard = topology.shards.choose(random).unwrap();
        let node = match random.gen_bool(0.5) {
            true => shard.primary.node.low as usize,
            false => random.gen_range(0..self.nodes.len()),
        };
        let host =
            if random.gen_bool(0.7) { Host::Node(node) } else { *hosts.choose(random).unwrap() };
        let (other, coin) = (*hosts.choose(random).unwrap(), random.gen_bool(0.5));
        match random.gen_range(0..22) {
            0..=2 => {
                self.crash(host, coin);
                format!("{host:?} crashes, unplugged: {coin}")
            }
            3 => {
                self.crash(host, false);
                self.start(host);
                format!("{host:?} restarts")
            }
            4..=6 => {
                hosts.into_iter().for_each(|host| self.start(host));
                "dead processes start".into()
            }
            7 => {
                self.machine(host).frozen_until = until;
                format!("{host:?} freezes until {until:?}")
            }
            8 => {
                self.nodes[node].running.iter_mut().for_each(|node| node.stuck_until = until);
                format!("the engine of node {node} is stuck until {until:?}")
            }
            9 => {
                self.network
                    .cuts
                    .extend(hosts.iter().flat_map(|&other| [(host, other), (other, host)]));
                format!("{host:?} is isolated")
            }
            10 => {
                self.network.cuts.insert(if coin { (host, other) } else { (other, host) });
                format!("a one-way cut between {host:?} and {other:?}, outwards: {coin}")
            }
            11 => {
                let nodes = (0..self.nodes.len()).map(Host::Node);
                self.network
                    .cuts
                    .extend(nodes.map(|other| if coin { (host, other) } else { (other, host) }));
                format!("a one-way cut between {host:?} and the nodes, outwards: {coin}")
            }
            12 => {
                (self.network.loss, self.network.congestion) =
                    (random.gen_range(0.0..0.3), random.gen_range(0.0..0.4));
                "the network turns bad".into()
            }
            13..=15 => {
                self.heal_network();
                "the network heals".into()
            }
            16 => {
                let index = random.gen_range(0..self.coordinators.len());
                self.coordinators[index].doomed = true;
                format!("coordinator {index} will crash with writes under way")
            }
            17 => {
                self.save(node);
                let stop = |job: &Reshard| job.change(ReshardStep::Stop("cancelled".into()));
                topology.reshards.iter().for_each(|job| self.propose(stop(job)));
                format!("node {node} saves, and any move is cancelled")
            }
            18 => self.regroup(&topology, coin),
            _ => {
                let successor = shard.in_sync.choose(random).copied().unwrap_or(shard.primary);
                self.propose(shard.change(Step::BeginSwitchover(successor)).into());
                format!("shard {} switches over", shard.id)
            }
        }
    }

    fn order_a_move(&mut self) {
        let random = &mut self.network.random;
        let slots = Key::all().filter(|_| random.gen_bool(0.4)).map(|key| key.slot().into());
        let (slots, to_shard) = (SlotRange::merged(slots), random.gen_range(1..=2));
        let mode = (*[Mode::Atomic, Mode::Keys].choose(random).unwrap()).into();
        let moves = vec![SlotMove { slots, to_shard }];
        let orders = ReshardOrders { moves, mode, bytes_per_second: None, allow_eviction: None };
        self.propose(ChangeKind::BeginReshards(orders).into());
    }

    fn regroup(&mut self, topology: &Topology, grows: bool) -> String {
        let address = |id: u64| Address::new("coordinator", id as u16).unwrap();
        let founders: Vec<_> = (1..=FOUNDERS).map(address).collect();
        let step = if grows && self.coordinators.len() < MOST_COORDINATORS {
            let id = self.coordinators.len() as u64 + 1;
            let first = Coordinator::first_record(id, 0);
            self.coordinators.push(CoordinatorHost::new(Machine::default(), first));
            self.start(Host::Coordinator(id as usize - 1));
            RegroupStep::Add(topology::Coordinator { id, address: address(id), votes: false })
        } else {
            RegroupStep::Remove(
                topology.group(&founders).choose(&mut self.network.random).unwrap().id,
            )
        };
        let note = format!("the coordinators change: {step:?}");
        self.propose(ChangeKind::Regroup(Regroup { founders, step: Some(step) }).into());
        note
    }

    fn heal_network(&mut self) {
        self.network.cuts.clear();
        (self.network.loss, self.network.congestion) = (0.0, 0.0);
    }

    fn save(&mut self, index: usize) {
        let node = &mut self.nodes[index];
        if let Some(running) = &node.running {
            node.stored_data = running.site.with(|engine| engine.data.clone());
            node.stored_topology = Topology::clone(running.member.topology());
        }
    }

    pub fn crash(&mut self, host: Host, unplugged: bool) {
        let machine = self.machine(host);
        (machine.unplugged, machine.frozen_until) = (unplugged, Duration::ZERO);
        match host {
            Host::Coordinator(index) => {
                self.coordinators[index].running = None;
                for peer in
                    (0..self.coordinators.len()).filter(|_| !unplugged).map(Host::Coordinator)
                {
                    self.network.send(host, peer, Message::CoordinatorRefused(index));
                }
            }
            Host::Node(index) => {
                match self.network.random.gen_range(0..3) {
                    0 => self.save(index),
                    1 => self.nodes[index].stored_data = Data::default(),
                    _ => {}
                }
                self.nodes[index].running = None;
                self.excuse();
            }
        }
    }
}
