//! What the tests share.

mod certificates;
mod client;
mod cluster;
mod http;
mod node;
mod ports;

use std::time::{Duration, Instant};

pub use certificates::Certificates;
pub use client::Client;
pub use cluster::{Cluster, SECRET, slotwise};
pub use http::Http;
pub use node::Node;
pub use ports::Ports;

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

#[track_caller]
pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}
