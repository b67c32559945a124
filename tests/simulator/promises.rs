//! Watches everything that happens, and says when a promise is broken.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use slotwise_proto::topology::{Process, Shard, ShardId, Topology};

use super::engine::{Data, Write};

pub type Verdict = Result<(), String>;

#[derive(Default)]
pub struct Promises {
    /// Every topology that any coordinator has published, by revision.
    history: BTreeMap<u64, Arc<Topology>>,
    shards: BTreeMap<ShardId, ShardRecord>,
}

#[derive(Default)]
struct ShardRecord {
    /// The latest epoch in which a primary took office, and the writes that it had.
    epoch: u64,
    inherited: Vec<Write>,
    acknowledged: BTreeMap<u64, Vec<Write>>,
    /// Writes that must last while the primary or an in-sync replica does.
    protected: BTreeSet<Write>,
    promotions: usize,
}

impl Promises {
    pub fn latest(&self) -> Arc<Topology> {
        self.history.values().next_back().cloned().unwrap_or_default()
    }

    pub fn promotions(&self) -> usize {
        self.shards.values().map(|record| record.promotions - 1).sum()
    }

    pub fn published(&mut self, topology: &Arc<Topology>) -> Verdict {
        if self.history.entry(topology.revision).or_insert(topology.clone()) != topology {
            return Err(format!("coordinators disagree on revision {}", topology.revision));
        }
        match topology.shards.iter().map(Shard::slot_count).sum::<u32>() {
            ..=16_384 => Ok(()),
            _ => Err("a slot has two owners".into()),
        }
    }

    pub fn took_office(&mut self, shard: ShardId, data: &Data) -> Verdict {
        let states = self.history.values().filter_map(|topology| topology.shard(shard));
        let before = states.take_while(|state| state.epoch < data.epoch).last();
        let record = self.shards.entry(shard).or_default();
        if data.epoch < record.epoch {
            return Ok(());
        }
        (record.epoch, record.inherited) = (data.epoch, data.writes.clone());
        record.promotions += 1;
        // A failover that overtook the switchover is visible in every history that skips nothing.
        let is_planned = |state: &&Shard| {
            let next = self.history.values().filter_map(|topology| topology.shard(shard));
            state.switchover().is_some()
                && next
                    .into_iter()
                    .any(|it| it.version == state.version + 1 && it.epoch == data.epoch)
        };
        let handed_over =
            before.filter(is_planned).and_then(|state| record.acknowledged.get(&state.epoch));
        let mut owed = record.protected.iter().chain(handed_over.into_iter().flatten());
        match owed.find(|write| data.writes.binary_search(write).is_err()) {
            Some(write) => Err(format!("write {write} was lost in epoch {}", data.epoch)),
            None => Ok(()),
        }
    }

    pub fn acknowledged(&mut self, shard: ShardId, epoch: u64, write: Write) -> Verdict {
        let record = self.shards.entry(shard).or_default();
        record.acknowledged.entry(epoch).or_default().push(write);
        if epoch < record.epoch && !record.inherited.contains(&write) {
            return Err(format!(
                "two writers: epoch {epoch} answered during epoch {}",
                record.epoch
            ));
        }
        Ok(())
    }

    /// All awaited replicas have these. With `durability replicated`, only they are acknowledged.
    pub fn replicated(&mut self, shard: ShardId, epoch: u64, writes: &[Write]) {
        let record = self.shards.entry(shard).or_default();
        if epoch == record.epoch {
            record.protected.extend(writes.last());
        }
    }

    /// The promise of durability ends with the last process that the shard trusts.
    pub fn excuse(&mut self, is_alive: impl Fn(Process) -> bool) {
        for shard in &self.latest().shards {
            if !shard.in_sync.iter().chain([&shard.primary]).any(|&process| is_alive(process)) {
                self.shards.entry(shard.id).or_default().protected.clear();
            }
        }
    }

    pub fn last_acknowledged(&self, shard: ShardId) -> Option<Write> {
        self.shards.get(&shard)?.acknowledged.values().next_back()?.last().copied()
    }
}
