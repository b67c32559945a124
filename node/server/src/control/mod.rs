//! A cluster node's control plane: a thread with its member and its gRPC service, and calls to others.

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

use calls::Calls;

/// Takes up the node's identity, and starts the thread. `config` gets the lasting settings that the
/// node last ran with, which say where its newest data is.
pub fn start(config: &mut Config) -> anyhow::Result<(Rc<dyn Control>, Calls)> {
    let (mailbox, calls, stored) = thread::spawn(options::options(config)?)?;
    for name in config.outdated_by(&stored.options) {
        if let Err(problem) = config.take_lasting(&name, &stored.options) {
            tracing::error!("the cluster's setting of {name} does not hold here: {problem}");
        }
    }
    Ok((Rc::new(plane::Plane::new(mailbox)), Calls(calls)))
}
