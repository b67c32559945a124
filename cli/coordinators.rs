//! `slotwise remove-coordinator` and `slotwise recover-coordinators`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::json;
use slotwise_admin::cluster::{Cluster, ask_all};
use slotwise_topology::{
    Address, ChangeKind, Coordinator, Identity, Regroup, RegroupStep, Topology,
};
use slotwise_transport::control::coordinator_client::CoordinatorClient;
use slotwise_transport::control::node_client::NodeClient;
use slotwise_transport::control::{
    Code, Update, channel_to_coordinator, channel_to_node, describe_coordinator,
};
use tokio::time::timeout;

use crate::access::Access;
use crate::consent::Consent;
use crate::output::{list, say};

const PATIENCE: Duration = Duration::from_secs(10);
const CLAIM_PATIENCE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(after_help = "To add one, start `slotwise coordinator --address ... --join ...`.")]
pub struct RemoveArguments {
    #[command(flatten)]
    access: Access,
    /// As `slotwise status` shows it
    #[arg(value_name = "HOST:PORT")]
    coordinator: Address,
    #[command(flatten)]
    consent: Consent,
}

#[derive(clap::Args)]
#[command(after_help = "Use this only when most coordinators have lost their directories. Those \
    that are missing must never be started again.")]
pub struct RecoverArguments {
    #[command(flatten)]
    access: Access,
    /// The first coordinator of the new group
    #[arg(long, value_name = "HOST:PORT")]
    address: Address,
    /// Its directory, which must have no log yet. Without this, it must be running, and the other
    /// running coordinators give up their logs and join it
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Go on without nodes that do not answer, though they may know of later changes
    #[arg(long)]
    force: bool,
}

pub async fn remove(
    RemoveArguments { access, coordinator, consent }: RemoveArguments,
) -> anyhow::Result<()> {
    let mut cluster = Cluster::reach(&access.cluster).await?;
    let states = cluster.survey_coordinators().await;
    let leader = states.iter().flatten().find(|state| state.leading);
    let leader =
        leader.context("no coordinator leads; see `slotwise recover-coordinators --help`")?;
    let group = cluster.topology.group(&leader.founders);
    let is_meant = |it: &Address| (&it.host, it.port) == (&coordinator.host, coordinator.port);
    let leaver = group.iter().find(|member| is_meant(&member.address)).with_context(|| {
        format!("{coordinator} is not among the coordinators, which are {}", names(&group))
    })?;
    let voters = group.iter().filter(|member| member.votes && member.id != leaver.id);
    let answering = cluster.coordinators.addresses().iter().zip(&states);
    let answering: Vec<_> =
        answering.filter_map(|(it, state)| state.as_ref().map(|_| it)).collect();
    let running = voters.clone().filter(|member| answering.contains(&&member.address)).count();
    ensure!(
        running > voters.clone().count() / 2,
        "the others would have no running majority; first add one, or remove one that is down"
    );
    let risk = format!(
        "{running} running coordinators will be left, so that losing one more stops all failovers"
    );
    let loses_margin = answering.contains(&&leaver.address) && running - 1 <= voters.count() / 2;
    consent.obtain(loses_margin.then_some(risk))?;
    let regroup = Regroup { founders: Vec::new(), step: Some(RegroupStep::Remove(leaver.id)) };
    cluster.commit(ChangeKind::Regroup(regroup)).await?;
    cluster.await_agreement().await;
    let rest = &cluster.topology.coordinators;
    say(match access.json {
        true => {
            let rest: Vec<_> = rest.iter().map(|member| member.address.to_string()).collect();
            json!({ "removed": coordinator.to_string(), "coordinators": rest }).to_string()
        }
        false => {
            format!("Removed {coordinator}, which can be stopped. That leaves {}.", names(rest))
        }
    });
    Ok(())
}

fn names(group: &[Coordinator]) -> String {
    list(group.iter().map(|member| &member.address), ", ")
}

