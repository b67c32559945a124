//! `slotwise add-node` and `slotwise remove-node`. Each does only what is left to do, so it can be
//! interrupted and repeated.

use std::time::Duration;

use anyhow::ensure;
use serde_json::json;
use slotwise_admin::cluster::Cluster;
use slotwise_admin::formation::{NewNode, SHAPED, await_ready_among, enlist_replicas, shards_of};
use slotwise_planning::balance::{Balance, Plan};
use slotwise_planning::removal;
use slotwise_topology::{Address, Node, ShardId};

use crate::access::Access;
use crate::consent::Consent;
use crate::create::warn_of_neighbours;
use crate::output::{list, say};
use crate::rebalance::{BalanceOptions, moves_as_json};
use crate::reshard::ProgressLine;

const A_WHILE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  slotwise add-node --replicas 1 10.0.0.4:7001 10.0.0.5:7001\n  \
    slotwise add-node --as-replica 10.0.0.6:7001"
)]
pub struct AddArguments {
    #[command(flatten)]
    access: Access,
    /// Nodes started with `--cluster-enabled yes --coordinators ...`; the first become primaries
    #[arg(required = true, value_name = "HOST:PORT")]
    nodes: Vec<Address>,
    /// Replicas per new shard
    #[arg(long, default_value_t = 0, value_name = "N", group = "role")]
    replicas: u16,
    /// Make no new shard: give the nodes to the shards that have the fewest replicas
    #[arg(long, group = "role", conflicts_with_all = BalanceOptions::IDS)]
    as_replica: bool,
    /// Make no new shard: give the nodes to the shard of this one
    #[arg(long, value_name = "NODE", group = "role", conflicts_with_all = BalanceOptions::IDS)]
    replica_of: Option<String>,
    /// Leave new shards without slots
    #[arg(long, conflicts_with_all = BalanceOptions::IDS)]
    no_rebalance: bool,
    #[command(flatten)]
    balance: BalanceOptions,
}

#[derive(clap::Args)]
#[command(after_help = "A primary first hands its shard to a replica that stays. If none stays, \
    the slots move to the other shards.")]
pub struct RemoveArguments {
    #[command(flatten)]
    access: Access,
    /// By address or id
    #[arg(value_name = "NODE", required_unless_present = "shard")]
    nodes: Vec<String>,
    /// Every node of these shards
    #[arg(long, value_delimiter = ',', value_name = "N,...")]
    shard: Vec<ShardId>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    balance: BalanceOptions,
}

pub async fn add(arguments: AddArguments) -> anyhow::Result<()> {
    let AddArguments { access, nodes, replicas, as_replica, replica_of, no_rebalance, balance } =
        arguments;
    balance.check()?;
    let mut cluster = reach(&access).await?;
    ensure!(cluster.topology.maintained_shape().is_none(), SHAPED);
    let new_nodes = NewNode::inspect_all(&nodes, cluster.topology.cluster_id).await?;
    for (address, new_node) in nodes.iter().zip(&new_nodes) {
        ensure!(
            !cluster.topology.has_removed(new_node.id()),
            "{address} was removed from this cluster; CLUSTER RESET makes it a new, empty node"
        );
    }
    let (homes, new_shards) = match replica_of {
        Some(name) => (vec![cluster.node(&name)?.shard], 0),
        None if as_replica => (cluster.topology.shards.iter().map(|shard| shard.id).collect(), 0),
        None => {
            let shards = add_primaries(&mut cluster, &new_nodes, replicas.into()).await?;
            (shards_of(&cluster.topology, &new_nodes[..shards]), shards)
        }
    };
    enlist_replicas(&mut cluster, &homes, &new_nodes[new_shards..]).await?;
    warn_of_neighbours(&cluster.topology);
    let is_new = |node: &Node| new_nodes.iter().any(|new_node| new_node.id() == node.id());
    let slow = "Waiting for the new nodes to serve or be in sync; `slotwise status` shows them.";
    let remark = tokio::spawn(async move {
        tokio::time::sleep(A_WHILE).await;
        eprintln!("{slow}");
    });
    await_ready_among(&mut cluster, is_new).await;
    remark.abort();
    let moved = match new_shards > 0 && !no_rebalance {
        true => Some(Balance::from(balance).restore(&mut cluster, &[], &ProgressLine).await?),
        false => None,
    };
    cluster.await_agreement().await;

    let topology = &cluster.topology;
    let added = topology.nodes.iter().filter(|node| is_new(node)).map(|node| {
        let is_primary = topology.primary_of(node.shard) == Some(node);
        (node, if is_primary { "primary" } else { "replica" })
    });
    if access.json {
        let describe = |(node, role): (&Node, _)| {
            let (id, address) = (node.id().to_string(), node.address().to_string());
            json!({ "id": id, "address": address, "shard": node.shard, "role": role })
        };
        let moves = moved.as_ref().map_or(json!([]), moves_as_json);
        say(json!({ "nodes": added.map(describe).collect::<Vec<_>>(), "moves": moves }));
    } else {
        added.for_each(|(it, role)| {
            say(format!("{} is a {role} in shard {}.", it.address(), it.shard))
        });
        mention(moved);
    }
    Ok(())
}

/// Returns how many of `new_nodes` are primaries.
async fn add_primaries(
    cluster: &mut Cluster,
    new_nodes: &[NewNode],
    replicas: usize,
) -> anyhow::Result<usize> {
    let (count, copies) = (new_nodes.len(), replicas + 1);
    ensure!(count % copies == 0, "{count} nodes do not divide into shards of {copies}");
    ensure!(
        replicas > 0 || !cluster.topology.settings.is_replicated(),
        "with durability replicated, a new shard needs --replicas"
    );
    for primary in &new_nodes[..count / copies] {
        primary.enlist(cluster, None, Vec::new()).await?;
    }
    Ok(count / copies)
}

pub async fn remove(arguments: RemoveArguments) -> anyhow::Result<()> {
    let RemoveArguments { access, nodes, shard: shards, consent, balance } = arguments;
    balance.check_for_draining()?;
    let mut cluster = reach(&access).await?;
    let leaving = removal::find_nodes(&cluster, &nodes, &shards).await?;
    consent.obtain(removal::risks(&cluster.topology, &leaving))?;
    let moved = removal::remove(&mut cluster, &leaving, balance.into(), &ProgressLine).await?;

    let names: Vec<_> = leaving.iter().map(|node| node.address().to_string()).collect();
    if access.json {
        say(json!({ "removed": names, "moves": moved.as_ref().map_or(json!([]), moves_as_json) }));
    } else if names.is_empty() {
        say("Those nodes have been removed already.");
    } else {
        mention(moved);
        say(format!(
            "Removed {}. A removed node redirects clients until you stop it.",
            list(names, ", ")
        ));
    }
    Ok(())
}

async fn reach(access: &Access) -> anyhow::Result<Cluster> {
    let mut cluster = Cluster::reach(&access.cluster).await?;
    ensure!(
        cluster.topology.cluster_id != 0,
        "{} is in no cluster; name a member with --cluster, or use `slotwise create`",
        access.cluster
    );
    cluster.survey_coordinators().await;
    Ok(cluster)
}

fn mention(moved: Option<Plan>) {
    if let Some(slots) = moved.map(|moved| moved.slot_count()).filter(|&slots| slots > 0) {
        say(format!("Moved {slots} slots."));
    }
}
