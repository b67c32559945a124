//! ioredis and go-redis reload their slot maps on any `MOVED`. So when a primary is gone, the others
//! answer one command on each of their connections with one, in a way that keeps the order.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use slotwise_engine::Error;
use slotwise_topology::{Feature, ShardId};
use slotwise_wire::slot::Slot;

use super::library::Library;
use super::tenure::Tenure;
use super::view::{RECENT, View};
use crate::platform::Moment;
use crate::refusal::{Refusal, RoutingCode};
use crate::session::Session;

/// go-redis reloads from any node, so all must have heard first.
const HEAD_START: Duration = Duration::from_millis(10);
/// A request is not redirected again for this long, as it may come back on another connection.
const SPARED_FOR: Duration = Duration::from_millis(100);
const MOST_SPARED: usize = 1024;

pub enum Redirection {
    /// To this very node. The connection has one caller, who waits.
    InPlace(Error),
    /// The start of a [`Detour`](crate::session::Detour).
    Detour(Error),
}

#[derive(Default)]
pub struct Redirector {
    pub is_on: bool,
    /// The shards that have failed over lately, and when.
    failovers: Vec<(ShardId, Moment)>,
    /// When a former primary of another shard last stopped answering.
    abandoned_at: Option<Moment>,
    /// By checksum.
    spared: BTreeMap<u64, Moment>,
}

impl Redirector {
    pub fn note_failover(&mut self, shard: ShardId, now: Moment) {
        self.failovers.retain(|&(other, _)| other != shard);
        self.failovers.push((shard, now));
    }

    pub fn note_abandonment(&mut self, view: &View, tenure: &Tenure, now: Moment) {
        if view.topology.node(view.me).is_some_and(|me| me.shard != tenure.shard) {
            self.abandoned_at = Some(now);
        }
    }

    pub fn forget_the_past(&mut self, now: Moment) {
        self.failovers.retain(|&(_, at)| now.since(at) < 2 * RECENT);
        self.spared.retain(|_, at| now.since(*at) < SPARED_FOR);
    }

    pub fn is_due(&self, view: &View, session: &Session, now: Moment) -> bool {
        let news = match Library::of(session) {
            Library::GoRedis => self.abandoned_at,
            Library::IoRedis => self.foreign_failover(view).map(|(_, at)| at),
            _ => None,
        };
        self.is_on
            && news.is_some_and(|at| now.since(at) < RECENT && session.steered.redirected_at < at)
    }

    fn foreign_failover(&self, View { topology, me, .. }: &View) -> Option<(ShardId, Moment)> {
        let own = topology.node(*me).filter(|_| topology.has(Feature::Detours))?.shard;
        self.failovers.iter().copied().rfind(|&(shard, _)| shard != own)
    }

    pub fn redirect(
        &mut self,
        view: &View,
        session: &mut Session,
        (request, slot): (&[u8], Slot),
        now: Moment,
    ) -> Option<Redirection> {
        let redirection = match Library::of(session) {
            Library::GoRedis => Redirection::InPlace(self.in_place(view, request, slot, now)?),
            _ => Redirection::Detour(self.detour(view)?),
        };
        session.steered.redirected_at = now;
        Some(redirection)
    }

    fn in_place(&mut self, view: &View, request: &[u8], slot: Slot, now: Moment) -> Option<Error> {
        let mut checksum = DefaultHasher::new();
        request.hash(&mut checksum);
        let is_spared = now.since(self.abandoned_at?) < HEAD_START
            || self.spared.len() >= MOST_SPARED
            || self.spared.contains_key(&checksum.finish());
        let endpoint = view.own_endpoint().filter(|_| !is_spared)?;
        self.spared.insert(checksum.finish(), now);
        Some(format!("MOVED {slot} {endpoint}").into())
    }

    /// ioredis would replace a connection that redirects to itself, and lose what is set up on it.
    /// So it is told the truth about a slot of the shard that has failed over, and goes there.
    fn detour(&self, view: &View) -> Option<Error> {
        let shard = view.topology.shard(self.foreign_failover(view)?.0)?;
        let primary = view.topology.primary_of(shard.id);
        let primary = primary.filter(|primary| !primary.down && shard.handover.is_none())?;
        let slot = shard.slots.iter().max_by_key(|range| range.count())?.first;
        Some(format!("MOVED {slot} {}", view.endpoint(primary)).into())
    }

    /// The far end of a detour sends the command back with `ASK`, by which its node will know it.
    pub fn turn_back(&self, view: &View, session: &Session, refusal: Refusal) -> Refusal {
        let (Refusal::Routing(RoutingCode::Moved, error), Some(shard)) =
            (&refusal, view.topology.shard_of(view.me))
        else {
            return refusal;
        };
        // Another node may hear of the failover's end before this one does.
        let has_failed_over =
            shard.failover().is_some() || self.failovers.iter().any(|&(id, _)| id == shard.id);
        let place = error.text().trim_start_matches("MOVED ");
        let slot = place.split(' ').next().and_then(|slot| slot.parse().ok());
        let may_be_on_detour = self.is_on
            && has_failed_over
            && session.transaction.is_none()
            && Library::of(session) == Library::IoRedis
            && slot.is_some_and(|slot| !shard.owns(slot));
        match may_be_on_detour {
            true => Refusal::Routing(RoutingCode::Ask, format!("ASK {place}").into()),
            false => refusal,
        }
    }
}
