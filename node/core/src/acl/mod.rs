//! The node's users: signing in, and checking commands.

mod commands;
mod log;

use std::collections::BTreeMap;
use std::rc::Rc;

use constant_time_eq::constant_time_eq;
use slotwise_engine::Outcome;
use slotwise_wire::command::{CommandId, Spec};
use slotwise_wire::number::parse_i64;

use crate::clock::Clock;
use crate::config::Config;
use crate::session::{Closing, Session, Sessions, Topic, Transaction};
use crate::user::{DEFAULT, Place, Reason, User, Word};
use log::Log;

/// Users to set, or with `None` to delete.
pub type Edits = BTreeMap<Word, Option<User>>;

/// With these the processes of a cluster sign in to each other, and may then do anything.
#[derive(Clone)]
pub struct ClusterSecret {
    /// A name that no ACL user can have.
    pub user: &'static str,
    pub password: String,
    /// Also accepted, while the secret is being rotated.
    pub second: Option<String>,
}

pub struct Acl {
    /// Always has [`DEFAULT`].
    users: BTreeMap<Word, Rc<User>>,
    secret: Option<ClusterSecret>,
    log: Log,
}

impl Acl {
    pub fn new(users: Vec<User>, secret: Option<ClusterSecret>, clock: Clock) -> Acl {
        let users = users.into_iter().map(|user| (user.name.clone(), Rc::new(user))).collect();
        Acl { users, secret, log: Log::new(clock) }
    }

    pub fn configure(&mut self, config: &Config) {
        self.log.set_capacity(config.acllog_max_len);
    }

    pub fn user(&self, name: &[u8]) -> Option<&User> {
        self.users.get(name).map(Rc::as_ref)
    }

    pub fn users(&self) -> impl ExactSizeIterator<Item = &User> {
        self.users.values().map(Rc::as_ref)
    }

    pub fn default_user(&self) -> &User {
        &self.users[DEFAULT]
    }

    /// Makes a client the default user, who may have yet to give a password.
    pub fn sign_out(&self, session: &mut Session) {
        session.authenticated = self.default_user().is_open();
        session.user = self.users.get(DEFAULT).cloned();
    }

    /// Gives a running session the rights that its user has now.
    pub fn refresh_rights(&self, session: &mut Session) {
        if let Some(user) = session.user.as_ref().and_then(|old| self.users.get(&old.name)) {
            session.user = Some(user.clone());
        }
    }

    pub fn secret(&self) -> Option<&ClusterSecret> {
        self.secret.as_ref()
    }

    pub fn set_secret(&mut self, secret: ClusterSecret) {
        self.secret = Some(secret);
    }

    /// With no password, as the first of these that is a user who is switched on.
    pub fn sign_in_as_any(&self, session: &mut Session, names: &[Word]) {
        let mut users = names.iter().filter_map(|name| self.users.get(name));
        if let Some(user) = users.find(|user| user.is_enabled) {
            (session.user, session.authenticated) = (Some(user.clone()), true);
        }
    }

    #[inline]
    pub fn must_authenticate(&self, session: &Session) -> bool {
        !session.authenticated && !self.default_user().is_open()
    }

    pub fn authenticate(&mut self, session: &mut Session, name: &[u8], password: &[u8]) -> Outcome {
        let is_secret = |secret: &ClusterSecret| {
            let mut accepted = [&secret.password].into_iter().chain(&secret.second);
            name == secret.user.as_bytes()
                && accepted.any(|it| constant_time_eq(it.as_bytes(), password))
        };
        session.user = match self.users.get(name) {
            Some(user) if user.accepts(password) => Some(user.clone()),
            _ if self.secret.as_ref().is_some_and(is_secret) => None,
            _ => {
                let place = if session.in_exec { Place::Exec } else { Place::TopLevel };
                self.log.add(session, name, Reason::Auth, place, b"AUTH");
                return Err("WRONGPASS invalid username-password pair or user is disabled.".into());
            }
        };
        session.authenticated = true;
        Ok(())
    }

    #[inline]
    pub fn authorize(
        &mut self,
        session: &Session,
        spec: &Spec,
        argv: &[&[u8]],
        place: Place,
    ) -> Outcome {
        match &session.user {
            Some(user) if !user.is_unrestricted => self.check(session, user, (spec, argv), place),
            _ => Ok(()),
        }
    }

    #[inline(never)]
    fn check(
        &mut self,
        session: &Session,
        user: &User,
        (spec, argv): (&Spec, &[&[u8]]),
        place: Place,
    ) -> Outcome {
        user.check(database_to_check(session, spec, argv, place), spec, argv).map_err(|denial| {
            self.log.add(session, &user.name, denial.reason(), place, denial.object(spec, argv));
            denial.error(&user.name, spec, argv, place)
        })
    }

    /// The secret allows everything, so it must not lift anybody's rights.
    pub fn require_right_to_secret(&mut self, session: &Session, act: &str) -> Outcome {
        if session.user.as_ref().is_some_and(|user| !user.is_unrestricted) {
            self.log.count(Reason::Command);
            return Err(format!(
                "NOPERM Only a user with every command, key and channel may {act}"
            )
            .into());
        }
        Ok(())
    }

    /// Connections keep their user's name and get its new rights. Those that have lost their user,
    /// or a channel that they listen to, are closed.
    pub fn edit(&mut self, sessions: &mut Sessions, edits: Edits) {
        let mut changed = BTreeMap::new();
        for (name, user) in edits {
            let user = user.map(Rc::new);
            match &user {
                Some(user) => self.users.insert(name.clone(), user.clone()),
                None if name == DEFAULT => continue,
                None => self.users.remove(&name),
            };
            changed.insert(name, user);
        }
        let changed = Rc::new(changed);
        sessions.deliver_to_all(move |session| {
            let Some(user) = session.user.as_ref().and_then(|old| changed.get(&old.name)) else {
                return;
            };
            match user {
                Some(user) if may_go_on_listening(user, session) => {
                    session.user = Some(user.clone())
                }
                _ if session.subscribed.is_empty() && session.suspension.is_none() => {
                    session.close(Closing::AfterReply)
                }
                _ => session.close(Closing::Now),
            }
        });
    }

    /// By [`Reason`].
    pub fn denials(&self) -> [u64; 5] {
        self.log.counts()
    }

    pub fn reset_denials(&mut self) {
        self.log.reset_counts();
    }
}

/// The database in which a command will run, unless that is not to be checked.
fn database_to_check(
    session: &Session,
    spec: &Spec,
    argv: &[&[u8]],
    place: Place,
) -> Option<usize> {
    // A router ends a transaction by going back to its link's database, which must not fail.
    // Selecting gives no right, since each command is checked.
    let is_way_back = session.routed.is_some()
        && spec.id == CommandId::Select
        && match place {
            Place::Queueing => parse_i64(argv[1]) == Some(session.database as i64),
            place => place == Place::Exec,
        };
    let queued = session.transaction.as_ref().and_then(Transaction::selected);
    (!is_way_back).then_some(queued.unwrap_or(session.database))
}

fn may_go_on_listening(user: &User, session: &Session) -> bool {
    session.subscribed.iter().all(|(topic, name)| {
        user.selectors.iter().any(|selector| selector.allows_channel(name, topic == Topic::Pattern))
    })
}
