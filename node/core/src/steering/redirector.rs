//! ioredis and go-redis reload their slot maps on any `MOVED`. So when a primary is gone, the others
//! answer one command on each of their connections with one, in a way that keeps the order.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use slotwise_engine::Error;
use slotwise_topology::{Feature, ShardId};
use slotwise_wire::command::CommandId;
use slotwise_wire::slot::Slot;

use super::detour::LONGEST_DETOUR;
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
/// The detours of busy connections come within this time of the failover.
const PROMPTLY: Duration = Duration::from_millis(250);
/// For the news that a primary has crashed.
const NEWS_DELAY: Duration = Duration::from_millis(100);

pub enum Redirection {
    /// To this very node. The connection has one caller, who waits.
    InPlace(Error),
    /// The start of a [`Detour`](crate::session::Detour).
    Detour(Error),
}

#[derive(Clone, Copy)]
pub struct Failover {
    pub shard: ShardId,
    pub ended_epoch: u64,
    pub new_epoch: u64,
    pub at: Moment,
}

#[derive(Default)]
pub struct Redirector {
    pub is_on: bool,
    /// The latest of each shard, for a while.
    failovers: Vec<Failover>,
    /// When a former primary of another shard last stopped answering.
    abandoned_at: Option<Moment>,
    /// By a checksum of the request and its host.
    spared: BTreeMap<u64, Moment>,
}

impl Redirector {
    pub fn note_failover(&mut self, failover: Failover) {
        self.failovers.retain(|other| other.shard != failover.shard);
        self.failovers.push(failover);
    }

    pub fn note_abandonment(&mut self, view: &View, tenure: &Tenure, now: Moment) {
        if view.topology.node(view.me).is_some_and(|me| me.shard != tenure.shard) {
            self.abandoned_at = Some(now);
        }
    }

    pub fn forget_the_past(&mut self, now: Moment) {
        self.failovers.retain(|failover| now.since(failover.at) < RECENT + LONGEST_DETOUR);
        self.spared.retain(|_, at| now.since(*at) < SPARED_FOR);
    }

    pub fn is_due(&self, view: &View, session: &Session, now: Moment) -> bool {
        let news = match Library::of(session) {
            Library::GoRedis => self.abandoned_at,
            Library::IoRedis if may_ask(session) => {
                self.foreign_failover(view).map(|failover| failover.at)
            }
            _ => None,
        };
        self.is_on
            && news.is_some_and(|at| now.since(at) < RECENT && session.steered.redirected_at < at)
    }

    /// Detours lead only to later epochs, so no two connections can wait for each other.
    fn foreign_failover(&self, View { topology, me, .. }: &View) -> Option<Failover> {
        let own = topology.shard_of(*me).filter(|_| topology.has(Feature::Detours))?;
        let latest = self.failovers.iter().copied().max_by_key(|failover| failover.new_epoch)?;
        let is_current = topology.shard(latest.shard)?.epoch == latest.new_epoch;
        (is_current && latest.new_epoch > own.epoch).then_some(latest)
    }

    pub fn redirect(
        &mut self,
        view: &View,
        session: &mut Session,
        (request, slot): (&[u8], Slot),
        now: Moment,
    ) -> Option<Redirection> {
        let redirection = match Library::of(session) {
            Library::GoRedis => {
                let host = session.endpoints.map(|it| it.peer.ip());
                Redirection::InPlace(self.in_place(view, (host, request), slot, now)?)
            }
            _ => Redirection::Detour(self.detour(view)?),
        };
        session.steered.redirected_at = now;
        Some(redirection)
    }

    fn in_place(
        &mut self,
        view: &View,
        request: impl Hash,
        slot: Slot,
        now: Moment,
    ) -> Option<Error> {
        let mut checksum = DefaultHasher::new();
        request.hash(&mut checksum);
        let is_spared = now.since(self.abandoned_at?) < HEAD_START
            || self.spared.len() >= MOST_SPARED
            || self.spared.get(&checksum.finish()).is_some_and(|&at| now.since(at) < SPARED_FOR);
        let endpoint = view.own_endpoint().filter(|_| !is_spared)?;
        self.spared.insert(checksum.finish(), now);
        Some(format!("MOVED {slot} {endpoint}").into())
    }

    /// ioredis would replace a connection that redirects to itself, and lose what is set up on it.
    /// So it is told the truth about a slot of the shard that has failed over, and goes there.
    fn detour(&self, view: &View) -> Option<Error> {
        let shard = view.topology.shard(self.foreign_failover(view)?.shard)?;
        let primary = view.topology.primary_of(shard.id);
        let primary = primary.filter(|primary| !primary.down && shard.handover.is_none())?;
        let slot = shard.slots.iter().max_by_key(|range| range.count())?.first;
        Some(format!("MOVED {slot} {}", view.endpoint(primary)).into())
    }

    /// The far end of a detour sends the command back with `ASK`, by which its node will know it.
    pub fn turn_back(
        &self,
        view: &View,
        session: &mut Session,
        refusal: Refusal,
        now: Moment,
    ) -> Refusal {
        match &refusal {
            Refusal::Routing(RoutingCode::Moved, error) => {
                let place = error.text().trim_start_matches("MOVED ");
                let Some(detour) = self.detour_from(view, session, place) else { return refusal };
                if self.may_flee_a_crash(session, detour.1, now) {
                    return Refusal::WAIT;
                }
                session.steered.turned_back.retain(|&(_, epoch)| epoch == detour.1);
                session.steered.turned_back.push(detour);
                Refusal::Routing(RoutingCode::Ask, format!("ASK {place}").into())
            }
            _ => refusal,
        }
    }

    /// ioredis also comes here with the commands of a primary that has crashed, and sooner than the
    /// news of that. So a late one waits for a moment.
    fn may_flee_a_crash(&self, session: &mut Session, ended_epoch: u64, now: Moment) -> bool {
        let is_late = |it: &Failover| it.ended_epoch == ended_epoch && now.since(it.at) > PROMPTLY;
        self.failovers.iter().any(is_late)
            && now.since(*session.routing.held_since.get_or_insert(now)) < NEWS_DELAY
    }

    /// `place` is `slot host:port`. ioredis crashes if the node that an `ASK` names is dead, so it
    /// gets no more of them than detours need: one for each shard.
    fn detour_from(&self, view: &View, session: &Session, place: &str) -> Option<(ShardId, u64)> {
        if !self.is_on || Library::of(session) != Library::IoRedis || session.transaction.is_some()
        {
            return None;
        }
        let own = view.topology.shard_of(view.me)?;
        let latest = self.failovers.iter().find(|it| it.shard == own.id);
        // Another node may hear of the failover's end before this one does.
        let ended_epoch = own.failover().map(|_| own.epoch).or(latest.map(|it| it.ended_epoch))?;
        let origin = view.topology.owner(place.split(' ').next()?.parse().ok()?)?;
        let is_well = origin.handover.is_none() && !view.topology.primary_of(origin.id)?.down;
        let detour = (origin.id, ended_epoch);
        let is_first = !session.steered.turned_back.contains(&detour);
        (origin.id != own.id && is_well && is_first).then_some(detour)
    }
}

/// ioredis crashes if its `ASKING` fails.
fn may_ask(session: &Session) -> bool {
    session
        .user
        .as_ref()
        .is_none_or(|user| user.check(None, CommandId::Asking.spec(), &[b"asking"]).is_ok())
}
