//! Losing several processes at once, and without a word from them: those of a host, or of a zone.

use anyhow::{Context, ensure};
use slotwise_admin::local::LocalCluster;
use slotwise_topology::{NodeId, Shard, ShardId};

use super::stage::{ProcessIndex, Stage};

pub const ZONE_OPTION: &str = "--availability-zone";
const ZONES: [&str; 3] = ["a", "b", "c"];

/// Deals the primaries out over the zones, and puts each further member of a shard in the next.
pub fn assign_zones(local: &mut LocalCluster) {
    let shards = local.layout.shards;
    for (index, node) in local.nodes.iter_mut().enumerate() {
        let zone = ZONES[(index % shards + index / shards) % ZONES.len()];
        node.arguments.extend([ZONE_OPTION, zone].map(String::from));
    }
}

/// The host has the primary of `victim` and a replica of another shard.
pub async fn lose_host(stage: &mut Stage<'_>, victim: ShardId) -> anyhow::Result<()> {
    let other = stage.session.workload.shards().into_iter().find(|&shard| shard != victim);
    let replica = stage.replicas(other.context("there is no second shard")?)?[0];
    lose(stage, vec![stage.primary(victim)?, replica], "one host").await
}

/// The zone is that of the primary of `victim`.
pub async fn lose_zone(stage: &mut Stage<'_>, victim: ShardId) -> anyhow::Result<()> {
    let zone_of = |node| stage.member(node).and_then(|it| it.identity.zone.clone());
    let zone = zone_of(stage.primary(victim)?).context("the nodes have no zones")?;
    let nodes = stage.nodes().filter(|&node| zone_of(node).as_ref() == Some(&zone)).collect();
    lose(stage, nodes, &format!("zone {zone}")).await
}

/// The leading coordinator goes with the nodes, as that is the worst case.
async fn lose(stage: &mut Stage<'_>, nodes: Vec<ProcessIndex>, place: &str) -> anyhow::Result<()> {
    let lost: Vec<NodeId> = nodes.iter().filter_map(|&it| Some(stage.member(it)?.id())).collect();
    let (topology, shards) = (&stage.session.cluster.topology, stage.session.workload.shards());
    let (mut failing_over, mut writable) = (Vec::new(), Vec::new());
    for &shard in &shards {
        let survivors = topology.members(shard).filter(|it| !lost.contains(&it.id())).count();
        ensure!(survivors > 0, "shard {shard} cannot survive, as all its members are in {place}");
        if lost.contains(&stage.session.shard(shard)?.primary.node) {
            failing_over.push(shard);
        }
        if survivors > 1 || !topology.settings.is_replicated() {
            writable.push(shard);
        }
    }
    stage.expose(&failing_over).await?;
    let leader = stage.leader().await?;
    stage.lose(&[nodes, vec![leader]].concat()).await?;
    let has_moved_on = |shard: &Shard| {
        shard.in_sync.iter().chain([&shard.primary]).all(|it| !lost.contains(&it.node))
    };
    for shard in shards {
        stage.session.await_shard(shard, "did not give up its lost member", has_moved_on).await?;
    }
    stage.session.await_progress(&writable).await
}
