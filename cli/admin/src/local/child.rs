//! One supervised process.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use anyhow::Context;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use slotwise_transport::net::Partition;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::process::Command;
use tokio::time::timeout;

use crate::credentials;

/// Set for the children of `slotwise up`, which stop when their standard input closes.
pub const SUPERVISED: &str = "SLOTWISE_SUPERVISED";
/// More options for such a node, as a JSON array. They may hold passwords, so they are no arguments.
pub const NODE_OPTIONS: &str = "SLOTWISE_NODE_OPTIONS";
/// The [`Partition`] that such a child starts in. Each later one is a line on its standard input,
/// which is a socket. It answers with one byte when that is in force.
pub const PARTITION: &str = "SLOTWISE_PARTITION";
/// Only a frozen child fails to take its orders.
const ORDER_PATIENCE: Duration = Duration::from_secs(3);

/// A run of this binary in a directory of its own, which also gets its `log` and `pid` files.
pub struct Child {
    pub name: String,
    pub directory: PathBuf,
    /// A command that runs it, such as `ip netns exec NAME`.
    pub launcher: Vec<String>,
    pub arguments: Vec<String>,
    node_options: Vec<String>,
    partition: Partition,
    process: Option<tokio::process::Child>,
    /// Its standard input. It stops when that closes, so even if we are killed.
    orders: Option<UnixStream>,
    unconfirmed_orders: usize,
}

impl Child {
    pub fn new(name: String, directory: PathBuf, arguments: Vec<String>) -> Self {
        Child {
            name,
            directory,
            launcher: Vec::new(),
            arguments,
            node_options: Vec::new(),
            partition: Partition::default(),
            process: None,
            orders: None,
            unconfirmed_orders: 0,
        }
    }

    /// Other users of the machine cannot see these, as they can arguments.
    pub fn with_node_options(self, node_options: Vec<String>) -> Self {
        Child { node_options, ..self }
    }

    pub fn start(&mut self) -> anyhow::Result<()> {
        let unwritable = || format!("cannot write to {}", self.directory.display());
        fs::create_dir_all(&self.directory).with_context(unwritable)?;
        let log =
            File::options().create(true).append(true).open(self.log()).with_context(unwritable)?;
        let mut words: Vec<OsString> = self.launcher.iter().map(OsString::from).collect();
        words.push(std::env::current_exe()?.into());
        let (orders, input) = std::os::unix::net::UnixStream::pair()?;
        orders.set_nonblocking(true)?;
        (self.orders, self.unconfirmed_orders) = (Some(UnixStream::from_std(orders)?), 0);
        let process = Command::new(&words[0])
            .args(&words[1..])
            .args(&self.arguments)
            .current_dir(&self.directory)
            .env(SUPERVISED, "1")
            .env(PARTITION, self.partition.to_string())
            .env(NODE_OPTIONS, serde_json::to_string(&self.node_options)?)
            // These paths may be relative to our directory; the child gets absolute ones.
            .env_remove("SLOTWISE_SECRET_FILE")
            .env_remove("SLOTWISE_PASSWORD_FILE")
            .envs(credentials::environment())
            // Out of reach of the terminal's Ctrl-C, so that we decide the order of stopping.
            .process_group(0)
            .stdin(OwnedFd::from(input))
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()
            .with_context(|| format!("cannot start {}", self.name))?;
        let pid = self.process.insert(process).id().unwrap_or_default();
        fs::write(self.directory.join("pid"), format!("{pid}\n")).with_context(unwritable)
    }

    pub fn log(&self) -> PathBuf {
        self.directory.join("log")
    }

    /// Its last words, which for a failed start are the reason.
    pub fn last_log_line(&self) -> String {
        let log = fs::read(self.log()).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        log.lines().next_back().unwrap_or_default().trim_start_matches("slotwise: ").into()
    }

    /// Does nothing unless it is running.
    pub fn signal(&self, signal: Signal) {
        if let Some(pid) = self.process.as_ref().and_then(tokio::process::Child::id) {
            kill(Pid::from_raw(pid as i32), signal).ok();
        }
    }

    /// Until its exit has been reported.
    pub fn is_running(&self) -> bool {
        self.process.is_some()
    }

    /// Replaces its partition, for this run and later ones.
    pub async fn impose(&mut self, partition: Partition) -> anyhow::Result<()> {
        if let Some(orders) = self.orders.as_mut().filter(|_| partition != self.partition) {
            // A write fails only if the child has ended.
            timeout(ORDER_PATIENCE, orders.write_all(format!("{partition}\n").as_bytes()))
                .await
                .with_context(|| format!("{} takes no more orders; heal it first", self.name))?
                .ok();
            self.unconfirmed_orders += 1;
        }
        self.partition = partition;
        Ok(())
    }

    /// Waits until its latest partition is in force, unless it has ended or does not answer.
    pub async fn await_partition(&mut self) {
        while let Some(orders) = self.orders.as_mut().filter(|_| self.unconfirmed_orders > 0)
            && let Ok(Ok(_)) = timeout(ORDER_PATIENCE, orders.read_u8()).await
        {
            self.unconfirmed_orders -= 1;
        }
    }

    /// Reports an exit once.
    pub fn take_exit(&mut self) -> Option<ExitStatus> {
        let status = self.process.as_mut()?.try_wait().ok()??;
        self.process = None;
        fs::remove_file(self.directory.join("pid")).ok();
        Some(status)
    }

    /// Returns how it ended, unless that was already known.
    pub async fn wait(&mut self) -> Option<ExitStatus> {
        while self.process.is_some() {
            if let Some(status) = self.take_exit() {
                return Some(status);
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        None
    }
}
