//! SAVE, BGSAVE, BGREWRITEAOF and SHUTDOWN.

use slotwise_engine::{Error, Outcome};
use slotwise_wire::command::CommandId;
use slotwise_wire::resp::Reply;

use super::deferred::answer_later;
use crate::config::Shutdown;
use crate::node::lifecycle;
use crate::node::request::{NodeHandler, Request};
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

/// BGSAVE [SCHEDULE]
fn bgsave(Request { node, session, args, .. }: &mut Request) -> Outcome {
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

/// SHUTDOWN [NOSAVE | SAVE] [NOW] [FORCE] [ABORT]
fn shutdown(Request { node, session, args, .. }: &mut Request) -> Outcome {
    let (mut options, only_word) = (Shutdown::default(), args.len() == 1);
    while let Some(word) = args.keyword() {
        match &*word {
            b"SAVE" if options.save != Some(false) => options.save = Some(true),
            b"NOSAVE" if options.save != Some(true) => options.save = Some(false),
            b"NOW" => options.now = true,
            b"FORCE" => options.force = true,
            b"ABORT" if only_word && std::mem::take(&mut node.is_shutting_down) => {
                session.reply.ok();
                return Ok(());
            }
            b"ABORT" if only_word => return Err("ERR No shutdown in progress.".into()),
            _ => return Err(Error::SYNTAX),
        }
    }
    if node.scripting.is_busy() {
        // The script will not give way to a task. Its writes are in no file or replica yet.
        lifecycle::exit(node, Shutdown { force: true, ..options });
        return Ok(());
    }
    answer_later(node, session, async move |node| {
        lifecycle::shut_down(node, options).await;
        Err::<fn(&mut Reply), _>(SHUTDOWN_FAILED)
    });
    Ok(())
}
