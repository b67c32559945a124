//! All that a node needs from the world. The server supplies the real thing, and the simulator a
//! world of its own. Everything here is called on the node's one thread.

mod control;
mod disk;
mod network;
mod runtime;
mod system;

use std::rc::Rc;

pub use control::{Control, Vitals};
pub use disk::{Disk, LogFile, OpenFile, SnapshotFile, Spool, is_full};
pub use network::{BlockingStream, Endpoints, Network, Outlet, Stream};
pub use runtime::{Moment, Runtime, Task, first_of};
pub use system::{CpuTime, HostMemory, System};

#[derive(Clone)]
pub struct Platform {
    pub runtime: Rc<dyn Runtime>,
    pub disk: Rc<dyn Disk>,
    pub network: Rc<dyn Network>,
    pub system: Rc<dyn System>,
}
