//! A primary within one epoch: it collects leases, decides who is in sync, and hands over.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use slotwise_topology::control::{LeaseGrant, LeaseRequest, Time};
use slotwise_topology::{Process, Processes, Shard, ShardChange, Step};

use super::{Action, Duty, Observation, Situation};

const ASKS_PER_TIMEOUT: u32 = 10;
/// An in-sync replica that has been silent for a timeout is asked only once in this many.
const TIMEOUTS_PER_REMINDER: u32 = 3;
/// A replica may trail this far before it leaves the in-sync set. Applying one slow command must
/// fit in it.
const LAG_LIMIT: Duration = Duration::from_secs(10);
/// It may enter when it trails by less than this.
const CAUGHT_UP: Duration = Duration::from_secs(1);
const SWITCHOVER_LIMIT: Duration = Duration::from_secs(2);

pub struct Primary {
    epoch: u64,
    replicas: BTreeMap<Process, Progress>,
    /// The shard's version, and every replica that we have asked to have in sync at that version.
    /// Any of those wishes may yet be committed, so we need their leases too.
    wished: (u64, BTreeSet<Process>),
    /// The shard's version when we first wanted a live replica out of the set.
    doubting_since: Option<u64>,
    next_ask: Time,
    /// The round of the open switchover, and when we learnt of it.
    switchover: Option<(u64, Time)>,
    observed_at: Time,
}

struct Progress {
    granted_at: Time,
    /// When to ask it again even if it stays silent.
    next_reminder: Time,
    lease_until: Time,
    version: u64,
    disk_is_failing: bool,
    /// When we last saw it replicating, and the offset that it had acknowledged then.
    linked_at: Time,
    acknowledged: Option<u64>,
    /// An offset of ours that it has yet to reach, and when we were there.
    mark: (u64, Time),
    /// It has everything that we had at this time.
    complete_at: Option<Time>,
    admission: Option<Admission>,
}

/// The steps by which a replica enters the in-sync set. From the first on, we need its lease.
#[derive(Clone, Copy)]
enum Admission {
    /// The engine has been told to await its acknowledgements.
    Ordered,
    /// Replies up to this offset may have left without it.
    Awaited(u64),
}

impl Progress {
    fn new(now: Time) -> Self {
        Progress {
            granted_at: now,
            next_reminder: now,
            lease_until: Time::ZERO,
            version: 0,
            disk_is_failing: false,
            linked_at: now,
            acknowledged: None,
            mark: (0, now),
            complete_at: None,
            admission: None,
        }
    }

    fn has(&self, offset: u64) -> bool {
        self.acknowledged >= Some(offset)
    }

    /// Replication is judged as of the engine's last word, so a busy engine blames nobody.
    fn is_failing(&self, situation: &Situation, observed_at: Time) -> bool {
        let patience = situation.timeout / 2;
        situation.now >= self.granted_at + patience
            || observed_at >= self.linked_at + patience
            || observed_at >= self.mark.1 + LAG_LIMIT
    }

    fn has_caught_up(&self, now: Time) -> bool {
        let is_recent = self.complete_at.is_some_and(|at| now < at + CAUGHT_UP);
        is_recent && self.acknowledged.is_some() && now < self.lease_until
    }
}

impl Primary {
    pub fn new(now: Time, shard: &Shard) -> Self {
        Primary {
            epoch: shard.epoch,
            replicas: shard.in_sync.iter().map(|&process| (process, Progress::new(now))).collect(),
            wished: (shard.version, BTreeSet::new()),
            doubting_since: None,
            next_ask: now,
            switchover: None,
            observed_at: now,
        }
    }

    pub fn next_ask(&self) -> Time {
        self.next_ask
    }

    /// With nobody in sync, nobody can replace us and there is no limit.
    pub fn lease_until(&self, shard: &Shard) -> Time {
        let lease = |process| self.replicas.get(&process).map_or(Time::ZERO, |it| it.lease_until);
        self.required(shard).into_iter().map(lease).min().unwrap_or(Time::MAX)
    }

