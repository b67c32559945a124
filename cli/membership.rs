//! `slotwise add-node` and `slotwise remove-node`. Each does only what is left to do, so it can be
//! interrupted and repeated.

use std::time::Duration;

use anyhow::{Context, ensure};
use serde_json::json;
use slotwise_admin::cluster::{Cluster, describe_node};
use slotwise_admin::failover::hand_over;
use slotwise_admin::formation::{Recruit, await_ready_among, enlist_replicas, shards_of};
use slotwise_topology::{Address, ChangeKind, Node, NodeId, Shard, ShardId};

use crate::access::Access;
use crate::create::warn_of_neighbours;
use crate::output::{list, say};
use crate::rebalance::{Balance, Rebalancing};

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
    #[arg(long, group = "role", conflicts_with_all = Balance::OPTIONS)]
    as_replica: bool,
    /// Make no new shard: give the nodes to the shard of this one
    #[arg(long, value_name = "NODE", group = "role", conflicts_with_all = Balance::OPTIONS)]
    replica_of: Option<String>,
    /// Leave new shards without slots
    #[arg(long, conflicts_with_all = Balance::OPTIONS)]
    no_rebalance: bool,
    #[command(flatten)]
    balance: Balance,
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
    balance: Balance,
}

pub async fn add(arguments: AddArguments) -> anyhow::Result<()> {
    let AddArguments { access, nodes, replicas, as_replica, replica_of, no_rebalance, balance } =
        arguments;
    balance.check()?;
    let mut cluster = reach(&access).await?;
    let recruits = Recruit::inspect_all(&nodes, cluster.topology.cluster_id).await?;
    for (address, recruit) in nodes.iter().zip(&recruits) {
        ensure!(
            !cluster.topology.has_removed(recruit.id()),
            "{address} was removed from this cluster; CLUSTER RESET makes it a new, empty node"
        );
    }
    let (homes, new_shards) = match replica_of {
        Some(name) => (vec![cluster.node(&name)?.shard], 0),
        None if as_replica => (cluster.topology.shards.iter().map(|shard| shard.id).collect(), 0),
        None => {
            let shards = add_primaries(&mut cluster, &recruits, replicas.into()).await?;
            (shards_of(&cluster.topology, &recruits[..shards]), shards)
        }
    };
    enlist_replicas(&mut cluster, &homes, &recruits[new_shards..]).await?;
    warn_of_neighbours(&cluster.topology);
    let is_new = |node: &Node| recruits.iter().any(|recruit| recruit.id() == node.id());
    let slow = "Waiting for the new nodes to serve or be in sync; `slotwise status` shows them.";
    let remark = tokio::spawn(async move {
        tokio::time::sleep(A_WHILE).await;
        eprintln!("{slow}");
    });
    await_ready_among(&mut cluster, is_new).await;
    remark.abort();
    let moved = match new_shards > 0 && !no_rebalance {
        true => Some(balance.restore(&mut cluster, &[]).await?),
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
        let moves = moved.map_or(json!([]), |moved| moved.moves());
        say(json!({ "nodes": added.map(describe).collect::<Vec<_>>(), "moves": moves }));
    } else {
        added.for_each(|(it, role)| {
            say(format!("{} is a {role} in shard {}.", it.address(), it.shard))
        });
        mention(moved);
    }
    Ok(())
}

/// Returns how many of `recruits` are primaries.
async fn add_primaries(
    cluster: &mut Cluster,
    recruits: &[Recruit],
    replicas: usize,
) -> anyhow::Result<usize> {
    let (count, copies) = (recruits.len(), replicas + 1);
    ensure!(count % copies == 0, "{count} nodes do not divide into shards of {copies}");
    ensure!(
        replicas > 0 || !cluster.topology.settings.is_replicated(),
        "with durability replicated, a new shard needs --replicas"
    );
    for primary in &recruits[..count / copies] {
        primary.enlist(cluster, None, Vec::new()).await?;
    }
    Ok(count / copies)
}

