use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;

use super::*;
use crate::control::Update;
use crate::{
    Address, ChangeKind, Identity, Migration, Node, NodeId, Process, Reshard, Shard, User, Users,
};

fn id(low: u32) -> NodeId {
    NodeId { high: 0, middle: 0, low }
}

/// With few names and few values, so that equal entries and repeated names are common.
fn user(random: &mut Rng) -> User {
    User { name: vec![random.u8(..12)], rules: vec![vec![b'x'; 9]; random.usize(..3)] }
}

fn disturb<T>(random: &mut Rng, list: &mut Vec<T>, entry: impl Fn(&mut Rng) -> T) {
    let place = random.usize(..=list.len());
    match random.u8(..16) {
        0..3 => list.push(entry(random)),
        3 => list.insert(place, entry(random)),
        4..7 if place < list.len() => drop(list.remove(place)),
        7..9 if place < list.len() => list[place] = entry(random),
        9 => random.shuffle(list),
        _ => {}
    }
}

/// Also in ways that no change would.
fn successor(random: &mut Rng, topology: &Topology) -> Topology {
    let mut next = topology.clone();
    disturb(random, &mut next.nodes, |random| {
        let process = Process { node: id(random.u32(..8)), incarnation: random.u64(..2) };
        let identity = Identity::of_this_program(process, Address::new("host", 1).unwrap());
        Node { identity, shard: 1, down: random.bool() }
    });
    disturb(random, &mut next.shards, |random| Shard {
        id: random.u32(..6),
        version: random.u64(..3),
        ..Shard::default()
    });
    disturb(random, &mut next.migrations, |random| Migration {
        slot: random.u32(..6),
        source: 1,
        target: random.u32(..3),
    });
    disturb(random, &mut next.reshards, |random| Reshard {
        id: random.u64(..4),
        attempt: random.u64(..3),
        ..Reshard::default()
    });
    disturb(random, &mut next.removed, |random| id(random.u32(..8)));
    next.sentinel_name = random.bool().then(|| "name".into());
    next.revision += 1;
    let version = next.users.as_ref().map_or(0, |users| users.version);
    let change = Users::new(version, (0..random.usize(..3)).map(|_| user(random)));
    next.apply(&ChangeKind::SetUsers(change).into(), 0).unwrap();
    next.users.take_if(|_| random.u8(..40) == 0);
    next
}

fn history(random: &mut Rng) -> Vec<Arc<Topology>> {
    let next = |last: &Arc<Topology>| Some(Arc::new(successor(random, last)));
    std::iter::successors(Some(Arc::default()), next).take(60).collect()
}

fn over_the_wire<T: Message + Default>(message: &T) -> T {
    let bytes = message.encode_to_vec();
    assert_eq!(bytes.len(), message.encoded_len());
    T::decode(&bytes[..]).unwrap()
}

#[test]
fn the_difference_of_any_two_topologies_turns_one_into_the_other() {
    for seed in 0..30 {
        let mut random = Rng::with_seed(seed);
        let history = history(&mut random);
        for old in &history {
            let new = random.choice(&history).unwrap();
            let patched = over_the_wire(&**old).patched(over_the_wire(&old.difference(new)));
            assert_eq!(patched.as_ref(), Ok(&**new), "seed {seed}");
        }
    }
}

#[test]
fn a_stream_may_skip_revisions_and_a_lost_update_is_noticed() {
    let (mut deltas, mut gaps) = (0, 0);
    for seed in 0..20 {
        let (mut random, cache) = (Rng::with_seed(seed), DeltaCache::default());
        let open = || (UpdateWriter::new(cache.clone()), UpdateReader::default(), false);
        let mut streams = [open(), open(), open()];
        for topology in history(&mut random) {
            for stream in &mut streams {
                let (writer, reader, has_lost) = stream;
                match random.u8(..12) {
                    0..4 => {}
                    4 => (_, *has_lost) = (writer.write(&topology), true),
                    _ => {
                        let update = over_the_wire(&writer.write(&topology));
                        let is_delta = update.delta.is_some();
                        if std::mem::take(has_lost) && is_delta {
                            assert_eq!(reader.read(update), Err(Mismatch), "seed {seed}");
                            (*stream, gaps) = (open(), gaps + 1);
                        } else {
                            assert_eq!(reader.read(update), Ok(Some(topology.clone())));
                            deltas += usize::from(is_delta);
                        }
                    }
                }
            }
        }
    }
    assert!(deltas > 500 && gaps > 50, "{deltas} deltas, {gaps} gaps");
}

