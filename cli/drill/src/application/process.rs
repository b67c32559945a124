//! The application's command, and the environment that tells it where the cluster is.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::Context;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use slotwise_admin::credentials::PASSWORD;
use slotwise_admin::local::{Layout, Place};
use slotwise_transport::security;
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};

pub const HINT: &str = "it finds the cluster in $REDIS_URL, or $SLOTWISE_HOST and $SLOTWISE_PORT";
const STOP_PATIENCE: Duration = Duration::from_secs(3);

/// Dropping it kills the command and all that it has started.
pub struct Process {
    shell: Child,
    group: Pid,
}

impl Process {
    pub fn start(line: &str, layout: &Layout, is_routed: bool) -> anyhow::Result<Process> {
        let shell = Command::new("sh")
            .args(["-c", line])
            .envs(environment(layout, is_routed))
            .envs(security::current().password.as_ref().map(|it| (PASSWORD, it.expose())))
            .process_group(0)
            // Ours are for --step and for the report.
            .stdin(Stdio::null())
            .stdout(io::stderr())
            .spawn()
            .context("cannot start the command")?;
        let group = Pid::from_raw(shell.id().context("the command has vanished")? as i32);
        Ok(Process { shell, group })
    }

    pub async fn end(&mut self) -> io::Result<ExitStatus> {
        self.shell.wait().await
    }

    pub async fn stop(mut self) {
        killpg(self.group, Signal::SIGTERM).ok();
        let all_ended = async {
            self.end().await.ok();
            while killpg(self.group, None).is_ok() {
                sleep(Duration::from_millis(10)).await;
            }
        };
        timeout(STOP_PATIENCE, all_ended).await.ok();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        killpg(self.group, Signal::SIGKILL).ok();
    }
}

fn environment(layout: &Layout, is_routed: bool) -> [(&'static str, String); 6] {
    let list = |places: &[Place]| {
        Vec::from_iter(places.iter().map(|place| place.announced.to_string())).join(",")
    };
    let (first, router) = (&layout.nodes[0].announced, layout.router_port.unwrap_or_default());
    let (host, port) = (&first.host, if is_routed { router.into() } else { first.port });
    let scheme = if security::current().tls.is_some() { "rediss" } else { "redis" };
    let login = security::current().password.as_ref().map_or(String::new(), |password| {
        format!(":{}@", utf8_percent_encode(password.expose(), NON_ALPHANUMERIC))
    });
    [
        ("REDIS_URL", format!("{scheme}://{login}{host}:{port}")),
        ("SLOTWISE_HOST", host.clone()),
        ("SLOTWISE_PORT", port.to_string()),
        ("SLOTWISE_NODES", list(&layout.nodes)),
        ("SLOTWISE_ROUTER", format!("{host}:{router}")),
        ("SLOTWISE_SENTINELS", list(&layout.coordinators)),
    ]
}
