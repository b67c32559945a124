//! The option of `up` and `create` that makes a cluster stand in for Redis with Sentinel.

use anyhow::{Context, ensure};
use slotwise_admin::cluster::Cluster;
use slotwise_topology::{ChangeKind, Refusal, check_sentinel_name};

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
            let change = ChangeKind::SentinelName(name.clone());
            cluster.commit(change).await.context("cannot set --sentinel-name")?;
            cluster.await_agreement().await;
        }
        Ok(())
    }
}
