//! Choosing, flushing and swapping whole databases.

use slotwise_engine::Outcome;
use slotwise_wire::command::CommandId;

use crate::dispatch::{Request, ServerHandler};

pub fn handler(id: CommandId) -> Option<ServerHandler> {
    Some(match id {
        CommandId::Flushall | CommandId::Flushdb => flush,
        CommandId::Select => select,
        CommandId::Swapdb => swapdb,
        _ => return None,
    })
}

/// SELECT index
fn select(Request { node, client, args, .. }: &mut Request) -> Outcome {
    let number = args.integer()?;
    if node.config.cluster_enabled && number != 0 {
        return Err("ERR SELECT is not allowed in cluster mode".into());
    }
    client.database = node.db.database_number(number)?;
    client.reply.ok();
    Ok(())
}

/// FLUSHALL [ASYNC | SYNC], and FLUSHDB. Either way the keys go at once and their memory later.
fn flush(Request { node, client, args, spec }: &mut Request) -> Outcome {
    if !args.accept("ASYNC") {
        args.accept("SYNC");
    }
    args.finish()?;
    let (everything, selected) = (spec.id == CommandId::Flushall, client.database);
    node.replace_databases(
        |number| everything || number == selected,
        |node| if everything { node.db.flush_all() } else { node.db.flush(selected) },
    );
    node.db.record_keyless(args.all());
    // Otherwise a crash would bring the keys back.
    node.persistence.saves.wanted |= everything && !node.config.save.is_empty();
    client.reply.ok();
    Ok(())
}

/// SWAPDB index1 index2
fn swapdb(Request { node, client, args, .. }: &mut Request) -> Outcome {
    if node.config.cluster_enabled {
        return Err("ERR SWAPDB is not allowed in cluster mode".into());
    }
    let first: i32 = args.at_least(i32::MIN.into(), "ERR invalid first DB index")?;
    let second: i32 = args.at_least(i32::MIN.into(), "ERR invalid second DB index")?;
    let pair = [node.db.database_number(first)?, node.db.database_number(second)?];
    node.replace_databases(
        |number| pair.contains(&number) && first != second,
        |node| node.db.swap(pair[0], pair[1]),
    );
    node.db.record_keyless(args.all());
    client.reply.ok();
    Ok(())
}
