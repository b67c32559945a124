//! Moving a slot key by key. `docs/guarantees.md` has the rules.

mod keys;
mod ownership;
mod scripts;

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use slotwise_engine::Error;
use slotwise_proto::slot::Slot;
use slotwise_proto::topology::{ShardId, Topology};
use tokio::time::timeout;
use tonic::Status;

pub use keys::import;
pub use ownership::{assign, claim, release};
pub use scripts::{learn_scripts, share_scripts};

use super::{Cluster, until};
use crate::node::{Node, Shared};

/// How long a call from another node waits for this one to be ready for it.
const PATIENCE: Duration = Duration::from_secs(5);

/// What a node knows about moving slots beyond what the topology says.
#[derive(Default)]
pub struct Moves {
    /// Slots whose commands wait, because keys or the slot itself are changing hands. Holding the
    /// whole slot also covers the keys that a script does not declare.
    held: HashSet<Slot>,
    /// Migrations that were open when we became primary. The target may have a copy of any key.
    doubtful: HashSet<Slot>,
    /// Told to import, but the source has not opened the migration yet. Nothing depends on that
    /// state, so it is not worth a commit.
    expected: HashMap<Slot, ShardId>,
    /// The source's epoch and the sequence of the latest shipment that we took for each slot.
    received: HashMap<Slot, (u64, u64)>,
    shipments_sent: u64,
    /// For each shard, its epoch and a digest of our scripts when we last shared them.
    shared: HashMap<ShardId, (u64, u64)>,
}

impl Moves {
    pub fn held(&self) -> impl Iterator<Item = Slot> {
        self.held.iter().copied()
    }

    pub fn is_held(&self, slot: Slot) -> bool {
        self.held.contains(&slot)
    }

    pub fn is_doubtful(&self, slot: Slot) -> bool {
        self.doubtful.contains(&slot)
    }

    pub fn expected(&self) -> impl Iterator<Item = (Slot, ShardId)> {
        self.expected.iter().map(|(&slot, &source)| (slot, source))
    }

    pub fn expect(&mut self, slot: Slot, source: Option<ShardId>) {
        self.expected.remove(&slot);
        self.expected.extend(source.map(|source| (slot, source)));
    }

    pub fn inherit(&mut self, topology: &Topology, shard: ShardId) {
        let outgoing = topology.migrations.iter().filter(|open| open.source == shard);
        self.doubtful = outgoing.filter_map(|open| Slot::new(open.slot)).collect();
    }
}

impl Cluster {
    pub(super) fn is_importing(&self, slot: Slot) -> bool {
        let migration = self.topology.migration(slot.number().into());
        migration.is_some_and(|open| open.target == self.shard.id)
            || self.moves.expected.contains_key(&slot)
    }

    /// Where `slot` is going, if it is leaving our shard.
    pub(super) fn target_of(&self, slot: Slot) -> Option<ShardId> {
        let migration = self.topology.migration(slot.number().into());
        migration.filter(|open| open.source == self.shard.id).map(|open| open.target)
    }
}

impl Node {
    /// Forgets what a new topology has overtaken.
    pub(super) fn refresh_moves(&mut self) {
        let cluster = self.cluster_mut();
        let mut moves = std::mem::take(&mut cluster.moves);
        moves.doubtful.retain(|&slot| cluster.target_of(slot).is_some());
        moves.expected.retain(|&slot, _| {
            cluster.is_primary() && !cluster.owns(slot) && !cluster.is_importing(slot)
        });
        cluster.moves = moves;
        cluster.refresh_plain_slots();
    }

    /// The slot must not be held already.
    fn hold_slot(&mut self, slot: Slot) -> Hold {
        let cluster = self.cluster_mut();
        cluster.moves.held.insert(slot);
        cluster.plain[slot.index()] = false;
        Hold { slot, epoch: cluster.shard.epoch, node: self.shared() }
    }
}

/// Keeps a slot's commands waiting while it lives. Drop it only where the node is not borrowed.
struct Hold {
    node: Shared,
    slot: Slot,
    /// Ours, when the hold began.
    epoch: u64,
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut node = self.node.borrow_mut();
        node.cluster_mut().moves.held.remove(&self.slot);
        node.cluster_mut().refresh_plain_slots();
        node.cluster_changed();
    }
}

/// Tries `act` until it gives something, at times when this node serves and knows `revision`.
async fn when_serving<T>(
    node: &Shared,
    revision: u64,
    mut act: impl FnMut(&mut Node) -> Option<T>,
) -> Result<T, Status> {
    let turn = until(node, |node| match node.cluster() {
        cluster if cluster.topology.revision < revision => None,
        cluster if !cluster.is_primary() => {
            Some(Err(Status::unavailable("the node is not a primary")))
        }
        cluster if cluster.is_serving() => act(node).map(Ok),
        _ => None,
    });
    timeout(PATIENCE, turn).await.map_err(|_| Status::unavailable("the node is not serving"))?
}

/// Waits until all that we have written so far is on the in-sync replicas. An error means that the
/// epoch has ended first.
async fn await_replicas(node: &Shared, epoch: u64) -> Result<(), Status> {
    let offset = {
        let mut node = node.borrow_mut();
        node.settle();
        let offset = node.offset();
        if node.cluster().is_leading() && node.replicated_offset() < Some(offset) {
            node.request_acks();
        }
        node.publish_journal();
        offset
    };
    until(node, |node| match node.cluster() {
        cluster if cluster.shard.epoch != epoch => Some(Err(deposed())),
        cluster => (node.replicated_offset() >= Some(offset) && cluster.control.lease.is_valid())
            .then_some(Ok(())),
    })
    .await
}

fn deposed() -> Status {
    Status::unavailable("the shard changed its primary")
}

fn parse_slot(number: u32) -> Result<Slot, Status> {
    Slot::new(number).ok_or_else(|| Status::invalid_argument("no such slot"))
}

fn reply_for(status: Status) -> Error {
    format!("ERR {}", status.message()).into()
}

fn status_for(error: impl Into<Error>) -> Status {
    Status::failed_precondition(error.into().text().trim_start_matches("ERR "))
}
