//! Steers clients to the new owner of a slot, so that they need not find it by timing out.
//!
//! Every node watches the topology, so the survivors can tell of a primary whose host is gone. They
//! push Redis's maintenance notifications to the clients that take them, and send ioredis on a
//! [detour](Detour). Each [`Library`] gets only what it has been shown to bear.

mod announcement;
mod detour;
mod library;
mod tenure;

use std::sync::Arc;
use std::time::Duration;

use slotwise_engine::Error;
use slotwise_topology::{Feature, NodeId, ShardId, Topology};
use slotwise_wire::slot::Slot;

pub use detour::{may_detour, returned_request};

use crate::config::Config;
use crate::platform::Moment;
use crate::refusal::{Refusal, RoutingCode};
use crate::session::{Kind, Session, Sessions};
use announcement::{Announcement, Occasion, Transfer, endpoint};
use library::Library;
use tenure::Tenures;

/// For this long after a change, a new connection may be that of a client with the old map.
const RECENT: Duration = Duration::from_secs(5);
/// Moves are announced once the topology has stood still for this long, and not slot by slot.
const SETTLED: Duration = Duration::from_millis(200);
const REMINDER_AFTER: Duration = Duration::from_secs(1);

pub struct Steering {
    notifies: bool,
    redirects: bool,
    by_name: bool,
    topology: Arc<Topology>,
    changed_at: Moment,
    /// The topology before the moves that have yet to be announced.
    before_moves: Option<Arc<Topology>>,
    tenures: Tenures,
    /// Rises whenever there is something new for sessions to be given as they send commands.
    serial: u64,
    latest: Option<Latest>,
    /// The shards that have failed over, and when.
    failovers: Vec<(ShardId, Moment)>,
}

struct Latest {
    announcement: Announcement,
    serial: u64,
    at: Moment,
    /// When it was repeated, as a serial.
    reminder: Option<u64>,
}

impl Steering {
    pub fn new(config: &Config) -> Steering {
        Steering {
            notifies: false,
            redirects: false,
            by_name: config.cluster_preferred_endpoint_type,
            topology: Arc::default(),
            changed_at: Moment::default(),
            before_moves: None,
            tenures: Tenures::default(),
            serial: 1,
            latest: None,
            failovers: Vec::new(),
        }
    }

    pub fn configure(&mut self, config: &Config) {
        self.notifies = config.cluster_client_notifications;
        self.redirects = config.cluster_client_redirections;
    }

    /// Takes a new topology, and tells of any primary that it has replaced or lost.
    pub fn adopt(&mut self, new: &Arc<Topology>, me: NodeId, sessions: &mut Sessions, now: Moment) {
        let old = std::mem::replace(&mut self.topology, new.clone());
        self.changed_at = now;
        if old.cluster_id != new.cluster_id {
            (self.before_moves, self.tenures) = (None, Tenures::default());
        } else if self.before_moves.is_none() && Announcement::of_moves(&old, new, false).is_some()
        {
            self.before_moves = Some(old.clone());
        }
        self.tenures.update(new, self.by_name, now);
        if old.cluster_id == new.cluster_id && old.epoch != new.epoch {
            self.announce_successions(&old, sessions, now);
        }
        if old.epoch != new.epoch {
            sessions.iter_mut().for_each(|session| self.preempt(session));
        }
        for tenure in self.tenures.take_abandoned(new) {
            // A node that can speak for itself redirects.
            if tenure.node != me {
                let (announcement, ended) = (tenure.announcement(new, self.by_name), tenure.ended);
                self.push(sessions, &announcement, |session, library| {
                    library == Library::NodeRedis
                        && Some(session.created) <= ended
                        && announcement.has_only_plain_hosts()
                });
            }
        }
    }

    fn announce_successions(&mut self, old: &Topology, sessions: &mut Sessions, now: Moment) {
        let new = self.topology.clone();
        for (before, after) in old.shards.iter().filter_map(|it| Some((it, new.shard(it.id)?))) {
            let ends = old.node(before.primary.node).zip(new.node(after.primary.node));
            let Some((from, to)) = ends.filter(|_| before.epoch != after.epoch) else { continue };
            let (source, target) = (endpoint(from, self.by_name), endpoint(to, self.by_name));
            if source == target || after.slots.is_empty() {
                continue;
            }
            let is_abandoned = !tenure::redirects(&new, before.primary);
            if is_abandoned {
                self.failovers.retain(|&(shard, _)| shard != after.id);
                self.failovers.push((after.id, now));
            }
            let transfers = vec![Transfer { source, target, slots: after.slots.clone() }];
            let occasion = Occasion::EndOfEpoch(before.epoch);
            self.announce(
                Announcement::new(&new, occasion, transfers, is_abandoned),
                sessions,
                now,
            );
        }
    }

    /// To be called about ten times a second.
    pub fn tick(&mut self, sessions: &mut Sessions, now: Moment) {
        self.failovers.retain(|&(_, at)| now.since(at) < 2 * RECENT);
        if let Some(before) = self.before_moves.take_if(|_| now.since(self.changed_at) >= SETTLED)
            && let Some(moves) = Announcement::of_moves(&before, &self.topology, self.by_name)
        {
            self.announce(moves, sessions, now);
        }
        if let Some(latest @ Latest { reminder: None, .. }) = &mut self.latest
            && now.since(latest.at) >= REMINDER_AFTER
        {
            self.serial += 1;
            latest.reminder = Some(self.serial);
        }
    }

