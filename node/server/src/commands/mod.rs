//! The commands that concern the server, its connections or whole databases.

mod clients;
mod config;
mod connection;
mod databases;
mod debug;
pub mod info;
pub mod latency;
mod memory;
pub mod pause;
pub mod slowlog;
mod survey;

use slotwise_engine::Outcome;
use slotwise_wire::command::{self, CommandId, Spec};

pub use clients::describe as describe_client;

use crate::dispatch::{Request, ServerHandler};
use crate::{
    acl, cluster, lifecycle, monitor, persistence, pubsub, replication, scripting, tracking,
    transaction,
};

/// The handler for a command, unless it is the engine's or is not served.
pub fn handler(spec: &Spec) -> Option<ServerHandler> {
    let families = [
        acl::handler,
        clients::handler,
        cluster::handler,
        config::handler,
        connection::handler,
        databases::handler,
        latency::handler,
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
        CommandId::ModuleList => modules,
        CommandId::Monitor => monitor::monitor,
        CommandId::Scan => cluster::scan,
        CommandId::Shutdown => lifecycle::shutdown,
        _ if spec.name.split('|').next() == Some("command") => describe,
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

/// MODULE LIST
fn modules(Request { client, .. }: &mut Request) -> Outcome {
    client.reply.array(0);
    Ok(())
}
