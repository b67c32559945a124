//! Real sockets and a real clock for the workload.

use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, Instant, SystemTime};

use slotwise_transport::client::{Client, Dialer};
use slotwise_wire::resp::Frame;
use slotwise_workload::{Command, Connection, Environment, Failover, Time};
use tokio::time::timeout;

use super::watcher::Watcher;

const CONNECT_PATIENCE: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

pub struct Surroundings {
    pub dialer: Dialer,
    pub model: String,
    /// The mean time between two operations of a group.
    pub pause: Duration,
    pub watcher: Watcher,
}

pub struct Socket(Client);

impl Connection for Socket {
    async fn exchange(&mut self, commands: &[Command]) -> io::Result<Vec<Frame>> {
        self.0.pipeline(commands).await
    }
}

impl Environment for Surroundings {
    type Connection = Socket;

    async fn connect(&self, address: &str) -> io::Result<Socket> {
        timeout(CONNECT_PATIENCE, self.dialer.connect(address)).await?.map(Socket)
    }

    async fn connect_to_model(&self) -> io::Result<Socket> {
        Dialer::default().connect(&self.model).await.map(Socket)
    }

    fn now(&self) -> Time {
        now()
    }

    async fn sleep(&self, duration: Duration) {
        tokio::time::sleep(duration).await;
    }

    async fn pace(&self) {
        self.sleep(self.pause.mul_f64(2.0 * rand::random::<f64>())).await;
    }

    async fn failovers(&self) -> Vec<Failover> {
        self.watcher.failovers().await
    }

    fn safe_until(&self) -> Time {
        self.watcher.safe_until()
    }
}

pub fn now() -> Time {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// The fields of an answer to `INFO`.
#[derive(Default)]
pub struct Info(BTreeMap<String, String>);

impl Info {
    pub fn of(reply: &Frame) -> Info {
        let fields = reply.as_str().unwrap_or_default().lines().filter_map(|it| it.split_once(':'));
        Info(fields.map(|(name, value)| (name.into(), value.into())).collect())
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        self.text(name)?.parse().ok()
    }

    pub fn key_count(&self) -> Option<u64> {
        let keys = |line: &String| line.strip_prefix("keys=")?.split(',').next()?.parse().ok();
        self.0.values().filter_map(keys).reduce(|sum: u64, keys| sum + keys)
    }
}

/// Sends one command on a connection of its own, which no cut applies to.
pub async fn ask(
    address: &str,
    command: &[impl AsRef<[u8]>],
    patience: Duration,
) -> io::Result<Frame> {
    timeout(patience, async { Dialer::of_member().connect(address).await?.ask(command).await })
        .await?
}

/// The same, again and again until it succeeds.
pub async fn insist(
    address: &str,
    command: &[impl AsRef<[u8]>],
    patience: Duration,
) -> io::Result<Frame> {
    let start = Instant::now();
    loop {
        match ask(address, command, patience).await {
            Err(_) if start.elapsed() < patience => tokio::time::sleep(RETRY_INTERVAL).await,
            outcome => return outcome,
        }
    }
}
