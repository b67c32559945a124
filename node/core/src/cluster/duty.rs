//! Taking the member's orders, and saying how replication stands.

use std::sync::Arc;

use slotwise_topology::{Position, Process, Shard, SlotRange, Topology, Users};
use slotwise_wire::slot::SlotSet;

use super::Cluster;
use crate::member::{Duty, Observation};
use crate::offset::Offset;
use crate::replication::Replication;

/// What a new topology means for the sessions.
pub struct News {
    /// This node was the primary, and no longer is.
    pub is_deposed: bool,
    /// Nobody can say whether the writes that await their replies will last.
    pub voids_replies: bool,
    pub may_have_lost_slots: bool,
    /// A whole database has left or begun to, or some database has changed its kind.
    pub has_lost_database: bool,
}

impl Cluster {
    /// Takes the topology of some orders. `None` if nothing in them is new.
    pub fn adopt(&mut self, me: Process, serial: u64, topology: Arc<Topology>) -> Option<News> {
        if std::mem::replace(&mut self.me, me) != me {
            self.users = Users::default();
        }
        if serial == self.serial && Arc::ptr_eq(&topology, &self.topology) {
            return None;
        }
        let shard = topology.shard_of(me.node).cloned().unwrap_or_default();
        let before = std::mem::replace(&mut self.shard, shard);
        let earlier = std::mem::replace(&mut self.topology, topology).databases();
        if (before.epoch, &before.in_sync) != (self.shard.epoch, &self.shard.in_sync) {
            let Shard { id, epoch, in_sync, .. } = &self.shard;
            tracing::debug!("shard {id} is in epoch {epoch}; in sync: {}", self.names(in_sync));
        }
        if before.id != 0 && self.topology.released.contains(&me.node) {
            tracing::info!("the cluster does not need this node; it empties itself to be a spare");
        } else if before.id != 0 && self.topology.has_removed(me.node) {
            tracing::warn!("removed from the cluster; this node only redirects from now on");
        }
        let term_ended = before.primary == me && before.epoch != self.shard.epoch;
        let is_deposed = before.primary == me && !self.is_primary();
        let databases = self.databases();
        let mut homes = (0..databases.count()).filter_map(|number| databases.home(number));
        let has_changed_kind = earlier.whole_bits() != databases.whole_bits();
        Some(News {
            has_lost_database: has_changed_kind
                || homes.any(|home| before.owns(home.number().into()) && !self.has_settled(home)),
            is_deposed,
            voids_replies: is_deposed || (term_ended && self.lacks_replica()),
            may_have_lost_slots: has_changed_kind
                || (before.id, before.version) != (self.shard.id, self.shard.version),
        })
    }

    fn names(&self, processes: &[Process]) -> String {
        let names: Vec<_> =
            processes.iter().map(|process| self.topology.name(process.node)).collect();
        if names.is_empty() { "no replica".into() } else { names.join(", ") }
    }

    fn term_of(&self, duty: &Duty) -> Option<(u64, u64)> {
        match *duty {
            Duty::Stand => None,
            Duty::Follow { epoch, .. } | Duty::Lead { epoch, .. } => {
                Some((self.topology.cluster_id, epoch))
            }
        }
    }

    /// Stands down, and says so, if `duty` is for another term than the present one.
    pub fn end_term_before(&mut self, duty: &Duty) -> bool {
        let is_new = self.term_of(duty) != self.term;
        if is_new {
            (self.duty, self.term) = (Duty::Stand, None);
        }
        is_new
    }

    /// For a new primary, whose data stands at `offset`.
    pub fn begin_leading(&mut self, offset: Offset) {
        tracing::info!("primary of shard {} in epoch {}", self.shard.id, self.shard.epoch);
        self.safe_offset = if self.shard.in_sync.is_empty() { offset } else { Offset::ZERO };
        self.moves.inherit(&self.topology, self.shard.id);
    }

    /// Notes that `duty` is in force.
    pub fn accept(&mut self, serial: u64, duty: Duty) {
        match &duty {
            _ if serial == self.serial => {}
            Duty::Stand => tracing::debug!("this node neither leads nor follows for now"),
            Duty::Follow { epoch, primary } => {
                tracing::debug!("this node follows {primary} in epoch {epoch}")
            }
            Duty::Lead { paused: true, .. } => {
                tracing::debug!("this node holds writes for a successor")
            }
            Duty::Lead { awaited, .. } => {
                tracing::debug!("this node leads, and needs leases from: {}", self.names(awaited))
            }
        }
        (self.serial, self.term, self.duty) = (serial, self.term_of(&duty), duty);
    }

