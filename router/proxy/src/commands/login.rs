//! The commands that change which links a client uses: its user, protocol, database and `NO-TOUCH`.
//!
//! The router has no users. A node checks each login, and from then on the client's calls use
//! only links with the same credentials, so the nodes enforce its permissions.

use slotwise_wire::command::CommandId;
use slotwise_wire::number::parse_i64;
use slotwise_wire::resp::{ErrorCode, Hello, Protocol};

use super::{Outcome, Request, Watch, clients};
use crate::call::{Call, LinkKind, Target, encode};
use crate::client::{AuthState, ReplyMode, Session};
use crate::frames::is_error;
use crate::nodes::Login;

const PROTECTED: &str = "DENIED This router is in protected mode: the cluster has no password, so \
    it serves only its own machine. Give the nodes --requirepass, or start the router with \
    --protected-mode no on a network that you trust.";

impl Session<'_> {
    /// Nodes see the router's address, so their protected mode cannot tell who is near.
    fn needs_password(&self) -> bool {
        self.router.options.protected_mode && !self.client.peer.ip().to_canonical().is_loopback()
    }

    /// The outcome of a command from a client that has not logged in.
    pub(super) fn require_admission(&mut self, refusal: &str) -> Outcome {
        if self.client.auth == AuthState::Unauthenticated {
            return Err(refusal.into());
        }
        self.admit_anonymously();
        Ok(false)
    }

    /// Finds out whether a client needs to log in. Each one asks, as passwords come and go.
    pub fn admit_anonymously(&mut self) {
        let login = Login { is_resp3: self.client.reply.is_resp3(), ..Login::default() };
        let proof = encode(&[b"AUTH", &login.user[..], &login.password]);
        self.check_login(login, &proof, |session, error| match error {
            Some(error) if ErrorCode::of_reply(error) == Some(ErrorCode::WrongPass) => {
                session.client.auth = AuthState::Unauthenticated
            }
            None if !session.needs_password() => {}
            _ => {
                match error {
                    Some(error) => session.client.reply.raw(error),
                    None => session.client.reply.error(PROTECTED),
                }
                session.client.is_leaving = true;
            }
        });
    }

    /// Sends `proof` on a link with `login`, which becomes the client's unless `then` gets an error.
    fn check_login(
        &mut self,
        login: Login,
        proof: &[u8],
        then: impl FnOnce(&mut Session, Option<&[u8]>) + 'static,
    ) -> bool {
        if !self.is_alone() {
            return false;
        }
        self.client.candidate = Some(self.router.nodes.pool(login));
        let call = Call::new(Target::Any, CommandId::Auth.spec(), proof).on(LinkKind::Brief);
        self.gather([call], |session, replies| {
            let error = Some(&replies[0][..]).filter(|reply| is_error(reply));
            if let Some(pool) = session.client.candidate.take().filter(|_| error.is_none()) {
                session.adopt_login(pool.login.clone());
                session.client.auth = AuthState::Authenticated;
            }
            then(session, error);
        })
    }

    /// No call may be under way.
    pub(super) fn adopt_login(&mut self, login: Login) {
        let client = &mut *self.client;
        client.database = login.database;
        if login == client.pool.login {
            return;
        }
        if login.bare() != client.pool.login.bare() {
            client.watch.iter_mut().for_each(Watch::spoil);
        }
        client.reply.protocol = if login.is_resp3 { Protocol::Resp3 } else { Protocol::Resp2 };
        client.pool = self.router.nodes.pool(login);
        if let Some(tracking) = &client.tracking {
            let (tracker, recipient) = (tracking.tracker.clone(), tracking.recipient);
            self.track(tracker, recipient);
        }
    }

    /// Checks credentials, and has `succeed` write the reply if they are good.
    fn log_in(
        &mut self,
        user: Option<&[u8]>,
        password: &[u8],
        is_resp3: bool,
        succeed: impl FnOnce(&mut Session) + 'static,
    ) -> bool {
        // Without a user name, AUTH fails where the default user has no password.
        let user = user.filter(|&user| user != b"default" || !self.needs_password());
        let words: Vec<&[u8]> = [&b"AUTH"[..]].into_iter().chain(user).chain([password]).collect();
        let login = Login { is_resp3, ..self.client.pool.login.clone() };
        let login = login.with_credentials(user.unwrap_or(b"default"), password);
        self.check_login(login, &encode(&words), |session, error| match error {
            Some(error) => session.client.reply.raw(error),
            None => succeed(session),
        })
    }

    /// Takes on a setting if a node lets the client send `request`, which makes it.
    fn change_setting(&mut self, login: Login, request: Request) -> bool {
        if login == self.client.pool.login {
            self.client.reply.ok();
            return true;
        }
        self.check_login(login, request.bytes, |session, error| {
            session.client.reply.raw(error.unwrap_or(b"+OK\r\n"))
        })
    }

    /// The database that the argument of `SELECT` names.
    pub(super) fn database_named(&self, index: &[u8]) -> Result<usize, &'static str> {
        let number = parse_i64(index).filter(|&number| i32::try_from(number).is_ok());
        let number = number.ok_or("ERR value is not an integer or out of range")?;
        match self.router.nodes.map.databases.count() {
            count if (0..count as i64).contains(&number) => Ok(number as usize),
            1 => Err("ERR SELECT is not allowed in cluster mode until every node and coordinator \
                has been upgraded"),
            _ => Err("ERR DB index is out of range"),
        }
    }
}

