//! CLIENT, which is about the router's own connections.

use std::time::Instant;

use slotwise_wire::client_filter::{Attribute, ClientFilter};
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

/// CLIENT CAPA, GETNAME, ID, INFO, SETINFO and SETNAME
pub fn own(
    Session { client, router }: &mut Session,
    Request { spec, argv, .. }: Request,
) -> Outcome {
    match spec.id {
        // A router never has to redirect.
        CommandId::ClientCapa => {
            client.takes_redirect |=
                argv[2..].iter().any(|it| it.eq_ignore_ascii_case(b"redirect"));
            client.reply.ok();
        }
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
            client.sender = None;
            client.reply.ok();
        }
    }
    Ok(true)
}

fn capabilities(client: &Client) -> &'static str {
    if client.takes_redirect { "r" } else { "" }
}

fn flags(client: &Client) -> String {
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
    if flags.is_empty() { "N".into() } else { flags }
}

/// One line of `CLIENT LIST`.
fn describe(client: &Client, now: Instant) -> String {
    let subscribed = |kind| client.subscriptions.as_ref().map_or(0, |all| all.count(kind));
    let tracker = client.tracking.as_ref().map(|tracking| &tracking.tracker);
    let fields: [(&str, &dyn std::fmt::Display); _] = [
        ("id", &client.id),
        ("addr", &client.peer),
        ("laddr", &client.local_address()),
        ("fd", &client.descriptor()),
        ("name", &client.name),
        ("age", &(now - client.created).as_secs()),
        ("idle", &(now - client.last_active).as_secs()),
        ("flags", &flags(client)),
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
        ("tot-net-in", &client.traffic.bytes_in),
        ("tot-net-out", &client.traffic.bytes_out),
        ("tot-cmds", &client.traffic.commands),
        ("capa", &capabilities(client)),
    ];
    fields.map(|(name, value)| format!("{name}={value}")).join(" ") + "\n"
}

/// For the filters of `CLIENT LIST` and `CLIENT KILL`.
fn attribute(client: &Client, attribute: Attribute, now: Instant) -> Vec<u8> {
    match attribute {
        Attribute::Id => client.id.to_string(),
        Attribute::Type => if client.subscriptions.is_some() { "pubsub" } else { "normal" }.into(),
        Attribute::User => return client.pool.login.user.clone(),
        Attribute::Address => client.peer.to_string(),
        Attribute::LocalAddress => client.local_address(),
        Attribute::Ip => client.peer.ip().to_canonical().to_string(),
        Attribute::Name => client.name.clone(),
        Attribute::LibraryName => client.library_name.clone(),
        Attribute::LibraryVersion => client.library_version.clone(),
        Attribute::Database => client.pool.login.database.to_string(),
        Attribute::Flags => flags(client),
        Attribute::Capabilities => capabilities(client).into(),
        Attribute::Age => (now - client.created).as_secs().to_string(),
        Attribute::Idle => (now - client.last_active).as_secs().to_string(),
    }
    .into_bytes()
}

fn filter(session: &Session, Request { spec, argv, .. }: Request) -> Result<ClientFilter, String> {
    // Only the nodes know the users.
    ClientFilter::parse(spec.id, &argv[2..], session.router.nodes.map.databases.count(), |_| true)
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

/// CLIENT LIST [filter value]...
pub fn list(session: &mut Session, request: Request) -> Outcome {
    let filter = filter(session, request)?;
    session.if_permitted(
        request,
        &["CLIENT", "LIST", "ID", "0"],
        move |Session { client, router }| {
            let (now, caller) = (router.nodes.now, (!filter.skips_caller).then_some(&**client));
            let all = router.clients.values().flatten().map(|other| &**other).chain(caller);
            let mut listed: Vec<_> =
                all.filter(|client| filter.matches(|it| attribute(client, it, now))).collect();
            listed.sort_by_key(|client| client.id);
            let text: String = listed.into_iter().map(|it| describe(it, now)).collect();
            client.reply.verbatim(b"txt", text);
        },
    )
}

/// CLIENT KILL address | <filter value>...
pub fn kill(session: &mut Session, request: Request) -> Outcome {
    let filter = filter(session, request)?;
    session.if_permitted(
        request,
        &["CLIENT", "KILL", "ADDR", "nowhere"],
        move |Session { client, router }| {
            let now = router.nodes.now;
            let is_meant = |client: &Client| filter.matches(|it| attribute(client, it, now));
            let others = router.clients.values_mut().flatten().filter(|other| is_meant(other));
            let kills_self = !filter.skips_caller && is_meant(client);
            client.is_leaving |= kills_self;
            match others.map(|other| other.close()).count() + usize::from(kills_self) {
                0 if filter.is_lone_address => client.reply.error("ERR No such client"),
                _ if filter.is_lone_address => client.reply.ok(),
                killed => client.reply.count(killed),
            }
        },
    )
}
