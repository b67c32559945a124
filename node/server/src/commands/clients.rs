//! CLIENT: naming, listing, killing and unblocking connections.

use std::os::fd::AsRawFd;

use slotwise_engine::{Args, Error, Keyword, Outcome};
use slotwise_wire::command::CommandId;
use slotwise_wire::resp::label;

use super::pause;
use crate::client::{Client, ClientId, Closing, Kind, ReplyMode, Suspension};
use crate::dispatch::{Request, ServerHandler};
use crate::node::Node;
use crate::pubsub::Topic;
use crate::tracking::Mode;

pub fn handler(id: CommandId) -> Option<ServerHandler> {
    Some(match id {
        CommandId::ClientGetname => getname,
        CommandId::ClientId => id_of,
        CommandId::ClientInfo => info,
        CommandId::ClientKill => kill,
        CommandId::ClientList => list,
        CommandId::ClientNoEvict => |request| switch(request, |client| &mut client.no_evict),
        CommandId::ClientNoTouch => |request| switch(request, |client| &mut client.no_touch),
        CommandId::ClientPause => pause::pause,
        CommandId::ClientReply => reply_mode,
        CommandId::ClientSetinfo => setinfo,
        CommandId::ClientSetname => setname,
        CommandId::ClientUnblock => unblock,
        CommandId::ClientUnpause => pause::unpause,
        _ => return None,
    })
}

/// CLIENT ID
fn id_of(Request { client, .. }: &mut Request) -> Outcome {
    client.reply.integer(client.id.0 as i64);
    Ok(())
}

/// CLIENT GETNAME
fn getname(Request { client, .. }: &mut Request) -> Outcome {
    client.reply.optional_bulk(Some(&client.name).filter(|name| !name.is_empty()));
    Ok(())
}

/// CLIENT SETNAME name
fn setname(Request { client, args, .. }: &mut Request) -> Outcome {
    client.name = label(args.bytes()?, "Client names")?;
    client.reply.ok();
    Ok(())
}

/// CLIENT SETINFO LIB-NAME name | LIB-VER version
fn setinfo(Request { client, args, .. }: &mut Request) -> Outcome {
    let word = args.keyword().ok_or(Error::SYNTAX)?;
    let field = match &*word {
        b"LIB-NAME" => &mut client.library_name,
        b"LIB-VER" => &mut client.library_version,
        _ => return Err(format!("ERR Unrecognized option '{word}'").into()),
    };
    *field = label(args.bytes()?, &word.to_string())?;
    client.reply.ok();
    Ok(())
}

/// CLIENT NO-EVICT ON | OFF, and NO-TOUCH
fn switch(
    Request { client, args, .. }: &mut Request,
    field: fn(&mut Client) -> &mut bool,
) -> Outcome {
    *field(client) = match args.keyword().as_deref() {
        Some(b"ON") => true,
        Some(b"OFF") => false,
        _ => return Err(Error::SYNTAX),
    };
    client.reply.ok();
    Ok(())
}

/// CLIENT REPLY ON | OFF | SKIP
fn reply_mode(Request { client, args, .. }: &mut Request) -> Outcome {
    client.reply_mode = match (args.keyword().as_deref(), client.reply_mode) {
        (Some(b"ON"), _) => ReplyMode::On,
        (Some(b"OFF"), _) | (Some(b"SKIP"), ReplyMode::Off) => ReplyMode::Off,
        (Some(b"SKIP"), _) => ReplyMode::Skip(2),
        _ => return Err(Error::SYNTAX),
    };
    client.reply.ok();
    Ok(())
}

/// CLIENT UNBLOCK id [TIMEOUT | ERROR]
fn unblock(Request { node, client, args, .. }: &mut Request) -> Outcome {
    let id = ClientId(args.integer()? as u64);
    let with_error = match args.keyword().as_deref() {
        None | Some(b"TIMEOUT") => false,
        Some(b"ERROR") => true,
        Some(_) => return Err("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR".into()),
    };
    args.finish()?;
    let is_blocked = node.clients.get_mut(id).is_some_and(|target| target.is_blocked());
    if is_blocked && let Some(mut target) = node.clients.check_out(id) {
        if with_error {
            node.interrupt(&mut target, &"UNBLOCKED client unblocked via CLIENT UNBLOCK".into());
        } else {
            node.time_out(&mut target);
        }
        node.clients.check_in(target);
    }
    client.reply.flag(is_blocked);
    Ok(())
}

