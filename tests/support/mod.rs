//! What the tests share.

mod certificates;
mod client;
mod cluster;
mod fleet;
mod http;
mod node;
mod output;
mod ports;

use std::io::Write;
use std::time::{Duration, Instant};

use slotwise_wire::slot::Slot;

pub use certificates::Certificates;
pub use client::Client;
pub use cluster::{Cluster, SECRET, slotwise};
pub use fleet::{COORDINATORS, Fleet, Member};
pub use http::Http;
pub use node::Node;
pub use output::{complaint_of, report_of};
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

/// For a test that needs a program which the README does not ask for. It is then skipped with a
/// notice, except in CI.
pub fn is_missing(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    if std::env::split_paths(&path).any(|directory| directory.join(program).is_file()) {
        return false;
    }
    assert!(std::env::var_os("SLOTWISE_SKIP_NO_TESTS").is_none(), "this test needs {program}");
    // `eprintln!` would be captured, and shown only after a failure.
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    writeln!(std::io::stderr(), "notice: {test} is skipped, since {program} is not on PATH").ok();
    true
}

/// A hash tag that puts keys in `slot`.
pub fn tag_of(slot: u16) -> String {
    let mut tags = (0..u32::MAX).map(|number| format!("t{number}"));
    tags.find(|tag| Slot::of(tag.as_bytes()).number() == slot).unwrap()
}

/// A figure of `/proc/PID/status`, such as `VmHWM`, in bytes.
pub fn memory_figure(pid: impl std::fmt::Display, name: &str) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap();
    line.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
}
