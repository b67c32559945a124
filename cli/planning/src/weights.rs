//! What each slot holds or costs, as its primary measures it.

use std::time::Duration;

use anyhow::{Context, anyhow};
use slotwise_admin::cluster::ask_all;
use slotwise_topology::{Identity, ShardId, Topology};
use slotwise_transport::control::node_client::NodeClient;
use slotwise_transport::control::weighing::Measure;
use slotwise_transport::control::{Weighing, channel_to_node};
use slotwise_wire::slot::Slot;
use tokio::time::timeout;

const PATIENCE: Duration = Duration::from_secs(30);

/// Asks the primaries of `shards` at once. The slots of other shards weigh 0.
pub async fn weigh(
    topology: &Topology,
    shards: &[ShardId],
    measure: Measure,
    watch: Duration,
) -> anyhow::Result<Vec<u64>> {
    let watch_ms = watch.as_millis().try_into().context("--watch is too long")?;
    let weighing = Weighing { cluster_id: topology.cluster_id, measure: measure.into(), watch_ms };
    let ask = |node: Identity| async move {
        let call = async {
            anyhow::Ok(NodeClient::new(channel_to_node(&node).await?).weigh(weighing).await?)
        };
        timeout(watch + PATIENCE, call).await?
    };
    let primaries = || shards.iter().filter_map(|&shard| topology.primary_of(shard));
    let answers = ask_all(primaries().map(|node| node.identity.clone()), ask).await;
    let mut weights = vec![0; Slot::COUNT];
    for (primary, answer) in primaries().zip(answers) {
        let answer = answer.ok_or_else(|| anyhow!("{} does not answer", primary.address()))?;
        weights.iter_mut().zip(answer.into_inner().of_slots).for_each(|(sum, own)| *sum += own);
    }
    Ok(weights)
}
