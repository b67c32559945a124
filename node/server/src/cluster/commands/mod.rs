//! `CLUSTER`, `ASKING`, `READONLY`, `READWRITE` and `MIGRATE`.

mod deferred;
mod membership;
mod migrate;
mod slots;
mod view;

use std::time::Duration;

use slotwise_engine::Outcome;
use slotwise_topology as topology;
use slotwise_transport::control::Empty;
use slotwise_wire::command::CommandId;
use tokio::time::timeout;

use super::Cluster;
use super::changes::{fail_over, primary_of, switch_over};
use crate::dispatch::{Request, ServerHandler};
use deferred::{Plan, later, now};
pub(super) use slots::slot;

pub fn handler(id: CommandId) -> Option<ServerHandler> {
    match id {
        CommandId::Migrate => Some(migrate::migrate),
        _ => clustered_handler(id).map(|_| run_if_clustered as ServerHandler),
    }
}

fn run_if_clustered(request: &mut Request) -> Outcome {
    let handler = clustered_handler(request.spec.id).filter(|_| request.node.cluster.is_some());
    handler.ok_or("ERR This instance has cluster support disabled")?(request)
}

fn clustered_handler(id: CommandId) -> Option<ServerHandler> {
    Some(match id {
        CommandId::Asking => asking,
        CommandId::ClusterCountFailureReports => view::count_failure_reports,
        CommandId::ClusterCountkeysinslot => slots::count_keys,
        CommandId::ClusterGetkeysinslot => slots::get_keys,
        CommandId::ClusterInfo => view::info,
        CommandId::ClusterKeyslot => slots::keyslot,
        CommandId::ClusterLinks => view::links,
        CommandId::ClusterMyid => view::my_id,
        CommandId::ClusterMyshardid => view::my_shard_id,
        CommandId::ClusterNodes => view::nodes,
        CommandId::ClusterReplicas | CommandId::ClusterSlaves => view::replicas,
        CommandId::ClusterSecret => super::users::secret,
        CommandId::ClusterShards => view::shards,
        CommandId::ClusterSlotStats => super::usage::slot_stats,
        CommandId::ClusterSlots => view::slots,
        CommandId::Readonly | CommandId::Readwrite => read_mode,
        _ => return planner(id).map(|_| deferred::carry_out as ServerHandler),
    })
}

/// The subcommands that change the topology.
fn planner(id: CommandId) -> Option<fn(&mut Request) -> Plan> {
    Some(match id {
        CommandId::ClusterAddslots | CommandId::ClusterAddslotsrange => slots::add,
        CommandId::ClusterBumpepoch => membership::bump_epoch,
        CommandId::ClusterDelslots | CommandId::ClusterDelslotsrange => slots::remove,
        CommandId::ClusterFailover => failover,
        CommandId::ClusterFlushslots => membership::flush_slots,
        CommandId::ClusterForget => membership::forget,
        CommandId::ClusterMeet => membership::meet,
        CommandId::ClusterReplicate => membership::replicate,
        CommandId::ClusterReset => membership::reset,
        CommandId::ClusterSaveconfig => membership::save_config,
        CommandId::ClusterSetConfigEpoch => membership::set_config_epoch,
        CommandId::ClusterSetslot => slots::set_slot,
        _ => return None,
    })
}

/// ASKING
fn asking(Request { client, .. }: &mut Request) -> Outcome {
    client.asking = true;
    client.reply.ok();
    Ok(())
}

/// READONLY, and READWRITE
fn read_mode(Request { client, spec, .. }: &mut Request) -> Outcome {
    client.reads_replicas = spec.id == CommandId::Readonly;
    client.reply.ok();
    Ok(())
}

/// CLUSTER FAILOVER [FORCE | TAKEOVER]
fn failover(Request { node, args, .. }: &mut Request) -> Plan {
    let takeover = args.accept("TAKEOVER");
    let insists = takeover || args.accept("FORCE");
    args.finish()?;
    let shard = node.cluster().shard.id;
    later(node, async move |node| {
        let probe = async { primary_of(node, shard).await?.describe(Empty {}).await };
        match insists && !matches!(timeout(Duration::from_secs(1), probe).await, Ok(Ok(_))) {
            true => fail_over(node, takeover).await,
            false => switch_over(node).await,
        }
    })
}

impl Cluster {
    fn named_node(&self, name: &str) -> Option<&topology::Node> {
        self.topology.node(name.parse().ok()?)
    }
}