impl Client {
    fn is_blocked(&self) -> bool {
        matches!(self.suspension, Some(Suspension::Blocked(_) | Suspension::Awaiting(_)))
    }

    fn class(&self) -> &'static str {
        match self.kind {
            Kind::Replica => "replica",
            Kind::Replay => "master",
            _ if !self.subscribed.is_empty() => "pubsub",
            _ => "normal",
        }
    }

    fn local_address(&self) -> String {
        self.addresses.map(|(_, local)| local.to_string()).unwrap_or_default()
    }

    /// The bytes of its state and buffers.
    pub fn memory_usage(&self) -> usize {
        let queued = self.transaction.as_ref().map_or(0, |transaction| transaction.size());
        size_of::<Client>() + self.input.capacity() + self.reply.bytes.capacity() + queued
    }
}

fn flags(node: &Node, client: &Client) -> String {
    let flags = [
        (client.monitoring, 'O'),
        (client.kind == Kind::Replica, 'S'),
        (client.kind == Kind::Replay, 'M'),
        (!client.subscribed.is_empty(), 'P'),
        (client.transaction.is_some() || client.in_exec, 'x'),
        (client.suspension.is_some(), 'b'),
        (client.tracker.is_some(), 't'),
        (client.tracker.as_ref().is_some_and(|tracker| tracker.mode == Mode::Broadcast), 'B'),
        (node.watchers.is_disturbed(client.id), 'd'),
        (client.closing == Closing::AfterReply, 'c'),
        (client.closing == Closing::Now, 'A'),
        (client.reads_replicas, 'r'),
        (client.no_evict, 'e'),
        (client.no_touch, 'T'),
    ];
    let flags: String = flags.iter().filter(|(on, _)| *on).map(|(_, letter)| letter).collect();
    if flags.is_empty() { "N".into() } else { flags }
}

/// One line of `CLIENT LIST`.
pub fn describe(node: &Node, client: &Client) -> String {
    let seconds_since = |moment| node.clock.moment.since(moment).as_secs();
    let transaction = client.transaction.as_ref();
    let fields: [(&str, &dyn std::fmt::Display); _] = [
        ("id", &client.id.0),
        ("addr", &client.address()),
        ("laddr", &client.local_address()),
        ("fd", &client.socket.as_ref().and_then(|it| it.tcp().ok()).map_or(-1, AsRawFd::as_raw_fd)),
        ("name", &client.name),
        ("age", &seconds_since(client.created)),
        ("idle", &seconds_since(client.last_active)),
        ("flags", &flags(node, client)),
        ("db", &client.database),
        ("sub", &client.subscribed.count(Topic::Channel)),
        ("psub", &client.subscribed.count(Topic::Pattern)),
        ("ssub", &client.subscribed.count(Topic::ShardChannel)),
        ("multi", &transaction.map_or(-1, |open| open.commands.len() as i64)),
        ("watch", &client.watched.len()),
        ("qbuf", &client.input.len()),
        ("qbuf-free", &(client.input.capacity() - client.input.len())),
        // Arguments are never copied, and output is one buffer rather than a list.
        ("argv-mem", &0),
        ("multi-mem", &transaction.map_or(0, |open| open.size())),
        ("rbs", &client.reply.bytes.capacity()),
        ("obl", &client.unsent()),
        ("oll", &0),
        ("omem", &client.unsent()),
        ("tot-mem", &client.memory_usage()),
        ("events", &if client.unsent() > 0 { "rw" } else { "r" }),
        ("cmd", &client.last_command.map_or("NULL", |spec| spec.name)),
        ("user", &client.user_name().escape_ascii()),
        ("redir", &client.redirection()),
        ("resp", &if client.reply.is_resp3() { 3 } else { 2 }),
        ("lib-name", &client.library_name),
        ("lib-ver", &client.library_version),
    ];
    fields.map(|(name, value)| format!("{name}={value}")).join(" ") + "\n"
}

