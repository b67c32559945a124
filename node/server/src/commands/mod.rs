//! The commands that concern the server, its connections or whole databases.

mod clients;
mod config;
mod connection;
mod databases;
mod debug;
mod info;
mod memory;
pub mod pause;
pub mod slowlog;

use slotwise_engine::Outcome;
use slotwise_proto::command::{self, CommandId, Spec};

use crate::dispatch::{Request, ServerHandler};
use crate::{
    cluster, lifecycle, monitor, persistence, pubsub, replication, scripting, tracking, transaction,
};

/// The handler for a command, unless it is the engine's or is not served.
pub fn handler(spec: &Spec) -> Option<ServerHandler> {
    let families = [
        clients::handler,
        cluster::handler,
        config::handler,
        connection::handler,
        databases::handler,
        memory::handler,
        persistence::handler,
        pubsub::handler,
        replication::handler,
        scripting::handler,
        slowlog::handler,
        tracking::handler,
        transaction::handler,
    ];
    Some(match spec.id {
        CommandId::Debug => debug::debug,
        CommandId::Info => info::info,
        CommandId::Monitor => monitor::monitor,
        CommandId::Shutdown => lifecycle::shutdown,
        _ if spec.name.split('|').next() == Some("command") => describe,
        CommandId::AclHelp | CommandId::LatencyHelp => return None,
        _ if spec.short_name() == "help" => help,
        id => return families.iter().find_map(|family| family(id)),
    })
}

/// COMMAND and its subcommands
fn describe(Request { node, client, spec, args }: &mut Request) -> Outcome {
    command::reply::answer(spec, args.all(), &mut client.reply, &|id| node.handlers.serves(id));
    Ok(())
}

/// The HELP of any command
fn help(Request { node, client, spec, .. }: &mut Request) -> Outcome {
    command::reply::help(spec, &mut client.reply, &|id| node.handlers.serves(id));
    Ok(())
}
