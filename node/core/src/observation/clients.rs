//! The clients of a cluster node, each known by its library, name and host. That outlasts their
//! connections, and shows how soon each follows a failover.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use slotwise_engine::Outcome;
use slotwise_topology::control::{Attendance, ClientName, Roster, STRAGGLER_PATIENCE};

use crate::clock::Clock;
use crate::platform::Moment;
use crate::session::{Activity, Session};

const MOST_CLIENTS: usize = 128;
const LONGEST_NAME: usize = 64;
/// Of a client that has no connection left.
const FORGET_AFTER: Duration = Duration::from_secs(600);

pub struct Clients {
    clock: Clock,
    /// With when it last had a connection.
    known: BTreeMap<ClientName, (Rc<Activity>, Moment)>,
    /// Shared by those for whom there is no room.
    others: Rc<Activity>,
    leading_since: Moment,
    roster: Roster,
}

impl Clients {
    pub fn new(clock: Clock) -> Clients {
        let (known, others, leading_since, roster) = Default::default();
        Clients { clock, known, others, leading_since, roster }
    }

    #[inline]
    pub fn activity_of<'a>(&mut self, session: &'a mut Session) -> &'a Activity {
        let activity = session.activity.take().unwrap_or_else(|| self.enrol(session));
        session.activity.insert(activity)
    }

    #[cold]
    fn enrol(&mut self, session: &Session) -> Rc<Activity> {
        let short = |text: &str| text[..text.floor_char_boundary(LONGEST_NAME)].to_owned();
        let name = ClientName {
            library: short(session.library()),
            version: short(&session.library_version),
            name: short(&session.name),
            host: session
                .endpoints
                .map(|it| it.peer.ip().to_canonical().to_string())
                .unwrap_or_default(),
        };
        if self.known.len() >= MOST_CLIENTS && !self.known.contains_key(&name) {
            let now = self.clock.now();
            let gone = self.known.iter().filter(|(_, (it, _))| Rc::strong_count(it) == 1);
            let oldest = gone.min_by_key(|(_, (_, seen))| *seen);
            let oldest = oldest.filter(|(_, (_, seen))| now.since(*seen) > 2 * STRAGGLER_PATIENCE);
            match oldest.map(|(name, _)| name.clone()) {
                Some(oldest) => self.known.remove(&oldest),
                None => return self.others.clone(),
            };
        }
        let (activity, seen) = self.known.entry(name).or_default();
        *seen = self.clock.now();
        activity.clone()
    }

    pub fn begin_leading(&mut self, epoch: u64) {
        (self.leading_since, self.roster) =
            (self.clock.now(), Roster { epoch, ..Roster::default() });
        self.known.values().for_each(|(activity, _)| activity.restart());
        self.others.restart();
    }

    /// To be called a few times a second while this node serves. While it holds commands, the
    /// clients that were busy before stay on the roster.
    pub fn update_roster(&mut self) {
        let now = self.clock.now();
        self.known.retain(|_, (activity, seen)| {
            if Rc::strong_count(activity) > 1 {
                *seen = now;
            }
            now.since(*seen) < FORGET_AFTER
        });
        let is_new_primary = now.since(self.leading_since) < 2 * STRAGGLER_PATIENCE;
        let present = self.known.iter().filter_map(|(name, (activity, _))| {
            let after_ms = activity.commands()?.first.since(self.leading_since).as_millis() as u64;
            let is_steady = activity.is_steady(now);
            (is_steady || is_new_primary).then(|| Attendance {
                client: name.clone(),
                is_steady,
                after_ms,
            })
        });
        self.roster.clients = present.collect();
        self.roster.is_partial = self.others.commands().is_some();
    }

    pub fn roster(&self) -> &Roster {
        &self.roster
    }

    /// CLIENT ACTIVITY
    pub fn show(&self, session: &mut Session) -> Outcome {
        let reply = &mut session.reply;
        reply.array(self.known.len());
        for (ClientName { library, version, name, host }, (activity, _)) in &self.known {
            reply.map(9);
            for (field, text) in
                [("lib-name", library), ("lib-ver", version), ("name", name), ("host", host)]
            {
                reply.bulk(field);
                reply.bulk(text);
            }
            let (commands, writes) = (activity.commands(), activity.writes());
            for (field, moment) in [
                ("first-command", commands.map(|it| it.first)),
                ("last-command", commands.map(|it| it.last)),
                ("first-write", writes.map(|it| it.first)),
                ("last-write", writes.map(|it| it.last)),
            ] {
                reply.bulk(field);
                match moment {
                    Some(at) => reply.integer(
                        self.clock.unix_micros() - self.clock.since(at).as_micros() as i64,
                    ),
                    None => reply.null(),
                }
            }
            let errors = activity.errors();
            reply.bulk("errors");
            reply.map(errors.len());
            for (code, count) in errors {
                reply.bulk(code);
                reply.integer(count as i64);
            }
        }
        Ok(())
    }
}
