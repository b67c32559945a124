//! Applies a change to the topology. Every coordinator runs this on the same log, so it depends on
//! its arguments alone, and a refused change leaves nothing behind.

use std::ops::RangeInclusive;

use super::{
    Backup, Change, ChangeKind, Event, Feature, Identity, Reachability, Settings, ShardChange,
    ShardId, SlotRange, Step, Topology, ranges,
};

const FAILURE_TIMEOUTS_MS: RangeInclusive<u64> = 50..=3_600_000;
const LONGEST_PATH: usize = 256;
pub(super) const UNKNOWN_CHANGE: &str = "this version does not know the change";

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("the shard changed in the meantime")]
    Outdated,
    #[error("{0}")]
    Invalid(String),
}

/// What a change did that operators may want to read about: a kind and a sentence.
pub(super) type Notice = Option<(&'static str, String)>;

pub(super) fn invalid<T>(reason: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal::Invalid(reason.into()))
}

impl Topology {
    /// Applies a change that was proposed at `unix_ms`.
    pub fn apply(&mut self, change: &Change, unix_ms: u64) -> Result<Option<Event>, Refusal> {
        let shard_of = |topology: &Self, node| topology.node(node).map(|node| node.shard);
        let (notice, shard) = match &change.kind {
            Some(ChangeKind::Found(id)) => (self.found(*id)?, None),
            Some(ChangeKind::Configure(settings)) => (self.configure(*settings)?, None),
            Some(ChangeKind::SetUsers(users)) => (self.set_users(users)?, None),
            Some(ChangeKind::Options(change)) => (self.change_options(change)?, None),
            Some(ChangeKind::Join(join)) => {
                (self.join(join)?, shard_of(self, join.identity.process.node))
            }
            Some(ChangeKind::Remove(node)) => {
                let shard = shard_of(self, *node);
                (self.remove(*node)?, shard)
            }
            Some(ChangeKind::Reassign(change)) => (self.reassign(change)?, Some(change.shard)),
            Some(ChangeKind::Regroup(change)) => (self.regroup(change)?, None),
            Some(ChangeKind::Register(identity)) => {
                (self.register(identity)?, shard_of(self, identity.process.node))
            }
            Some(ChangeKind::Reachability(news)) => {
                (self.mark(news)?, shard_of(self, news.process.node))
            }
            Some(ChangeKind::Shard(change)) => (self.step(change, unix_ms)?, Some(change.shard)),
            Some(ChangeKind::BeginReshards(orders)) => {
                (self.begin_reshards(orders, unix_ms)?, None)
            }
            Some(ChangeKind::Reshard(change)) => {
                let source = self.reshard(change.id).map(|reshard| reshard.source);
                (self.step_reshard(change, unix_ms)?, source)
            }
            Some(ChangeKind::SentinelName(name)) => (self.name_for_sentinel(name)?, None),
            Some(ChangeKind::SentinelClients(present)) => {
                self.sentinel_clients = Some(*present);
                (None, None)
            }
            Some(ChangeKind::Upgrade(upgrade)) => (self.upgrade(upgrade)?, None),
            Some(ChangeKind::Colocate(change)) => (self.colocate(change)?, None),
            Some(ChangeKind::Database(change)) => (self.change_database(change)?, None),
            Some(ChangeKind::SlowClients(slow)) => {
                (self.name_slow_clients(slow)?, Some(slow.shard))
            }
            Some(ChangeKind::Restate(identity)) => (self.restate(identity)?, None),
            Some(ChangeKind::Reshape(change)) => (self.reshape(change)?, None),
            Some(ChangeKind::Release(release)) => {
                let shard = shard_of(self, release.node);
                (self.release(release)?, shard)
            }
            Some(ChangeKind::Drain(change)) => (self.change_drain(change)?, None),
            Some(ChangeKind::Flushed(flush)) => {
                self.require(Feature::FlushEvents)?;
                (Some(("flushed", flush.text.clone())), Some(flush.shard))
            }
            Some(ChangeKind::BackedUp(backup)) => (self.note_backup(backup)?, None),
            None => return invalid(UNKNOWN_CHANGE),
        };
        self.revision += 1;
        Ok(notice.map(|(kind, text)| Event { unix_ms, kind: kind.into(), shard, text }))
    }

    fn found(&mut self, cluster_id: u64) -> Result<Notice, Refusal> {
        if self.cluster_id != 0 {
            return Err(Refusal::Outdated);
        }
        self.cluster_id = cluster_id;
        Ok(Some(("founded", format!("cluster {cluster_id:016x} was founded"))))
    }

    fn configure(&mut self, settings: Settings) -> Result<Notice, Refusal> {
        if !FAILURE_TIMEOUTS_MS.contains(&settings.failure_timeout_ms) {
            return invalid("the failure timeout must be between 50 ms and one hour");
        }
        if settings.is_replicated() && self.maintained_shape().is_some_and(|it| it.replicas == 0) {
            return invalid("durability replicated needs replicas; `slotwise scale` adds them");
        }
        let changed = std::mem::replace(&mut self.settings, settings) != settings;
        let text = format!(
            "failure-timeout {} ms, fast-failover {}, durability {}",
            settings.failure_timeout_ms,
            if settings.fast_failover { "yes" } else { "no" },
            settings.durability().as_str_name().to_lowercase(),
        );
        Ok(changed.then_some(("configured", text)))
    }

