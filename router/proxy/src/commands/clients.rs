//! CLIENT, which is about the router's own connections.

use std::time::Instant;

use slotwise_wire::command::CommandId;
use slotwise_wire::number::parse_i64;
use slotwise_wire::resp::{Reply, label};
use slotwise_wire::tracking::{Mode, Tracker};

use super::{Outcome, Request, merge};
use crate::call::{Call, LinkKind, Target, encode};
use crate::client::{Client, Kind, ReplyMode, Session};
use crate::nodes::Use;
use crate::router::Router;

const SYNTAX: &str = "ERR syntax error";

type Filter = Box<dyn Fn(&Client) -> bool>;

/// CLIENT GETNAME, ID, INFO, SETINFO and SETNAME
pub fn own(
    Session { client, router }: &mut Session,
    Request { spec, argv, .. }: Request,
) -> Outcome {
    match spec.id {
        CommandId::ClientGetname => {
            client.reply.optional_bulk(Some(&client.name).filter(|it| !it.is_empty()))
        }
        CommandId::ClientId => client.reply.integer(client.id as i64),
        CommandId::ClientInfo => client.reply.verbatim(b"txt", describe(client, router.nodes.now)),
        _ => {
            let option = String::from_utf8_lossy(argv[2]);
            let (field, subject) = match option.to_lowercase().as_str() {
                _ if spec.id == CommandId::ClientSetname => (&mut client.name, "Client names"),
                "lib-name" => (&mut client.library_name, &*option),
                "lib-ver" => (&mut client.library_version, &*option),
                _ => return Err(format!("ERR Unrecognized option '{option:.128}'")),
            };
            *field = label(argv[argv.len() - 1], subject)?;
            client.reply.ok();
        }
    }
    Ok(true)
}

/// One line of `CLIENT LIST`.
fn describe(client: &Client, now: Instant) -> String {
    let subscribed = |kind| client.subscriptions.as_ref().map_or(0, |all| all.count(kind));
    let tracker = client.tracking.as_ref().map(|tracking| &tracking.tracker);
    let flags = [
        (client.subscriptions.is_some(), 'P'),
        (client.transaction.is_some(), 'x'),
        (client.is_blocked(), 'b'),
        (tracker.is_some(), 't'),
        (tracker.is_some_and(|tracker| tracker.mode == Mode::Broadcast), 'B'),
        (client.reads_replicas, 'r'),
        (client.no_evict, 'e'),
        (client.pool.login.no_touch, 'T'),
    ];
    let flags: String = flags.iter().filter(|(on, _)| *on).map(|(_, letter)| letter).collect();
    let fields: [(&str, &dyn std::fmt::Display); _] = [
        ("id", &client.id),
        ("addr", &client.peer),
        ("laddr", &client.local_address()),
        ("fd", &client.descriptor()),
        ("name", &client.name),
        ("age", &(now - client.created).as_secs()),
        ("idle", &(now - client.last_active).as_secs()),
        ("flags", &if flags.is_empty() { "N" } else { &flags }),
        ("db", &client.pool.login.database),
        ("sub", &subscribed(Kind::Channel)),
        ("psub", &subscribed(Kind::Pattern)),
        ("ssub", &subscribed(Kind::ShardChannel)),
        ("multi", &client.transaction.as_ref().map_or(-1, |it| it.command_count() as i64)),
        ("qbuf", &client.unparsed()),
        ("qbuf-free", &client.spare_input()),
        // Arguments are never copied, and output is one buffer rather than a list.
        ("argv-mem", &0),
        ("multi-mem", &client.transaction.as_ref().map_or(0, |it| it.size())),
        ("obl", &client.output.len()),
        ("oll", &0),
        ("omem", &client.output.len()),
        ("tot-mem", &client.buffered()),
        ("events", &if client.output.is_empty() { "r" } else { "rw" }),
        ("cmd", &client.last_command.map_or("NULL", |spec| spec.name)),
        ("user", &client.pool.login.user.escape_ascii()),
        ("redir", &Tracker::redirection(tracker)),
        ("resp", &if client.reply.is_resp3() { 3 } else { 2 }),
        ("lib-name", &client.library_name),
        ("lib-ver", &client.library_version),
    ];
    fields.map(|(name, value)| format!("{name}={value}")).join(" ") + "\n"
}

fn filter(name: &[u8], value: &[u8]) -> Result<Filter, String> {
    let (text, number) =
        (String::from_utf8_lossy(value).into_owned(), parse_i64(value).filter(|&it| it > 0));
    Ok(match &name.to_ascii_lowercase()[..] {
        b"id" => {
            let id = number.ok_or("ERR client-id should be greater than 0")?;
            Box::new(move |client| client.id == id as u64)
        }
        b"maxage" => {
            let age = number.ok_or("ERR maxage is not an integer or out of range")?;
            Box::new(move |client| client.created.elapsed().as_secs() >= age as u64)
        }
        b"addr" => Box::new(move |client| client.peer.to_string() == text),
        b"laddr" => Box::new(move |client| client.local_address() == text),
        b"user" => Box::new(move |client| client.pool.login.user == text.as_bytes()),
        b"type" => match text.to_lowercase().as_str() {
            "normal" => Box::new(|client| client.subscriptions.is_none()),
            "pubsub" => Box::new(|client| client.subscriptions.is_some()),
            "master" | "replica" | "slave" => Box::new(|_| false),
            _ => return Err(format!("ERR Unknown client type '{text:.128}'")),
        },
        _ => return Err(SYNTAX.into()),
    })
}

pub fn on_or_off(word: &[u8]) -> Result<bool, &'static str> {
    match &word.to_ascii_uppercase()[..] {
        b"ON" => Ok(true),
        b"OFF" => Ok(false),
        _ => Err(SYNTAX),
    }
}

