//! What goes wrong, and the recovery that must follow once it stops.

use std::time::Duration;

use rand::Rng;
use rand::seq::SliceRandom;
use slotwise_proto::topology::{Shard, SlotMove, SlotRange, Step, Topology};

use super::engine::{Data, Write};
use super::network::{Host, Message};
use super::promises::Verdict;
use super::world::{COORDINATORS, World};

const FAULTS: usize = 20;
const RECOVERY_LIMIT: Duration = Duration::from_secs(20);

impl World {
    pub fn inflict_faults(&mut self) -> Verdict {
        for _ in 0..FAULTS {
            let fault = self.inflict_one();
            self.note(fault);
            // Often so soon that it lands in the middle of the reaction to the last one.
            let longest = *[10, 100, 700, 1500].choose(&mut self.network.random).unwrap();
            let pause = self.network.up_to(longest);
            self.run_for(pause)?;
        }
        self.note("everything heals".into());
        self.heal_network();
        self.hosts().into_iter().for_each(|host| self.start(host));
        self.coordinators.iter_mut().for_each(|coordinator| coordinator.doomed = false);
        Ok(())
    }

    /// Every shard must acknowledge a new write, with all its replicas in sync and holding it.
    pub fn demand_recovery(&mut self) -> Verdict {
        let (limit, before) = (self.network.now + RECOVERY_LIMIT, self.last_write);
        while self.network.now < limit {
            self.run_for(Duration::from_millis(100))?;
            let topology = self.promises.latest();
            let is_whole = |shard| self.is_whole(shard, &topology, before);
            if topology.nodes.len() == self.nodes.len() && topology.shards.iter().all(is_whole) {
                return Ok(());
            }
        }
        Err(format!("no recovery: {:?}", self.promises.latest()))
    }

    fn is_whole(&self, shard: &Shard, topology: &Topology, before: Write) -> bool {
        let Some(write) = self.promises.last_acknowledged(shard.id).filter(|&it| it > before)
        else {
            return false;
        };
        let mut nodes = self.nodes.iter().filter(|node| node.shard == shard.id);
        shard.handover.is_none()
            && topology.members(shard.id).all(|node| !node.down)
            && nodes.all(|node| {
                let has_write =
                    node.running.as_ref().is_some_and(|it| it.engine.data.writes.contains(&write));
                has_write && shard.trusts(node.identity.process)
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
        match random.gen_range(0..20) {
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
                let index = random.gen_range(0..COORDINATORS);
                self.coordinators[index].doomed = true;
                format!("coordinator {index} will crash with writes under way")
            }
            17 => {
                let slot = shard.slots[0].first;
                let slots = vec![SlotRange::single(slot)];
                let step = Step::YieldSlots(SlotMove { slots, to_shard: 3 - shard.id });
                self.propose(shard.change(step).into());
                self.save(node);
                format!("slot {slot} moves, and node {node} saves")
            }
            _ => {
                let successor = shard.in_sync.choose(random).copied().unwrap_or(shard.primary);
                self.propose(shard.change(Step::BeginSwitchover(successor)).into());
                format!("shard {} switches over", shard.id)
            }
        }
    }

    fn heal_network(&mut self) {
        self.network.cuts.clear();
        (self.network.loss, self.network.congestion) = (0.0, 0.0);
    }

    fn save(&mut self, index: usize) {
        let node = &mut self.nodes[index];
        if let Some(running) = &node.running {
            node.stored_data = running.engine.data.clone();
            node.stored_topology = Topology::clone(running.member.topology());
        }
    }

    fn crash(&mut self, host: Host, unplugged: bool) {
        let machine = self.machine(host);
        (machine.unplugged, machine.frozen_until) = (unplugged, Duration::ZERO);
        match host {
            Host::Coordinator(index) => {
                self.coordinators[index].running = None;
                for peer in (0..COORDINATORS).filter(|_| !unplugged).map(Host::Coordinator) {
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