/// CLIENT INFO
fn info(Request { node, client, .. }: &mut Request) -> Outcome {
    let line = describe(node, client);
    client.reply.verbatim(b"txt", line);
    Ok(())
}

type Filter = Box<dyn Fn(&Client) -> bool>;

fn class_filter(args: &mut Args) -> Result<Filter, Error> {
    let name = args.text()?;
    let class = name.to_lowercase().replace("slave", "replica");
    if !["normal", "master", "replica", "pubsub"].contains(&class.as_str()) {
        return Err(format!("ERR Unknown client type '{name}'").into());
    }
    Ok(Box::new(move |client| client.class() == class))
}

/// CLIENT LIST [TYPE type | ID id...]
fn list(Request { node, client, args, .. }: &mut Request) -> Outcome {
    let filter: Filter = match args.keyword().as_deref() {
        None => Box::new(|_| true),
        Some(b"TYPE") if args.len() == 1 => class_filter(args)?,
        Some(b"ID") if !args.is_empty() => {
            let ids = (0..args.len()).map(|_| args.integer().or(Err("ERR Invalid client ID")));
            let ids = ids.collect::<Result<Vec<_>, _>>()?;
            Box::new(move |client| ids.contains(&(client.id.0 as i64)))
        }
        Some(_) => return Err(Error::SYNTAX),
    };
    let mut listed: Vec<_> =
        node.clients.iter().chain([&**client]).filter(|client| filter(client)).collect();
    listed.sort_by_key(|client| client.id);
    let text: String = listed.into_iter().map(|client| describe(node, client)).collect();
    client.reply.verbatim(b"txt", text);
    Ok(())
}

/// CLIENT KILL address | <filter value>...
fn kill(Request { node, client, args, .. }: &mut Request) -> Outcome {
    let (by_address_only, now) = (args.len() == 1, node.clock.moment);
    let (mut filters, mut spare_self): (Vec<Filter>, _) = (Vec::new(), !by_address_only);
    while !args.is_empty() {
        let word = if by_address_only { Some(Keyword::new(b"ADDR")) } else { args.keyword() };
        let value = String::from_utf8_lossy(args.peek().ok_or(Error::SYNTAX)?).into_owned();
        match word.as_deref() {
            Some(b"TYPE") => filters.push(class_filter(args)?),
            Some(b"ID") => {
                let id: u64 = args.at_least(1, "ERR client-id should be greater than 0")?;
                filters.push(Box::new(move |client| client.id.0 == id));
            }
            Some(b"MAXAGE") => {
                let age: u64 = args.at_least(1, "ERR maxage is not an integer or out of range")?;
                filters.push(Box::new(move |client| now.since(client.created).as_secs() >= age));
            }
            Some(b"ADDR") if args.optional().is_some() => {
                filters.push(Box::new(move |client| client.address() == value))
            }
            Some(b"LADDR") if args.optional().is_some() => {
                filters.push(Box::new(move |client| client.local_address() == value))
            }
            Some(b"USER") => {
                let user = node
                    .acl
                    .user(args.bytes()?)
                    .ok_or_else(|| format!("ERR No such user '{value}'"))?;
                let name = user.name.clone();
                filters.push(Box::new(move |client| client.user_name() == name));
            }
            Some(b"SKIPME") if args.accept("yes") || args.accept("no") => {
                spare_self = value.eq_ignore_ascii_case("yes")
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    let is_target = |client: &Client| {
        client.closing != Closing::Now && filters.iter().all(|filter| filter(client))
    };
    let others = node.clients.iter_mut().filter(|other| is_target(other));
    let mut killed = others.map(|other| other.close(Closing::Now)).count();
    if !spare_self && is_target(client) {
        client.close(Closing::AfterReply);
        killed += 1;
    }
    match (by_address_only, killed) {
        (true, 0) => return Err("ERR No such client".into()),
        (true, _) => client.reply.ok(),
        (false, _) => client.reply.count(killed),
    }
    Ok(())
}