    fn note_backup(&mut self, backup: &Backup) -> Result<Notice, Refusal> {
        self.require(Feature::LastBackup)?;
        let directory = &backup.directory[..backup.directory.floor_char_boundary(LONGEST_PATH)];
        self.last_backup = Some(Backup { directory: directory.into(), ..*backup });
        Ok(None)
    }

    /// The shard goes on naming the earlier incarnation, which is how everyone can tell that its
    /// primary or in-sync replica is gone.
    fn register(&mut self, identity: &Identity) -> Result<Notice, Refusal> {
        self.require_level_of(identity)?;
        let node = self.nodes.iter_mut().find(|node| node.id() == identity.process.node);
        let node =
            node.filter(|node| node.process() < identity.process).ok_or(Refusal::Outdated)?;
        node.identity = identity.clone();
        node.down = false;
        Ok(Some(("restarted", format!("{} started again", identity.address))))
    }

    fn restate(&mut self, identity: &Identity) -> Result<Notice, Refusal> {
        self.require(Feature::Restatements)?;
        let node = self.nodes.iter_mut().find(|node| node.process() == identity.process);
        node.ok_or(Refusal::Outdated)?.identity = identity.clone();
        Ok(None)
    }

    fn mark(&mut self, &Reachability { process, down }: &Reachability) -> Result<Notice, Refusal> {
        let node = self.nodes.iter_mut().find(|node| node.process() == process);
        let node = node.filter(|node| node.down != down).ok_or(Refusal::Outdated)?;
        node.down = down;
        let (kind, state) = if down { ("down", "unreachable") } else { ("up", "reachable again") };
        Ok(Some((kind, format!("{} is {state}", node.address()))))
    }

    fn step(&mut self, change: &ShardChange, unix_ms: u64) -> Result<Notice, Refusal> {
        let index = self.shard_index(change.shard)?;
        if self.shards[index].version != change.version {
            return Err(Refusal::Outdated);
        }
        let handover = self.shards[index].handover;
        let notice = match &change.step {
            Some(Step::SetInSync(set)) => self.set_in_sync(index, &set.processes),
            Some(Step::BeginFailover(failover)) => self.begin_failover(index, *failover, unix_ms),
            Some(Step::Appoint(appointment)) => self.appoint(index, appointment, unix_ms),
            Some(Step::BeginSwitchover(to)) => self.begin_switchover(index, *to, unix_ms),
            Some(Step::CommitSwitchover(offset)) => self.commit_switchover(index, *offset, unix_ms),
            Some(Step::AbortSwitchover(reason)) => self.abort_switchover(index, reason),
            Some(Step::AddSlots(slots)) => self.add_slots(index, &slots.ranges),
            Some(Step::RemoveSlots(slots)) => self.remove_slots(index, &slots.ranges),
            Some(Step::OpenMigration(slot_move)) => self.open_migration(index, slot_move),
            Some(Step::YieldSlots(slot_move)) => self.yield_slots(index, slot_move),
            None => invalid(UNKNOWN_CHANGE),
        }?;
        self.shards[index].version += 1;
        if self.shards[index].handover != handover {
            self.end_attempts(change.shard);
        }
        Ok(notice)
    }

    pub(super) fn shard_index(&self, id: ShardId) -> Result<usize, Refusal> {
        let index = self.shards.binary_search_by_key(&id, |shard| shard.id);
        index.or_else(|_| invalid(format!("there is no shard {id}")))
    }

    pub(super) fn require_unassigned(&self, slots: &[SlotRange]) -> Result<(), Refusal> {
        require_valid(slots)?;
        let owned = || self.shards.iter().flat_map(|shard| &shard.slots);
        match slots.iter().find_map(|new| owned().filter_map(|old| new.overlap(*old)).min()) {
            Some(busy) => invalid(format!("Slot {} is already busy", busy.first)),
            None => Ok(()),
        }
    }

    fn add_slots(&mut self, index: usize, slots: &[SlotRange]) -> Result<Notice, Refusal> {
        self.require_unassigned(slots)?;
        ranges::insert(&mut self.shards[index].slots, slots);
        Ok(None)
    }

    fn remove_slots(&mut self, index: usize, slots: &[SlotRange]) -> Result<Notice, Refusal> {
        require_valid(slots)?;
        for slot in slots.iter().flat_map(|range| range.slots()) {
            match self.owner(slot) {
                None => return invalid(format!("Slot {slot} is already unassigned")),
                // In Redis this has no lasting effect either, and its tools rely on the OK.
                Some(owner) if owner.id != self.shards[index].id => {}
                Some(_) if self.migration(slot).is_some() || self.reshard_of(slot).is_some() => {
                    return invalid(format!("Slot {slot} is being migrated"));
                }
                Some(_) => {}
            }
        }
        slots.iter().for_each(|&range| ranges::remove(&mut self.shards[index].slots, range));
        Ok(None)
    }
}

pub(super) fn require_valid(slots: &[SlotRange]) -> Result<(), Refusal> {
    match slots.iter().all(|range| range.is_valid()) {
        true => Ok(()),
        false => invalid("Invalid or out of range slot"),
    }
}
