//! Which member a failover appoints.

use std::cmp::Reverse;

use slotwise_topology::{Identity, Position, Shard, Topology};

/// A member that has reported in this round, and how far its data has come.
pub type Candidate<'a> = (&'a Identity, Position);

/// The one with the newest data, unless that must never be promoted. Another then needs data that is
/// as new, or to have been in sync. Failing that, only an operator can decide.
pub fn best<'a>(
    candidates: &[Candidate<'a>],
    shard: &Shard,
    topology: &Topology,
    is_forced: bool,
) -> Option<Candidate<'a>> {
    let merit = |&(node, position): &Candidate| {
        let (process, rank) = (node.process, Reverse(topology.rank(node)));
        let was_primary = process.node == shard.primary.node;
        (position, process == shard.primary, shard.trusts(process), rank, was_primary)
    };
    let newest = candidates.iter().copied().max_by_key(merit)?;
    let is_fit = |&(node, position): &Candidate| {
        (node.may_be_promoted() || node.process.node == shard.primary.node)
            && (position == newest.1 || (shard.trusts(node.process) && position.epoch > 0))
    };
    candidates.iter().copied().filter(is_fit).max_by_key(merit).or(is_forced.then_some(newest))
}
