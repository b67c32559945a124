//! The commands about a client's own connection that need no node.

use slotwise_wire::command::{self, CommandId, Flags, ResolveError, Spec};

use super::handling::is_served;
use super::{Outcome, Request};
use crate::client::{Kind, Session};

impl Session<'_> {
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

/// PING [message], ECHO message, ROLE and QUIT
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
