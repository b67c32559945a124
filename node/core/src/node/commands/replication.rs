//! REPLICAOF, ROLE, WAIT, and the commands with which a replica attaches.

use std::time::Duration;

use slotwise_engine::{Error, Outcome, Timeout};
use slotwise_wire::command::CommandId;

use crate::node::listeners::NO_AOF;
use crate::node::request::{NodeHandler, Request};
use crate::session::{Awaited, Closing, Kind, Suspension};

pub fn handler(id: CommandId) -> Option<NodeHandler> {
    Some(match id {
        CommandId::Psync | CommandId::Sync => sync,
        CommandId::Replconf => replconf,
        CommandId::Replicaof | CommandId::Slaveof => replicaof,
        CommandId::Role => role,
        CommandId::Wait => wait,
        CommandId::Waitaof => waitaof,
        _ => return None,
    })
}

/// REPLICAOF host port | NO ONE
fn replicaof(Request { node, session, args, .. }: &mut Request) -> Outcome {
    if node.config.cluster_enabled {
        return Err("ERR REPLICAOF not allowed in cluster mode.".into());
    }
    if matches!(session.kind, Kind::Replica | Kind::Replay) {
        return Err("ERR Command is not valid when client is a replica.".into());
    }
    if node.replication.is_failing_over() {
        return Err("ERR REPLICAOF not allowed while failing over.".into());
    }
    let host = args.text()?.into_owned();
    let target = if host.eq_ignore_ascii_case("no") && args.accept("one") {
        None
    } else if host.is_empty() || host.contains(|c: char| c.is_whitespace() || c.is_control()) {
        return Err("ERR Invalid master host".into());
    } else {
        Some((host, args.at_least(0, "ERR Invalid master port")?))
    };
    match target {
        Some(_) if target == node.config.replicaof => {
            session.reply.simple("OK Already connected to specified master");
            return Ok(());
        }
        Some((host, port)) => node.demote(host, port),
        None if !node.replication.is_primary() => node.stop_following(),
        None => {}
    }

    session.reply.ok();
    Ok(())
}

/// PSYNC id offset [FAILOVER], and SYNC
fn sync(Request { node, session, args, .. }: &mut Request) -> Outcome {
    if session.kind != Kind::Normal {
        return Ok(());
    }
    if let [_, id, _, word] = args.all()
        && word.eq_ignore_ascii_case(b"FAILOVER")
    {
        if node.cluster.is_some()
            || node.replication.is_primary()
            || *id != node.replication.id().as_bytes()
        {
            return Err(
                "ERR PSYNC FAILOVER needs a standalone replica with the same replication id."
                    .into(),
            );
        }
        node.stop_following();
    }
    if session.handshake.functions_only {
        session.reply.raw(&node.scripting.libraries_as_sync());
        session.close(Closing::AfterReply);
        return Ok(());
    }
    node.replication.attach(session, args)?;
    node.reset_session(session);
    node.work.wake();
    Ok(())
}

/// REPLCONF <option value>...
fn replconf(Request { node, session, args, .. }: &mut Request) -> Outcome {
    node.replication.configure_link(
        &mut node.sessions,
        session,
        args,
        node.acl.secret().is_some(),
    )?;
    if session.kind == Kind::Replica {
        node.heed_replicas();
    }
    Ok(())
}

/// ROLE
fn role(Request { node, session, .. }: &mut Request) -> Outcome {
    node.replication.show_role(&mut session.reply);
    Ok(())
}

/// WAIT numreplicas timeout
fn wait(request: &mut Request) -> Outcome {
    if !request.node.replication.is_primary() {
        return Err("ERR WAIT cannot be used with replica instances.".into());
    }
    let replicas = request.args.integer()?;
    begin(request, replicas, None)
}

/// WAITAOF numlocal numreplicas timeout
fn waitaof(request: &mut Request) -> Outcome {
    let local = match request.args.integer()? {
        local @ (0 | 1) => local == 1,
        _ => return Err("ERR value is out of range, value must between 0 and 1".into()),
    };
    let replicas = request.args.at_least(0, Error::NOT_POSITIVE)?;
    if !request.node.replication.is_primary() {
        return Err("ERR WAITAOF cannot be used with replica instances.".into());
    }
    if local && !request.node.config.appendonly {
        return Err(NO_AOF);
    }
    begin(request, replicas, Some(local))
}

fn begin(
    Request { node, session, args, .. }: &mut Request,
    replicas: i64,
    on_disk: Option<bool>,
) -> Outcome {
    let timeout = match Timeout::from_milliseconds(args.bytes()?, 0)? {
        Timeout::Never => None,
        Timeout::At(milliseconds) => Some(Duration::from_millis(milliseconds as u64)),
    };
    // A router's client has made its writes on another connection.
    let offset =
        if session.routed.is_some() { node.replication.offset() } else { session.write_offset };
    let awaited = Awaited { offset, replicas, on_disk };
    if session.may_block() {
        // With `appendfsync always`, that may be all that it waits for.
        node.publish();
    }
    let is_on_disk = node.aof.has_on_disk(offset);
    if node.replication.satisfies(&awaited, is_on_disk) || !session.may_block() {
        node.replication.reply_to_wait(&mut session.reply, &awaited, is_on_disk);
    } else {
        session.tell_router_of_wait(args.all());
        session.suspend(
            Suspension::Awaiting(awaited),
            timeout.map(|it| node.platform.runtime.sleep(it)),
        );
        node.replication.add_waiting(session.id);
        node.request_acks();
    }
    Ok(())
}
