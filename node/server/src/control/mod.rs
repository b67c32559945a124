//! A cluster node's control plane: a thread with its member and its gRPC service, and calls to others.

mod announcer;
mod calls;
mod driver;
mod enlistment;
mod lease;
mod links;
mod mailbox;
mod options;
mod plane;
mod relay;
mod service;
mod state_file;
mod status;
mod thread;

use std::rc::Rc;

use slotwise_core::config::Config;
use slotwise_core::platform::Control;
use slotwise_wire::database::Databases;

pub use announcer::Announcer;
use calls::Calls;

/// Takes up the node's identity and its lasting settings, and starts the thread.
pub fn start(config: &mut Config) -> anyhow::Result<(Rc<dyn Control>, (Calls, Announcer))> {
    anyhow::ensure!(config.replicaof.is_none(), "replicaof is not allowed in cluster mode");
    if config.databases != Databases::LIMIT {
        tracing::warn!("`databases` has no effect here: a cluster has {}", Databases::LIMIT);
    }
    let (plane, mailbox, calls) = thread::spawn(config)?;
    Ok((Rc::new(plane), (Calls(calls), Announcer(mailbox))))
}
