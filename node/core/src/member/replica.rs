//! A replica within one epoch: it grants leases, and says so when the primary stops asking.

use slotwise_topology::control::{Accusation, LeaseGrant, LeaseRequest, Time};

use super::{Duty, Situation};

/// We count a lease as longer by one part in this many, in case our clock runs fast.
const DRIFT_MARGIN: u32 = 50;

pub struct Replica {
    heard_at: Time,
    /// The primary has spoken in this epoch, so it is the right process and ready for us.
    greeted: bool,
    refused: bool,
    last_grant: Option<LeaseGrant>,
    accusation: Option<Accusation>,
}

impl Replica {
    pub fn new(now: Time) -> Self {
        Replica {
            heard_at: now,
            greeted: false,
            refused: false,
            last_grant: None,
            accusation: None,
        }
    }

    pub fn heard_at(&self) -> Time {
        self.heard_at
    }

    pub fn handle_refused(&mut self) {
        self.refused = true;
    }

    /// A grant to send, and until when it binds us.
    pub(super) fn answer(
        &mut self,
        situation: &Situation,
        request: Option<LeaseRequest>,
    ) -> Option<(LeaseGrant, Time)> {
        let &Situation { now, me, shard, topology, .. } = situation;
        let disk_is_failing = situation.engine.disk_is_failing.then_some(true);
        let expected = (topology.cluster_id, shard.epoch, shard.primary);
        let Some(request) = request.filter(|it| (it.cluster_id, it.epoch, it.primary) == expected)
        else {
            // The primary of a switchover is waiting to hear that we know of it.
            let grant = self.last_grant.as_mut().filter(|grant| grant.version < shard.version)?;
            grant.version = shard.switchover().map(|_| shard.version)?;
            grant.disk_is_failing = disk_is_failing;
            return Some((*grant, now));
        };
        (self.heard_at, self.greeted) = (now, true);
        if situation.engine_is_stuck {
            return None;
        }
        let LeaseRequest { cluster_id, epoch, until_us, .. } = request;
        let grant = LeaseGrant {
            cluster_id,
            replica: me,
            epoch,
            until_us,
            version: shard.version,
            disk_is_failing,
        };
        let duration = Time::from_micros(request.duration_us);
        Some((*self.last_grant.insert(grant), now + duration + duration / DRIFT_MARGIN))
    }

    pub(super) fn duty(&self, &Situation { shard, topology, .. }: &Situation) -> Duty {
        match topology.primary_of(shard.id) {
            Some(primary) if self.greeted && primary.process() == shard.primary => {
                Duty::Follow { epoch: shard.epoch, primary: primary.address().clone() }
            }
            _ => Duty::Stand,
        }
    }

    pub(super) fn accuse(&mut self, situation: &Situation) -> Option<Accusation> {
        let &Situation { now, me, shard, timeout, may_accuse, .. } = situation;
        let silence = now.saturating_sub(self.heard_at);
        let (refused, timed_out) = (self.refused, may_accuse && silence >= timeout);
        if !shard.in_sync.contains(&me) || !(refused || timed_out) {
            self.accusation = None;
        } else if self
            .accusation
            .is_none_or(|it| (it.refused, it.timed_out) != (refused, timed_out))
        {
            let silent_ms = silence.as_millis() as u64;
            self.accusation =
                Some(Accusation { epoch: shard.epoch, refused, timed_out, silent_ms });
        }
        self.accusation
    }
}
