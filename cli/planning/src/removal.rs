//! Taking nodes out of a cluster. It does only what is left to do, so it can be repeated.

use anyhow::{Context, ensure};
use slotwise_admin::cluster::{Cluster, describe_node};
use slotwise_admin::failover::{choose_successor, hand_over};
use slotwise_topology::{ChangeKind, Node, NodeId, Shard, ShardId, Topology};

use crate::balance::{Balance, Plan};
use crate::moves::Observer;

/// The nodes with these names or in these shards, less those that are known to be gone already.
pub async fn find_nodes(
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

/// In words, the shards that would go on with no replica to take over.
pub fn risks(topology: &Topology, leaving: &[Node]) -> Vec<String> {
    let risk = |shard: &Shard| {
        let copies =
            || topology.members(shard.id).filter(|it| !it.down && shard.trusts(it.process()));
        let left = copies().filter(|node| !leaving.contains(node)).count();
        let text =
            format!("shard {} will have no replica in sync, so it cannot fail over", shard.id);
        (left == 1 && copies().count() > 1).then_some(text)
    };
    topology.shards.iter().filter_map(risk).collect()
}

/// First hands on what the nodes serve. Returns the moves, if any shard had to be emptied.
pub async fn remove(
    cluster: &mut Cluster,
    leaving: &[Node],
    balance: Balance,
    observer: &impl Observer,
) -> anyhow::Result<Option<Plan>> {
    let is_leaving = |id: NodeId| leaving.iter().any(|node| node.id() == id);
    let topology = cluster.topology.clone();
    let staying =
        |shard: &Shard| topology.members(shard.id).filter(|it| !is_leaving(it.id())).count();
    let (ending, lasting): (Vec<_>, Vec<_>) =
        topology.shards.iter().partition(|it| staying(it) == 0);
    ensure!(!lasting.is_empty(), "that would leave no node to take the slots");
    for shard in lasting.iter().filter(|it| leaving.iter().any(|node| node.shard == it.id)) {
        ensure!(
            staying(shard) > 1 || !topology.settings.is_replicated(),
            "with durability replicated, shard {} needs a replica; add another first",
            shard.id
        );
    }

    for shard in lasting.iter().filter(|shard| is_leaving(shard.primary.node)) {
        let staying = topology.successors(shard).into_iter().filter(|it| !is_leaving(it.id()));
        let successor = choose_successor(staying.collect()).await?;
        let successor = successor.with_context(|| {
            format!("shard {} has no replica in sync to take over from its primary", shard.id)
        })?;
        hand_over(cluster, shard.id, Some(successor.node), false).await?;
    }
    let ending: Vec<_> = ending.iter().map(|shard| shard.id).collect();
    let moved = match ending.is_empty() {
        true => None,
        false => Some(balance.restore(cluster, &ending, observer).await?),
    };
    // A shard's primary can go only after its replicas.
    let is_primary = |cluster: &Cluster, node: &Node| {
        cluster.topology.shard_of(node.id()).is_some_and(|shard| shard.primary.node == node.id())
    };
    let mut left: Vec<_> = leaving.iter().collect();
    while let Some(next) = (0..left.len()).min_by_key(|&at| is_primary(cluster, left[at])) {
        cluster.commit(ChangeKind::Remove(left.swap_remove(next).id())).await?;
    }
    cluster.await_agreement().await;
    Ok(moved)
}
