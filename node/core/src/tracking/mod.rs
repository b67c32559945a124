//! `CLIENT TRACKING`: telling clients when keys that they may have cached change.

mod commands;

use std::collections::BTreeMap;

use slotwise_wire::command::Spec;
use slotwise_wire::resp::routed::Notice;
use slotwise_wire::tracking::{Mode, Tracker, write_broken_redirection, write_invalidation};
use smallvec::SmallVec;

pub use commands::{caching, tracking_info};

use crate::session::{Session, SessionId, Sessions};

#[derive(Default)]
pub struct Tracking {
    trackers: BTreeMap<SessionId, Tracker>,
    /// Who has read each key since it last changed. It is a tree so that growing never stalls.
    readers: BTreeMap<Vec<u8>, SmallVec<[SessionId; 2]>>,
    broadcasts: Vec<(Vec<u8>, SessionId)>,
}

/// The tracking session whose command is running.
#[derive(Clone, Copy)]
pub struct Tracked {
    pub id: SessionId,
    /// Whether the keys that it reads now are to be remembered.
    pub remembers: bool,
}

impl Tracked {
    /// Starts a top-level command.
    #[inline]
    pub fn begin(session: &mut Session, spec: &Spec) -> Option<Tracked> {
        let tracker = session.tracker.as_mut()?;
        let remembers = match tracker.mode {
            Mode::Default => true,
            Mode::OptIn => tracker.exception,
            Mode::OptOut => !tracker.exception,
            Mode::Broadcast => false,
        };
        tracker.exception &= Tracker::exception_outlasts(spec);
        Some(Tracked { id: session.id, remembers })
    }
}

impl Tracking {
    pub fn is_empty(&self) -> bool {
        self.trackers.is_empty()
    }

    pub fn client_count(&self) -> usize {
        self.trackers.len()
    }

    pub fn key_count(&self) -> usize {
        self.readers.len()
    }

    pub fn prefix_count(&self) -> usize {
        self.broadcasts.len()
    }

    /// Remembers that `id` has read the keys of a command. At most `limit` keys are kept.
    pub fn remember(
        &mut self,
        sessions: &mut Sessions,
        id: SessionId,
        spec: &Spec,
        argv: &[&[u8]],
        limit: usize,
    ) {
        // A read-only script's keys count when its commands read them.
        if !spec.has_keys() || spec.runs_script() {
            return;
        }
        for position in spec.key_positions(argv) {
            let readers = self.readers.entry(argv[position].to_vec()).or_default();
            if !readers.contains(&id) {
                // A key that never changes would otherwise remember every client that has gone.
                let trackers = &self.trackers;
                if readers.len() > 2 * trackers.len() {
                    readers.retain(|reader| trackers.contains_key(&*reader));
                }
                readers.push(id);
            }
        }

        while limit > 0 && self.readers.len() > limit {
            let Some((key, readers)) = self.readers.pop_first() else { break };
            readers.into_iter().for_each(|id| self.send_invalidation(sessions, id, Some(&key)));
        }
    }

    pub fn invalidate(&mut self, sessions: &mut Sessions, key: &[u8], author: Option<SessionId>) {
        if self.is_empty() {
            return;
        }
        let mut interested = self.readers.remove(key).unwrap_or_default();
        let broadcasts = self.broadcasts.iter();
        interested
            .extend(broadcasts.filter(|(prefix, _)| key.starts_with(prefix)).map(|(_, id)| *id));
        for id in interested {
            let own_change = author == Some(id);
            if !(own_change && self.trackers.get(&id).is_some_and(|tracker| tracker.no_loop)) {
                self.send_invalidation(sessions, id, Some(key));
            }
        }
    }

    /// For the keys whose changes this node will no longer see.
    pub fn invalidate_where(&mut self, sessions: &mut Sessions, is_away: impl Fn(&[u8]) -> bool) {
        let away: Vec<_> = self.readers.extract_if(.., |key, _| is_away(key)).collect();
        for (key, readers) in away {
            readers.into_iter().for_each(|id| self.send_invalidation(sessions, id, Some(&key)));
        }
    }

    pub fn invalidate_everything(&mut self, sessions: &mut Sessions) {
        self.readers.clear();
        for id in self.trackers.keys().copied() {
            self.send_invalidation(sessions, id, None);
        }
    }

    fn send_invalidation(&self, sessions: &mut Sessions, id: SessionId, key: Option<&[u8]>) {
        let Some(Tracker { redirect, .. }) = self.trackers.get(&id) else { return };
        let redirect = redirect.map(SessionId);
        if let Some(gone) = redirect.filter(|&target| !sessions.contains(target)) {
            return sessions.deliver(id, move |it| write_broken_redirection(&mut it.reply, gone.0));
        }
        let (key, is_redirected) = (key.map(<[u8]>::to_vec), redirect.is_some());
        sessions.deliver(redirect.unwrap_or(id), move |session| {
            if session.takes_notices() {
                return Notice::Invalidation(key.as_deref()).write(&mut session.reply);
            }
            let takes_messages = is_redirected && !session.subscribed.is_empty();
            write_invalidation(&mut session.reply, takes_messages, key.as_deref());
        });
    }

    pub fn stop(&mut self, session: &mut Session) {
        if session.tracker.take().is_some() {
            self.trackers.remove(&session.id);
            self.broadcasts.retain(|(_, id)| *id != session.id);
            if self.is_empty() {
                self.readers.clear();
            }
        }
    }
}
