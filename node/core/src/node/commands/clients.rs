//! CLIENT: naming, listing, killing and unblocking connections.

use slotwise_engine::{Args, Error, Keyword, Outcome};
use slotwise_wire::command::CommandId;
use slotwise_wire::resp::{label, maintenance};

use crate::node::request::{NodeHandler, Request};
use crate::pause::Reason;
use crate::session::{Closing, ReplyMode, Session, SessionId};

pub fn handler(id: CommandId) -> Option<NodeHandler> {
    Some(match id {
        CommandId::ClientActivity => activity,
        CommandId::ClientGetname => getname,
        CommandId::ClientId => id_of,
        CommandId::ClientInfo => info,
        CommandId::ClientKill => kill,
        CommandId::ClientList => list,
        CommandId::ClientMaintNotifications => maint_notifications,
        CommandId::ClientNoEvict => |request| switch(request, |session| &mut session.no_evict),
        CommandId::ClientNoTouch => |request| switch(request, |session| &mut session.no_touch),
        CommandId::ClientPause => pause,
        CommandId::ClientReply => reply_mode,
        CommandId::ClientSetinfo => setinfo,
        CommandId::ClientSetname => setname,
        CommandId::ClientUnblock => unblock,
        CommandId::ClientUnpause => unpause,
        _ => return None,
    })
}

/// CLIENT ID
fn id_of(Request { session, .. }: &mut Request) -> Outcome {
    session.reply.integer(session.id.0 as i64);
    Ok(())
}

/// CLIENT GETNAME
fn getname(Request { session, .. }: &mut Request) -> Outcome {
    session.reply.optional_bulk(Some(&session.name).filter(|name| !name.is_empty()));
    Ok(())
}

/// CLIENT SETNAME name
fn setname(Request { session, args, .. }: &mut Request) -> Outcome {
    session.name = label(args.bytes()?, "Client names")?;
    session.reintroduce();
    session.reply.ok();
    Ok(())
}

/// CLIENT SETINFO LIB-NAME name | LIB-VER version
fn setinfo(Request { session, args, .. }: &mut Request) -> Outcome {
    let word = args.keyword().ok_or(Error::SYNTAX)?;
    let field = match &*word {
        b"LIB-NAME" => &mut session.library_name,
        b"LIB-VER" => &mut session.library_version,
        _ => return Err(format!("ERR Unrecognized option '{word}'").into()),
    };
    *field = label(args.bytes()?, &word.to_string())?;
    session.reintroduce();
    session.reply.ok();
    Ok(())
}

/// CLIENT MAINT_NOTIFICATIONS ON [MOVING-ENDPOINT-TYPE type] | OFF
fn maint_notifications(Request { node, session, args, .. }: &mut Request) -> Outcome {
    session.steered.has_opted = true;
    if node.mode_name() != "cluster" || !node.config.cluster_client_notifications {
        // In the words of Redis, after which every library carries on.
        return Err("ERR unknown subcommand 'MAINT_NOTIFICATIONS'. Try CLIENT HELP.".into());
    }
    let request = maintenance::parse_request(args.rest(), session.reply.is_resp3())?;
    session.steered.takes_notifications = request.is_some();
    session.reintroduce();
    session.reply.ok();
    Ok(())
}

/// CLIENT ACTIVITY
fn activity(Request { node, session, .. }: &mut Request) -> Outcome {
    node.cluster.as_ref().ok_or("ERR This instance has cluster support disabled")?;
    node.clients.show(session)
}

/// CLIENT NO-EVICT ON | OFF, and NO-TOUCH
fn switch(
    Request { session, args, .. }: &mut Request,
    field: fn(&mut Session) -> &mut bool,
) -> Outcome {
    *field(session) = match args.keyword().as_deref() {
        Some(b"ON") => true,
        Some(b"OFF") => false,
        _ => return Err(Error::SYNTAX),
    };
    session.reply.ok();
    Ok(())
}

/// CLIENT REPLY ON | OFF | SKIP
fn reply_mode(Request { session, args, .. }: &mut Request) -> Outcome {
    session.reply_mode = match (args.keyword().as_deref(), session.reply_mode) {
        (Some(b"ON"), _) => ReplyMode::On,
        (Some(b"OFF"), _) | (Some(b"SKIP"), ReplyMode::Off) => ReplyMode::Off,
        (Some(b"SKIP"), _) => ReplyMode::Skip(2),
        _ => return Err(Error::SYNTAX),
    };
    session.reply.ok();
    Ok(())
}

