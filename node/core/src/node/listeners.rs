//! Telling watchers, caches, subscribers and waiting sessions what has happened.

use std::mem;
use std::rc::Rc;
use std::time::Duration;

use slotwise_engine::db::{Event, EventClass};
use slotwise_engine::value::Type;
use slotwise_engine::{Db, Error, Wait};
use slotwise_wire::colocation::untagged;
use slotwise_wire::command::Spec;

use super::Node;
use super::request::{Context, Origin};
use crate::notifications;
use crate::platform::Task;
use crate::pubsub::Scope;
use crate::refusal::Refusal;
use crate::session::{Blocked, Closing, Session, SessionId, Suspension};
use crate::tracking::Tracked;

pub(super) const ROLE_CHANGED: Error = Error::fixed(
    "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)",
);

pub(super) const NO_AOF: Error =
    Error::fixed("ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.");

impl Node {
    /// `author` is the tracking session whose command made the changes.
    #[inline]
    pub(super) fn announce_events(&mut self, author: Option<SessionId>, origin: Origin) {
        if !self.db.events.get_mut().is_empty() {
            self.announce_each(author, origin);
        }
    }

    fn announce_each(&mut self, author: Option<SessionId>, origin: Origin) {
        let mut events = mem::take(&mut self.spare_events);
        self.db.events.get_mut().hand_over(&mut events);
        for event in events.iter() {
            if event.class.contains(EventClass::CHANGE) {
                self.waiters.key_changed(event.database, event.key);
                if !event.class.contains(EventClass::BOOKKEEPING) {
                    self.watchers.key_changed(&event);
                    self.tracking.invalidate(&mut self.sessions, event.key, author);
                }
            }
            if self.config.notify_keyspace_events.classes.intersects(event.class)
                && !event.name.is_empty()
                && !matches!(origin, Origin::Move)
                && !self.db.is_hidden(self.db.slot_in(event.database, event.key))
            {
                self.publish_notification(&event);
            }
        }
        self.spare_events = events;
    }

    fn publish_notification(&mut self, event: &Event) {
        if self.subscriptions.is_empty() {
            return;
        }
        let is_spread = self.cluster.is_some() && self.db.home(event.database).is_none();
        let Some(plain) = untagged(event.key).filter(|_| is_spread) else {
            return self.publish_as(event, event.key, |_| true);
        };
        // A router's client knows a colocated key by its plain name.
        let stored = Rc::<[u8]>::from(event.key);
        let knows_plain = move |session: &Session| {
            session.routed.as_ref().is_some_and(|it| *it.colocation.restore(&stored) != *stored)
        };
        self.publish_as(event, plain, knows_plain.clone());
        self.publish_as(event, event.key, move |session| !knows_plain(session));
    }

    fn publish_as(
        &mut self,
        event: &Event,
        key: &[u8],
        is_meant: impl Fn(&Session) -> bool + Clone + 'static,
    ) {
        let channels = self.config.notify_keyspace_events.channels;
        let scope = Scope::Node { is_primary: self.replication.is_primary() };
        for (channel, message) in notifications::messages(channels, event, key) {
            let sessions = &mut self.sessions;
            self.subscriptions.publish_to(sessions, scope, (&channel, &message), is_meant.clone());
        }
    }

    /// Runs `replace`, which flushes or swaps the databases that `affected` accepts.
    pub(super) fn replace_databases(
        &mut self,
        affected: impl Fn(usize) -> bool,
        replace: impl FnOnce(&mut Db),
    ) {
        self.watchers.disturb_existing(&mut self.db, &affected);
        replace(&mut self.db);
        self.watchers.disturb_existing(&mut self.db, &affected);
        self.waiters.databases_changed(&affected);
        self.tracking.invalidate_everything(&mut self.sessions);
        self.work.wake();
    }