/// SELECT index
pub fn select(session: &mut Session, request: Request) -> Outcome {
    let database = session.database_named(request.argv[1])?;
    Ok(session.change_setting(Login { database, ..session.client.pool.login.clone() }, request))
}

/// CLIENT NO-TOUCH ON | OFF
pub fn no_touch(session: &mut Session, request: Request) -> Outcome {
    let no_touch = clients::on_or_off(request.argv[2])?;
    Ok(session.change_setting(Login { no_touch, ..session.client.pool.login.clone() }, request))
}

/// AUTH [username] password
pub fn auth(session: &mut Session, request: Request) -> Outcome {
    let (user, password) = match *request.argv {
        [_, password] => (None, password),
        [_, user, password] => (Some(user), password),
        _ => return Err("ERR syntax error".into()),
    };
    Ok(session.log_in(user, password, session.client.reply.is_resp3(), |session| {
        session.client.reply.ok()
    }))
}

/// HELLO [version [AUTH username password] [SETNAME name]]
pub fn hello(session: &mut Session, request: Request) -> Outcome {
    let Hello { protocol, credentials, name } = Hello::parse(&request.argv[1..])?;
    let is_resp3 = protocol.unwrap_or(session.client.reply.protocol) == Protocol::Resp3;
    let greet = |Session { client, .. }: &mut Session| {
        client.name = name.unwrap_or_else(|| client.name.clone());
        client.sender = None;
        Hello::answer(&mut client.reply, client.id, "standalone", Some("master"));
    };
    if let Some((user, password)) = credentials {
        return Ok(session.log_in(Some(user), password, is_resp3, greet));
    }
    if session.client.auth != AuthState::Authenticated {
        return session.require_admission(Hello::NEEDS_CREDENTIALS);
    }
    session.adopt_login(Login { is_resp3, ..session.client.pool.login.clone() });
    greet(session);
    Ok(true)
}

/// RESET
pub fn reset(session: &mut Session, _: Request) -> Outcome {
    session.unwatch();
    session.stop_tracking();
    session.adopt_login(Login::default());
    let Session { client, router } = session;
    (client.transaction, client.subscriptions) = (None, None);
    (client.auth, client.reads_replicas) = (AuthState::Unknown, router.options.reads_replicas);
    (client.reply_mode, client.no_evict) = (ReplyMode::On, false);
    client.name.clear();
    client.sender = None;
    client.reply.simple("RESET");
    Ok(true)
}