/// CLIENT UNBLOCK id [TIMEOUT | ERROR]
fn unblock(Request { node, session, args, .. }: &mut Request) -> Outcome {
    let id = SessionId(args.integer()? as u64);
    let with_error = match args.keyword().as_deref() {
        None | Some(b"TIMEOUT") => false,
        Some(b"ERROR") => true,
        Some(_) => return Err("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR".into()),
    };
    args.finish()?;
    let is_blocked = node.sessions.get_mut(id).is_some_and(|target| target.is_blocked());
    if is_blocked && let Some(mut target) = node.sessions.check_out(id) {
        if with_error {
            node.interrupt(&mut target, &"UNBLOCKED client unblocked via CLIENT UNBLOCK".into());
        } else {
            node.time_out(&mut target);
        }
        node.sessions.check_in(target);
    }
    session.reply.flag(is_blocked);
    Ok(())
}

/// CLIENT INFO
fn info(Request { node, session, .. }: &mut Request) -> Outcome {
    let line = session.describe(node.clock.now());
    session.reply.verbatim(b"txt", line);
    Ok(())
}

type Filter = Box<dyn Fn(&Session) -> bool>;

fn class_filter(args: &mut Args) -> Result<Filter, Error> {
    let name = args.text()?;
    let class = name.to_lowercase().replace("slave", "replica");
    if !["normal", "master", "replica", "pubsub"].contains(&class.as_str()) {
        return Err(format!("ERR Unknown client type '{name}'").into());
    }
    Ok(Box::new(move |session| session.class() == class))
}

/// CLIENT LIST [TYPE type | ID id...]
fn list(Request { node, session, args, .. }: &mut Request) -> Outcome {
    let filter: Filter = match args.keyword().as_deref() {
        None => Box::new(|_| true),
        Some(b"TYPE") if args.len() == 1 => class_filter(args)?,
        Some(b"ID") if !args.is_empty() => {
            let ids = (0..args.len()).map(|_| args.integer().or(Err("ERR Invalid client ID")));
            let ids = ids.collect::<Result<Vec<_>, _>>()?;
            Box::new(move |session| ids.contains(&(session.id.0 as i64)))
        }
        Some(_) => return Err(Error::SYNTAX),
    };
    let mut listed: Vec<_> =
        node.sessions.iter().chain([&**session]).filter(|session| filter(session)).collect();
    listed.sort_by_key(|session| session.id);
    let text: String =
        listed.into_iter().map(|session| session.describe(node.clock.now())).collect();
    session.reply.verbatim(b"txt", text);
    Ok(())
}

/// CLIENT KILL address | <filter value>...
fn kill(Request { node, session, args, .. }: &mut Request) -> Outcome {
    let (by_address_only, now) = (args.len() == 1, node.clock.now());
    let (mut filters, mut spare_self): (Vec<Filter>, _) = (Vec::new(), !by_address_only);
    while !args.is_empty() {
        let word = if by_address_only { Some(Keyword::new(b"ADDR")) } else { args.keyword() };
        let value = String::from_utf8_lossy(args.peek().ok_or(Error::SYNTAX)?).into_owned();
        match word.as_deref() {
            Some(b"TYPE") => filters.push(class_filter(args)?),
            Some(b"ID") => {
                let id: u64 = args.at_least(1, "ERR client-id should be greater than 0")?;
                filters.push(Box::new(move |session| session.id.0 == id));
            }
            Some(b"MAXAGE") => {
                let age: u64 = args.at_least(1, "ERR maxage is not an integer or out of range")?;
                filters.push(Box::new(move |session| now.since(session.created).as_secs() >= age));
            }
            Some(b"ADDR") if args.optional().is_some() => {
                filters.push(Box::new(move |session| session.address() == value))
            }
            Some(b"LADDR") if args.optional().is_some() => {
                filters.push(Box::new(move |session| session.local_address() == value))
            }
            Some(b"USER") => {
                let user = node
                    .acl
                    .user(args.bytes()?)
                    .ok_or_else(|| format!("ERR No such user '{value}'"))?;
                let name = user.name.clone();
                filters.push(Box::new(move |session| session.user_name() == name));
            }
            Some(b"SKIPME") if args.accept("yes") || args.accept("no") => {
                spare_self = value.eq_ignore_ascii_case("yes")
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    let is_target = |session: &Session| {
        session.closing != Closing::Now && filters.iter().all(|filter| filter(session))
    };
    let others = node.sessions.iter_mut().filter(|other| is_target(other));
    let mut killed = others.map(|other| other.close(Closing::Now)).count();
    if !spare_self && is_target(session) {
        session.close(Closing::AfterReply);
        killed += 1;
    }
    match (by_address_only, killed) {
        (true, 0) => return Err("ERR No such client".into()),
        (true, _) => session.reply.ok(),
        (false, _) => session.reply.count(killed),
    }
    Ok(())
}

/// CLIENT PAUSE timeout [WRITE | ALL]
fn pause(Request { node, session, args, context, .. }: &mut Request) -> Outcome {
    node.pause.begin_client_pause(args, context.mode.now)?;
    session.reply.ok();
    Ok(())
}

/// CLIENT UNPAUSE
fn unpause(Request { node, session, .. }: &mut Request) -> Outcome {
    node.end_pause(Reason::Client);
    session.reply.ok();
    Ok(())
}
