//! Whether the keys of a move will fit. The nodes check that too as the keys arrive, but by then
//! part of a plan may have been carried out.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, bail};
use slotwise_admin::cluster::ask_all;
use slotwise_topology::{Address, ShardId, SlotMove, SlotRange, Topology};
use slotwise_transport::client::{Dialer, info_field};
use slotwise_transport::control::weighing::Measure;
use slotwise_wire::slot::Slot;
use tokio::time::timeout;

use crate::weights::weigh;

const PATIENCE: Duration = Duration::from_secs(2);

/// What a primary has left below its `maxmemory`.
struct Room {
    free: u64,
    can_evict: bool,
}

/// Refuses moves that would take a shard past its `maxmemory`. Where a primary does not answer,
/// the check is left to the nodes.
pub async fn check(
    topology: &Topology,
    moves: &[SlotMove],
    allow_eviction: bool,
) -> anyhow::Result<()> {
    let arrivals = arrivals(topology, moves);
    let targets = || arrivals.keys().filter_map(|&shard| topology.primary_of(shard));
    let rooms = ask_all(targets().map(|node| node.address().clone()), room_of).await;
    let limited: Vec<_> = targets()
        .zip(rooms)
        .filter_map(|(node, room)| Some((node.shard, room??)))
        .filter(|(_, room)| !(allow_eviction && room.can_evict))
        .collect();

    let slots = limited.iter().flat_map(|(shard, _)| &arrivals[shard]);
    let sources: BTreeSet<_> = slots.map(|&(_, source)| source).collect();
    let sources = Vec::from_iter(sources);
    let Ok(bytes) = weigh(topology, &sources, Measure::Bytes, Duration::ZERO).await else {
        return Ok(());
    };
    for (shard, Room { free, can_evict }) in limited {
        let needed: u64 = arrivals[&shard].iter().map(|(slot, _)| bytes[slot.index()]).sum();
        if needed > free {
            let [needed, free] = [needed, free].map(|bytes| bytes as f64 / 1e6);
            let remedy = match can_evict {
                true => "or pass --allow-eviction to let it drop keys",
                false => "since its policy is noeviction",
            };
            bail!(
                "OOM: the keys do not fit in the maxmemory of shard {shard}: they take about \
                 {needed:.1} MB, and it has {free:.1} MB free. No slot has moved. Give it more \
                 memory or fewer slots, {remedy}"
            );
        }
    }
    Ok(())
}

/// For each target, the slots that no job is bringing yet, with their owners.
fn arrivals(topology: &Topology, moves: &[SlotMove]) -> BTreeMap<ShardId, Vec<(Slot, ShardId)>> {
    let mut arrivals = BTreeMap::<_, Vec<_>>::new();
    for &SlotMove { ref slots, to_shard } in moves {
        for slot in SlotRange::each(slots) {
            let number = slot.number().into();
            if let Some(owner) = topology.owner(number).filter(|owner| owner.id != to_shard)
                && topology.reshard_of(number).is_none()
            {
                arrivals.entry(to_shard).or_default().push((slot, owner.id));
            }
        }
    }
    arrivals
}

/// `None` without a limit.
async fn room_of(primary: Address) -> anyhow::Result<Option<Room>> {
    let ask = async {
        Dialer::of_member().connect(&primary.to_string()).await?.ask(&["INFO", "memory"]).await
    };
    let report = timeout(PATIENCE, ask).await??;
    let figure = |name| info_field::<u64>(&report, name).context("INFO lacks a field");
    let counted = figure("used_memory")?.saturating_sub(figure("mem_not_counted_for_evict")?);
    let (limit, policy) = (figure("maxmemory")?, info_field::<String>(&report, "maxmemory_policy"));
    let can_evict = policy.as_deref() != Some("noeviction");
    Ok((limit > 0).then_some(Room { free: limit.saturating_sub(counted), can_evict }))
}