    /// Makes a command that has found nothing wait for its keys.
    pub(super) fn block(
        &mut self,
        context: &Context,
        session: &mut Session,
        (spec, argv): (&'static Spec, &[&[u8]]),
        mut wait: Wait,
    ) {
        let words =
            wait.retry.take().unwrap_or_else(|| argv.iter().map(|word| word.to_vec()).collect());
        let is_tracked = context.tracked.is_some_and(|tracked| tracked.remembers);
        let (database, was_asking) = (session.database, session.asking);
        let blocked = Blocked {
            caller: session.caller(),
            spec,
            words,
            database,
            wait,
            was_asking,
            is_tracked,
        };
        if let Origin::Woken = context.origin {
            // It keeps its place and its timer.
            session.suspension = Some(Suspension::Blocked(blocked));
            return;
        }
        self.waiters.add(session.id, session.database, &blocked.wait);
        session.tell_router_of_wait(&blocked.words);
        let timer = self.timer_for(&blocked.wait, context.mode.now);
        session.suspend(Suspension::Blocked(blocked), timer);
    }

    fn timer_for(&self, wait: &Wait, now: i64) -> Option<Task> {
        let left = |time: i64| Duration::from_millis((time - now).max(0) as u64);
        wait.next_time().map(|time| self.platform.runtime.sleep(left(time)))
    }

    /// Ends a client's wait, unless its timer was only for another try.
    pub(super) fn answer_timer(&mut self, session: &mut Session) {
        if let Some(Suspension::Blocked(Blocked { wait, database, .. })) = &mut session.suspension
            && wait.take_next_try()
        {
            wait.keys.iter().for_each(|key| self.waiters.key_changed(*database, key));
            let timer = self.timer_for(wait, self.clock.unix_millis());
            return session.set_timer(timer);
        }
        self.time_out(session);
    }

    /// Runs again the commands that waited for keys which have changed. Those may change more.
    pub(super) fn serve_blocked(&mut self) {
        while let Some((key, mut place)) = self.waiters.next_ready() {
            loop {
                self.db.enter(self.mode(place.database));
                let found = self.db.peek(&key).map(|stored| stored.value_type());
                self.db.delete_found_expired();
                let Some(next) = self.waiters.after(&key, place, found.is_some()) else { break };
                place = next.0;
                let Some(mut session) = self.sessions.check_out(next.1) else { continue };
                self.wake(&mut session, &key, found);
                self.sessions.check_in(session);
            }
        }
    }

    fn wake(&mut self, session: &mut Session, key: &[u8], found: Option<Type>) {
        let mode = self.mode_for(session);
        let is_worth_it = |suspension: &mut Suspension| {
            let Suspension::Blocked(Blocked { wait, .. }) = suspension else { return false };
            session.closing == Closing::No && (wait.even_if_gone || found == Some(wait.wanted))
        };
        let Some(Suspension::Blocked(blocked)) = session.suspension.take_if(is_worth_it) else {
            return;
        };
        let reply_start = session.reply.bytes.len();
        session.asking = blocked.was_asking;
        let tracked = Tracked { id: session.id, remembers: blocked.is_tracked };
        let tracked = session.tracker.is_some().then_some(tracked);
        let ran = self.run(
            Context { tracked, ..Context::new(Origin::Woken, mode) },
            session,
            blocked.spec,
            &blocked.argv(),
        );
        session.asking = false;
        if let Err(Refusal::Hold(transfer)) = ran {
            self.waiters.postpone(session.database, key);
            session.suspension = Some(Suspension::Blocked(blocked));
            return transfer
                .into_iter()
                .for_each(|transfer| self.transfer_keys(session, *transfer));
        }
        if session.waits_silently {
            session.reply.bytes.truncate(reply_start);
        }
        self.end_unit();
        if let Some(Suspension::Blocked(Blocked { wait, .. })) = &mut session.suspension {
            // The timeout runs from the first try.
            wait.timeout = blocked.wait.timeout;
            if wait.next_time() != blocked.wait.next_time() {
                let timer = self.timer_for(wait, mode.now);
                session.set_timer(timer);
            }
        } else if session.suspension.is_none() {
            self.waiters.remove(session.id, &blocked.wait);
            session.offset = self.replication.offset();
            session.write_offset = session.offset;
            session.resume();
        }
    }

    /// Lets a client go on, without a reply. Returns what it had been waiting for.
    pub(super) fn end_suspension(&mut self, session: &mut Session) -> Option<Suspension> {
        let suspension = session.resume();
        if let Some(Suspension::Blocked(blocked)) = &suspension {
            self.waiters.remove(session.id, &blocked.wait);

            self.stats.command(blocked.spec.id).calls += 1;
            self.stats.commands_processed += 1;
        }
        suspension
    }

    /// Gives a suspended client the reply that says that its time is up.
    pub(super) fn time_out(&mut self, session: &mut Session) {
        match self.end_suspension(session) {
            _ if session.waits_silently => {}
            Some(Suspension::Blocked(_)) => session.reply.null_array(),
            Some(Suspension::Awaiting(awaited)) => {
                let is_on_disk = self.aof.has_on_disk(awaited.offset);
                self.replication.reply_to_wait(&mut session.reply, &awaited, is_on_disk);
            }
            Some(Suspension::Held | Suspension::Deferred | Suspension::Detour) | None => {}
        }
    }

    /// Ends a client's wait with an error.
    pub(super) fn interrupt(&mut self, session: &mut Session, error: &Error) {
        if let Some(Suspension::Blocked(blocked)) = self.end_suspension(session) {
            self.stats.command(blocked.spec.id).failed += 1;
        }
        self.stats.count_error(error.text());
        if !session.waits_silently {
            session.reply.error(error.text());
        }
    }

    /// Gives exactly one error to each blocked client for which `verdict` has one.
    pub(super) fn interrupt_blocked(&mut self, verdict: impl Fn(&Node, &Blocked) -> Option<Error>) {
        let interrupted = |session: &Session| match &session.suspension {
            Some(Suspension::Blocked(blocked)) => Some((session.id, verdict(self, blocked)?)),
            _ => None,
        };
        for (id, error) in self.sessions.iter().filter_map(interrupted).collect::<Vec<_>>() {
            if let Some(mut session) = self.sessions.check_out(id) {
                self.interrupt(&mut session, &error);
                self.sessions.check_in(session);
            }
        }
    }

    /// Answers those whose wait is over, as it is for all once the node is no primary.
    pub(super) fn answer_waits(&mut self) {
        for id in self.replication.take_waiting() {
            let Some(mut session) = self.sessions.check_out(id) else {
                self.replication.add_waiting(id);
                continue;
            };
            match &session.suspension {
                Some(Suspension::Awaiting(_)) if !self.replication.is_primary() => {
                    self.interrupt(&mut session, &ROLE_CHANGED);
                }
                Some(Suspension::Awaiting(awaited))
                    if awaited.on_disk == Some(true) && !self.config.appendonly =>
                {
                    self.interrupt(&mut session, &NO_AOF);
                }
                Some(Suspension::Awaiting(awaited))
                    if self
                        .replication
                        .satisfies(awaited, self.aof.has_on_disk(awaited.offset)) =>
                {
                    self.time_out(&mut session)
                }
                Some(Suspension::Awaiting(_)) => self.replication.add_waiting(id),
                _ => {}
            }
            self.sessions.check_in(session);
        }
    }
}