    fn announce(&mut self, announcement: Announcement, sessions: &mut Sessions, now: Moment) {
        self.push(sessions, &announcement, |_, library| library == Library::Unknown);
        self.serial += 1;
        self.latest = Some(Latest { announcement, serial: self.serial, at: now, reminder: None });
    }

    fn push(
        &self,
        sessions: &mut Sessions,
        announcement: &Announcement,
        is_for: impl Fn(&Session, Library) -> bool,
    ) {
        for session in sessions.iter_mut() {
            if self.may_push(session)
                && !session.reads_replicas
                && is_for(session, Library::of(session))
            {
                announcement.write(&mut session.reply);
                session.waker.wake_by_ref();
            }
        }
    }

    fn may_push(&self, session: &Session) -> bool {
        self.notifies
            && session.steered.takes_notifications
            && session.reply.is_resp3()
            && session.kind == Kind::Normal
    }

    /// node-redis throws if slots go to a node that it knows as a replica, which no primary can
    /// see. But it ignores a number that it has had before. So the replicas, which do see it, use up
    /// the numbers with which the present epochs will end.
    fn preempt(&self, session: &mut Session) {
        if !(session.reads_replicas && self.may_push(session)) {
            return;
        }
        if Library::of(session) == Library::NodeRedis || session.library_name.is_empty() {
            let done = std::mem::replace(&mut session.steered.preempted_epoch, self.topology.epoch);
            for shard in self.topology.shards.iter().filter(|shard| shard.epoch > done) {
                let occasion = Occasion::EndOfEpoch(shard.epoch);
                Announcement::new(&self.topology, occasion, vec![], false)
                    .write(&mut session.reply);
            }
            session.waker.wake_by_ref();
        }
    }

    /// Whether [`Steering::detour_for`] and [`Steering::attend`] may have something for a session.
    #[inline]
    pub fn concerns(&self, session: &Session) -> bool {
        session.steered.attended != self.serial
    }

    /// After a turn, whose replies begin at `start`. A library that reads only when it expects a
    /// reply gets just the latest announcement, with a reply, so none pile up on idle connections.
    pub fn attend(&self, session: &mut Session, start: usize, me: NodeId, now: Moment) {
        self.preempt(session);
        let library = Library::of(session);
        let is_patient = matches!(library, Library::RedisPy | Library::GoRedis);
        if is_patient && self.may_push(session) {
            // In the midst of its handshake or of a reload, a library has no use for one.
            if !session.routing.needs_lease {
                return;
            }
            self.catch_up(session, library, start, me);
        }
        if library != Library::IoRedis || self.detour_for(session, me, now).is_none() {
            session.steered.attended = self.serial;
        }
    }

    fn catch_up(&self, session: &mut Session, library: Library, start: usize, me: NodeId) {
        let is_recent = |latest: &&Latest| session.created.since(latest.at) < RECENT;
        let Some(latest) = self.latest.as_ref().filter(is_recent) else { return };
        // go-redis reloads from any node, which may not have heard yet, and would not look again.
        let reminder = latest.reminder.filter(|_| library == Library::GoRedis);
        let serial = reminder.unwrap_or(latest.serial);
        if std::mem::replace(&mut session.steered.told, serial) == serial {
            return;
        }
        let mut announcement = latest.announcement.clone();
        match library {
            Library::GoRedis => announcement.name_sender(&self.topology, me, self.by_name),
            _ => announcement.spare_live_sources(),
        }
        if reminder.is_some() {
            announcement.renumber();
        }
        announcement.insert(&mut session.reply, start);
    }

    /// The redirection with which to send a session's next lone command on a detour, if it is due
    /// one. It is true of the slot that it names, which is one of the shard that has failed over.
    pub fn detour_for(&self, session: &Session, me: NodeId, now: Moment) -> Option<Error> {
        let &(shard, at) = self.failovers.last()?;
        let is_due = now.since(at) < RECENT && session.steered.detoured_at < at;
        if !(is_due && self.takes_detours(session)) {
            return None;
        }
        let shard = self.topology.shard(shard).filter(|shard| shard.handover.is_none())?;
        let primary = self.topology.primary_of(shard.id).filter(|it| !it.down && it.id() != me)?;
        let slot = Slot::new(shard.slots.iter().max_by_key(|range| range.count())?.first)?;
        Some(format!("MOVED {slot} {}", endpoint(primary, self.by_name)).into())
    }

    fn takes_detours(&self, session: &Session) -> bool {
        self.redirects
            && self.topology.has(Feature::Detours)
            && Library::of(session) == Library::IoRedis
    }

    /// The far end of a detour sends the command back with `ASK`, by which its node will know it.
    #[cold]
    pub fn turn_back(&self, session: &Session, me: NodeId, refusal: Refusal) -> Refusal {
        let (Refusal::Routing(RoutingCode::Moved, error), Some(shard)) =
            (&refusal, self.topology.shard_of(me))
        else {
            return refusal;
        };
        // Another node may hear of the failover's end before this one does.
        let has_failed_over =
            shard.failover().is_some() || self.failovers.iter().any(|&(id, _)| id == shard.id);
        let place = error.text().trim_start_matches("MOVED ");
        let is_foreign = || {
            let slot = place.split(' ').next().and_then(|slot| slot.parse().ok());
            slot.is_some_and(|slot| !shard.owns(slot))
        };
        if has_failed_over
            && session.transaction.is_none()
            && self.takes_detours(session)
            && is_foreign()
        {
            return Refusal::Routing(RoutingCode::Ask, format!("ASK {place}").into());
        }
        refusal
    }
}
