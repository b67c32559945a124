//! A cluster of one shard, as Sentinel clients need it. They know nothing of slots or `MOVED`, and
//! look for the primary only when their connection closes.

use slotwise_wire::command::Flags;
use slotwise_wire::slot::Slot;

use super::Cluster;
use crate::refusal::{LOADING, READ_ONLY, Refusal, RoutingCode};
use crate::session::{Closing, Kind, Session, Sessions, Suspension};

impl Cluster {
    /// Whether one command may use all of `slots`. A node on its own refuses, as Redis does.
    pub(super) fn may_cross(&self, mut slots: impl Iterator<Item = Slot>) -> bool {
        self.topology.cluster_id != 0
            && self.shard.has_every_slot()
            && slots.all(|slot| !self.is_migrating(slot))
    }

    /// A script may use any slot here, and must not meet a held one halfway through.
    pub(super) fn holds_slots_that_scripts_cross(&self) -> bool {
        self.moves.held().next().is_some() && self.shard.has_every_slot()
    }

    /// With a Sentinel name, the nodes answer as Redis's primaries and replicas do outside a cluster.
    pub fn stands_in_for_redis(&self) -> bool {
        self.topology.sentinel_name.is_some() && self.shard.has_every_slot()
    }

    fn has_sentinel_clients(&self) -> bool {
        self.stands_in_for_redis()
            || (self.topology.sentinel_clients() && self.shard.has_every_slot())
    }

    pub fn lets_script_cross(&self, mut slots: impl Iterator<Item = Slot> + Clone) -> bool {
        self.may_cross(slots.clone()) && slots.all(|slot| !self.moves.is_held(slot))
    }

    /// For a primary that has just lost its shard. The commands that it holds have not run.
    pub fn dismiss_sentinel_clients(&self, sessions: &mut Sessions) {
        if !self.has_sentinel_clients() {
            return;
        }
        let is_affected = |session: &&mut Session| {
            session.kind == Kind::Normal
                && session.routed.is_none()
                && !(session.reads_replicas || session.wants_redirection)
                && !matches!(session.suspension, Some(Suspension::Deferred))
        };
        sessions.iter_mut().filter(is_affected).for_each(|session| session.close(Closing::Now));
    }

    /// Whether a replica runs a command for a client that has not sent `READONLY`, as Sentinel
    /// clients never do. During a handover a script waits, since it may be meant for our term.
    pub(super) fn reads_replica_unasked(&self, session: &Session, flags: Flags) -> bool {
        self.stands_in_for_redis()
            && session.routed.is_none()
            && !session.wants_redirection
            && !flags.contains(Flags::WRITE)
            && (!flags.contains(Flags::MAY_REPLICATE) || self.shard.handover.is_none())
    }

    /// A client that a lagging coordinator sent to a replica would otherwise stay for ever. Returns
    /// the refusal in words that it understands.
    #[cold]
    pub fn dismiss_if_misled(
        &self,
        session: &mut Session,
        flags: Flags,
        refusal: Refusal,
    ) -> Refusal {
        let is_moved = matches!(refusal, Refusal::Routing(RoutingCode::Moved, _));
        if !is_moved || session.wants_redirection || !self.has_sentinel_clients() {
            return refusal;
        }
        session.close(Closing::AfterReply);
        match self.stands_in_for_redis() {
            true if flags.contains(Flags::WRITE) => READ_ONLY.into(),
            // A replica turns a read away only until it has its first copy.
            true => LOADING.into(),
            false => refusal,
        }
    }
}
