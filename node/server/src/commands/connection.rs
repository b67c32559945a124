//! Handshakes and other small talk.

use slotwise_engine::{Error, Outcome};
use slotwise_proto::command::CommandId;
use slotwise_proto::resp::Protocol;

use crate::acl::DEFAULT;
use crate::client::{Closing, Kind, ReplyMode};
use crate::dispatch::{Request, ServerHandler};
use crate::node::Node;
use crate::replication::Role;

pub fn handler(id: CommandId) -> Option<ServerHandler> {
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
fn ping(Request { client, args, spec, .. }: &mut Request) -> Outcome {
    let message = args.optional();
    args.finish().map_err(|_| Error::arity(spec.name))?;
    match message {
        _ if !client.subscribed.is_empty() && !client.reply.is_resp3() => {
            client.reply.bulks([b"pong", message.unwrap_or_default()]);
        }
        Some(message) => client.reply.bulk(message),
        None => client.reply.raw(b"+PONG\r\n"),
    }
    Ok(())
}

/// ECHO message
fn echo(Request { client, args, .. }: &mut Request) -> Outcome {
    client.reply.bulk(args.bytes()?);
    Ok(())
}

/// TIME
fn time(Request { node, client, .. }: &mut Request) -> Outcome {
    let micros = node.scripting.frozen_time.unwrap_or(node.clock.unix_micros());
    client.reply.bulks([micros / 1_000_000, micros % 1_000_000].map(|part| part.to_string()));
    Ok(())
}

/// LOLWUT
fn lolwut(Request { client, .. }: &mut Request) -> Outcome {
    let versions =
        format!("Slotwise {}, Redis ver. {}\n", env!("CARGO_PKG_VERSION"), crate::REDIS_VERSION);
    client.reply.verbatim(b"txt", versions);
    Ok(())
}

/// QUIT
fn quit(Request { client, .. }: &mut Request) -> Outcome {
    client.reply.ok();
    client.close(Closing::AfterReply);
    Ok(())
}

/// RESET
fn reset(Request { node, client, .. }: &mut Request) -> Outcome {
    if client.kind != Kind::Normal {
        return Err("ERR can only reset normal client connections".into());
    }
    node.reset_client(client);
    (client.database, client.reply.protocol, client.reply_mode) =
        (0, Protocol::Resp2, ReplyMode::On);
    (client.reads_replicas, client.no_touch, client.no_evict) = (false, false, false);
    node.acl.sign_out(client);
    client.name.clear();
    client.routed = None;
    client.reply.simple("RESET");
    Ok(())
}

/// AUTH [username] password
fn auth(Request { node, client, args, .. }: &mut Request) -> Outcome {
    match args.rest() {
        [_] if node.acl.default_user().needs_no_password() => {
            return Err(
                "ERR AUTH <password> called without any password configured for the default \
                user. Are you sure your configuration is correct?"
                    .into(),
            );
        }
        [password] => node.authenticate(client, DEFAULT, password)?,
        [user, password] => node.authenticate(client, user, password)?,
        _ => return Err(Error::SYNTAX),
    }
    client.reply.ok();
    Ok(())
}

/// A client's name or library, which must keep `CLIENT LIST` readable.
pub(super) fn label(text: &[u8], subject: &str) -> Result<String, Error> {
    let label =
        str::from_utf8(text).ok().filter(|text| text.bytes().all(|byte| byte.is_ascii_graphic()));
    let complaint =
        || format!("ERR {subject} cannot contain spaces, newlines or special characters.");
    Ok(label.ok_or_else(complaint)?.into())
}

/// HELLO [version [AUTH username password] [SETNAME name]]
fn hello(Request { node, client, args, .. }: &mut Request) -> Outcome {
    let protocol = match (!args.is_empty()).then(|| args.integer()) {
        None => client.reply.protocol,
        Some(Ok(2)) => Protocol::Resp2,
        Some(Ok(3)) => Protocol::Resp3,
        Some(Ok(_)) => return Err("NOPROTO unsupported protocol version".into()),
        Some(Err(_)) => return Err("ERR Protocol version is not an integer or out of range".into()),
    };
    let (mut credentials, mut name) = (None, None);
    while let Some(word) = args.keyword() {
        match &*word {
            b"AUTH" if args.len() >= 2 => credentials = Some((args.bytes()?, args.bytes()?)),
            b"SETNAME" if !args.is_empty() => name = Some(label(args.bytes()?, "Client names")?),
            b"ROUTED" if node.cluster.is_some() => client.greet_router(args)?,
            _ => return Err(format!("ERR Syntax error in HELLO option '{word}'").into()),
        }
    }
    if let Some((user, password)) = credentials {
        node.authenticate(client, user, password)?;
    }
    if node.must_authenticate(client) {
        return Err(
            "NOAUTH HELLO must be called with the client already authenticated, otherwise the \
            HELLO <proto> AUTH <user> <pass> option can be used to authenticate the client and \
            select the RESP protocol version at the same time"
                .into(),
        );
    }
    client.name = name.unwrap_or_else(|| client.name.clone());
    let reply = &mut client.reply;
    reply.protocol = protocol;
    reply.map(7);
    ["server", "redis", "version", crate::REDIS_VERSION, "proto"]
        .iter()
        .for_each(|word| reply.bulk(word));
    reply.count(if reply.is_resp3() { 3 } else { 2 });
    reply.bulk("id");
    reply.integer(client.id.0 as i64);
    let role = if matches!(node.replication.role, Role::Replica(_)) { "replica" } else { "master" };
    ["mode", node.mode(), "role", role, "modules"].iter().for_each(|word| reply.bulk(word));
    reply.array(0);
    Ok(())
}

impl Node {
    pub fn mode(&self) -> &'static str {
        if self.config.cluster_enabled { "cluster" } else { "standalone" }
    }
}
