//! The commands that need more than the keyspace. One that concerns a single part is that part's
//! own, and is only named here.

mod acl;
mod clients;
mod cluster;
mod config;
mod connection;
mod databases;
mod debug;
mod deferred;
mod failover;
mod info;
mod memory;
mod messaging;
mod observation;
mod replication;
mod scripts;
mod storage;
mod survey;
mod transaction;

use slotwise_engine::Outcome;
use slotwise_wire::command::{self, CommandId, Spec};

pub use info::info_text;

use super::request::{NodeHandler, Request};

/// The handler for a command, unless it is the engine's or is not served.
pub fn handler(spec: &Spec) -> Option<NodeHandler> {
    let families = [
        acl::handler,
        clients::handler,
        cluster::handler,
        config::handler,
        connection::handler,
        databases::handler,
        memory::handler,
        messaging::handler,
        observation::handler,
        replication::handler,
        scripts::handler,
        storage::handler,
        transaction::handler,
    ];
    Some(match spec.id {
        CommandId::Debug => debug::debug,
        CommandId::Failover => failover::failover,
        CommandId::Info => info::info,
        CommandId::MemorySurvey => survey::survey,
        CommandId::ModuleList => modules,
        _ if spec.name.split('|').next() == Some("command") => describe,
        _ if spec.short_name() == "help" => help,
        id => return families.iter().find_map(|family| family(id)),
    })
}

/// COMMAND and its subcommands
fn describe(Request { node, session, spec, args, .. }: &mut Request) -> Outcome {
    command::reply::answer(spec, args.all(), &mut session.reply, &|id| node.served.serves(id));
    Ok(())
}

/// The HELP of any command
fn help(Request { node, session, spec, .. }: &mut Request) -> Outcome {
    command::reply::help(spec, &mut session.reply, &|id| node.served.serves(id));
    Ok(())
}

/// MODULE LIST
fn modules(Request { session, .. }: &mut Request) -> Outcome {
    command::module::list(&mut session.reply);
    Ok(())
}
