//! CLIENT: naming, listing, killing and unblocking connections.

use slotwise_engine::{Error, Outcome};
use slotwise_wire::client_filter::ClientFilter;
use slotwise_wire::command::CommandId;
use slotwise_wire::resp::{label, maintenance};

use crate::node::request::{NodeHandler, Request};
use crate::pause::Reason;
use crate::refusal::NO_CLUSTER;
use crate::session::{Closing, ReplyMode, Session, SessionId};

pub fn handler(id: CommandId) -> Option<NodeHandler> {
    Some(match id {
        CommandId::ClientActivity => activity,
        CommandId::ClientCapa => capabilities,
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

/// CLIENT CAPA capability... A client may name some that no server knows yet.
fn capabilities(Request { session, args, .. }: &mut Request) -> Outcome {
    session.takes_redirect |= args.rest().iter().any(|it| it.eq_ignore_ascii_case(b"redirect"));
    session.reply.ok();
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
    node.cluster.as_ref().ok_or(NO_CLUSTER)?;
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

fn filter(Request { node, spec, args, .. }: &mut Request) -> Result<ClientFilter, Error> {
    let is_user = |name: &[u8]| node.acl.user(name).is_some();
    Ok(ClientFilter::parse(spec.id, args.rest(), node.db.database_count(), is_user)?)
}

/// CLIENT LIST [filter value]...
fn list(request: &mut Request) -> Outcome {
    let (filter, Request { node, session, .. }) = (filter(request)?, request);
    let (now, caller) = (node.clock.now(), (!filter.skips_caller).then_some(&**session));
    let is_meant = |session: &&Session| filter.matches(|it| session.attribute(it, now));
    let mut listed: Vec<_> = node.sessions.iter().chain(caller).filter(is_meant).collect();
    listed.sort_by_key(|session| session.id);
    let text: String = listed.into_iter().map(|session| session.describe(now)).collect();
    session.reply.verbatim(b"txt", text);
    Ok(())
}

/// CLIENT KILL address | <filter value>...
fn kill(request: &mut Request) -> Outcome {
    let (filter, Request { node, session, .. }) = (filter(request)?, request);
    let now = node.clock.now();
    let is_target = |session: &Session| {
        session.closing != Closing::Now && filter.matches(|it| session.attribute(it, now))
    };
    let others = node.sessions.iter_mut().filter(|other| is_target(other));
    let mut killed = others.map(|other| other.close(Closing::Now)).count();
    if !filter.skips_caller && is_target(session) {
        session.close(Closing::AfterReply);
        killed += 1;
    }
    match (filter.is_lone_address, killed) {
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
