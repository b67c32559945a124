//! Evening shards out, and emptying those that leave.

use std::time::Duration;

use slotwise_admin::cluster::Cluster;
pub use slotwise_topology::shares::Transfer;
use slotwise_topology::shares::{plan, weight_of};
use slotwise_topology::{Shard, ShardId, SlotRange, Topology};
use slotwise_transport::control::weighing::Measure;
use slotwise_wire::slot::Slot;

use crate::moves::{self, Observer};
use crate::weights::weigh;

/// What each shard should have an equal share of.
#[derive(Clone, Copy, PartialEq)]
pub enum Weight {
    Slots,
    Keys,
    Memory,
    /// The time that commands take, measured for this long.
    Load(Duration),
}

#[derive(Clone, Copy)]
pub struct Balance {
    pub by: Weight,
    /// Unless it goes by slots, nothing moves if every shard is within this percentage of the mean.
    pub threshold: u8,
    pub moves: moves::Options,
}

/// What was planned, from which state.
pub struct Plan {
    pub by: Weight,
    pub shards: Vec<Shard>,
    pub transfers: Vec<Transfer>,
    weights: Vec<u64>,
}

impl Balance {
    /// Evens the shards out, or empties those that are `leaving` into the others.
    pub async fn restore(
        self,
        cluster: &mut Cluster,
        leaving: &[ShardId],
        observer: &impl Observer,
    ) -> anyhow::Result<Plan> {
        // The moves of an earlier, interrupted command end first, so that the plan starts from rest.
        let earlier: Vec<_> = cluster.topology.reshards.iter().map(|job| job.id).collect();
        moves::await_end(cluster, &earlier, observer).await;
        let plan = self.plan(&cluster.topology, leaving).await?;
        let orders: Vec<_> = plan.transfers.iter().map(Transfer::order).collect();
        if !orders.is_empty() {
            let jobs = moves::order(cluster, &orders, self.moves).await?;
            moves::await_moves(cluster, &orders, &jobs, observer).await?;
        }
        Ok(plan)
    }

    pub async fn plan(self, topology: &Topology, leaving: &[ShardId]) -> anyhow::Result<Plan> {
        let all: Vec<_> = topology.shards.iter().map(|shard| shard.id).collect();
        let weights = match self.by {
            Weight::Slots => vec![1; Slot::COUNT],
            Weight::Keys => weigh(topology, &all, Measure::Keys, Duration::ZERO).await?,
            Weight::Memory => weigh(topology, &all, Measure::Bytes, Duration::ZERO).await?,
            Weight::Load(watch) => weigh(topology, &all, Measure::Nanoseconds, watch).await?,
        };
        let shards = topology.shards.clone();
        let loads: Vec<_> = shards.iter().map(|it| weight_of(&it.slots, &weights) as f64).collect();
        let mean = loads.iter().sum::<f64>() / loads.len() as f64;
        let threshold = f64::from(self.threshold);
        let is_close = |load: &f64| (load - mean).abs() <= mean * threshold / 100.0;
        let is_even = self.by != Weight::Slots
            && leaving.is_empty()
            && loads.iter().all(is_close)
            && shards.iter().all(|shard| !shard.slots.is_empty());
        let transfers = if is_even { Vec::new() } else { plan(&shards, leaving, &weights) };
        Ok(Plan { by: self.by, shards, weights, transfers })
    }
}

impl Plan {
    pub fn slot_count(&self) -> u32 {
        self.transfers.iter().map(|transfer| SlotRange::total(&transfer.slots)).sum()
    }

    /// A shard's weight before and after.
    pub fn change_of(&self, shard: &Shard) -> (u64, u64) {
        let moved = |end: fn(&Transfer) -> ShardId| -> u64 {
            let transfers = self.transfers.iter().filter(|transfer| end(transfer) == shard.id);
            transfers.map(|transfer| weight_of(&transfer.slots, &self.weights)).sum()
        };
        let before = weight_of(&shard.slots, &self.weights);
        (before, before + moved(|it| it.to) - moved(|it| it.from))
    }
}
