//! The option of `up` and `create` that makes a cluster stand in for Redis with Sentinel.

use anyhow::{Context, ensure};
use slotwise_admin::cluster::Cluster;
use slotwise_topology::{ChangeKind, Colocate, Feature, Prefixes, Refusal, check_sentinel_name};
use slotwise_wire::colocation::DEFAULT_PREFIX;

#[derive(clap::Args)]
pub struct SentinelName {
    /// Stand in for Redis with Sentinel under this name, such as mymaster, with one shard; '' ends
    /// that [default: none, or as the cluster has it]
    #[arg(long, value_name = "NAME", value_parser = parse)]
    sentinel_name: Option<String>,
}

fn parse(name: &str) -> Result<String, Refusal> {
    check_sentinel_name(name).map(|()| name.into())
}

/// Sentinel clients go straight to the nodes, and must find the same names as a router's. A list
/// that an operator has chosen stays, and so does one that keys may be stored by, also on a node
/// that does not answer.
async fn keep_names_plain(cluster: &mut Cluster) -> anyhow::Result<()> {
    let is_default = cluster.topology.colocated_prefixes().is_none_or(|it| it == [DEFAULT_PREFIX]);
    let states = cluster.survey_nodes().await;
    let is_empty = states.iter().all(|state| state.as_ref().is_some_and(|it| it.keys == 0));
    if is_default && is_empty && cluster.topology.has(Feature::ColocatedPrefixes) {
        let none = Colocate { prefixes: Prefixes::default(), replaces: true };
        cluster.commit(ChangeKind::Colocate(none)).await?;
    }
    Ok(())
}

impl SentinelName {
    pub fn is_given(&self) -> bool {
        self.sentinel_name.as_ref().is_some_and(|name| !name.is_empty())
    }

    pub fn check_shards(&self, shards: usize) -> anyhow::Result<()> {
        ensure!(
            shards == 1 || !self.is_given(),
            "--sentinel-name needs one shard, not {shards}, since Sentinel clients know nothing of \
             slots. The router serves such clients from several shards"
        );
        Ok(())
    }

    pub async fn apply(&self, cluster: &mut Cluster) -> anyhow::Result<()> {
        let is_new = |name: &&String| *name != cluster.topology.sentinel_name();
        if let Some(name) = self.sentinel_name.as_ref().filter(is_new) {
            if !name.is_empty() {
                keep_names_plain(cluster).await?;
            }
            let change = ChangeKind::SentinelName(name.clone());
            cluster.commit(change).await.context("cannot set --sentinel-name")?;
            cluster.await_agreement().await;
        }
        Ok(())
    }
}
