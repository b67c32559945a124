//! The real world, as the core asks for it.

mod clock;
mod disk;
mod network;
mod runtime;
mod snapshot_file;
mod system;

use std::rc::Rc;

use slotwise_core::platform::Platform;
use slotwise_transport::net::Tls;

pub use disk::LocalDisk;
pub use network::endpoints;
pub use system::allow_clients;

/// For the node's thread. `tls` is for connections to other servers.
pub fn real(tls: Option<Tls>) -> Platform {
    Platform {
        runtime: Rc::new(runtime::Tokio::default()),
        disk: Rc::new(LocalDisk),
        network: Rc::new(network::Tcp(tls)),
        system: Rc::new(system::ThisProcess::new()),
    }
}