    pub fn handle_grant(&mut self, now: Time, grant: LeaseGrant) {
        if grant.until_us == 0 {
            // A replica has just connected; it will not follow before it hears from us.
            self.next_ask = now;
            self.replicas.entry(grant.replica).and_modify(|replica| replica.next_reminder = now);
        } else if grant.epoch == self.epoch {
            let replica = self.replicas.entry(grant.replica).or_insert_with(|| Progress::new(now));
            replica.granted_at = now;
            replica.lease_until = replica.lease_until.max(Time::from_micros(grant.until_us));
            replica.disk_is_failing = grant.disk_is_failing();
            replica.version = replica.version.max(grant.version);
        }
    }

    pub fn handle_observation(&mut self, now: Time, engine: &Observation) {
        let Some(position) = engine.position.filter(|position| position.epoch == self.epoch) else {
            return;
        };
        self.observed_at = now;
        for (process, replica) in &mut self.replicas {
            let link = engine.acknowledged.iter().find(|(other, _)| other == process);
            replica.acknowledged = link.map(|&(_, offset)| offset);
            if link.is_some() {
                replica.linked_at = now;
            }
            if replica.has(position.offset) {
                replica.mark = (position.offset, now);
            }
            // The initial mark of 0 proves nothing, unless we have written nothing.
            if replica.has(replica.mark.0) {
                replica.complete_at =
                    (replica.mark.0 > 0 || position.offset == 0).then_some(replica.mark.1);
                replica.mark = (position.offset, now);
            }
        }
    }

    /// Returns the engine's duty and the change that we want from the coordinators.
    pub(super) fn poll(
        &mut self,
        situation: &Situation,
        actions: &mut Vec<Action>,
    ) -> (Duty, Option<ShardChange>) {
        let &Situation { shard, topology, .. } = situation;
        if self.wished.0 != shard.version {
            self.wished = (shard.version, BTreeSet::new());
        }
        self.replicas.retain(|&process, _| {
            topology.node(process.node).is_some_and(|node| node.process() <= process)
                || shard.in_sync.contains(&process)
        });
        self.ask_for_leases(situation, actions);
        let step = match shard.switchover() {
            Some((round, successor)) => self.hand_over(situation, round, successor),
            None => self.review_in_sync(situation),
        };
        let (paused, awaited) =
            (shard.handover.is_some(), self.required(shard).into_iter().collect());
        (Duty::Lead { epoch: self.epoch, paused, awaited }, step.map(|step| shard.change(step)))
    }

    fn required(&self, shard: &Shard) -> BTreeSet<Process> {
        let entering = self.replicas.iter().filter(|(_, replica)| replica.admission.is_some());
        let entering = entering.map(|(process, _)| process);
        shard.in_sync.iter().chain(&self.wished.1).chain(entering).copied().collect()
    }

    fn ask_for_leases(&mut self, situation: &Situation, actions: &mut Vec<Action>) {
        let &Situation { now, me, shard, topology, timeout, engine, .. } = situation;
        let engine_leads = engine.position.is_some_and(|position| position.epoch == self.epoch);
        if now < self.next_ask || !engine_leads || situation.engine_is_stuck {
            return;
        }
        self.next_ask = now + timeout / ASKS_PER_TIMEOUT;
        let request = LeaseRequest {
            cluster_id: topology.cluster_id,
            primary: me,
            epoch: self.epoch,
            until_us: (now + timeout).as_micros() as u64,
            duration_us: timeout.as_micros() as u64,
        };
        for node in topology.members(shard.id).filter(|node| node.id() != me.node) {
            if let Some(replica) = self.replicas.get_mut(&node.process()) {
                // We may be the one that is cut off. If we stop asking, it can have us replaced.
                let is_silent = situation.may_accuse && now >= replica.granted_at + timeout;
                if is_silent && shard.trusts(node.process()) && now < replica.next_reminder {
                    continue;
                }
                replica.next_reminder = now + timeout * TIMEOUTS_PER_REMINDER;
            }
            actions.push(Action::Ask(node.id(), request));
        }
    }

