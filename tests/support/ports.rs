//! Ports for tests that run side by side, even in different processes.

use std::net::TcpListener;

use super::wait_for;

/// Enough for `slotwise up`, whose coordinators are 100 above its nodes.
const BLOCK: u16 = 110;
/// Low enough that the gRPC ports, 10,000 above, are not handed to outgoing connections.
const FIRST: u16 = 19_000;
const BLOCKS: u16 = 32;

/// A block of ports that no other test uses while this lives.
pub struct Ports {
    pub first: u16,
    _claim: TcpListener,
}

impl Ports {
    pub fn claim() -> Ports {
        let bind = |port| TcpListener::bind(("127.0.0.1", port)).ok();
        let try_block = |first: u16| {
            let claim = bind(first + BLOCK - 1)?;
            let is_free = |port| bind(port).and(bind(port + 10_000)).is_some();
            (first..first + BLOCK - 1).all(is_free).then_some(Ports { first, _claim: claim })
        };
        wait_for("free ports", || (0..BLOCKS).find_map(|block| try_block(FIRST + block * BLOCK)))
    }
}
