//! Users, and what each may do.

mod commands;
pub mod file;
mod log;
mod selector;
#[cfg(test)]
mod tests;
mod user;

use std::collections::BTreeMap;
use std::rc::Rc;

use slotwise_engine::{Error, Outcome};
use slotwise_transport::security::{self, INTERNAL_USER};
use slotwise_wire::command::Spec;

pub use commands::handler;
pub use log::{Context, Reason};
pub use user::{DEFAULT, User};

use crate::client::{Client, Closing};
use crate::config::Config;
use crate::node::Node;
use crate::pubsub::Topic;

pub type Word = Vec<u8>;
/// Users to set, or with `None` to delete.
pub type Edits = BTreeMap<Word, Option<User>>;
type Problem = &'static str;

const SYNTAX: Problem = "Syntax error";

/// What stood in a command's way, with its position among the words. Later kinds came closer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Denial {
    Command,
    Key(usize),
    /// A pattern of `SORT`.
    Lookup(usize),
    Channel(usize),
}

impl Denial {
    fn reason(self) -> Reason {
        match self {
            Denial::Command => Reason::Command,
            Denial::Key(_) | Denial::Lookup(_) => Reason::Key,
            Denial::Channel(_) => Reason::Channel,
        }
    }

    fn object<'a>(self, spec: &Spec, argv: &[&'a [u8]]) -> &'a [u8] {
        match self {
            Denial::Command => spec.name.as_bytes(),
            Denial::Key(at) | Denial::Channel(at) => argv[at],
            Denial::Lookup(at) => argv[at + 1],
        }
    }

    fn explain(self, user: &User, spec: &Spec, argv: &[&[u8]]) -> String {
        let [user, object] = [&user.name, self.object(spec, argv)].map(String::from_utf8_lossy);
        let verb = if self == Denial::Command { "run" } else { "access" };
        format!("User {user} has no permissions to {verb} the '{object}' {}", self.reason().name())
    }

    fn error(self, user: &User, spec: &Spec, argv: &[&[u8]], context: Context) -> Error {
        let text = match self {
            Denial::Command => self.explain(user, spec, argv),
            Denial::Lookup(at) => {
                let option = String::from_utf8_lossy(argv[at]).to_uppercase();
                return format!(
                    "ERR {option} option of SORT denied due to insufficient ACL permissions."
                )
                .into();
            }
            _ => format!("No permissions to access a {}", self.reason().name()),
        };
        let changed = "NOPERM ACLs rules changed between the moment the transaction was accumulated \
            and the EXEC call. This command is no longer allowed for the following reason: no permission to";
        match (context, self) {
            (Context::Script, _) => format!("ERR ACL failure in script: {text}"),
            (Context::Exec, Denial::Command) => {
                format!("{changed} execute the command or subcommand")
            }
            (Context::Exec, Denial::Key(_)) => format!("{changed} touch the specified keys"),
            (Context::Exec, _) => format!("{changed} access one of the channels used as arguments"),
            _ => format!("NOPERM {text}"),
        }
        .into()
    }
}

pub struct Acl {
    /// Always has [`DEFAULT`].
    users: BTreeMap<Word, Rc<User>>,
    log: log::Log,
}

impl Acl {
    pub fn new(config: &Config) -> anyhow::Result<Acl> {
        let users = file::configured(config)?;
        let users = users.into_iter().map(|user| (user.name.clone(), Rc::new(user))).collect();
        Ok(Acl { users, log: log::Log::default() })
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
    pub fn sign_out(&self, client: &mut Client) {
        client.authenticated = self.default_user().is_open();
        client.user = self.users.get(DEFAULT).cloned();
    }
}

impl Client {
    pub fn user_name(&self) -> &[u8] {
        self.user.as_ref().map_or(b"(superuser)", |user| &user.name)
    }
}

impl Node {
    #[inline]
    pub fn must_authenticate(&self, client: &Client) -> bool {
        !client.authenticated && !self.acl.default_user().is_open()
    }

    pub fn authenticate(&mut self, client: &mut Client, name: &[u8], password: &[u8]) -> Outcome {
        let secret =
            security::current().secret.clone().filter(|_| name == INTERNAL_USER.as_bytes());
        client.user = match self.acl.users.get(name) {
            Some(user) if user.accepts(password) => Some(user.clone()),
            _ if secret.is_some_and(|secret| secret.matches(password)) => None,
            _ => {
                let context = if client.in_exec { Context::Exec } else { Context::TopLevel };
                self.log_denial(client, name, Reason::Auth, context, b"AUTH");
                return Err("WRONGPASS invalid username-password pair or user is disabled.".into());
            }
        };
        client.authenticated = true;
        Ok(())
    }

    #[inline]
    pub fn authorize(
        &mut self,
        client: &Client,
        spec: &Spec,
        argv: &[&[u8]],
        context: Context,
    ) -> Outcome {
        match &client.user {
            Some(user) if !user.is_unrestricted => user.check(spec, argv).map_err(|denial| {
                self.log_denial(
                    client,
                    &user.name,
                    denial.reason(),
                    context,
                    denial.object(spec, argv),
                );
                denial.error(user, spec, argv, context)
            }),
            _ => Ok(()),
        }
    }

    /// Connections keep their user's name and get its new rights. Those that have lost their user,
    /// or a channel that they listen to, are closed.
    pub fn edit_users(&mut self, edits: Edits) {
        let mut changed = BTreeMap::new();
        for (name, user) in edits {
            let user = user.map(Rc::new);
            match &user {
                Some(user) => self.acl.users.insert(name.clone(), user.clone()),
                None if name == DEFAULT => continue,
                None => self.acl.users.remove(&name),
            };
            changed.insert(name, user);
        }
        let changed = Rc::new(changed);
        self.clients.deliver_to_all(move |client| {
            let Some(user) = client.user.as_ref().and_then(|old| changed.get(&old.name)) else {
                return;
            };
            match user {
                Some(user) if may_go_on_listening(user, client) => client.user = Some(user.clone()),
                _ if client.subscribed.is_empty() && client.suspension.is_none() => {
                    client.close(Closing::AfterReply)
                }
                _ => client.close(Closing::Now),
            }
        });
    }
}

fn may_go_on_listening(user: &User, client: &Client) -> bool {
    client.subscribed.iter().all(|(topic, name)| {
        user.selectors.iter().any(|selector| selector.allows_channel(name, topic == Topic::Pattern))
    })
}
