//! The changes that move slots between shards.

use std::collections::BTreeMap;

use super::change::{Notice, UNKNOWN_CHANGE, invalid, require_valid};
use super::{
    AbortedAttempt, Feature, Migration, Mode, Refusal, Reshard, ReshardChange, ReshardOrders,
    ReshardStep, ShardId, SlotMove, SlotRange, Topology, ranges,
};
use slotwise_wire::slot::SlotSet;

/// An atomic move is given up when an attempt fails after this many. A handover uses up two.
const MOST_ATTEMPTS: u64 = 20;

/// Every whole topology carries the past moves, so they are bounded. Any one move's ranges fit.
const MOST_PAST_RESHARDS: usize = 64;
const MOST_PAST_RANGES: usize = 8192;
const LONGEST_REASON: usize = 256;

impl Reshard {
    /// The reason for stopping that is no failure.
    pub const CANCELLED: &str = "an operator cancelled it";
}

impl Topology {
    pub(super) fn begin_reshards(
        &mut self,
        orders: &ReshardOrders,
        unix_ms: u64,
    ) -> Result<Notice, Refusal> {
        let &ReshardOrders { ref moves, mode, bytes_per_second, allow_eviction } = orders;
        if bytes_per_second == Some(0) {
            return invalid("a rate of 0 would never finish");
        }
        let (mut wanted, mut repeated) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        let mut named = SlotSet::default();
        for &SlotMove { ref slots, to_shard } in moves {
            require_valid(slots)?;
            self.shard_index(to_shard)?;
            for slot in SlotRange::each(slots) {
                if named.contains(slot) {
                    return invalid(format!("slot {slot} is named twice"));
                }
                named.insert(slot, slot);
                match self.course_of(slot.number().into(), to_shard, orders.mode())? {
                    Course::Arrived => {}
                    Course::Under(reshard) => repeated.push(reshard),
                    Course::From(source) => {
                        wanted.entry((source, to_shard)).or_default().push(slot.into())
                    }
                }
            }
        }
        for reshard in self.reshards.iter_mut().filter(|it| repeated.contains(&it.id)) {
            (reshard.bytes_per_second, reshard.allow_eviction) = (bytes_per_second, allow_eviction);
        }
        let mut news = Vec::new();
        for ((source, target), slots) in wanted {
            let id = *self.last_reshard.insert(self.last_reshard() + 1);
            let slots = SlotRange::merged(slots);
            let (attempt, stopping) = (1, None);
            let reshard = Reshard {
                id,
                source,
                target,
                slots,
                mode,
                bytes_per_second,
                attempt,
                stopping,
                allow_eviction,
                began_ms: self.has(Feature::PastReshards).then_some(unix_ms),
                ended_ms: None,
            };
            news.push(reshard.to_string());
            self.reshards.push(reshard);
        }
        Ok((!news.is_empty()).then(|| ("resharding", news.join("; "))))
    }

    fn course_of(&self, slot: u32, target: ShardId, mode: Mode) -> Result<Course, Refusal> {
        let Some(owner) = self.owner(slot) else {
            return invalid(format!("slot {slot} has no owner; CLUSTER ADDSLOTS gives it one"));
        };
        match (self.reshard_of(slot), self.migration(slot)) {
            (Some(job), _) if (job.target, job.mode(), &job.stopping) == (target, mode, &None) => {
                Ok(Course::Under(job.id))
            }
            (Some(job), _) => invalid(format!("slot {slot} is part of {job}; let that end first")),
            (_, Some(open)) if (open.target, mode) != (target, Mode::Keys) => invalid(format!(
                "slot {slot} is part of the way to shard {}; finish that with --mode keys",
                open.target
            )),
            _ if owner.id == target => Ok(Course::Arrived),
            _ => Ok(Course::From(owner.id)),
        }
    }

    pub(super) fn step_reshard(
        &mut self,
        change: &ReshardChange,
        unix_ms: u64,
    ) -> Result<Notice, Refusal> {
        let before = self.reshard(change.id).ok_or(Refusal::Outdated)?.clone();
        let notice = self.take_reshard_step(change)?;
        if self.reshard(change.id).is_none() && before.mode() == Mode::Atomic {
            let stopping = match &change.step {
                Some(ReshardStep::Stop(reason)) => Some(reason),
                Some(ReshardStep::Abort(aborted)) => Some(&aborted.reason),
                _ => None,
            };
            let stopping = stopping.map(|reason| reason.chars().take(LONGEST_REASON).collect());
            self.remember_reshard(Reshard { stopping, ended_ms: Some(unix_ms), ..before });
        }
        Ok(notice)
    }

    fn remember_reshard(&mut self, ended: Reshard) {
        if !self.has(Feature::PastReshards) {
            return;
        }
        let past = &mut self.past_reshards;
        past.push(ended);
        while past.len() > MOST_PAST_RESHARDS
            || past.iter().map(|it| it.slots.len()).sum::<usize>() > MOST_PAST_RANGES
        {
            past.remove(0);
        }
    }

