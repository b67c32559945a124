//! Which slots should move for the shards to weigh the same. Few move, and in long runs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use slotwise_wire::slot::Slot;

use super::{Shard, ShardId, SlotMove, SlotRange};

#[derive(Debug, PartialEq)]
pub struct Transfer {
    pub from: ShardId,
    pub to: ShardId,
    pub slots: Vec<SlotRange>,
}

impl Transfer {
    pub fn order(&self) -> SlotMove {
        SlotMove { slots: self.slots.clone(), to_shard: self.to }
    }
}

pub fn weight_of(slots: &[SlotRange], weights: &[u64]) -> u64 {
    SlotRange::each(slots).map(|slot| weights[slot.index()]).sum()
}

/// `weights` has one number for each slot. If any shards are `leaving`, they give up everything and
/// the others nothing.
pub fn plan(shards: &[Shard], leaving: &[ShardId], weights: &[u64]) -> Vec<Transfer> {
    let mut staying: Vec<_> = shards.iter().filter(|it| !leaving.contains(&it.id)).collect();
    let weights = &smoothed(weights, staying.len() as u64);
    let total: u64 = shards.iter().map(|shard| weight_of(&shard.slots, weights)).sum();
    let count = staying.len().max(1) as u64;
    // The heaviest keep the remainder, which spares moves.
    staying.sort_by_cached_key(|shard| Reverse(weight_of(&shard.slots, weights)));
    let lack = |(rank, shard): (u64, &Shard)| {
        let quota = total / count + u64::from(rank < total % count);
        (shard.id, quota as i64 - weight_of(&shard.slots, weights) as i64)
    };
    let mut lacks: BTreeMap<_, _> = (0..).zip(staying).map(lack).collect();

    let (mut moved, mut taker) = (BTreeMap::<_, Vec<_>>::new(), None);
    for giver in shards.iter().filter(|it| leaving.is_empty() || leaving.contains(&it.id)) {
        for slot in giver.slots.iter().flat_map(|range| range.slots()).rev() {
            let weight = weights[slot as usize] as i64;
            let has_room = |shard: &ShardId| 2 * lacks[shard] > weight;
            let neediest = || lacks.keys().copied().min_by_key(|shard| -lacks[shard]);
            let Some(to) = taker.filter(has_room).or_else(neediest) else { break };
            if lacks.get(&giver.id).is_some_and(|lack| -2 * lack <= weight || !has_room(&to)) {
                continue;
            }
            taker = Some(to);
            lacks.entry(giver.id).and_modify(|lack| *lack += weight);
            lacks.entry(to).and_modify(|lack| *lack -= weight);
            moved.entry((giver.id, to)).or_default().push(SlotRange::single(slot));
        }
    }
    let transfer = |((from, to), slots)| Transfer { from, to, slots: SlotRange::merged(slots) };
    moved.into_iter().map(transfer).collect()
}

/// What `add-node` or `scale` would move to one more shard.
pub fn of_new_shard(shards: &[Shard]) -> Vec<SlotRange> {
    let id = shards.iter().map(|shard| shard.id).max().unwrap_or(0) + 1;
    let grown = [shards, &[Shard { id, ..Shard::default() }]].concat();
    let transfers = plan(&grown, &[], &[1; Slot::COUNT]).into_iter();
    SlotRange::merged(transfers.filter(|it| it.to == id).flat_map(|it| it.slots))
}

/// A slot cannot be split, so none counts for more than a shard's share. Idle slots count for a
/// little, so that they travel with their neighbours.
fn smoothed(weights: &[u64], mut shards: u64) -> Vec<u64> {
    if weights.iter().all(|&weight| weight == weights[0]) {
        return vec![1; weights.len()];
    }
    let (mut heaviest, mut rest) = (weights.to_vec(), weights.iter().sum::<u64>());
    heaviest.sort_unstable();
    while let Some(weight) = heaviest.pop_if(|it| shards > 1 && *it > rest / shards && *it < rest) {
        (rest, shards) = (rest - weight, shards - 1);
    }
    let share = rest.div_ceil(shards.max(1)) as f64;
    weights.iter().map(|&weight| ((weight as f64 / share).min(1.0) * 1e9) as u64 + 100).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `full` shards share the slots, and the rest have none.
    fn shards(full: u32, all: u32) -> Vec<Shard> {
        let slots = |index| (index < full).then(|| SlotRange::share(index, full));
        let shard = |index| Shard {
            id: index + 1,
            slots: Vec::from_iter(slots(index)),
            ..Shard::default()
        };
        (0..all).map(shard).collect()
    }

    fn outcome(shards: &[Shard], leaving: &[ShardId], weights: &[u64]) -> Vec<u64> {
        let mut loads: Vec<_> = shards.iter().map(|it| weight_of(&it.slots, weights)).collect();
        for Transfer { from, to, slots } in plan(shards, leaving, weights) {
            loads[from as usize - 1] -= weight_of(&slots, weights);
            loads[to as usize - 1] += weight_of(&slots, weights);
        }
        loads
    }

    #[test]
    fn slots_are_shared_exactly_and_in_whole_ranges() {
        let ones = [1; 16_384];
        assert_eq!(plan(&shards(3, 3), &[], &ones), []);
        assert_eq!(outcome(&shards(3, 6), &[], &ones), [2731, 2731, 2731, 2731, 2730, 2730]);
        assert!(plan(&shards(3, 6), &[], &ones).iter().all(|it| it.slots.len() == 1));
        let mut drained = outcome(&shards(6, 6), &[2, 4, 6], &ones);
        drained.sort_unstable();
        assert_eq!(drained, [0, 0, 0, 5461, 5461, 5462]);
    }

    #[test]
    fn a_hot_slot_gets_a_shard_to_itself_and_the_others_share_the_rest() {
        let mut weights = [0; 16_384];
        weights[..3000].fill(1);
        weights[7] = 100_000;
        let loads = outcome(&shards(3, 3), &[], &weights);
        assert!(loads[0] < 100_010 && loads[1].abs_diff(loads[2]) < 10, "{loads:?}");
    }
}
