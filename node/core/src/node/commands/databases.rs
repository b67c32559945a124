//! Choosing, scanning, flushing and swapping databases, and taking keys from one to another.

use slotwise_engine::{Call, Error, Outcome, commands};
use slotwise_wire::command::CommandId;
use slotwise_wire::number::parse_i64;

use crate::cluster::Cluster;
use crate::node::Node;
use crate::node::request::{NodeHandler, Request};
use crate::session::{Kind, Session};

pub fn handler(id: CommandId) -> Option<NodeHandler> {
    Some(match id {
        CommandId::Copy | CommandId::Move => transfer,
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
    if let Some(cluster) = cluster_of(node, session).filter(|_| number != 0) {
        require_databases(cluster, "SELECT")?;
    }
    session.database = node.db.database_number(number)?;
    session.reply.ok();
    Ok(())
}

/// What another node has run is never refused, whatever this one knows of the cluster so far.
fn cluster_of<'a>(node: &'a Node, session: &Session) -> Option<&'a Cluster> {
    node.cluster.as_ref().filter(|_| session.kind != Kind::Replay)
}

fn require_databases(cluster: &Cluster, what: &str) -> Outcome {
    let reason = match cluster.topology().cluster_id {
        _ if cluster.databases().count() > 1 => return Ok(()),
        0 => "",
        _ => " until every node and coordinator has been upgraded",
    };
    Err(Error::new(format_args!("ERR {what} is not allowed in cluster mode{reason}")))
}

/// MOVE key db, and COPY source destination [DB db] [REPLACE]
fn transfer(request: &mut Request) -> Outcome {
    let Request { node, session, spec, args, .. } = request;
    let (argv, is_move) = (args.all(), spec.id == CommandId::Move);
    let named = match is_move {
        true => Some(argv[2]),
        false => argv[3..].windows(2).rfind(|it| it[0].eq_ignore_ascii_case(b"DB")).map(|it| it[1]),
    };
    let to = named.and_then(parse_i64).and_then(|number| node.db.database_number(number).ok());
    if let Some((cluster, to)) = cluster_of(node, session).zip(to)
        && (is_move || to != session.database)
    {
        require_databases(cluster, if is_move { "MOVE" } else { "Copying to another database" })?;
        let (source, copy) = (argv[1], if is_move { argv[1] } else { argv[2] });
        // It would arrive under a name by which the router does not find it there.
        if node.db.home(to).is_some() != node.db.home(session.database).is_some()
            && session.routed.as_ref().is_some_and(|it| it.colocation.concerns(copy))
        {
            return Err("ERR A key with a colocated prefix cannot go between a spread database \
                and a whole one. Use DUMP and RESTORE"
                .into());
        }
        cluster.admit_transfer([node.db.slot_of(source), node.db.slot_in(to, copy)], to)?;
    }
    run_in_engine(request)
}

fn run_in_engine(Request { node, session, spec, args, .. }: &mut Request) -> Outcome {
    let handler = commands::handler(spec.id).expect("the engine serves it too");
    Call::new(spec, args.all(), &mut node.db, &mut session.reply).run(handler).map(drop)
}

/// FLUSHALL [ASYNC | SYNC], and FLUSHDB. Either way the keys go at once and their memory later.
fn flush(Request { node, session, args, spec, .. }: &mut Request) -> Outcome {
    if !args.accept("ASYNC") {
        args.accept("SYNC");
    }
    args.finish()?;
    let (everything, selected) = (spec.id == CommandId::Flushall, session.database);
    let keys = node.db.total_key_count();
    node.replace_databases(
        |number| everything || number == selected,
        |db| if everything { db.flush_all() } else { db.flush(selected) },
    );
    node.db.record_keyless(args.all());
    if let Some(cluster) = &mut node.cluster {
        let command =
            if everything { "FLUSHALL".into() } else { format!("FLUSHDB of database {selected}") };
        cluster.report_flush(session, &command, keys - node.db.total_key_count());
    }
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
fn scan(request: &mut Request) -> Outcome {
    let Request { node, session, args, .. } = request;
    if let Some(cluster) = node.cluster.as_ref().filter(|_| session.routed.is_some()) {
        return cluster.scan(&node.db, session, args);
    }
    run_in_engine(request)
}
