//! Handshakes and other small talk.

use slotwise_engine::{Args, Error, Outcome};
use slotwise_wire::command::CommandId;
use slotwise_wire::resp::{Hello, Protocol};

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

/// HELLO [version [AUTH username password] [SETNAME name]]
fn hello(Request { node, client, args, .. }: &mut Request) -> Outcome {
    let is_clustered = node.cluster.is_some();
    let is_routed = |word: &[u8]| is_clustered && word.eq_ignore_ascii_case(b"routed");
    let (Hello { protocol, credentials, name }, routed) =
        Hello::parse_until(args.rest(), is_routed)?;
    if let Some((user, password)) = credentials {
        node.authenticate(client, user, password)?;
    }
    if node.must_authenticate(client) {
        return Err(Hello::NEEDS_CREDENTIALS.into());
    }
    if !routed.is_empty() {
        client.greet_router(&mut Args::new(routed, 1))?;
    }
    if let Some(name) = name {
        client.name = name;
    }
    client.reply.protocol = protocol.unwrap_or(client.reply.protocol);
    let role = if matches!(node.replication.role, Role::Replica(_)) { "replica" } else { "master" };
    Hello::answer(&mut client.reply, client.id.0, node.mode(), Some(role));
    Ok(())
}

impl Node {
    pub fn mode(&self) -> &'static str {
        if self.config.cluster_enabled { "cluster" } else { "standalone" }
    }
}
