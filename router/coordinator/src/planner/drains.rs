//! Keeps primaries out of drained hosts and zones, and gives them their shards back afterwards.

use slotwise_topology::{
    ChangeKind, Drain, DrainChange, DrainStep, Node, Process, Shard, Topology,
};

/// The replica to which a shard should be handed for the sake of a drain.
pub fn successor(topology: &Topology, shard: &Shard) -> Option<Process> {
    let is_outside = |node: &&Node| !topology.is_drained(&node.identity);
    let mut successors = topology.successors(shard).into_iter().filter(is_outside);
    let awaits_return = |node: &Node| {
        topology.drains.iter().any(|it| it.is_ending && it.primaries.contains(&node.id()))
    };
    let primary = topology.primary_of(shard.id)?;
    match is_outside(&primary) {
        true if awaits_return(primary) => None,
        true => successors.find(|node| awaits_return(node)),
        false => successors.next(),
    }
    .map(Node::process)
}

/// Forgets an undone drain once no shard is left that could go back.
pub fn conclusion(topology: &Topology, drain: &Drain) -> Option<ChangeKind> {
    let awaits_shard = |node: &Node| {
        let is_back = topology.primary_of(node.shard).is_some_and(|primary| {
            let mut ending = topology.drains.iter().filter(|it| it.is_ending);
            ending.any(|it| it.primaries.contains(&primary.id()))
        });
        !is_back && node.identity.may_be_promoted() && !topology.is_drained(&node.identity)
    };
    let mut former = drain.primaries.iter().filter_map(|&id| topology.node(id));
    let change = DrainChange { place: drain.place.clone(), step: DrainStep::Forget.into() };
    (drain.is_ending && !former.any(awaits_shard)).then_some(ChangeKind::Drain(change))
}
