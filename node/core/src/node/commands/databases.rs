//! Choosing, scanning, flushing and swapping whole databases.

use slotwise_engine::{Call, Outcome, commands};
use slotwise_wire::command::CommandId;

use crate::node::request::{NodeHandler, Request};

pub fn handler(id: CommandId) -> Option<NodeHandler> {
    Some(match id {
        CommandId::Flushall | CommandId::Flushdb => flush,
        CommandId::Scan => scan,
        CommandId::Select => select,
        CommandId::Swapdb => swapdb,
        _ => return None,
    })
}

/// SELECT index
fn select(Request { node, session, args, .. }: &mut Request) -> Outcome {
    let number = args.integer()?;
    if node.config.cluster_enabled && number != 0 {
        return Err("ERR SELECT is not allowed in cluster mode".into());
    }
    session.database = node.db.database_number(number)?;
    session.reply.ok();
    Ok(())
}

/// FLUSHALL [ASYNC | SYNC], and FLUSHDB. Either way the keys go at once and their memory later.
fn flush(Request { node, session, args, spec, .. }: &mut Request) -> Outcome {
    if !args.accept("ASYNC") {
        args.accept("SYNC");
    }
    args.finish()?;
    let (everything, selected) = (spec.id == CommandId::Flushall, session.database);
    node.replace_databases(
        |number| everything || number == selected,
        |db| if everything { db.flush_all() } else { db.flush(selected) },
    );
    node.db.record_keyless(args.all());
    // Otherwise a crash would bring the keys back.
    if everything && !node.config.save.is_empty() {
        node.saves.want();
    }
    session.reply.ok();
    Ok(())
}

/// SWAPDB index1 index2
fn swapdb(Request { node, session, args, .. }: &mut Request) -> Outcome {
    if node.config.cluster_enabled {
        return Err("ERR SWAPDB is not allowed in cluster mode".into());
    }
    let first: i32 = args.at_least(i32::MIN.into(), "ERR invalid first DB index")?;
    let second: i32 = args.at_least(i32::MIN.into(), "ERR invalid second DB index")?;
    let pair = [node.db.database_number(first)?, node.db.database_number(second)?];
    node.replace_databases(
        |number| pair.contains(&number) && first != second,
        |db| db.swap(pair[0], pair[1]),
    );
    node.db.record_keyless(args.all());
    session.reply.ok();
    Ok(())
}

/// SCAN, whose cursors are a router's own kind if a router sends it
fn scan(Request { node, session, spec, args, .. }: &mut Request) -> Outcome {
    if let Some(cluster) = node.cluster.as_ref().filter(|_| session.routed.is_some()) {
        return cluster.scan(&node.db, session, args);
    }
    let handler = commands::handler(spec.id).expect("the engine serves SCAN");
    Call::new(spec, args.all(), &mut node.db, &mut session.reply).run(handler).map(drop)
}
