//! Logging in, and the other commands about a client's own connection.
//!
//! The router knows no password. A node checks each login, and from then on the client's calls use
//! only links with the same credentials, so the nodes enforce its permissions.

use slotwise_wire::command::{self, CommandId, Flags, ResolveError, Spec};
use slotwise_wire::number::parse_i64;
use slotwise_wire::resp::{ErrorCode, Hello, Protocol};

use super::handling::is_served;
use super::{Outcome, Request, Watch};
use crate::call::{Call, LinkKind, Target, encode};
use crate::client::{AuthState, Kind, Session};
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

    fn adopt_login(&mut self, login: Login) {
        if login != self.client.pool.login {
            self.client.watch.iter_mut().for_each(Watch::spoil);
            self.client.reply.protocol =
                if login.is_resp3 { Protocol::Resp3 } else { Protocol::Resp2 };
            self.client.pool = self.router.nodes.pool(login);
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
        let login =
            Login { user: user.unwrap_or(b"default").into(), password: password.into(), is_resp3 };
        self.check_login(login, &encode(&words), |session, error| match error {
            Some(error) => session.client.reply.raw(error),
            None => succeed(session),
        })
    }

    /// In RESP2 a subscriber could not tell other replies from messages.
    pub(super) fn check_subscriber_command(&self, spec: &Spec) -> Result<(), String> {
        let is_harmless = matches!(spec.id, CommandId::Ping | CommandId::Quit | CommandId::Reset);
        let subscribes = spec.flags.contains(Flags::PUBSUB | Flags::NOSCRIPT);
        if self.client.reply.is_resp3() || is_harmless || subscribes {
            return Ok(());
        }
        let allowed = "only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed";
        Err(format!("ERR Can't execute '{}': {allowed} in this context", spec.name))
    }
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
    session.adopt_login(Login::default());
    let Session { client, router } = session;
    (client.transaction, client.subscriptions) = (None, None);
    (client.auth, client.reads_replicas) = (AuthState::Unknown, router.options.reads_replicas);
    client.name.clear();
    client.reply.simple("RESET");
    Ok(true)
}

/// SUBSCRIBE channel..., UNSUBSCRIBE [channel...], and the same for patterns and shard channels
pub fn change_subscriptions(session: &mut Session, Request { spec, argv, .. }: Request) -> Outcome {
    match spec.id {
        CommandId::Subscribe => session.subscribe(Kind::Channel, &argv[1..]),
        CommandId::Psubscribe => session.subscribe(Kind::Pattern, &argv[1..]),
        CommandId::Ssubscribe => session.subscribe(Kind::ShardChannel, &argv[1..]),
        CommandId::Unsubscribe => session.unsubscribe(Kind::Channel, &argv[1..]),
        CommandId::Punsubscribe => session.unsubscribe(Kind::Pattern, &argv[1..]),
        _ => session.unsubscribe(Kind::ShardChannel, &argv[1..]),
    }
    Ok(true)
}

/// READONLY, and READWRITE
pub fn read_mode(Session { client, .. }: &mut Session, request: Request) -> Outcome {
    client.reads_replicas = request.spec.id == CommandId::Readonly;
    client.reply.ok();
    Ok(true)
}

/// PING [message], ECHO message, SELECT index, ROLE and QUIT
pub fn small_talk(
    Session { client, .. }: &mut Session,
    Request { spec, argv, .. }: Request,
) -> Outcome {
    let reply = &mut client.reply;
    match (spec.id, &argv[1..]) {
        (CommandId::Ping, [] | [_]) if client.subscriptions.is_some() && !reply.is_resp3() => {
            reply.bulks([b"pong", argv.get(1).copied().unwrap_or_default()]);
        }
        (CommandId::Ping, []) => reply.raw(b"+PONG\r\n"),
        (CommandId::Ping | CommandId::Echo, [message]) => reply.bulk(message),
        (CommandId::Select, [index]) => match parse_i64(index) {
            Some(0) => reply.ok(),
            Some(_) => return Err("ERR SELECT is not allowed in cluster mode".into()),
            None => return Err("ERR value is not an integer or out of range".into()),
        },
        (CommandId::Role, _) => reply.raw(b"*3\r\n$6\r\nmaster\r\n:0\r\n*0\r\n"),
        (CommandId::Quit, _) => {
            reply.ok();
            client.is_leaving = true;
        }
        _ => return Err(ResolveError::WrongArity(spec).to_string()),
    }
    Ok(true)
}

/// COMMAND and its subcommands, and the HELP of any command
pub fn describe(
    Session { client, .. }: &mut Session,
    Request { spec, argv, .. }: Request,
) -> Outcome {
    match spec.short_name() {
        "help" => command::reply::help(spec, &mut client.reply, &is_served),
        _ => command::reply::answer(spec, argv, &mut client.reply, &is_served),
    }
    Ok(true)
}
