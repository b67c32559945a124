//! A transfer that runs until it is stopped: its signals, and its metrics.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use slotwise_admin::interruptions::Interruptions;
use slotwise_transfer::Progress;
use slotwise_transport::net::{Listener, Port};
use slotwise_transport::web::{self, Metrics, Page, Visit};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::{LocalSet, spawn_blocking, spawn_local};

use super::presence::Presence;

#[derive(clap::Args)]
#[group(id = "running", multiple = true)]
pub struct RunningOptions {
    /// A port for /metrics, /healthz and /readyz
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    http_port: Option<u16>,
    /// The interface for that port [default: 127.0.0.1]
    #[arg(long, value_name = "HOST", requires = "http_port")]
    bind: Option<String>,
}

impl RunningOptions {
    /// The first signal sets the flag that `work` gets, and the second ends the process.
    pub fn run(
        self,
        presence: Presence,
        progress: Arc<Progress>,
        work: impl FnOnce(&AtomicBool) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        crate::block_on(LocalSet::new().run_until(async {
            slotwise_server::ignore_hangups()?;
            let role = presence.kind.as_str_name().to_lowercase();
            spawn_local(presence.announce(Arc::clone(&progress)));
            // Passing the limit on file size is then an error like a full disk, not the end.
            let _file_too_large = signal(SignalKind::from_raw(Signal::SIGXFSZ as i32))?;
            let (stop, mut interruptions) =
                (Arc::new(AtomicBool::new(false)), Interruptions::new()?);
            if let Some(port) = self.http_port {
                let host = self.bind.as_deref().unwrap_or("127.0.0.1");
                let listener = TcpListener::bind((host, port)).await;
                let listener =
                    listener.with_context(|| format!("cannot listen on {host}:{port}"))?;
                let answer = async move |visit: Visit| answer(&role, &progress, &visit);
                spawn_local(web::serve(Listener::new(listener, Port::Web), answer));
            }
            let stopped = Arc::clone(&stop);
            let mut work = spawn_blocking(move || work(&stopped));
            loop {
                tokio::select! {
                    outcome = &mut work => return outcome?,
                    () = interruptions.next() => {}
                }
                if stop.swap(true, Relaxed) {
                    eprintln!("slotwise: abandoned; the copy has only part of the data");
                    std::process::exit(1);
                }
                eprintln!("Finishing with what the source has now. Press Ctrl-C again to abandon.");
            }
        }))
    }
}

fn answer(role: &str, progress: &Progress, visit: &Visit) -> Page {
    let probe = match visit.path.as_str() {
        "/healthz" => Some(Page::verdict(None::<&str>)),
        "/readyz" => Some(Page::verdict(
            progress.lag().is_none().then_some("the first copy is not whole yet"),
        )),
        _ => None,
    };
    match (visit.admit(), probe) {
        (Ok(()), Some(probe)) => probe,
        (Err(_), Some(probe)) => probe.yes_or_no(),
        (Err(denial), None) => denial.into(),
        (Ok(()), None) if visit.path == "/metrics" => gather(role, progress).into(),
        (Ok(()), None) => Page::not_found(),
    }
}

fn gather(role: &str, progress: &Progress) -> Metrics {
    let mut metrics = Metrics::of_role(role);
    if let Some(lag) = progress.lag() {
        let help = "The copy has all that the source had this long ago.";
        metrics.add("follower_lag_seconds", help, &[], lag.as_secs_f64());
    }
    for (name, help, counter) in [
        ("follower_changes_total", "Changes followed.", &progress.changes),
        ("follower_snapshots_total", "Snapshots taken of a shard.", &progress.snapshots),
        ("follower_snapshot_bytes_total", "Their size.", &progress.bytes),
        (
            "follower_removed_keys_total",
            "Keys deleted since a snapshot lacked them.",
            &progress.removed,
        ),
    ] {
        metrics.add(name, help, &[], counter.get() as f64);
    }
    metrics
}
