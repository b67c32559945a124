//! `slotwise doctor`

use std::time::Duration;

use anyhow::ensure;
use serde_json::json;
use slotwise_admin::cluster::{Cluster, POLL_INTERVAL};
use slotwise_monitor::doctor::{Finding, Severity, diagnose};
use slotwise_monitor::{Observer, Pace};
use slotwise_topology::Address;
use slotwise_transport::client::Dialer;
use tokio::task::LocalSet;
use tokio::time::{Instant, sleep, timeout};

use crate::access::Access;
use crate::output::{Colour, paint, say};

/// The exit status that says "something was found", where 1 says "could not look".
pub const FOUND: i32 = 3;
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    access: Access,
    /// How long to watch the traffic
    #[arg(long, default_value = "2s", value_parser = parse_time, value_name = "TIME")]
    window: Duration,
    /// The longest to spend looking at keys
    #[arg(long, default_value = "10s", value_parser = parse_time, value_name = "TIME")]
    scan_time: Duration,
}

fn parse_time(text: &str) -> anyhow::Result<Duration> {
    let time = humantime::parse_duration(text)?;
    ensure!((100..=600_000).contains(&time.as_millis()), "it must be between 100ms and 10m");
    Ok(time)
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    if !LocalSet::new().run_until(examine(arguments)).await?.is_empty() {
        std::process::exit(FOUND);
    }
    Ok(())
}

async fn examine(
    Arguments { access, window, scan_time }: Arguments,
) -> anyhow::Result<Vec<Finding>> {
    let pace = Pace {
        pulse: window,
        pulses_per_reading: 1,
        readings_kept: 2,
        control_patience: PATIENCE,
        census_pause: Duration::from_millis(1),
    };
    let observer = match Cluster::reach(&access.cluster).await {
        Ok(it) => Observer::of_cluster(it.coordinators.addresses(), it.topology.clone(), pace),
        Err(_) if is_standalone(&access.cluster.as_ref()[0]).await? => {
            Observer::of_standalone(access.cluster.as_ref()[0].clone(), pace)
        }
        Err(error) => return Err(error),
    };
    let deadline = Instant::now() + scan_time;
    let is_finished = || {
        let (scanned, keys) = observer.overview().coverage();
        observer.overview().is_examined() && (scanned == keys || Instant::now() > deadline)
    };
    while !is_finished() {
        sleep(POLL_INTERVAL).await;
    }

    let overview = observer.overview();
    let (findings, nodes, (scanned, keys)) =
        (diagnose(&overview), overview.node_count(), overview.coverage());
    if access.json {
        say(serde_json::to_string_pretty(&json!({
            "nodes": nodes,
            "window_ms": window.as_millis() as u64,
            "keys": keys,
            "keys_scanned": scanned,
            "findings": findings,
        }))?);
    } else {
        findings.iter().for_each(print);
        let verdict = match findings.len() {
            0 => paint("No findings", Colour::Green),
            1 => "1 finding".into(),
            count => format!("{count} findings"),
        };
        let (window, plural) =
            (humantime::format_duration(window), if nodes == 1 { "" } else { "s" });
        say(format!(
            "{verdict} in {nodes} node{plural}, {window} of traffic and {scanned} of {keys} keys."
        ));
    }
    Ok(findings)
}

/// False if nothing answers, and an error if something refuses.
async fn is_standalone(address: &Address) -> anyhow::Result<bool> {
    let ask = async {
        Dialer::of_client().connect(&address.to_string()).await?.ask(&["INFO", "cluster"]).await
    };
    match timeout(PATIENCE, ask).await {
        Ok(Ok(info)) => Ok(info.as_str().is_some_and(|it| it.contains("cluster_enabled:0"))),
        Ok(Err(refusal)) if refusal.kind() == std::io::ErrorKind::Other => {
            anyhow::bail!("{address} refuses us: {refusal} (--password-file gives a password)")
        }
        _ => Ok(false),
    }
}

fn print(Finding { code, severity, subject, evidence, remedy }: &Finding) {
    let heading = match severity {
        Severity::Critical => paint(&format!("CRITICAL {code}"), Colour::Red),
        Severity::Warning => paint(&format!("WARNING {code}"), Colour::Yellow),
    };
    say(format!("{heading}: {subject}\n  {evidence}\n  Remedy: {remedy}\n"));
}
