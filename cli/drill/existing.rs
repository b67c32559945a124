//! Drills on a cluster that is somebody's: they touch only keys of their own, and break nothing.

use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::{bail, ensure};
use slotwise_topology::Address;
use slotwise_transport::client::Dialer;
use tokio::time::sleep;

use super::CALM;
use super::report::Evidence;
use super::session::Session;
use super::workload::{Plan, Workload};
use crate::cluster::Cluster;
use crate::roles::Interruptions;

const FIRST_WRITES: Duration = Duration::from_secs(5);
const LAST_READ: Duration = Duration::from_secs(60);

fn plan(entry: &Address, rate: u32, dialer: Dialer) -> Plan {
    Plan { entry: entry.to_string(), roaming: dialer.clone(), pinned: dialer, router: None, rate }
}

pub async fn switch_over(entry: &Address, rate: u32, agreed: bool) -> anyhow::Result<Evidence> {
    let mut cluster = Cluster::reach(entry).await?;
    cluster.survey_coordinators().await;
    let count = cluster.topology.shards.iter().filter(|shard| !shard.in_sync.is_empty()).count();
    ensure!(count > 0, "no shard of {entry} has a replica in sync to switch over to");
    if !agreed {
        confirm(&format!(
            "This hands {count} shards of the cluster at {entry} to a replica and back, while \
             writing to keys that start with `slotwise-drill:`."
        ))?;
    }
    let mut interruptions = Interruptions::new()?;
    let mut session = Session::start(cluster, plan(entry, rate, Dialer::of_member())).await?;
    let drill = async {
        session.workload.await_progress(&session.workload.shards(), FIRST_WRITES).await?;
        sleep(CALM).await;
        session.switch_every_shard().await?;
        sleep(CALM).await;
        Ok(())
    };
    let outcome = tokio::select! {
        outcome = drill => outcome,
        () = interruptions.next() => Err(anyhow::anyhow!("the drill was interrupted")),
    };
    Ok(session.finish(outcome).await)
}

fn confirm(intent: &str) -> anyhow::Result<()> {
    eprint!("{intent} Go on? [y/N] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    if !io::stdin().is_terminal() {
        eprintln!();
    }
    if !matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
        bail!("nothing was done; answer yes, or pass --yes");
    }
    Ok(())
}

pub async fn observe(entry: &Address, rate: u32, duration: Duration) -> anyhow::Result<Evidence> {
    let (plan, mut interruptions) = (plan(entry, rate, Dialer::of_client()), Interruptions::new()?);
    let map = plan.slot_map().await?;
    let workload = Workload::start(plan, map, |_| None);
    if let Err(error) = workload.await_progress(&workload.shards(), FIRST_WRITES).await {
        workload.finish(FIRST_WRITES).await.ok();
        return Err(error);
    }
    let (shards, limit) = (workload.shards().len(), humantime::format_duration(duration));
    eprintln!("Observing {shards} shards for {limit}, or until Ctrl-C. Inject your fault now.");
    tokio::select! {
        () = sleep(duration) => {}
        () = interruptions.next() => {}
    }
    tokio::select! {
        evidence = Evidence::of(workload, LAST_READ) => Ok(evidence),
        () = interruptions.next() => bail!("interrupted; keys that start with `slotwise-drill:` may be left"),
    }
}
