//! What `slotwise up` does once its cluster is ready: restart what dies, and serve `slotwise fault`.

use std::time::Duration;

use slotwise_admin::local::fault_socket::{Caller, FaultSocket, Request};
use slotwise_admin::local::{Child, Faults, LocalCluster};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep_until};

use crate::output::say;

/// A process that ended with an error will probably meet it again.
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub enum Restart {
    After(Duration),
    Never,
}

pub fn parse_restart(text: &str) -> Result<Restart, humantime::DurationError> {
    match text.eq_ignore_ascii_case("never") {
        true => Ok(Restart::Never),
        false => humantime::parse_duration(text).map(Restart::After),
    }
}

pub async fn supervise(
    cluster: &mut LocalCluster,
    restart: Restart,
    socket: Option<FaultSocket>,
) -> anyhow::Result<()> {
    let (mut deaths, mut faults) = (signal(SignalKind::child())?, Faults::default());
    let mut due: Vec<Option<Instant>> = cluster.children().map(|_| None).collect();
    loop {
        for (process, (child, due)) in cluster.children().zip(&mut due).enumerate() {
            if let Some(status) = child.take_exit() {
                faults.note_end(process);
                *due = report_end(child, status, restart);
            }
            due.take_if(|_| child.is_running() || faults.has_killed(process));
            if due.take_if(|due| *due <= Instant::now()).is_some() {
                child.start().unwrap_or_else(|error| say(format!("{error:#}")));
            }
        }
        let next = due.iter().flatten().min().copied();
        tokio::select! {
            _ = deaths.recv() => {}
            () = sleep_until(next.unwrap_or_else(Instant::now)), if next.is_some() => {}
            Some(caller) = async { Some(socket.as_ref()?.accept().await) } => {
                serve(caller, cluster, &mut faults).await;
            }
        }
    }
}

/// Returns when to start it again.
fn report_end(
    child: &Child,
    status: std::process::ExitStatus,
    restart: Restart,
) -> Option<Instant> {
    say(format!("{} ended ({status}); its log is {}", child.name, child.log().display()));
    let gave_up = status.code().is_some_and(|code| code != 0);
    if gave_up {
        say(format!("  {}", child.last_log_line()));
    }
    let Restart::After(pause) = restart else { return None };
    Instant::now().checked_add(if gave_up { pause.max(PAUSE_AFTER_ERROR) } else { pause })
}

async fn serve(mut caller: Caller, cluster: &mut LocalCluster, faults: &mut Faults) {
    let outcome = match caller.request().await {
        Ok(Request { action, names }) => faults.apply(cluster, action, &names).await,
        Err(error) => Err(error),
    };
    outcome.iter().flatten().for_each(say);
    caller.answer(&outcome.map_err(|error| format!("{error:#}"))).await;
}
