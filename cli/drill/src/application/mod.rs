//! A user's own application in a drill.
//!
//! Its `process` gets the cluster's addresses. The drill knows of it only what the nodes see, which
//! a `watch` collects. From that and the timeline, `following` says how each client fared.

mod advice;
mod following;
mod process;
mod watch;

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use slotwise_admin::credentials::PASSWORD;
use slotwise_admin::local::Layout;
use slotwise_topology::{ShardId, Topology};
use slotwise_transport::client::Dialer;
use tokio::time::{Instant, sleep, timeout};

pub use following::{ClientReport, Departure};

use super::history::Clock;
use super::timeline::Entry;
use process::Process;
use watch::{POLL_INTERVAL, Watch};

/// Long enough to compile something.
const START_PATIENCE: Duration = Duration::from_secs(600);
const REMARK_AFTER: Duration = Duration::from_secs(10);
/// From the first command to the fault, for the application's other clients to show up.
const WARM_UP: Duration = Duration::from_millis(1500);
/// How long a fault lasts at least while a client has not followed.
const FAULT_PATIENCE: Duration = Duration::from_secs(10);
/// The same after the heal.
const LAST_PATIENCE: Duration = Duration::from_secs(3);

pub struct Command {
    /// For the shell.
    pub line: String,
    /// It is left to end by itself.
    pub is_awaited: bool,
    /// In which its clients must follow.
    pub limit: Option<Duration>,
}

pub struct Application {
    process: Process,
    watch: Watch,
    is_awaited: bool,
    fault_patience: Duration,
}

impl Application {
    /// Returns once it has been sending commands for a while.
    pub async fn start(
        command: &Command,
        layout: &Layout,
        is_routed: bool,
        topology: &Topology,
        dialer: &Dialer,
    ) -> anyhow::Result<Application> {
        let mut application = Application {
            watch: Watch::start(topology, dialer),
            process: Process::start(&command.line, layout, is_routed)?,
            is_awaited: command.is_awaited,
            fault_patience: FAULT_PATIENCE.max(command.limit.unwrap_or_default()),
        };
        let (start, mut has_remarked) = (Instant::now(), false);
        while application.watch.record().terms.is_empty() {
            application.pause(POLL_INTERVAL).await?;
            let is_refused = application.watch.record().errors.values().any(|errors| {
                ["NOAUTH", "WRONGPASS"].iter().any(|&code| errors.contains_key(code))
            });
            ensure!(
                !is_refused || start.elapsed() < REMARK_AFTER,
                "the command does not log in; with --password-file, $REDIS_URL and ${PASSWORD} \
                 have the password"
            );
            if start.elapsed() > START_PATIENCE {
                bail!(
                    "the command sent nothing for {} s; {}",
                    START_PATIENCE.as_secs(),
                    process::HINT
                );
            }
            if start.elapsed() > REMARK_AFTER && !std::mem::replace(&mut has_remarked, true) {
                eprintln!("Waiting for the command to use a key; {}.", process::HINT);
            }
        }
        application.pause(WARM_UP).await?;
        Ok(application)
    }

    async fn pause(&mut self, time: Duration) -> anyhow::Result<()> {
        let Ok(status) = timeout(time, self.process.end()).await else { return Ok(()) };
        let status = status?;
        sleep(4 * POLL_INTERVAL).await;
        if self.watch.record().terms.is_empty() {
            bail!(
                "the command ended ({status}) without sending a command on a key; {}",
                process::HINT
            );
        }
        bail!(
            "the command ended ({status}) before the fault, which comes 1.5 s after it first uses a key"
        )
    }

    /// The shard that most of its clients write to, or else read from.
    pub fn busiest_shard(&self) -> Option<ShardId> {
        following::busiest_shard(&self.watch.record())
    }

    /// Errors from before the first fault are none of its doing.
    pub fn forget_errors(&self) {
        self.watch.record().errors.clear();
    }

    /// Keeps a fault in place until every client has followed, or is taken not to.
    pub async fn await_followers(&mut self, timeline: &[Entry], clock: &Clock) {
        self.await_followers_for(self.fault_patience, timeline, clock).await;
    }

    async fn await_followers_for(&mut self, patience: Duration, timeline: &[Entry], clock: &Clock) {
        let watch = &self.watch;
        let have_followed = async {
            while following::awaits_someone(&watch.record(), timeline, clock) {
                sleep(POLL_INTERVAL).await;
            }
        };
        tokio::select! {
            _ = timeout(patience, have_followed) => {}
            _ = self.process.end() => {}
        }
    }

    /// Ends the command. The error says that it has failed.
    pub async fn finish(
        mut self,
        timeline: &[Entry],
        clock: &Clock,
    ) -> (Vec<ClientReport>, anyhow::Result<()>) {
        self.await_followers_for(LAST_PATIENCE, timeline, clock).await;
        let had_ended = timeout(Duration::ZERO, self.process.end()).await.is_ok();
        let status = match self.is_awaited || had_ended {
            true => Some(self.process.end().await),
            false => None,
        };
        sleep(2 * POLL_INTERVAL).await;
        let mut clients = following::reports(&self.watch.record(), timeline, clock);
        for client in clients
            .iter_mut()
            .filter(|it| had_ended && it.left_old_primary == Some(Departure::Never))
        {
            client.advice = Some("The command ended before it had followed.".into());
        }
        self.process.stop().await;
        let outcome = match status.transpose().context("cannot wait for the command") {
            Ok(Some(status)) if !status.success() => {
                Err(anyhow::anyhow!("the command failed ({status})"))
            }
            other => other.map(drop),
        };
        (clients, outcome)
    }
}