#[test]
fn a_damaged_delta_is_refused_or_gives_a_topology_that_can_be_encoded() {
    let mut random = Rng::with_seed(1);
    let (history, mut refused) = (history(&mut random), 0);
    for _ in 0..4000 {
        let [old, new] = [(); 2].map(|()| random.choice(&history).unwrap());
        let mut delta = old.difference(new);
        let edit = random.choice([&mut delta.nodes, &mut delta.removed, &mut delta.users]).unwrap();
        let ListEdit { dropped, replaced } = edit.get_or_insert_default();
        for positions in [dropped, replaced] {
            disturb(&mut random, positions, |random| random.u32(..) >> random.u32(24..32));
        }
        match old.patched(delta) {
            Ok(patched) => assert_eq!(over_the_wire(&patched), patched),
            Err(Mismatch) => refused += 1,
        }
    }
    assert!(refused > 500, "{refused}");
}

#[test]
fn deltas_cannot_build_a_topology_without_bound() {
    let mut reader = UpdateReader::default();
    reader.read(Topology::default().into()).unwrap();
    let reshards = vec![Reshard { stopping: Some("x".repeat(1 << 20)), ..Reshard::default() }];
    let delta =
        Delta { topology: Topology { reshards, ..Topology::default() }, ..Delta::default() };
    let update = Update { topology: None, delta: Some(delta) };
    assert_eq!((0..9).take_while(|_| reader.read(update.clone()).is_ok()).count(), 3);
}

#[test]
fn taking_only_the_changed_users_gives_the_same_rules_as_taking_all() {
    fn rules<'a>(users: impl Iterator<Item = &'a User>) -> BTreeMap<&'a [u8], &'a [Vec<u8>]> {
        users.map(|user| (&user.name[..], &user.rules[..])).collect()
    }

    let (mut random, mut topology) = (Rng::with_seed(1), Topology::default());
    for _ in 0..2000 {
        let before = topology.users.clone().unwrap_or_default();
        for _ in 0..random.usize(1..4) {
            let version = topology.users.as_ref().map_or(0, |users| users.version);
            let change = Users::new(version, (0..random.usize(1..4)).map(|_| user(&mut random)));
            topology.apply(&ChangeKind::SetUsers(change).into(), 0).unwrap();
        }
        let after = topology.users.as_ref().unwrap();
        assert_eq!(rules(before.iter().chain(after.changed_since(&before))), rules(after.iter()));
    }
}

#[test]
fn one_user_among_thousands_is_sent_and_read_alone() {
    let user = |number: u32, rule: &str| User {
        name: number.to_string().into(),
        rules: vec![rule.into()],
    };
    let users = Some(Users::new(1, (0..2000).map(|number| user(number, "on"))));
    let before = Topology { users, ..Topology::default() };
    for number in [0, 1000, 1999, 2000] {
        let mut after = before.clone();
        after.apply(&ChangeKind::SetUsers(Users::new(1, [user(number, "off")])).into(), 0).unwrap();
        assert!(before.difference(&after).encoded_len() < 64);
        let changed = after.users.as_ref().unwrap().changed_since(before.users.as_ref().unwrap());
        assert!(changed.eq([&user(number, "off")]));
    }
}

#[test]
fn users_are_encoded_as_the_schema_says() {
    let users = Users::new(3, [User { name: b"a".into(), rules: vec![b"on".into()] }]);
    assert_eq!(users.encode_to_vec(), b"\x08\x03\x12\x07\x0a\x01a\x12\x02on");
}
