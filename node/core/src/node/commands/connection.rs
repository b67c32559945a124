//! AUTH, HELLO, PING, RESET and the other commands about one connection.

use slotwise_engine::{Args, Error, Outcome};
use slotwise_wire::command::CommandId;
use slotwise_wire::resp::routed::NODE_FIELD;
use slotwise_wire::resp::{Hello, Protocol};

use crate::cluster::{greet_router, note_sender};
use crate::node::request::{NodeHandler, Origin, Request};
use crate::session::{Closing, Kind, ReplyMode};
use crate::user::DEFAULT;

pub fn handler(id: CommandId) -> Option<NodeHandler> {
    Some(match id {
        CommandId::Auth => auth,
        CommandId::Echo => echo,
        CommandId::Hello => hello,
        CommandId::Lolwut => lolwut,
        CommandId::Ping => ping,
        CommandId::Quit => quit,
        CommandId::Reset => reset,
        CommandId::Time => time,
        _ => return None,
    })
}

/// PING [message]
fn ping(Request { session, args, spec, .. }: &mut Request) -> Outcome {
    let message = args.optional();
    args.finish().map_err(|_| Error::arity(spec.name))?;
    match message {
        _ if !session.subscribed.is_empty() && !session.reply.is_resp3() => {
            session.reply.bulks([b"pong", message.unwrap_or_default()]);
        }
        Some(message) => session.reply.bulk(message),
        None => session.reply.raw(b"+PONG\r\n"),
    }
    Ok(())
}

/// ECHO message
fn echo(Request { session, args, .. }: &mut Request) -> Outcome {
    session.reply.bulk(args.bytes()?);
    Ok(())
}

/// TIME
fn time(Request { node, session, context, .. }: &mut Request) -> Outcome {
    let micros = match context.origin {
        // A script that waits for a time must be able to end.
        Origin::Script(run) if !node.scripting.is_busy() => run.time,
        _ => node.clock.unix_micros(),
    };
    session.reply.bulks([micros / 1_000_000, micros % 1_000_000].map(|part| part.to_string()));
    Ok(())
}

/// LOLWUT
fn lolwut(Request { session, .. }: &mut Request) -> Outcome {
    let versions = format!(
        "Slotwise {}, Redis ver. {}\n",
        env!("CARGO_PKG_VERSION"),
        slotwise_engine::REDIS_VERSION
    );
    session.reply.verbatim(b"txt", versions);
    Ok(())
}

/// QUIT
fn quit(Request { session, .. }: &mut Request) -> Outcome {
    session.reply.ok();
    session.close(Closing::AfterReply);
    Ok(())
}

/// RESET
fn reset(Request { node, session, .. }: &mut Request) -> Outcome {
    if session.kind != Kind::Normal {
        return Err("ERR can only reset normal client connections".into());
    }
    node.reset_session(session);
    (session.database, session.reply.protocol, session.reply_mode) =
        (0, Protocol::Resp2, ReplyMode::On);
    (session.reads_replicas, session.no_touch, session.no_evict) = (false, false, false);
    session.wants_redirection = false;
    node.acl.sign_out(session);
    session.name.clear();
    (session.routed, session.sender) = (None, None);
    session.steered.takes_notifications = false;
    session.reintroduce();
    session.reply.simple("RESET");
    Ok(())
}

/// AUTH [username] password
fn auth(Request { node, session, args, .. }: &mut Request) -> Outcome {
    match args.rest() {
        [_] if node.acl.default_user().needs_no_password() => {
            return Err(
                "ERR AUTH <password> called without any password configured for the default \
                user. Are you sure your configuration is correct?"
                    .into(),
            );
        }
        [password] => node.acl.authenticate(session, DEFAULT, password)?,
        [user, password] => node.acl.authenticate(session, user, password)?,
        _ => return Err(Error::SYNTAX),
    }
    session.reply.ok();
    Ok(())
}

/// HELLO [version [AUTH username password] [SETNAME name]]
fn hello(Request { node, session, args, .. }: &mut Request) -> Outcome {
    let is_clustered = node.cluster.is_some();
    let is_routed = |word: &[u8]| is_clustered && word.eq_ignore_ascii_case(b"routed");
    let (Hello { protocol, credentials, name }, routed) =
        Hello::parse_until(args.rest(), is_routed)?;
    if let Some((user, password)) = credentials {
        node.acl.authenticate(session, user, password)?;
    }
    if node.acl.must_authenticate(session) {
        return Err(Hello::NEEDS_CREDENTIALS.into());
    }
    match routed {
        [] => {}
        [_, term, source] if term.eq_ignore_ascii_case(b"script") => {
            node.scripting.learn(session, source)?
        }
        [_, term, sender] if term.eq_ignore_ascii_case(b"sender") => {
            return note_sender(session, sender);
        }
        _ => {
            let (limits, wants_senders) =
                (node.sessions.client_limits(), node.hot_keys.is_measuring());
            greet_router(session, &mut Args::new(routed, 1), limits, wants_senders)?
        }
    }
    if let Some(name) = name {
        session.name = name;
    }
    session.reply.protocol = protocol.unwrap_or(session.reply.protocol);
    session.reintroduce();
    let role = if node.replication.is_replica() { "replica" } else { "master" };
    let cluster = node.cluster.as_ref().filter(|_| !routed.is_empty() && credentials.is_some());
    let id = cluster.map(|cluster| cluster.me().node.to_string());
    let fields = Vec::from_iter(
        [["role", role]].into_iter().chain(id.as_deref().map(|id| [NODE_FIELD, id])),
    );
    Hello::answer_with(&mut session.reply, session.id.0, node.mode_name(), &fields);
    Ok(())
}
