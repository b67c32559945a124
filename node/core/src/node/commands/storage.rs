//! SAVE, BGSAVE, BGREWRITEAOF and SHUTDOWN.

use slotwise_engine::{Error, Outcome};
use slotwise_wire::command::CommandId;
use slotwise_wire::resp::Reply;

use super::deferred::answer_later;
use crate::config::Shutdown;
use crate::node::request::{NodeHandler, Request};
use crate::node::{Node, changes, lifecycle};
use crate::snapshot::Purpose;

const BUSY: Error = Error::fixed("ERR Background save already in progress");

const SHUTDOWN_FAILED: Error = Error::fixed("ERR Errors trying to SHUTDOWN. Check logs.");

pub fn handler(id: CommandId) -> Option<NodeHandler> {
    Some(match id {
        CommandId::Bgrewriteaof => bgrewriteaof,
        CommandId::Bgsave => bgsave,
        CommandId::Lastsave => lastsave,
        CommandId::Save => save,
        CommandId::Shutdown => shutdown,
        _ => return None,
    })
}

/// SAVE
fn save(Request { node, session, .. }: &mut Request) -> Outcome {
    if node.is_running(Purpose::Save) {
        return Err(BUSY);
    }
    node.save_now().map_err(|error| format!("ERR {error}"))?;
    session.reply.ok();
    Ok(())
}

/// BGSAVE CANCEL. The file of the last save stays.
fn cancel_save(node: &mut Node, reply: &mut Reply) -> Outcome {
    let was_wanted = node.saves.call_off();
    if node.is_running(Purpose::Save) {
        node.cancel_snapshot(Purpose::Save);
        reply.simple("Background saving cancelled");
    } else if was_wanted {
        reply.simple("Scheduled background saving cancelled");
    } else {
        return Err("ERR Background saving is currently not in progress or scheduled".into());
    }
    Ok(())
}

/// BGSAVE [SCHEDULE | CANCEL]
fn bgsave(Request { node, session, args, .. }: &mut Request) -> Outcome {
    if args.len() == 1 && args.accept("CANCEL") {
        return cancel_save(node, &mut session.reply);
    }
    args.accept("SCHEDULE");
    args.finish()?;
    if node.is_running(Purpose::Save) {
        return Err(BUSY);
    }
    // A snapshot must not hold half a transaction.
    node.saves.want();
    let started = session.may_block() && node.start_save();
    node.work.wake();
    session.reply.simple(if started {
        "Background saving started"
    } else {
        "Background saving scheduled"
    });
    Ok(())
}

/// LASTSAVE
fn lastsave(Request { node, session, .. }: &mut Request) -> Outcome {
    session.reply.integer(node.saves.last_save());
    Ok(())
}

/// BGREWRITEAOF
fn bgrewriteaof(Request { node, session, .. }: &mut Request) -> Outcome {
    if node.is_running(Purpose::Rewrite) {
        return Err("ERR Background append only file rewriting already in progress".into());
    }
    // A snapshot must not hold half a transaction.
    let state = if !session.may_block() || !node.db.can_begin_snapshot() {
        node.aof.want_rewrite();
        node.work.wake();
        "scheduled"
    } else if node.start_rewrite() {
        "started"
    } else {
        let cause = node.aof.rewrite_failure().unwrap_or_default();
        return Err(format!("ERR Can't execute an AOF background rewriting: {cause}").into());
    };
    session.reply.simple(format!("Background append only file rewriting {state}"));
    Ok(())
}

/// SHUTDOWN [NOSAVE | SAVE] [NOW] [FORCE] [SAFE] [FAILOVER] [ABORT]
fn shutdown(Request { node, session, args, .. }: &mut Request) -> Outcome {
    let (mut options, only_word) = (Shutdown::default(), args.len() == 1);
    let mut must_hand_over = false;
    while let Some(word) = args.keyword() {
        match &*word {
            word if options.accept(word) => {}
            b"FAILOVER" if node.cluster.is_some() => must_hand_over = true,
            b"FAILOVER" => {
                return Err("ERR SHUTDOWN FAILOVER is only supported in cluster mode.".into());
            }
            b"ABORT" if only_word && std::mem::take(&mut node.is_shutting_down) => {
                session.reply.ok();
                return Ok(());
            }
            b"ABORT" if only_word => return Err("ERR No shutdown in progress.".into()),
            _ => return Err(Error::SYNTAX),
        }
    }
    if node.scripting.is_busy() {
        if lifecycle::must_keep_slots(node, options) {
            return Err(SHUTDOWN_FAILED);
        }
        // The script will not give way to a task. Its writes are in no file or replica yet.
        lifecycle::exit(node, Shutdown { force: true, ..options });
        return Ok(());
    }
    answer_later(node, session, async move |node| {
        // Without `NOW`, a primary hands its shard over in any case.
        if must_hand_over && options.now {
            changes::hand_over(node).await;
        }
        node.shut_down_as(options).await;
        Err::<fn(&mut Reply), _>(SHUTDOWN_FAILED)
    });
    Ok(())
}
