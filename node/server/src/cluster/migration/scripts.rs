//! Scripts and functions go ahead of the slots that may need them.

use std::hash::{DefaultHasher, Hash, Hasher};

use slotwise_engine::Outcome;
use slotwise_proto::control::Scripts;
use slotwise_proto::topology::ShardId;
use tonic::Status;

use super::{await_replicas, reply_for, when_serving};
use crate::cluster::changes::primary_of;
use crate::node::{Node, Shared};

/// Does nothing if the primary of `shard` already has what we would send.
pub async fn share_scripts(node: &Shared, shard: ShardId) -> Outcome {
    let (message, stamp) = {
        let node = node.borrow();
        let cluster = node.cluster();
        let scripts: Vec<_> = node.scripting.scripts.borrow().pinned().map(Vec::from).collect();
        let libraries = node.scripting.libraries.borrow();
        let libraries: Vec<_> = libraries.iter().map(|library| library.source.to_vec()).collect();
        let mut digest = DefaultHasher::new();
        (&scripts, &libraries).hash(&mut digest);
        let stamp = (cluster.topology.shard(shard).map_or(0, |shard| shard.epoch), digest.finish());
        if (scripts.is_empty() && libraries.is_empty())
            || cluster.moves.shared.get(&shard) == Some(&stamp)
        {
            return Ok(());
        }
        (Scripts { cluster_id: cluster.topology.cluster_id, scripts, libraries }, stamp)
    };
    async { primary_of(node, shard).await?.share(message).await }.await.map_err(reply_for)?;
    node.borrow_mut().cluster_mut().moves.shared.insert(shard, stamp);
    Ok(())
}

pub async fn learn_scripts(
    node: &Shared,
    Scripts { scripts, libraries, .. }: Scripts,
) -> Result<(), Status> {
    let load = |node: &mut Node| {
        let scripts = scripts.iter().map(|body| [b"SCRIPT", &b"LOAD"[..], body]);
        for command in scripts.chain(libraries.iter().map(|code| [b"FUNCTION", &b"LOAD"[..], code]))
        {
            // A library that this shard already has, in whatever version, stays as it is.
            node.run_internal(0, &command).ok();
        }
        Some(node.cluster().shard.epoch)
    };
    let epoch = when_serving(node, 0, load).await?;
    await_replicas(node, epoch).await
}
