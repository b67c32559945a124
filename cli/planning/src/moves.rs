//! Ordering moves of slots, and waiting for them.

use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use slotwise_admin::cluster::{Cluster, describe_member};
use slotwise_topology::{
    Address, ChangeKind, Mode, Reshard, ReshardOrders, ReshardStep, SlotMove, SlotRange, Topology,
};
use slotwise_transport::control::{Follower, NodeState};
use slotwise_wire::slot::SlotSet;
use tokio::task::JoinSet;
use tokio::time::timeout_at;

use crate::room;

#[derive(Clone, Copy)]
pub struct Options {
    pub mode: Mode,
    pub bytes_per_second: Option<u64>,
    /// Whether a target may evict keys to make room.
    pub allow_eviction: bool,
}

/// Is told how far the jobs are while they are waited for.
pub trait Observer {
    fn interval(&self) -> Duration;

    /// `source` is the state of the job's source, if that answers.
    fn progress(&self, job: &Reshard, source: Option<&NodeState>, other_jobs: usize);

    fn finished(&self);
}

fn overlap(some: &[SlotRange], others: &[SlotRange]) -> bool {
    some.iter().any(|range| others.iter().any(|other| range.overlap(*other).is_some()))
}

/// How many slots are not yet where `moves` put them.
pub fn slots_left(topology: &Topology, moves: &[SlotMove]) -> usize {
    let left = |SlotMove { slots, to_shard }: &SlotMove| {
        let owned = topology.shard(*to_shard).map(|shard| shard.slots.iter().collect());
        let owned: SlotSet = owned.unwrap_or_default();
        SlotRange::each(slots).filter(|&slot| !owned.contains(slot)).count()
    };
    moves.iter().map(left).sum()
}

/// Returns the jobs that carry `moves` out.
pub async fn order(
    cluster: &mut Cluster,
    moves: &[SlotMove],
    Options { mode, bytes_per_second, allow_eviction }: Options,
) -> anyhow::Result<Vec<u64>> {
    room::check(&cluster.topology, moves, allow_eviction).await?;
    let orders = ReshardOrders {
        moves: moves.into(),
        mode: mode.into(),
        bytes_per_second,
        allow_eviction: allow_eviction.then_some(true),
    };
    cluster.commit(ChangeKind::BeginReshards(orders)).await?;
    let is_ours = |job: &&Reshard| moves.iter().any(|it| overlap(&it.slots, &job.slots));
    Ok(cluster.topology.reshards.iter().filter(is_ours).map(|job| job.id).collect())
}

/// Stops the jobs that concern `slots`, or with none all jobs, and returns them.
pub async fn cancel(cluster: &mut Cluster, slots: &[SlotRange]) -> anyhow::Result<Vec<Reshard>> {
    let is_meant = |job: &&Reshard| slots.is_empty() || overlap(&job.slots, slots);
    let jobs: Vec<_> = cluster.topology.reshards.iter().filter(is_meant).cloned().collect();
    for job in &jobs {
        cluster.commit(job.change(ReshardStep::Stop(Reshard::CANCELLED.into()))).await?;
    }
    Ok(jobs)
}

/// Waits for `jobs`, and fails with their reasons unless all of `moves` have been made.
pub async fn await_moves(
    cluster: &mut Cluster,
    moves: &[SlotMove],
    jobs: &[u64],
    observer: &impl Observer,
) -> anyhow::Result<()> {
    await_end(cluster, jobs, observer).await;
    if slots_left(&cluster.topology, moves) == 0 {
        cluster.await_agreement().await;
        return Ok(());
    }
    let events = cluster.events().await.unwrap_or_default();
    let is_ours = |text: &str| jobs.iter().any(|id| text.starts_with(&format!("reshard {id} ")));
    let stops = events.into_iter().filter(|it| it.kind == "reshard-stopped" && is_ours(&it.text));
    let reasons = stops.map(|event| event.text).collect::<Vec<_>>().join("; ");
    ensure!(!reasons.is_empty(), "not all slots have moved; `slotwise events` says why");
    bail!("{reasons}. Those slots stay where they were, with all their keys")
}

pub async fn await_end(cluster: &mut Cluster, jobs: &[u64], observer: &impl Observer) {
    let mut next_report = Instant::now() + observer.interval();
    let follower = Follower::default();
    let mut topologies = follower.topology();
    let follow = |address: &Address| {
        let (follower, address) = (follower.clone(), address.clone());
        async move { follower.follow(&address).await }
    };
    let _following: JoinSet<_> = cluster.coordinators.addresses().iter().map(follow).collect();
    while let Some(job) = jobs.iter().find_map(|&id| cluster.topology.reshard(id)).cloned() {
        if Instant::now() >= next_report {
            let state = source_state(&cluster.topology, &job).await;
            let left = jobs.iter().filter(|&&id| cluster.topology.reshard(id).is_some()).count();
            observer.progress(&job, state.as_ref(), left - 1);
            next_report = Instant::now() + observer.interval();
        }
        match timeout_at(next_report.into(), topologies.changed()).await {
            Ok(_) => cluster.learn(&topologies.borrow_and_update()),
            // The coordinators that we follow may have been replaced.
            Err(_) => drop(cluster.survey_coordinators().await),
        }
    }
    observer.finished();
}

async fn source_state(topology: &Topology, job: &Reshard) -> Option<NodeState> {
    describe_member(topology.primary_of(job.source)?).await
}
