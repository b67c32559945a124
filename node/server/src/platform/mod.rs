//! The real world, as the core asks for it.

mod clock;
mod disk;
mod network;
mod runtime;
mod snapshot_file;
mod system;

use std::rc::Rc;

use slotwise_core::platform::Platform;

use crate::supervisor::Presence;
pub use disk::LocalDisk;
pub use network::endpoints;
pub use system::allow_clients;

/// For the node's thread.
pub fn real(presence: Presence) -> Platform {
    Platform {
        runtime: Rc::new(runtime::Tokio::default()),
        disk: Rc::new(LocalDisk),
        network: Rc::new(network::Tcp),
        system: Rc::new(system::ThisProcess::new(presence)),
    }
}
