//! Keys on their way from the source of a migration to its target.

use std::time::Duration;

use slotwise_engine::db::Stored;
use slotwise_engine::rdb::payload;
use slotwise_engine::{Error, Outcome};
use slotwise_proto::control::{Backoff, Shipment, ShippedKey};
use slotwise_proto::slot::Slot;
use tokio::task::{JoinHandle, spawn_local};
use tonic::{Code, Status};

use super::{Hold, await_replicas, deposed, parse_slot, reply_for, status_for, when_serving};
use crate::cluster::changes::primary_of;
use crate::cluster::until;
use crate::node::{Node, Shared};

/// What one gRPC message takes, less room for its envelope.
const LARGEST_SHIPMENT: usize = (1 << 30) - (1 << 20);

impl Node {
    /// Moves those of `keys` that exist to the slot's target. It goes on even if nobody awaits it.
    pub(in crate::cluster) fn start_transfer(
        &mut self,
        slot: Slot,
        keys: &[&[u8]],
    ) -> JoinHandle<Outcome> {
        let pack = |stored: Stored| ShippedKey {
            name: stored.key().into(),
            payload: payload::dump(&stored.value(), false),
            expires_unix_ms: stored.deadline().map(|deadline| deadline as u64),
        };
        let keys = keys.iter().filter_map(|key| self.db.peek(key)).map(pack).collect();
        spawn_local(transfer(self.hold_slot(slot), keys))
    }
}

async fn transfer(hold: Hold, keys: Vec<ShippedKey>) -> Outcome {
    let (node, epoch) = (&hold.node, hold.epoch);
    if keys.iter().map(|key| key.name.len() + key.payload.len() + 32).sum::<usize>()
        > LARGEST_SHIPMENT
    {
        return Err(refuse(&hold, "one MIGRATE can move at most 1 GB").await);
    }
    let mut backoff = Backoff::default();
    while let Err(status) = ship(&hold, keys.clone()).await {
        if node.borrow().cluster().shard.epoch != epoch {
            return Err(reply_for(deposed()));
        }
        if status.code() == Code::FailedPrecondition {
            return Err(refuse(&hold, status.message()).await);
        }
        // The target may or may not have the keys, so we cannot serve them again.
        node.borrow_mut().cluster_mut().moves.doubtful.insert(hold.slot);
        backoff.wait().await;
    }
    let delete: Vec<_> =
        [&b"UNLINK"[..]].into_iter().chain(keys.iter().map(|key| &key.name[..])).collect();
    until(node, |node| match node.cluster() {
        cluster if cluster.shard.epoch != epoch => Some(Err(reply_for(deposed()))),
        cluster => cluster.is_leading().then(|| node.run_internal(0, &delete).map(drop)),
    })
    .await?;
    await_replicas(node, epoch).await.map_err(reply_for)
}

/// Clients that wait for a doubtful key would ask for it again at once, so this takes its time.
async fn refuse(hold: &Hold, reason: &str) -> Error {
    if hold.node.borrow().cluster().moves.is_doubtful(hold.slot) {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    format!("ERR Target instance replied with error: {reason}").into()
}

/// One attempt, which is given up when either side changes its primary.
async fn ship(&Hold { ref node, slot, epoch }: &Hold, keys: Vec<ShippedKey>) -> Result<(), Status> {
    let epochs = |node: &Node, target| {
        let cluster = node.cluster();
        (cluster.shard.epoch, cluster.topology.shard(target).map(|shard| shard.epoch))
    };
    let (target, shipment) = {
        let mut node = node.borrow_mut();
        let cluster = node.cluster_mut();
        let target =
            cluster.target_of(slot).ok_or_else(|| status_for("the slot is not migrating"))?;
        cluster.moves.shipments_sent += 1;
        let (cluster_id, revision) = (cluster.topology.cluster_id, cluster.topology.revision);
        let (slot, sequence) = (slot.number().into(), cluster.moves.shipments_sent);
        (target, Shipment { cluster_id, slot, epoch, sequence, keys, revision })
    };
    let before = epochs(&node.borrow(), target);
    tokio::select! {
        sent = async { primary_of(node, target).await?.import(shipment).await } => sent.map(drop),
        () = until(node, |node| (epochs(node, target) != before).then_some(())) => Err(deposed()),
    }
}

/// The target's side of a transfer.
pub async fn import(node: &Shared, shipment: Shipment) -> Result<(), Status> {
    let slot = parse_slot(shipment.slot)?;
    let store = |node: &mut Node| {
        (!node.cluster().moves.is_held(slot)).then(|| node.store(slot, &shipment))
    };
    let epoch = when_serving(node, shipment.revision, store).await??;
    await_replicas(node, epoch).await
}

impl Node {
    /// Returns our epoch.
    fn store(&mut self, slot: Slot, shipment: &Shipment) -> Result<u64, Status> {
        let cluster = self.cluster();
        let migration = cluster
            .topology
            .migration(shipment.slot)
            .filter(|open| open.target == cluster.shard.id);
        let source = migration.and_then(|open| cluster.topology.shard(open.source));
        let source = source.ok_or_else(|| status_for("the slot is not being imported"))?;
        let stamp = (shipment.epoch, shipment.sequence);
        let is_overtaken =
            |&(epoch, sequence): &(u64, u64)| epoch == stamp.0 && sequence >= stamp.1;
        if source.epoch != shipment.epoch
            || cluster.moves.received.get(&slot).is_some_and(is_overtaken)
        {
            return Err(Status::aborted("a later shipment has overtaken this one"));
        }
        if shipment.keys.iter().any(|key| Slot::of(&key.name) != slot) {
            return Err(status_for("a key belongs to another slot"));
        }
        self.tick();
        self.check_writable().map_err(status_for)?;
        if self.config.maxmemory > 0 && !self.make_room() {
            return Err(status_for(crate::eviction::OUT_OF_MEMORY));
        }
        self.cluster_mut().moves.received.insert(slot, stamp);
        let stored = shipment.keys.iter().enumerate().try_for_each(|(index, key)| {
            let deadline = key.expires_unix_ms.unwrap_or(0).to_string();
            let restore: [&[u8]; _] =
                [b"RESTORE", &key.name, deadline.as_bytes(), &key.payload, b"REPLACE", b"ABSTTL"];
            self.run_internal(0, &restore).map(drop).map_err(|error| (index, error))
        });
        if let Err((count, _)) = stored {
            // The source will go on serving these, so no copy may stay behind.
            shipment.keys[..count]
                .iter()
                .for_each(|key| drop(self.run_internal(0, &[b"UNLINK", &key.name])));
        }
        self.settle();
        stored.map(|()| self.cluster().shard.epoch).map_err(|(_, error)| status_for(error))
    }
}