    fn review_in_sync(&mut self, situation: &Situation) -> Option<Step> {
        let &Situation { now, shard, topology, .. } = situation;
        // A stuck engine asks for no leases. Its replicas must stay in sync, to replace it.
        if situation.engine_is_stuck {
            return None;
        }
        let mut wanted = BTreeSet::new();
        for (&process, replica) in &mut self.replicas {
            let is_in_sync = shard.in_sync.contains(&process);
            let is_failing = replica.is_failing(situation, self.observed_at);
            let is_out = !topology.is_current(process) || (is_failing && situation.may_accuse);
            if is_out && is_in_sync && self.doubting_since.is_none() && topology.is_current(process)
            {
                tracing::debug!(
                    "{} is to leave the in-sync set: it last granted a lease {:.1?} ago, \
                     was last linked {:.1?} ago, and may be {:.1?} behind",
                    topology.name(process.node),
                    now.saturating_sub(replica.granted_at),
                    self.observed_at.saturating_sub(replica.linked_at),
                    self.observed_at.saturating_sub(replica.mark.1),
                );
            }
            replica.admission = match replica.admission {
                _ if is_in_sync || is_out => None,
                None if !is_failing && replica.has_caught_up(now) => Some(Admission::Ordered),
                Some(Admission::Ordered) => {
                    Some(situation.settled_offset().map_or(Admission::Ordered, Admission::Awaited))
                }
                admission => admission,
            };
            let is_ready =
                matches!(replica.admission, Some(Admission::Awaited(at)) if replica.has(at));
            if is_ready || (is_in_sync && !is_out) {
                wanted.insert(process);
            }
        }
        // Asking for the present set again uses up the version, which withdraws earlier wishes.
        let committed: BTreeSet<_> = shard.in_sync.iter().copied().collect();
        let doubts = committed.difference(&wanted).any(|&process| topology.is_current(process));
        self.doubting_since = doubts.then(|| self.doubting_since.unwrap_or(shard.version));
        if self.doubting_since == Some(shard.version) {
            // We may be the one that is cut off, so first commit an empty change to prove that we
            // hear the coordinators. Otherwise we would drop the replicas that could replace us,
            // and then wait for their leases for ever.
            wanted = committed;
        } else if wanted == committed && self.wished.1.is_subset(&committed) {
            return None;
        }
        self.wished.1.extend(&wanted);
        Some(Step::SetInSync(Processes { processes: wanted.into_iter().collect() }))
    }

    /// We stay paused until one of the two outcomes is committed, whichever we asked for last.
    fn hand_over(&mut self, situation: &Situation, round: u64, successor: Process) -> Option<Step> {
        let &Situation { now, topology, .. } = situation;
        let Some((_, since)) = self.switchover.filter(|&(known, _)| known == round) else {
            // The order to pause goes out only after this poll.
            self.switchover = Some((round, now));
            return None;
        };
        let replica = self.replicas.get(&successor).filter(|_| topology.is_current(successor));
        match replica.zip(situation.settled_offset()) {
            Some((replica, _)) if replica.version >= round && replica.disk_is_failing => {
                let successor = topology.name(successor.node);
                Some(Step::AbortSwitchover(format!("{successor} cannot write to its disk")))
            }
            Some((replica, offset)) if replica.version >= round && replica.has(offset) => {
                Some(Step::CommitSwitchover(offset))
            }
            _ if replica.is_none()
                || now >= since + SWITCHOVER_LIMIT.min(situation.timeout * 2) =>
            {
                let successor = topology.name(successor.node);
                Some(Step::AbortSwitchover(format!("{successor} did not catch up in time")))
            }
            _ => None,
        }
    }
}
