//! MULTI, EXEC, DISCARD and WATCH.

use slotwise_engine::Outcome;
use slotwise_wire::command::CommandId;

use super::cluster;
use crate::node::Node;
use crate::node::request::{NodeHandler, Origin, Request};
use crate::session::{Transaction, Watch, Watched};

pub fn handler(id: CommandId) -> Option<NodeHandler> {
    Some(match id {
        CommandId::Discard => discard,
        CommandId::Exec => exec,
        CommandId::Multi => multi,
        CommandId::Unwatch => unwatch,
        CommandId::Watch => watch,
        _ => return None,
    })
}

/// MULTI
fn multi(Request { session, .. }: &mut Request) -> Outcome {
    if session.transaction.is_some() {
        return Err("ERR MULTI calls can not be nested".into());
    }
    session.transaction = Some(Transaction::default());
    session.reply.ok();
    Ok(())
}

/// DISCARD
fn discard(request: &mut Request) -> Outcome {
    request.session.transaction.take().ok_or("ERR DISCARD without MULTI")?;
    unwatch(request)
}

/// EXEC
fn exec(Request { node, session, context, .. }: &mut Request) -> Outcome {
    let transaction = session.transaction.take().ok_or("ERR EXEC without MULTI")?;
    let is_disturbed = session.watch.as_ref().is_some_and(|watch| is_disturbed(node, watch));
    node.watchers.unwatch(session);
    let commands = transaction.into_commands()?;
    if is_disturbed {
        session.reply.null_array();
    } else if cluster::changes_topology_only(node, &commands) {
        cluster::change_in_turn(node, session, commands);
    } else {
        session.reply.array(commands.len());
        session.in_exec = true;
        for (spec, argv) in commands.iter() {
            let context = node.context_within(context, Origin::Exec, session);
            // An error is one of the replies.
            let _ = node.run_step(context, session, spec, &argv);
            if matches!(spec.id, CommandId::AclSetuser | CommandId::AclLoad) {
                node.acl.refresh_rights(session);
            }
        }
        session.in_exec = false;
    }
    Ok(())
}

/// Whether a watched key has changed or expired, or may have changed on another node.
fn is_disturbed(node: &mut Node, watch: &Watch) -> bool {
    let is_gone = |Watched { database, key, existed }: &Watched| {
        node.cluster.as_ref().is_some_and(|cluster| cluster.is_away(&node.db, *database, key))
            || (*existed && node.db.within(*database, |db| db.peek(key).is_none()))
    };
    watch.is_disturbed.get() || watch.keys.iter().any(is_gone)
}

/// WATCH key...
fn watch(Request { node, session, args, .. }: &mut Request) -> Outcome {
    if session.transaction.is_some() {
        return Err("ERR WATCH inside MULTI is not allowed".into());
    }
    for key in args.rest() {
        node.watchers.watch(session, key, node.db.peek(key).is_some());
    }
    session.reply.ok();
    Ok(())
}

/// UNWATCH
fn unwatch(Request { node, session, .. }: &mut Request) -> Outcome {
    node.watchers.unwatch(session);
    session.reply.ok();
    Ok(())
}