/// CLIENT NO-EVICT ON | OFF
pub fn no_evict(session: &mut Session, request: Request) -> Outcome {
    let is_on = on_or_off(request.argv[2])?;
    session.if_permitted(
        request,
        &["CLIENT", "NO-EVICT", "OFF"],
        move |Session { client, .. }| {
            client.no_evict = is_on;
            client.reply.ok();
        },
    )
}

/// CLIENT REPLY ON | OFF | SKIP
pub fn reply_mode(Session { client, .. }: &mut Session, request: Request) -> Outcome {
    client.reply_mode = match (&request.argv[2].to_ascii_uppercase()[..], client.reply_mode) {
        (b"ON", _) => ReplyMode::On,
        (b"OFF", _) | (b"SKIP", ReplyMode::Off) => ReplyMode::Off,
        (b"SKIP", _) => ReplyMode::Skip(2),
        _ => return Err(SYNTAX.into()),
    };
    client.reply.ok();
    Ok(true)
}

/// CLIENT UNBLOCK id [TIMEOUT | ERROR]. The node ends the wait, so nothing that it popped is lost.
pub fn unblock(session: &mut Session, request: Request) -> Outcome {
    let id = parse_i64(request.argv[2]).ok_or("ERR value is not an integer or out of range")?;
    let reason = match request.argv[3..] {
        [] => "TIMEOUT",
        [word] if word.eq_ignore_ascii_case(b"timeout") => "TIMEOUT",
        [word] if word.eq_ignore_ascii_case(b"error") => "ERROR",
        [_] => return Err("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR".into()),
        _ => return Err(SYNTAX.into()),
    };
    let key = session.find_client(id as u64).unwrap_or_default();
    let Router { clients, nodes, .. } = &mut *session.router;
    let mut calls = Vec::new();
    for id in clients.get(key).into_iter().flatten().flat_map(|other| other.blocking_links()) {
        let link = &mut nodes.links[id];
        // Otherwise another client could be waiting on it by the time that the node hears.
        if link.usage == Use::Lent {
            link.spend();
        }
        let words = ["CLIENT", "UNBLOCK", &link.id_on_node().to_string(), reason];
        let call = Call::new(Target::Node(link.endpoint), request.spec, &encode(&words));
        calls.push(call.on(LinkKind::Brief));
    }
    if !calls.is_empty() {
        return Ok(
            session.gather(calls, |it, replies| merge::greatest(&mut it.client.reply, replies))
        );
    }
    session.if_permitted(request, &["CLIENT", "UNBLOCK", "0"], move |Session { client, router }| {
        let other = router.clients.get_mut(key).and_then(Option::as_mut);
        client.reply.flag(other.is_some_and(|other| {
            let mut reply = Reply::new(other.reply.protocol);
            match reason {
                "ERROR" => reply.error("UNBLOCKED client unblocked via CLIENT UNBLOCK"),
                _ => reply.null_array(),
            }
            other.end_held_wait(&reply.bytes)
        }));
    })
}

/// CLIENT LIST [TYPE type | ID id...]
pub fn list(session: &mut Session, request: Request) -> Outcome {
    let any_of: Vec<Filter> = match &request.argv[2..] {
        [] => vec![Box::new(|_| true)],
        [name, class] if name.eq_ignore_ascii_case(b"type") => vec![filter(name, class)?],
        [name, ids @ ..] if name.eq_ignore_ascii_case(b"id") && !ids.is_empty() => ids
            .iter()
            .map(|id| filter(name, id).or(Err("ERR Invalid client ID")))
            .collect::<Result<_, _>>()?,
        _ => return Err(SYNTAX.into()),
    };
    session.if_permitted(
        request,
        &["CLIENT", "LIST", "ID", "0"],
        move |Session { client, router }| {
            let all = router.clients.values().flatten().map(|other| &**other).chain([&**client]);
            let mut listed: Vec<_> =
                all.filter(|it| any_of.iter().any(|filter| filter(it))).collect();
            listed.sort_by_key(|client| client.id);
            let text: String =
                listed.into_iter().map(|it| describe(it, router.nodes.now)).collect();
            client.reply.verbatim(b"txt", text);
        },
    )
}

/// CLIENT KILL address | <filter value>...
pub fn kill(session: &mut Session, request: Request) -> Outcome {
    let is_by_address = request.argv.len() == 3;
    let (mut all_of, mut spares_self) = (Vec::new(), !is_by_address);
    for words in request.argv[2..].chunks(2) {
        match *words {
            [address] if is_by_address => all_of.push(filter(b"addr", address)?),
            [name, value] if name.eq_ignore_ascii_case(b"skipme") => {
                spares_self = value.eq_ignore_ascii_case(b"yes");
                (spares_self || value.eq_ignore_ascii_case(b"no")).then_some(()).ok_or(SYNTAX)?;
            }
            [name, value] => all_of.push(filter(name, value)?),
            _ => return Err(SYNTAX.into()),
        }
    }
    session.if_permitted(
        request,
        &["CLIENT", "KILL", "ADDR", "nowhere"],
        move |Session { client, router }| {
            let is_meant = |client: &Client| all_of.iter().all(|filter| filter(client));
            let others = router.clients.values_mut().flatten().filter(|other| is_meant(other));
            let kills_self = !spares_self && is_meant(client);
            client.is_leaving |= kills_self;
            match others.map(|other| other.close()).count() + usize::from(kills_self) {
                0 if is_by_address => client.reply.error("ERR No such client"),
                _ if is_by_address => client.reply.ok(),
                killed => client.reply.count(killed),
            }
        },
    )
}
