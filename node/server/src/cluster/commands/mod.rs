//! `CLUSTER`, `ASKING`, `READONLY`, `READWRITE` and `MIGRATE`.

mod migrate;
mod slots;
mod view;

use std::time::Duration;

use slotwise_engine::{Error, Outcome};
use slotwise_proto::command::CommandId;
use slotwise_proto::control::Empty;
use slotwise_proto::topology;
use tokio::task::spawn_local;
use tokio::time::timeout;

use super::Cluster;
use super::changes::{fail_over, primary_of, switch_over};
use crate::client::Suspension;
use crate::dispatch::{Request, ServerHandler};
use crate::node::Shared;

/// How long a client waits for a change of the topology.
const PATIENCE: Duration = Duration::from_secs(30);
const NO_ANSWER: Error =
    Error::fixed("ERR The change has not finished in time and may still happen");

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
        CommandId::ClusterAddslots | CommandId::ClusterAddslotsrange => slots::add,
        CommandId::ClusterCountkeysinslot => slots::count_keys,
        CommandId::ClusterDelslots | CommandId::ClusterDelslotsrange => slots::remove,
        CommandId::ClusterFailover => failover,
        CommandId::ClusterGetkeysinslot => slots::get_keys,
        CommandId::ClusterInfo => view::info,
        CommandId::ClusterKeyslot => slots::keyslot,
        CommandId::ClusterMyid => view::my_id,
        CommandId::ClusterMyshardid => view::my_shard_id,
        CommandId::ClusterNodes => view::nodes,
        CommandId::ClusterReplicas | CommandId::ClusterSlaves => view::replicas,
        CommandId::ClusterSecret => super::users::secret,
        CommandId::ClusterSetslot => slots::set_slot,
        CommandId::ClusterShards => view::shards,
        CommandId::ClusterSlots => view::slots,
        CommandId::Readonly | CommandId::Readwrite => read_mode,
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
fn failover(request: &mut Request) -> Outcome {
    let takeover = request.args.accept("TAKEOVER");
    let insists = takeover || request.args.accept("FORCE");
    request.args.finish()?;
    let shard = request.node.cluster().shard.id;
    change(request, async move |node| {
        let probe = async { primary_of(node, shard).await?.describe(Empty {}).await };
        match insists && !matches!(timeout(Duration::from_secs(1), probe).await, Ok(Ok(_))) {
            true => fail_over(node, takeover).await,
            false => switch_over(node).await,
        }
    })
}

/// Answers OK once `work` has changed the topology. Other clients are served meanwhile.
fn change(request: &mut Request, work: impl AsyncFnOnce(&Shared) -> Outcome + 'static) -> Outcome {
    require_own_turn(request)?;
    let node = request.node.shared();
    reply_later(request, spawn_local(async move { work(&node).await }), PATIENCE, NO_ANSWER);
    Ok(())
}

fn require_own_turn(Request { client, spec, .. }: &Request) -> Outcome {
    match client.may_block() {
        true => Ok(()),
        false => Err(format!(
            "ERR '{}' waits for other nodes, so it cannot run in a transaction or script",
            spec.name
        )
        .into()),
    }
}

/// The task goes on even if the client leaves or gets `late`.
fn reply_later(
    request: &mut Request,
    task: tokio::task::JoinHandle<Outcome>,
    patience: Duration,
    late: Error,
) {
    let (node, id) = (request.node.shared(), request.client.id);
    request.client.suspend(Suspension::Deferred, None);
    spawn_local(async move {
        let outcome = timeout(patience, task).await.ok().and_then(Result::ok).unwrap_or(Err(late));
        let mut node = node.borrow_mut();
        if let Err(error) = &outcome {
            node.stats.count_error(error.text());
        }
        node.clients.deliver(id, move |client| {
            match outcome {
                Ok(()) => client.reply.ok(),
                Err(error) => client.reply.error(error.text()),
            }
            client.resume();
        });
    });
}

impl Cluster {
    fn named_node(&self, name: &str) -> Option<&topology::Node> {
        self.topology.node(name.parse().ok()?)
    }
}
