//! Steers clients to the new owner of a slot, so that they need not find it by timing out.
//!
//! Every node watches the topology, so the survivors can tell of a primary whose host is gone. The
//! [`Notifier`] pushes Redis's maintenance notifications, and the [`Redirector`] deals with the
//! libraries that ignore those. Each library gets only what it has been shown to bear.

mod announcement;
mod detour;
mod library;
mod notifier;
mod redirector;
mod tenure;
mod view;

use std::sync::Arc;
use std::time::Duration;

use slotwise_topology::{NodeId, Topology};
use slotwise_wire::slot::Slot;

pub use detour::{LONGEST_DETOUR, may_redirect, returned_request};
pub use redirector::Redirection;

use crate::config::{Config, EndpointType};
use crate::platform::Moment;
use crate::refusal::Refusal;
use crate::session::{Session, Sessions};
use announcement::{Announcement, Occasion, Transfer};
use notifier::Notifier;
use redirector::{Failover, Redirector};
use tenure::Tenures;
use view::View;

/// Moves are announced once the topology has stood still for this long, and not slot by slot.
const SETTLED: Duration = Duration::from_millis(200);

pub struct Steering {
    view: View,
    changed_at: Moment,
    /// The topology before the moves that have yet to be announced.
    before_moves: Option<Arc<Topology>>,
    tenures: Tenures,
    notifier: Notifier,
    redirector: Redirector,
    /// Rises whenever there is something new for sessions to be given as they send commands.
    serial: u64,
}

impl Steering {
    pub fn new() -> Steering {
        Steering {
            view: View::default(),
            changed_at: Moment::default(),
            before_moves: None,
            tenures: Tenures::default(),
            notifier: Notifier::default(),
            redirector: Redirector::default(),
            serial: 1,
        }
    }

    pub fn configure(&mut self, config: &Config) {
        self.view.by_name = config.cluster_preferred_endpoint_type == EndpointType::Hostname;
        // Both name nodes as the clients know them.
        let knows_names = config.cluster_preferred_endpoint_type != EndpointType::Unknown;
        self.notifier.is_on = config.cluster_client_notifications && knows_names;
        self.redirector.is_on = config.cluster_client_redirections && knows_names;
    }

    /// Takes a new topology, and tells of any primary that it has replaced or lost.
    pub fn adopt(&mut self, new: &Arc<Topology>, me: NodeId, sessions: &mut Sessions, now: Moment) {
        let old = std::mem::replace(&mut self.view.topology, new.clone());
        (self.view.me, self.changed_at) = (me, now);
        if old.cluster_id != new.cluster_id {
            (self.before_moves, self.tenures) = (None, Tenures::default());
        } else if self.before_moves.is_none() && Announcement::of_moves(&old, &self.view).is_some()
        {
            self.before_moves = Some(old.clone());
        }
        self.tenures.update(&self.view, now);
        if old.cluster_id == new.cluster_id && old.epoch != new.epoch {
            self.announce_successions(&old, sessions, now);
            sessions.iter_mut().for_each(|session| self.notifier.preempt(&self.view, session));
        }
        self.announce_abandonments(sessions, now);
    }

    fn announce_abandonments(&mut self, sessions: &mut Sessions, now: Moment) {
        for tenure in self.tenures.take_abandoned(&self.view.topology, now) {
            if tenure.node != self.view.me {
                self.notifier.announce_abandonment(&self.view, &tenure, sessions);
                self.redirector.note_abandonment(&self.view, &tenure, now);
                self.serial += 1;
            } else if tenure.ended == Some(now) {
                self.notifier.dismiss_the_told(&self.view, sessions);
            }
        }
    }

    fn announce_successions(&mut self, old: &Topology, sessions: &mut Sessions, now: Moment) {
        let (view, new) = (&self.view, &self.view.topology);
        for (before, after) in old.shards.iter().filter_map(|it| Some((it, new.shard(it.id)?))) {
            let ends = old.node(before.primary.node).zip(new.node(after.primary.node));
            let Some((from, to)) = ends.filter(|_| before.epoch != after.epoch) else { continue };
            let (source, target) = (view.endpoint(from), view.endpoint(to));
            if source == target || after.slots.is_empty() {
                continue;
            }
            let is_abandoned = !tenure::redirects(new, before.primary);
            if is_abandoned {
                self.redirector.note_failover(Failover {
                    shard: after.id,
                    ended_epoch: before.epoch,
                    new_epoch: after.epoch,
                    at: now,
                });
            }
            let transfers = vec![Transfer { source, target, slots: after.slots.clone() }];
            let occasion = Occasion::EndOfEpoch(before.epoch);
            let announcement = Announcement::new(new, occasion, transfers, is_abandoned);
            self.notifier.announce(announcement, sessions, now);
            self.serial += 1;
        }
    }

    /// To be called about ten times a second.
    pub fn tick(&mut self, sessions: &mut Sessions, now: Moment) {
        self.redirector.forget_the_past(now);
        self.announce_abandonments(sessions, now);
        if let Some(before) = self.before_moves.take_if(|_| now.since(self.changed_at) >= SETTLED)
            && let Some(moves) = Announcement::of_moves(&before, &self.view)
        {
            self.notifier.announce(moves, sessions, now);
            self.serial += 1;
        }
    }

    /// Whether a session may be due a redirection or a notification.
    #[inline]
    pub fn concerns(&self, session: &Session) -> bool {
        session.steered.attended != self.serial
    }

    /// After a turn, whose replies begin at `start`.
    #[cold]
    pub fn attend(&self, session: &mut Session, start: usize, now: Moment) {
        self.notifier.preempt(&self.view, session);
        if self.notifier.catch_up(&self.view, session, start) && !self.is_due(session, now) {
            session.steered.attended = self.serial;
        }
    }

    pub fn is_due(&self, session: &Session, now: Moment) -> bool {
        self.redirector.is_due(&self.view, session, now)
    }

    /// For a session that [is due](Steering::is_due) one, and a request that
    /// [may have](may_redirect) one.
    pub fn redirect(
        &mut self,
        session: &mut Session,
        (request, slot): (&[u8], Slot),
        now: Moment,
    ) -> Option<Redirection> {
        self.redirector.redirect(&self.view, session, (request, slot), now)
    }

    /// What becomes of a command that this node refuses.
    pub fn turn_back(&self, session: &mut Session, refusal: Refusal, now: Moment) -> Refusal {
        self.redirector.turn_back(&self.view, session, refusal, now)
    }
}
