//! Waiting for Enter, so that those who watch a drill can keep up.

use std::io;
use std::time::Duration;

use anyhow::{Context, ensure};
use tokio::sync::oneshot;
use tokio::time::timeout;

/// The workload goes on meanwhile, and its history is held in memory.
const PATIENCE: Duration = Duration::from_secs(3600);

pub async fn await_enter(fault: &str) -> anyhow::Result<()> {
    eprintln!("Press Enter to {fault}.");
    let (sender, line) = oneshot::channel();
    // The runtime would wait for a reader of its own, even after Ctrl-C.
    std::thread::spawn(move || sender.send(io::stdin().read_line(&mut String::new())));
    let len = timeout(PATIENCE, line).await.context("nobody pressed Enter for an hour")???;
    ensure!(len > 0, "--step waits for Enter, but the standard input has ended");
    Ok(())
}
