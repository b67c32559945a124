//! Giving a cluster another shape, and waiting while the coordinators bring that about.

use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use slotwise_admin::cluster::Cluster;
use slotwise_topology::{ChangeKind, Reshaping, Shape, Topology};

use crate::moves::{self, Observer};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// With no move and no full sync under way, any step is quicker than this.
const STALL_LIMIT: Duration = Duration::from_secs(45);

/// Returns when the cluster has the shape, or can get no closer without more nodes.
pub async fn scale(
    cluster: &mut Cluster,
    shape: Shape,
    observer: &impl Observer,
) -> anyhow::Result<()> {
    if shape.shards > 0 && cluster.topology.nodes.len() > shape.node_count() {
        require_rest(&cluster.topology, shape)?;
    }
    let since = cluster.events().await?.last().map_or(0, |event| event.unix_ms);
    cluster.commit(ChangeKind::Reshape(Reshaping { shape, replaces: true })).await?;
    let (mut revision, mut progressed) = (0, Instant::now());
    loop {
        let jobs = Vec::from_iter(cluster.topology.reshards.iter().map(|job| job.id));
        if !jobs.is_empty() {
            moves::await_end(cluster, &jobs, observer).await;
            let mut events = cluster.events().await.unwrap_or_default().into_iter();
            if let Some(stop) =
                events.rfind(|it| it.unix_ms > since && it.kind == "reshard-stopped")
            {
                bail!("{}. No data is lost, and the shape stays as you set it", stop.text);
            }
        }
        let lacking = lacking_nodes(cluster).await;
        let topology = &cluster.topology;
        ensure!(topology.shape == Some(shape), "somebody has set another shape meanwhile");
        let is_catching_up = topology.nodes.iter().any(|node| {
            !node.down && topology.shard(node.shard).is_some_and(|it| !it.trusts(node.process()))
        });
        let is_at_rest = !is_catching_up && topology.reshards.is_empty();
        match topology.shape_gap() {
            None if is_at_rest || shape.shards == 0 => break,
            Some(_) if lacking > 0 => break,
            gap => {
                let is_new = std::mem::replace(&mut revision, topology.revision) != revision;
                if is_new || (is_catching_up && is_any_syncing(cluster).await) {
                    progressed = Instant::now();
                }
                let gap = gap.unwrap_or_else(|| "a replica is not in sync".into());
                ensure!(progressed.elapsed() < STALL_LIMIT, "{gap}; `slotwise status` says why");
            }
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    cluster.await_agreement().await;
    Ok(())
}

/// Whoever shrinks a cluster is about to stop the nodes that sort last. The coordinators would keep
/// one of those in place of a node that is down, and would keep drained nodes that sort first.
fn require_rest(topology: &Topology, shape: Shape) -> anyhow::Result<()> {
    if topology.maintained_shape().is_some_and(|it| it.node_count() <= shape.node_count()) {
        return Ok(());
    }
    for node in &topology.nodes {
        let address = node.address();
        ensure!(
            !node.down,
            "{address} is down; start it, or remove it with `slotwise remove-node`"
        );
        ensure!(
            !topology.is_drained(&node.identity),
            "{address} is drained, and might be left with the data; `slotwise drain --undo` first"
        );
    }
    Ok(())
}

/// A replica gets its data from a primary that serves, however long that takes.
async fn is_any_syncing(cluster: &Cluster) -> bool {
    let (topology, states) = (&cluster.topology, cluster.survey_nodes().await);
    let serves =
        |process| states.iter().flatten().any(|it| it.serving && it.identity.process == process);
    topology.nodes.iter().filter(|node| !node.down).any(|node| {
        topology
            .shard(node.shard)
            .is_some_and(|it| !it.trusts(node.process()) && serves(it.primary))
    })
}

/// How many more nodes have to be started for the shape.
pub async fn lacking_nodes(cluster: &mut Cluster) -> usize {
    let states = cluster.survey_coordinators().await.into_iter().flatten();
    let (topology, spares) = (&cluster.topology, states.flat_map(|state| state.spares));
    let usable = spares.filter(|spare| !topology.is_drained(spare)).map(|it| it.address);
    let members = topology.nodes.iter().map(|node| node.address().clone());
    let running: std::collections::HashSet<_> = usable.chain(members).collect();
    topology.maintained_shape().map_or(0, Shape::node_count).saturating_sub(running.len())
}