pub async fn remove(arguments: RemoveArguments) -> anyhow::Result<()> {
    let RemoveArguments { access, nodes, shard: shards, balance } = arguments;
    balance.check_for_draining()?;
    let mut cluster = reach(&access).await?;
    let leavers = find_leavers(&cluster, &nodes, &shards).await?;
    let is_leaving = |id: NodeId| leavers.iter().any(|node| node.id() == id);
    let topology = cluster.topology.clone();
    let staying =
        |shard: &Shard| topology.members(shard.id).filter(|it| !is_leaving(it.id())).count();
    let (ending, lasting): (Vec<_>, Vec<_>) =
        topology.shards.iter().partition(|it| staying(it) == 0);
    ensure!(!lasting.is_empty(), "that would leave no node to take the slots");
    for shard in lasting.iter().filter(|it| leavers.iter().any(|node| node.shard == it.id)) {
        ensure!(
            staying(shard) > 1 || !topology.settings.is_replicated(),
            "with durability replicated, shard {} needs a replica; add another first",
            shard.id
        );
    }

    for shard in lasting.iter().filter(|shard| is_leaving(shard.primary.node)) {
        let heir =
            shard.in_sync.iter().find(|&&it| !is_leaving(it.node) && topology.is_current(it));
        let heir = heir.with_context(|| {
            format!("shard {} has no replica in sync to take over from its primary", shard.id)
        })?;
        hand_over(&mut cluster, shard.id, Some(heir.node), false).await?;
    }
    let ending: Vec<_> = ending.iter().map(|shard| shard.id).collect();
    let moved = match ending.is_empty() {
        true => None,
        false => Some(balance.restore(&mut cluster, &ending).await?),
    };
    // A shard's primary can go only after its replicas.
    let is_primary = |cluster: &Cluster, node: &Node| {
        cluster.topology.shard_of(node.id()).is_some_and(|shard| shard.primary.node == node.id())
    };
    let mut left: Vec<_> = leavers.iter().collect();
    while let Some(next) = (0..left.len()).min_by_key(|&at| is_primary(&cluster, left[at])) {
        cluster.commit(ChangeKind::Remove(left.swap_remove(next).id())).await?;
    }
    cluster.await_agreement().await;

    let names: Vec<_> = leavers.iter().map(|node| node.address().to_string()).collect();
    if access.json {
        say(json!({ "removed": names, "moves": moved.map_or(json!([]), |moved| moved.moves()) }));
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

/// Leaves out those that are known to be gone already.
async fn find_leavers(
    cluster: &Cluster,
    names: &[String],
    shards: &[ShardId],
) -> anyhow::Result<Vec<Node>> {
    let (topology, mut ids) = (&cluster.topology, Vec::new());
    for &shard in shards {
        let has_existed =
            topology.shard(shard).is_some() || (1..=topology.last_shard()).contains(&shard);
        ensure!(has_existed, "there is no shard {shard}; `slotwise status` lists them");
    }
    for name in names {
        let unknown = match cluster.node(name) {
            Ok(node) => {
                ids.push(node.id());
                continue;
            }
            Err(error) => error,
        };
        let id = match name.parse() {
            Ok(address) => describe_node(address).await.ok().map(|it| it.identity.process.node),
            Err(_) => name.parse().ok(),
        };
        ids.push(
            id.filter(|&id| topology.has_removed(id) || topology.node(id).is_some())
                .ok_or(unknown)?,
        );
    }
    let is_meant = |node: &&Node| ids.contains(&node.id()) || shards.contains(&node.shard);
    Ok(topology.nodes.iter().filter(is_meant).cloned().collect())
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

fn mention(moved: Option<Rebalancing>) {
    if let Some(slots) = moved.map(|moved| moved.slot_count()).filter(|&slots| slots > 0) {
        say(format!("Moved {slots} slots."));
    }
}