/// A change that no node and no surviving coordinator knows of has had no effect, so the newest
/// topology among them is as good as the lost log.
pub async fn recover(arguments: RecoverArguments) -> anyhow::Result<()> {
    let RecoverArguments { access, address, dir, force } = arguments;
    let mut cluster = Cluster::reach(&access.cluster).await?;
    ensure!(
        cluster.topology.cluster_id != 0,
        "{} is in no cluster; name a node that was a member",
        access.cluster
    );
    let (survivors, nodes) = loop {
        let revision = cluster.topology.revision;
        let answers = (cluster.survey_coordinators().await, cluster.survey_nodes().await);
        answers.1.iter().flatten().for_each(|state| cluster.learn(&state.topology));
        let running = answers.0.iter().flatten().filter(|it| it.topology.cluster_id != 0).count();
        ensure!(
            running <= answers.0.len() / 2 && answers.0.iter().flatten().all(|it| !it.leading),
            "the coordinators still have a majority; replace lost ones with `slotwise coordinator --join`"
        );
        if cluster.topology.revision == revision {
            break answers;
        }
    };
    let absent = cluster.topology.nodes.iter().zip(&nodes).filter(|(_, state)| state.is_none());
    let absent: Vec<_> = absent.map(|(node, _)| node.address().to_string()).collect();
    ensure!(
        force || absent.is_empty(),
        "{} may know of later changes and must answer; --force goes on without",
        list(&absent, ", ")
    );

    let mut topology = cluster.topology.clone();
    topology.refound(cluster.coordinators.addresses(), address.clone());
    claim(cluster.coordinators.addresses(), &address).await?;
    let Some(dir) = dir else {
        let unreached = hand_to_running(&topology, cluster.coordinators.addresses()).await?;
        let uninformed = inform(&topology).await;
        if access.json {
            say(json!({ "unreached": unreached, "uninformed": uninformed }));
            return Ok(());
        }
        say(format!(
            "{address} has founded a new group, and the other running coordinators join it."
        ));
        if !unreached.is_empty() {
            say(format!("Start {} again only with an empty directory.", list(unreached, ", ")));
        }
        mention(uninformed, &address);
        return Ok(());
    };
    slotwise_coordinator::refound(&dir, topology.clone())
        .with_context(|| format!("cannot use {}", dir.display()))?;
    let uninformed = inform(&topology).await;
    let start =
        format!("slotwise coordinator --address {} --dir {}", address.in_full(), dir.display());
    if access.json {
        say(json!({ "start": start, "uninformed": uninformed }));
        return Ok(());
    }
    if survivors.iter().any(Option::is_some) {
        say("Stop the old coordinators that still run, and delete their directories.");
    }
    say(format!(
        "Start the new coordinator, with its --bind, and then add others with --join:\n  {start}"
    ));
    mention(uninformed, &address);
    Ok(())
}

/// Everybody asks in the same order, so that one of two wins.
async fn claim(group: &[Address], first: &Address) -> anyhow::Result<()> {
    for address in group {
        let call = async {
            let mut client = CoordinatorClient::new(channel_to_coordinator(address).await.ok()?);
            client.claim_recovery(first.clone()).await.err()
        };
        match timeout(CLAIM_PATIENCE, call).await {
            Ok(Some(refusal)) if refusal.code() == Code::Aborted => bail!("{}", refusal.message()),
            _ => {}
        }
    }
    Ok(())
}

fn mention(uninformed: Vec<String>, first: &Address) {
    if !uninformed.is_empty() {
        say(format!("Start {} with {first} among its --coordinators.", list(uninformed, ", ")));
    }
}

/// Returns the other members of the `old` group that could not be told.
async fn hand_to_running(topology: &Topology, old: &[Address]) -> anyhow::Result<Vec<String>> {
    let first = &topology.coordinators[0].address;
    let state = describe_coordinator(first, PATIENCE).await;
    let state =
        state.with_context(|| format!("{first} does not answer; start it, or give --dir"))?;
    let mut group = state.topology.coordinator_addresses(&state.founders);
    ensure!(group.contains(first), "name it as its group does: {}", list(&group, ", "));
    let tell = |address: Address| {
        let topology = topology.clone();
        let call = async move {
            let mut client = CoordinatorClient::new(channel_to_coordinator(&address).await?);
            client.recover(topology).await.map_err(|status| anyhow!("{}", status.message()))
        };
        async { timeout(PATIENCE, call).await? }
    };
    tell(first.clone()).await.with_context(|| format!("{first} refuses"))?;
    group.retain(|address| !old.contains(address));
    let others = || group.iter().chain(old).filter(|&address| address != first);
    let answers = others().zip(ask_all(others().cloned(), tell).await);
    Ok(answers.filter(|(_, answer)| answer.is_none()).map(|(it, _)| it.to_string()).collect())
}

/// Returns the nodes that could not be told.
async fn inform(topology: &Topology) -> Vec<String> {
    let tell = |node: Identity| {
        let update = Update::from(topology.clone());
        let call = async move {
            anyhow::Ok(NodeClient::new(channel_to_node(&node).await?).inform(update).await?)
        };
        async { timeout(PATIENCE, call).await? }
    };
    let nodes = || topology.nodes.iter().map(|node| node.identity.clone());
    let answers = nodes().zip(ask_all(nodes(), tell).await);
    answers.filter(|(_, answer)| answer.is_none()).map(|(it, _)| it.address.to_string()).collect()
}