    pub fn obeys(&self, serial: u64) -> bool {
        self.serial == serial
    }

    /// Forgets the moves that the topology has overtaken.
    pub fn refresh_moves(&mut self) {
        self.moves.refresh(&self.topology, &self.shard, self.me);
    }

    /// Brings what is served into line with the topology and the moves, and returns what is hidden.
    pub fn refresh_slots(&mut self) -> SlotSet {
        self.plain.fill(false);
        self.lacks_coverage = self.requires_coverage && {
            let is_up = |it: &&Shard| self.topology.primary_of(it.id).is_some_and(|it| !it.down);
            let served = self.topology.shards.iter().filter(is_up).map(Shard::slot_count);
            served.sum::<u32>() < SlotRange::ALL.count()
        };
        if self.may_write() && !self.topology.has_closed_database() && !self.lacks_coverage {
            let migrating =
                self.topology.migrations.iter().map(|open| SlotRange::single(open.slot));
            let special = migrating.chain(self.moves.held().copied()).map(|range| (range, false));
            let owned = self.shard.slots.iter().map(|&range| (range, true));
            for (range, is_plain) in owned.chain(special).filter(|(range, _)| range.is_valid()) {
                self.plain[range.first as usize..=range.last as usize].fill(is_plain);
            }
        }
        self.view().hidden()
    }

    /// A replication id is 40 hex digits. Ours start with 8 for the shard and 12 for the epoch, so
    /// every copy of the data, in a replica or a file, says which epoch it is from.
    fn history_prefix(&self) -> String {
        format!("{:08x}", self.topology.cluster_id as u32 ^ self.shard.id)
    }

    pub fn new_replication_id(&self, epoch: u64, random_id: &str) -> String {
        format!("{}{epoch:012x}{}", self.history_prefix(), &random_id[20..])
    }

    fn epoch_of(&self, replication_id: &str) -> Option<u64> {
        u64::from_str_radix(replication_id.strip_prefix(&self.history_prefix())?.get(..12)?, 16)
            .ok()
    }

    /// Whether a history is that of our primary. Another server may have taken over its address.
    pub fn may_follow(&self, replication_id: &str) -> bool {
        self.term.is_some_and(|(_, epoch)| self.epoch_of(replication_id) == Some(epoch))
    }

    /// Whether a history is a copy of our shard, from any epoch.
    pub(super) fn is_copy(&self, replication_id: &str) -> bool {
        self.epoch_of(replication_id) > Some(0)
    }

    /// Whether the primary's replies, or its handover, wait for each acknowledgement.
    pub fn needs_eager_acks(&self) -> bool {
        self.topology.settings.is_replicated() || self.shard.handover.is_some()
    }

    /// What every awaited replica has; everything, if none is awaited. `None` unless we are primary.
    pub fn replicated_offset(&self, replication: &Replication) -> Option<Offset> {
        let Duty::Lead { awaited, .. } = &self.duty else { return None };
        let offsets =
            awaited.iter().map(|&process| replication.acknowledged_by(process).unwrap_or_default());
        Some(offsets.min().unwrap_or(replication.offset()))
    }

    /// True if replies that have waited for replicas may now leave.
    pub fn note_acknowledgements(&mut self, replication: &Replication) -> bool {
        let replicated =
            self.replicated_offset(replication).filter(|_| !self.shard.in_sync.is_empty());
        let Some(offset) = replicated.filter(|&offset| offset > self.safe_offset) else {
            return false;
        };
        self.safe_offset = offset;
        self.topology.settings.is_replicated()
    }

    /// Lets the next run say that the shard lost nothing, if its new primary has come as far.
    pub fn record_stop(&self, replication: &Replication) {
        if let Some(epoch) = self.epoch_of(replication.id()).filter(|_| self.is_primary()) {
            self.control.record_stop(Position { epoch, offset: replication.end_of_writes().0 });
        }
    }

    /// `keys` is `None` while data is being loaded.
    pub fn observe(
        &self,
        replication: &Replication,
        keys: Option<usize>,
        disk_is_failing: bool,
    ) -> Observation {
        let position = keys.map(|keys| match self.epoch_of(replication.id()) {
            Some(epoch) => Position { epoch, offset: replication.offset().0 },
            // Data without a history still counts for more than none.
            None => Position { epoch: 0, offset: u64::from(keys > 0) },
        });
        let latest = |(process, _)| Some((process, replication.acknowledged_by(process)?.0));
        let acknowledged = replication.acknowledgements().filter_map(latest).collect();
        Observation {
            serial: self.serial,
            position,
            acknowledged,
            disk_is_failing,
            is_empty: keys == Some(0),
            roster: None,
        }
    }
}
