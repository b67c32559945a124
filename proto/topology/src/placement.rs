//! Which shard each new replica joins: one that has few, on other hosts and in other zones.

use super::{Identity, ShardId, Topology};

/// Sharing a host is worse than sharing a zone with any number of members.
const SAME_HOST: usize = 1000;

pub fn closeness(one: &Identity, other: &Identity) -> usize {
    SAME_HOST * usize::from(one.machine() == other.machine())
        + usize::from(one.zone.is_some() && one.zone == other.zone)
}

/// The shards that one failure could take out whole, in a cluster that is spread more widely. Each
/// comes with such words as `host, db1`.
pub fn crowded_shards(topology: &Topology) -> Vec<(ShardId, String)> {
    let host: fn(&Identity) -> Option<&str> = |it| Some(it.machine());
    let mut crowded = Vec::new();
    for (kind, place) in [("host", host), ("zone", |it| it.zone.as_deref())] {
        let is_one = |places: &[_]| places.len() > 1 && places.iter().all(|it| *it == places[0]);
        if is_one(&Vec::from_iter(topology.nodes.iter().map(|node| place(&node.identity)))) {
            continue;
        }
        for shard in &topology.shards {
            let places = Vec::from_iter(topology.members(shard.id).map(|it| place(&it.identity)));
            if let Some(name) = places.first().copied().flatten().filter(|_| is_one(&places)) {
                crowded.push((shard.id, format!("{kind}, {}", name.escape_debug())));
            }
        }
    }
    crowded
}

/// Takes `count` new primaries out of `nodes`, away from each other and from the `present` ones.
pub fn take_primaries<'a>(
    present: &[&'a Identity],
    nodes: &mut Vec<&'a Identity>,
    count: usize,
) -> Vec<&'a Identity> {
    let crowding = |node| present.iter().map(|other| closeness(node, other)).sum::<usize>();
    let mut costs = Vec::from_iter(nodes.iter().map(|node| crowding(node)));
    let take = |_| {
        let best = (0..nodes.len()).min_by_key(|&at| costs[at])?;
        let (_, primary) = (costs.remove(best), nodes.remove(best));
        costs.iter_mut().zip(&*nodes).for_each(|(cost, node)| *cost += closeness(node, primary));
        Some(primary)
    };
    (0..count).map_while(take).collect()
}

/// Returns an index into `shards`, which lists each one's members, for each of `replicas`. Where
/// nothing speaks against it, they are dealt out in order.
pub fn place(shards: &[Vec<&Identity>], replicas: &[&Identity]) -> Vec<usize> {
    // Of `replica` in `shard`, leaving out the replica at `absent`.
    let cost = |homes: &[usize], replica: usize, shard: usize, absent: usize| -> usize {
        let placed = (0..homes.len()).filter(|&other| homes[other] == shard && other != absent);
        let members = shards[shard].iter().chain(placed.map(|other| &replicas[other]));
        members.map(|member| closeness(member, replicas[replica])).sum()
    };
    let (mut homes, mut sizes) = (Vec::new(), shards.iter().map(Vec::len).collect::<Vec<_>>());
    for replica in 0..replicas.len() {
        let rank = |&shard: &usize| (sizes[shard], cost(&homes, replica, shard, replica));
        let home = (0..shards.len()).min_by_key(rank).expect("there is a shard");
        sizes[home] += 1;
        homes.push(home);
    }
    // The last ones had no choice, so they may gain by trading places.
    loop {
        let present = |one: usize| cost(&homes, one, homes[one], one);
        let gains = |&(one, other): &(usize, usize)| {
            homes[one] != homes[other]
                && cost(&homes, one, homes[other], other) + cost(&homes, other, homes[one], one)
                    < present(one) + present(other)
        };
        let crowded = (0..homes.len()).filter(|&one| present(one) > 0);
        match crowded.flat_map(|one| (0..homes.len()).map(move |other| (one, other))).find(gains) {
            Some((one, other)) => homes.swap(one, other),
            None => return homes,
        }
    }
}

#[test]
fn replicas_avoid_their_primarys_host_and_then_its_zone() {
    let nodes = |places: &str| -> Vec<Identity> {
        let node = |place: &str| Identity {
            address: format!("{place}:1").parse().unwrap(),
            zone: Some(place[..1].into()),
            ..Identity::default()
        };
        places.split(' ').map(node).collect()
    };
    let homes = |primaries, replicas| {
        let (primaries, replicas) = (nodes(primaries), nodes(replicas));
        let shards: Vec<_> = primaries.iter().map(|primary| vec![primary]).collect();
        place(&shards, &replicas.iter().collect::<Vec<_>>())
    };
    assert_eq!(homes("a1 a1", "a1 a1 a1 a1"), [0, 1, 0, 1]);
    assert_eq!(homes("a1 a2 a3", "a1 a2 a3"), [2, 0, 1]);
    assert_eq!(homes("a1 b1", "a2 b2"), [1, 0]);
    assert_eq!(homes("a1 a2", "a1"), [1]);
}
