//! Watches everything that happens, and says when a promise is broken.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use slotwise_topology::{Process, Shard, ShardId, Topology};

use super::engine::{Data, Entry, Write};
use super::keys::Lineage;

pub type Verdict = Result<(), String>;

#[derive(Default)]
pub struct Promises {
    /// Every topology that any coordinator has published, by revision.
    history: BTreeMap<u64, Arc<Topology>>,
    shards: BTreeMap<ShardId, ShardRecord>,
    pub keys: Lineage,
}

#[derive(Default)]
struct ShardRecord {
    /// The latest epoch in which a primary took office, and the writes that it had.
    epoch: u64,
    inherited: Data,
    acknowledged: BTreeMap<u64, Vec<Write>>,
    /// Writes that must last while the primary or an in-sync replica does.
    protected: BTreeSet<Write>,
    promotions: usize,
    /// How much of the primary's log has been seen to be replicated.
    replicated: usize,
    /// It has lost every process that it trusted, and has no new primary yet.
    is_excused: bool,
}

impl Promises {
    pub fn latest(&self) -> Arc<Topology> {
        self.history.values().next_back().cloned().unwrap_or_default()
    }

    pub fn promotions(&self) -> usize {
        self.shards.values().map(|record| record.promotions.saturating_sub(1)).sum()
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

    pub fn took_office(&mut self, shard: ShardId, data: &Data, latest: Write) -> Verdict {
        let states = self.history.values().filter_map(|topology| topology.shard(shard));
        let before = states.take_while(|state| state.epoch < data.epoch).last();
        let record = self.shards.entry(shard).or_default();
        if data.epoch < record.epoch {
            return Ok(());
        }
        (record.epoch, record.inherited) = (data.epoch, data.clone());
        record.replicated = data.writes.len();
        record.promotions += 1;
        // A failover that overtook the switchover is visible in every history that skips nothing.
        let is_planned = |state: &&Shard| {
            let next = self.history.values().filter_map(|topology| topology.shard(shard));
            state.switchover().is_some()
                && next
                    .into_iter()
                    .any(|it| it.version == state.version + 1 && it.epoch == data.epoch)
        };
        let planned = before.filter(is_planned);
        if planned.is_none() {
            self.keys.acknowledged.forgiven = latest;
        }
        if std::mem::take(&mut record.is_excused) {
            (self.keys.acknowledged.forgiven, self.keys.replicated.forgiven) = (latest, latest);
        }
        let handed_over = planned.and_then(|state| record.acknowledged.get(&state.epoch));
        let mut owed = record.protected.iter().chain(handed_over.into_iter().flatten());
        match owed.find(|&&write| !data.has(write)) {
            Some(write) => Err(format!("write {write} was lost in epoch {}", data.epoch)),
            None => Ok(()),
        }
    }

    pub fn acknowledged(&mut self, shard: ShardId, epoch: u64, write: Write) -> Verdict {
        let record = self.shards.entry(shard).or_default();
        record.acknowledged.entry(epoch).or_default().push(write);
        self.keys.note(write, |keys| &mut keys.acknowledged);
        if epoch < record.epoch && !record.inherited.has(write) {
            return Err(format!(
                "two writers: epoch {epoch} answered during epoch {}",
                record.epoch
            ));
        }
        Ok(())
    }

    /// All awaited replicas have these. With `durability replicated`, only they are acknowledged.
    pub fn replicated(&mut self, shard: ShardId, epoch: u64, writes: &[Entry]) {
        let record = self.shards.entry(shard).or_default();
        if epoch == record.epoch {
            record.protected.extend(writes.last().map(|entry| entry.number));
            for entry in writes.iter().skip(record.replicated) {
                self.keys.note(entry.number, |keys| &mut keys.replicated);
            }
            record.replicated = record.replicated.max(writes.len());
        }
    }

    /// The promise of durability ends with the last process that the shard trusts.
    pub fn excuse(&mut self, latest: Write, is_alive: impl Fn(Process) -> bool) {
        for shard in &self.latest().shards {
            if !shard.in_sync.iter().chain([&shard.primary]).any(|&process| is_alive(process)) {
                let record = self.shards.entry(shard.id).or_default();
                record.protected.clear();
                record.is_excused = true;
                (self.keys.acknowledged.forgiven, self.keys.replicated.forgiven) = (latest, latest);
            }
        }
    }

    /// In the shard's latest epoch.
    pub fn first_acknowledged_after(&self, shard: ShardId, before: Write) -> Option<Write> {
        let writes = self.shards.get(&shard)?.acknowledged.values().next_back()?;
        writes.iter().copied().find(|&write| write > before)
    }
}
