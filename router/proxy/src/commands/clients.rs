//! CLIENT, which is about the router's own connections.

use std::time::Instant;

use slotwise_wire::command::CommandId;
use slotwise_wire::number::parse_i64;
use slotwise_wire::resp::label;

use super::{Outcome, Request, merge};
use crate::call::{Call, LinkKind, Target, encode};
use crate::client::{Client, Kind, Session};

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
    let flags = [
        (client.subscriptions.is_some(), 'P'),
        (client.transaction.is_some(), 'x'),
        (client.is_blocked(), 'b'),
        (client.reads_replicas, 'r'),
    ];
    let flags: String = flags.iter().filter(|(on, _)| *on).map(|(_, letter)| letter).collect();
    let fields: [(&str, &dyn std::fmt::Display); _] = [
        ("id", &client.id),
        ("addr", &client.peer),
        ("name", &client.name),
        ("age", &(now - client.created).as_secs()),
        ("idle", &(now - client.last_active).as_secs()),
        ("flags", &if flags.is_empty() { "N" } else { &flags }),
        ("db", &0),
        ("sub", &subscribed(Kind::Channel)),
        ("psub", &subscribed(Kind::Pattern)),
        ("ssub", &subscribed(Kind::ShardChannel)),
        ("multi", &client.transaction.as_ref().map_or(-1, |it| it.command_count() as i64)),
        ("qbuf", &client.unparsed()),
        ("omem", &client.output.len()),
        ("tot-mem", &client.buffered()),
        ("cmd", &client.last_command.map_or("NULL", |spec| spec.name)),
        ("user", &client.pool.login.user.escape_ascii()),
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

/// Acts if a node lets the client run `harmless`, which needs the same permission.
fn if_permitted(
    session: &mut Session,
    request: Request,
    harmless: [&str; 4],
    act: impl FnOnce(&mut Session) + 'static,
) -> Outcome {
    let call = Call::new(Target::Any, request.spec, &encode(&harmless)).on(LinkKind::Brief);
    Ok(session.gather([call], |session, replies| {
        if !merge::has_failed(&mut session.client.reply, replies) {
            act(session);
        }
    }))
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
    if_permitted(
        session,
        request,
        ["CLIENT", "LIST", "ID", "0"],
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
    if_permitted(
        session,
        request,
        ["CLIENT", "KILL", "ADDR", "nowhere"],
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
