//! A coordinator's metrics and probes. `slotwise up` answers them for its whole group.

use std::pin::Pin;

use slotwise_topology::{Address, Topology};
use slotwise_transport::control::CoordinatorState;
use slotwise_transport::web::{Metrics, Page};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::health::{Code, problems};
use crate::observer::PATIENCE;
use crate::overview::Overview;
use crate::standing::{CoordinatorStanding, CoordinatorView};
use crate::survey::{describe_coordinator, survey};

const SILENT: &str = "the coordinator does not answer";

pub type OwnState = Box<dyn Fn() -> Pin<Box<dyn Future<Output = Option<CoordinatorState>>>> + Send>;

/// The process that serves the pages.
pub struct Host {
    pub coordinators: Vec<Address>,
    /// Nodes to ask while no coordinator answers.
    pub seeds: Vec<Address>,
    /// Given if it is a coordinator.
    pub own: Option<OwnCoordinator>,
}

pub struct OwnCoordinator {
    pub address: Address,
    pub state: OwnState,
}

impl Host {
    pub(crate) fn own_address(&self) -> Option<Address> {
        self.own.as_ref().map(|own| own.address.clone())
    }
}

fn standing(state: &CoordinatorState, cluster_id: u64) -> CoordinatorStanding {
    CoordinatorView::of(state).standing_in(cluster_id)
}

/// The state of a cluster's leader, or failing that of any that answers. 0 stands for any cluster.
async fn best_state(
    group: impl IntoIterator<Item = &Address>,
    cluster_id: u64,
) -> Option<CoordinatorState> {
    let (mut calls, mut best) = (JoinSet::new(), None);
    for address in group {
        let address = address.clone();
        calls.spawn_local(async move { describe_coordinator(&mut None, &address, PATIENCE).await });
    }
    while let Some(answer) = calls.join_next().await {
        match answer {
            Ok(Some(state)) if standing(&state, cluster_id) == CoordinatorStanding::Leading => {
                return Some(state);
            }
            answer => best = best.or(answer.ok().flatten()),
        }
    }
    best
}

async fn own_state(host: &Host) -> Option<CoordinatorState> {
    match &host.own {
        Some(own) => timeout(PATIENCE, (own.state)()).await.ok()?,
        None => best_state(&host.coordinators, 0).await,
    }
}

pub async fn health(host: &Host) -> Page {
    Page::verdict(own_state(host).await.is_none().then_some(SILENT))
}

pub async fn readiness(host: &Host) -> Page {
    let Some(own) = own_state(host).await else { return Page::verdict(Some(SILENT)) };
    let (group, id) =
        (own.topology.coordinator_addresses(&host.coordinators), own.topology.cluster_id);
    let leads = |best: CoordinatorState| standing(&best, id) == CoordinatorStanding::Leading;
    Page::verdict(match standing(&own, id) {
        CoordinatorStanding::Waiting => Some("its directory is empty, and it waits for a group"),
        CoordinatorStanding::Foreign => Some("the nodes belong to another cluster"),
        CoordinatorStanding::Leading => None,
        _ if best_state(&group, id).await.is_some_and(leads) => None,
        _ => Some("no coordinator leads"),
    })
}

pub async fn metrics(host: &Host) -> Page {
    let Some(CoordinatorState { leading, topology, events, .. }) = own_state(host).await else {
        return Page::verdict(Some(SILENT));
    };
    let mut metrics = Metrics::of_role("coordinator");
    metrics.add("coordinator_leading", "Whether this coordinator leads.", &[], leading.into());
    for (name, help, value) in [
        ("cluster_topology_revision", "Rises with each change.", topology.revision),
        ("cluster_epoch", "Rises with each new primary.", topology.epoch),
        ("cluster_reshards", "Jobs that are moving slots.", topology.reshards.len() as u64),
        ("cluster_open_slots", "Slots moving key by key.", topology.migrations.len() as u64),
    ] {
        metrics.add(name, help, &[], value as f64);
    }
    if let Some(event) = events.iter().rfind(|event| event.kind == "failing-over") {
        let (help, seconds) = ("When a failover last began.", event.unix_ms as f64 / 1000.0);
        metrics.add("cluster_last_failover_timestamp_seconds", help, &[], seconds);
    }
    members(&topology, &mut metrics);
    let mut overview = survey(&topology.coordinator_addresses(&host.coordinators), topology).await;
    overview.host = host.own_address();
    count_problems(&overview, &mut metrics);
    metrics.into()
}

fn count_problems(overview: &Overview, metrics: &mut Metrics) {
    let problems = problems(overview);
    let count = |code| problems.iter().filter(|problem| problem.code == code).count();
    // A 0 would say that all is well, so what cannot be told is left out.
    let is_known = |code| count(Code::CannotTell) == 0 || count(code) > 0;
    for (code, name) in Code::NAMES.into_iter().filter(|&(code, _)| is_known(code)) {
        let help = "How many problems of a kind `slotwise status` finds.";
        metrics.add("cluster_problems", help, &[("code", name)], count(code) as f64);
    }
}

fn members(topology: &Topology, metrics: &mut Metrics) {
    for shard in &topology.shards {
        let id = shard.id.to_string();
        for (name, help, value) in [
            ("shard_slots", "Slots that a shard owns.", shard.slot_count().into()),
            ("shard_epoch", "Changes with its primary.", shard.epoch as f64),
            (
                "shard_in_sync_replicas",
                "Replicas that could take over.",
                shard.in_sync.len() as f64,
            ),
            (
                "shard_handover_open",
                "Whether it is changing its primary.",
                shard.handover.is_some().into(),
            ),
        ] {
            metrics.add(name, help, &[("shard", &id)], value);
        }
        for node in topology.members(shard.id) {
            let (address, node_id) = (node.address().to_string(), node.id().to_string());
            for (name, help, is_so) in [
                ("member_up", "Whether the coordinators hear from a node.", !node.down),
                ("member_primary", "Whether it is a primary.", shard.primary.node == node.id()),
            ] {
                let labels = [("shard", &*id), ("node", &address), ("id", &node_id)];
                metrics.add(name, help, &labels, is_so.into());
            }
        }
    }
}