    fn take_reshard_step(&mut self, change: &ReshardChange) -> Result<Notice, Refusal> {
        let index = self.reshards.iter().position(|reshard| reshard.id == change.id);
        let index = index.ok_or(Refusal::Outdated)?;
        let reshard = &mut self.reshards[index];
        let is_open = |attempt| reshard.attempt == attempt && reshard.mode() == Mode::Atomic;
        match &change.step {
            Some(ReshardStep::Commit(attempt)) if is_open(*attempt) => self.commit_reshard(index),
            Some(ReshardStep::Abort(AbortedAttempt { attempt, reason })) if is_open(*attempt) => {
                if reshard.attempt >= MOST_ATTEMPTS {
                    reshard.stopping = Some(format!("it failed too often, last because {reason}"));
                    return Ok(self.retire_reshard(index));
                }
                reshard.attempt += 1;
                Ok(Some(("reshard-retried", format!("{reshard} starts again: {reason}"))))
            }
            Some(ReshardStep::Stop(reason)) if reshard.stopping.is_none() => {
                reshard.stopping = Some(reason.clone());
                // Its source may have asked to open more slots, which nobody would then finish.
                let source = self.shard_index(self.reshards[index].source)?;
                self.shards[source].version += 1;
                Ok(self.retire_reshard(index))
            }
            Some(_) => Err(Refusal::Outdated),
            None => invalid(UNKNOWN_CHANGE),
        }
    }

    fn commit_reshard(&mut self, index: usize) -> Result<Notice, Refusal> {
        let Reshard { source, target, .. } = self.reshards[index];
        let (from, to) = (self.shard_index(source)?, self.shard_index(target)?);
        if self.shards[from].handover.is_some() || self.shards[to].handover.is_some() {
            return Err(Refusal::Outdated);
        }
        let slots = std::mem::take(&mut self.reshards[index].slots);
        self.pass(&slots, from, to);
        self.shards[from].version += 1;
        Ok(self.retire_reshard(index))
    }

    /// Ends a job that has nothing more to do.
    fn retire_reshard(&mut self, index: usize) -> Notice {
        let Reshard { id, source, target, slots, stopping, .. } = &self.reshards[index];
        let is_halfway =
            self.migrations.iter().any(|open| SlotRange::any_contains(slots, open.slot));
        let notice = match stopping {
            _ if slots.is_empty() => {
                ("resharded", format!("reshard {id} from shard {source} to {target} is done"))
            }
            Some(reason) if !is_halfway => {
                ("reshard-stopped", format!("{} was stopped: {reason}", self.reshards[index]))
            }
            _ => return None,
        };
        self.reshards.remove(index);
        Some(notice)
    }

    /// A new primary may lack part of what the old one had sent or received.
    pub(super) fn end_attempts(&mut self, shard: ShardId) {
        let concerned = |it: &&mut Reshard| it.source == shard || it.target == shard;
        self.reshards.iter_mut().filter(concerned).for_each(|reshard| reshard.attempt += 1);
    }

    pub(super) fn open_migration(
        &mut self,
        index: usize,
        &SlotMove { ref slots, to_shard: target }: &SlotMove,
    ) -> Result<Notice, Refusal> {
        require_valid(slots)?;
        let (source, mut opened) = (&self.shards[index], Vec::new());
        for slot in SlotRange::merged(slots.clone()).into_iter().flat_map(SlotRange::slots) {
            let migration = Migration { slot, source: source.id, target };
            if !source.owns(slot) {
                return invalid(format!("I'm not the owner of hash slot {slot}"));
            }
            if self.shard_index(target)? == index {
                return invalid(format!("Slot {slot} cannot migrate to its own shard"));
            }
            match self.migration(slot) {
                None => opened.push(self.require_no_other_plan(slot, target).map(|()| migration)?),
                Some(open) if *open == migration => {}
                Some(_) => {
                    return invalid(format!("Slot {slot} is already migrating to another node"));
                }
            }
        }
        self.migrations.extend(opened);
        Ok(None)
    }

    pub(super) fn yield_slots(
        &mut self,
        index: usize,
        &SlotMove { ref slots, to_shard }: &SlotMove,
    ) -> Result<Notice, Refusal> {
        require_valid(slots)?;
        let (from, to) = (self.shards[index].id, self.shard_index(to_shard)?);
        for slot in slots.iter().flat_map(|range| range.slots()) {
            let allowed = match self.migration(slot) {
                Some(open) => {
                    [(from, to_shard), (to_shard, from)].contains(&(open.source, open.target))
                }
                None => {
                    self.require_no_other_plan(slot, to_shard)?;
                    to != index && self.shards[index].owns(slot)
                }
            };
            if !allowed {
                return invalid(format!("Slot {slot} cannot pass from shard {from} to {to_shard}"));
            }
        }
        self.migrations.retain(|open| !SlotRange::any_contains(slots, open.slot));
        self.pass(slots, index, to);
        for reshard in self.reshards.iter_mut().filter(|reshard| reshard.target == to_shard) {
            slots.iter().for_each(|&range| ranges::remove(&mut reshard.slots, range));
        }
        let ended = (0..self.reshards.len()).rev().filter_map(|index| self.retire_reshard(index));
        Ok(ended.last())
    }

    fn require_no_other_plan(&self, slot: u32, target: ShardId) -> Result<(), Refusal> {
        match self.reshard_of(slot) {
            Some(job) if (job.target, job.mode(), &job.stopping) != (target, Mode::Keys, &None) => {
                invalid(format!("Slot {slot} is part of {job}"))
            }
            _ => Ok(()),
        }
    }

    fn pass(&mut self, slots: &[SlotRange], from: usize, to: usize) {
        slots.iter().for_each(|&range| ranges::remove(&mut self.shards[from].slots, range));
        ranges::insert(&mut self.shards[to].slots, slots);
        self.shards[to].version += 1;
    }
}

/// What an order means for one slot.
enum Course {
    Arrived,
    Under(u64),
    From(ShardId),
}

impl std::fmt::Display for Reshard {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Reshard { id, source, target, slots, .. } = self;
        write!(f, "reshard {id} of {} from shard {source} to {target}", SlotRange::describe(slots))
    }
}
