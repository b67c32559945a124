//! Watches the topologies and the nodes' positions, and works out what each failover may lose.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::ensure;
use slotwise_core::member::{Duty, Observation, Orders};
use slotwise_topology::{Mode, NodeId, Position, Process, Shard, ShardId, SlotRange, Topology};
use slotwise_wire::slot::Slot;
use slotwise_workload::{Failover, Loss, Time};

/// The workload's keys lie in so many slots, from slot 0.
pub const BUSY_SLOTS: usize = 4;

#[derive(Default)]
pub struct Promises {
    /// Every topology that any coordinator has published, by revision.
    topologies: BTreeMap<u64, Arc<Topology>>,
    positions: BTreeMap<NodeId, (Process, Position)>,
    /// For an epoch and an offset, the last time at which the primary was known to be no further.
    progress: BTreeMap<(u64, u64), Time>,
    shards: BTreeMap<ShardId, ShardRecord>,
    /// When each busy slot was last in a move, and in one that goes key by key.
    moved: [Option<Time>; BUSY_SLOTS],
    split: [Option<Time>; BUSY_SLOTS],
    pub failovers: Vec<Failover>,
}

#[derive(Default)]
struct ShardRecord {
    /// Every replica that the primary awaits has what it had then.
    replicated_until: Time,
    /// It has lost every process that it trusted, and has no new primary yet.
    has_no_survivor: bool,
}

impl Promises {
    pub fn latest(&self) -> Arc<Topology> {
        self.topologies.values().next_back().cloned().unwrap_or_default()
    }

    pub fn published(&mut self, now: Time, topology: &Arc<Topology>) -> anyhow::Result<()> {
        let (before, revision) = (self.latest(), topology.revision);
        let known = self.topologies.entry(revision).or_insert(topology.clone());
        ensure!(known == topology, "the coordinators disagree on revision {revision}");
        if revision <= before.revision {
            return Ok(());
        }
        tracing::info!("{}", describe(topology));
        let owned = topology.shards.iter().map(Shard::slot_count).sum::<u32>();
        ensure!(owned as usize <= Slot::COUNT, "a slot has two owners");
        self.note_moves(now, [&before, topology]);
        for shard in &topology.shards {
            let Some(old) = before.shard(shard.id).filter(|old| old.epoch < shard.epoch) else {
                continue;
            };
            if old.switchover().is_none() || old.version + 1 < shard.version {
                let failover = self.failover(now, shard, topology.settings.is_replicated());
                tracing::info!("shard {} may lose {:?}", shard.id, failover.loss);
                self.failovers.push(failover);
            }
        }
        Ok(())
    }

    pub fn observed(&mut self, now: Time, orders: &Orders, observation: &Observation) {
        let Some(position) = observation.position.filter(|_| orders.topology.cluster_id != 0)
        else {
            return;
        };
        self.positions.insert(orders.me.node, (orders.me, position));
        let Duty::Lead { epoch, awaited, .. } = &orders.duty else { return };
        let latest = self.latest();
        let Some(shard) = latest.shard_of(orders.me.node).filter(|shard| shard.epoch == *epoch)
        else {
            return;
        };
        if observation.serial == orders.serial && position.epoch == *epoch {
            self.progress.insert((position.epoch, position.offset), now);
            let slowest = awaited.iter().map(|&replica| self.has_all_until(replica)).min();
            let record = self.shards.entry(shard.id).or_default();
            record.replicated_until = record.replicated_until.max(slowest.unwrap_or(now));
        }
    }

    /// The promise of durability ends with the last process that a shard trusts.
    pub fn note_survivors(&mut self, is_alive: impl Fn(Process) -> bool) {
        for shard in &self.latest().shards {
            if !shard.in_sync.iter().chain([&shard.primary]).any(|&process| is_alive(process)) {
                self.shards.entry(shard.id).or_default().has_no_survivor = true;
            }
        }
    }

    /// By its own word, `process` has all that its shard had answered by then.
    fn has_all_until(&self, process: Process) -> Time {
        match self.positions.get(&process.node) {
            Some(&(seen, Position { epoch, offset })) if seen == process => {
                let mut passed = self.progress.range((epoch, 0)..=(epoch, offset));
                passed.next_back().map_or(Time::ZERO, |(_, &time)| time)
            }
            _ => Time::ZERO,
        }
    }

    fn note_moves(&mut self, now: Time, topologies: [&Topology; 2]) {
        for index in 0..BUSY_SLOTS {
            let slot = index as u32;
            let [from, to] = topologies.map(|it| it.owner(slot).map(|shard| shard.id));
            let modes = topologies.map(|it| it.reshard_of(slot).map(|job| job.mode()));
            if modes != [None; 2] || (from != to && from.is_some()) {
                self.moved[index] = Some(now);
            }
            if modes.contains(&Some(Mode::Keys)) {
                self.split[index] = Some(now);
            }
        }
    }

    fn failover(&mut self, at: Time, shard: &Shard, is_replicated: bool) -> Failover {
        let claimed = self.has_all_until(shard.primary);
        let record = self.shards.entry(shard.id).or_default();
        let has_no_survivor = std::mem::take(&mut record.has_no_survivor);
        if has_no_survivor {
            record.replicated_until = Time::ZERO;
        }
        let since = claimed.max(record.replicated_until);
        let moved = (0..BUSY_SLOTS).filter(|&slot| self.moved[slot] >= Some(since));
        let moved = Vec::from_iter(moved.map(|slot| SlotRange::single(slot as u32)));
        let loss = match has_no_survivor {
            // What has come from another shard since then may be of any age.
            true if !moved.is_empty() => Loss::Unsaved { since: Time::ZERO },
            true => Loss::Unsaved { since },
            false if is_replicated => Loss::Nothing,
            false => Loss::Unreplicated { since },
        };
        let tears_values = has_no_survivor && !moved.is_empty();
        let splits_slots = tears_values || self.split.iter().any(|&time| time >= Some(since));
        let slots = shard.slots.iter().chain(&moved).collect();
        Failover { slots, at, loss, splits_slots, tears_values }
    }
}

pub fn describe(topology: &Topology) -> String {
    let name = |process: &Process| {
        format!("{}.{}/{}", process.node.low, process.node.middle, process.incarnation)
    };
    let shards = topology.shards.iter().map(|shard| {
        let (primary, in_sync) =
            (name(&shard.primary), Vec::from_iter(shard.in_sync.iter().map(name)));
        let handover = match (shard.failover(), shard.switchover()) {
            (Some((_, failover)), _) => format!(", failing over: {:?}", failover.cause()),
            (_, Some((_, successor))) => format!(", switching to {}", name(&successor)),
            _ => String::new(),
        };
        let (epoch, slots) = (shard.epoch, SlotRange::describe(&shard.slots));
        format!("[epoch {epoch}, {primary} and {in_sync:?}, {slots}{handover}]")
    });
    let jobs = topology.reshards.iter().map(|job| format!("[{job}, {:?}]", job.mode()));
    let open = topology.migrations.iter().map(|open| format!("[slot {} is open]", open.slot));
    let group = topology.coordinators.iter().map(|it| format!("[member {} {}]", it.id, it.votes));
    let parts: String = shards.chain(jobs).chain(open).chain(group).collect();
    format!("revision {} {parts}", topology.revision)
}
