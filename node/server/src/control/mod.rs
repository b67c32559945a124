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

/// Takes up the node's identity, and starts the thread.
pub fn start(config: &Config) -> anyhow::Result<(Rc<dyn Control>, Calls)> {
    let (mailbox, calls) = thread::spawn(options::options(config)?)?;
    Ok((Rc::new(plane::Plane::new(mailbox)), Calls(calls)))
}
