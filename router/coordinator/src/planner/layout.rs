//! Which members and shards a shape keeps, and which it has no use for.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use slotwise_topology::{Identity, Node, NodeId, Shape, Shard, Topology, placement};

/// What becomes of one shard.
pub struct Lot<'a> {
    pub shard: &'a Shard,
    /// No more than the shape asks for, and none if the shard is to end.
    pub kept: Vec<&'a Node>,
    /// Its other members that the cluster needs, which another shard may get.
    pub movable: Vec<&'a Node>,
    /// Those that the cluster does not need, and those that are lost.
    pub unneeded: Vec<&'a Node>,
}

pub struct Layout<'a> {
    pub lasting: Vec<Lot<'a>>,
    pub ending: Vec<Lot<'a>>,
    /// How many more nodes the shape needs.
    pub vacancies: usize,
}

/// Puts first the nodes that a shape keeps. That is by address, with numbers compared as numbers, so
/// that `node-10` comes after `node-9`: a StatefulSet that shrinks deletes the last pods. But a host's
/// nodes beyond one for each shard come later, since they would put two copies there.
pub fn sort_by_need(nodes: &mut [&Identity], shape: Shape) {
    nodes.sort_by(|Identity { address: one, .. }, Identity { address: other, .. }| {
        natord::compare(&one.host, &other.host).then(one.port.cmp(&other.port))
    });
    let mut counts = HashMap::new();
    let mut turn = |node| *counts.entry(node).and_modify(|count| *count += 1).or_insert(0);
    let turns: HashMap<_, _> =
        nodes.iter().map(|&node| (node.process.node, turn(&node.address.host))).collect();
    nodes.sort_by_key(|node| turns[&node.process.node] / shape.shards.max(1));
}

impl<'a> Layout<'a> {
    pub fn of(topology: &'a Topology, shape: Shape, lost: &BTreeSet<NodeId>) -> Layout<'a> {
        let present = topology.nodes.iter().filter(|it| !lost.contains(&it.id()));
        let mut present = Vec::from_iter(present.map(|node| &node.identity));
        sort_by_need(&mut present, shape);
        present.truncate(shape.node_count());
        let needed: BTreeSet<_> = present.iter().map(|node| node.process.node).collect();
        let lot = |shard: &'a Shard| {
            let (mut kept, unneeded): (Vec<_>, _) =
                topology.members(shard.id).partition(|node| needed.contains(&node.id()));
            kept.sort_by_key(|it| (it.id() != shard.primary.node, !shard.trusts(it.process())));
            Lot { shard, kept, movable: Vec::new(), unneeded }
        };
        let mut lasting = Vec::from_iter(topology.shards.iter().map(lot));
        lasting.sort_by_key(|it| (it.shard.slots.is_empty(), Reverse(it.kept.len())));
        let mut ending = lasting.split_off(lasting.len().min(shape.shards as usize));
        lasting.sort_by_key(|lot| lot.shard.id);
        for lot in &mut lasting {
            lot.movable = lot.kept.split_off(lot.kept.len().min(shape.copies()));
        }
        ending.iter_mut().for_each(|lot| lot.movable = std::mem::take(&mut lot.kept));
        Layout { lasting, ending, vacancies: shape.node_count() - needed.len() }
    }
}

impl Lot<'_> {
    /// How much a new member would share with those that the shard keeps.
    pub fn closeness(&self, node: &Identity) -> usize {
        self.kept.iter().map(|it| placement::closeness(&it.identity, node)).sum()
    }

    /// Whether the shard is at rest, and so many of the members that it keeps have all its data.
    pub fn has_copies(&self, copies: usize) -> bool {
        let holds = |node: &&&Node| !node.down && self.shard.trusts(node.process());
        self.shard.handover.is_none() && self.kept.iter().filter(holds).count() >= copies
    }
}
