//! Drills on a cluster that is somebody's: they touch only keys of their own, and break nothing.

use std::time::Duration;

use anyhow::{bail, ensure};
use slotwise_admin::cluster::Cluster;
use slotwise_admin::interruptions::Interruptions;
use slotwise_topology::Address;
use slotwise_transport::client::Dialer;
use tokio::time::sleep;

use super::CALM;
use super::report::Evidence;
use super::session::Session;
use super::workload::{Plan, Workload};

const FIRST_WRITES: Duration = Duration::from_secs(5);
const LAST_READ: Duration = Duration::from_secs(60);

fn plan(entry: &Address, rate: u32, dialer: Dialer) -> Plan {
    Plan { entry: entry.to_string(), roaming: dialer.clone(), pinned: dialer, router: None, rate }
}

/// Goes ahead only if `confirm` accepts the number of shards that this concerns.
pub async fn switch_over(
    entry: &Address,
    rate: u32,
    confirm: impl FnOnce(usize) -> anyhow::Result<()>,
) -> anyhow::Result<Evidence> {
    let mut cluster = Cluster::reach(entry).await?;
    cluster.survey_coordinators().await;
    let count = cluster.topology.shards.iter().filter(|shard| !shard.in_sync.is_empty()).count();
    ensure!(count > 0, "no shard of {entry} has a replica in sync to switch over to");
    confirm(count)?;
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

/// Calls `announce` with the number of shards once all take writes.
pub async fn observe(
    entry: &Address,
    rate: u32,
    duration: Duration,
    announce: impl FnOnce(usize),
) -> anyhow::Result<Evidence> {
    let (plan, mut interruptions) = (plan(entry, rate, Dialer::of_client()), Interruptions::new()?);
    let map = plan.slot_map().await?;
    let workload = Workload::start(plan, map, |_| None);
    if let Err(error) = workload.await_progress(&workload.shards(), FIRST_WRITES).await {
        workload.finish(FIRST_WRITES).await.ok();
        return Err(error);
    }
    announce(workload.shards().len());
    tokio::select! {
        () = sleep(duration) => {}
        () = interruptions.next() => {}
    }
    tokio::select! {
        evidence = Evidence::of(workload, LAST_READ) => Ok(evidence),
        () = interruptions.next() => bail!("interrupted; keys that start with `slotwise-drill:` may be left"),
    }
}
