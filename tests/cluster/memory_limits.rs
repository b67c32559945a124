//! `maxmemory` where it meets the cluster's own traffic: relayed messages and moves.

use super::counting::{assert_filled, fill};
use crate::support::{Client, Cluster, tag_of, wait_until};

const MODES: [&str; 2] = ["atomic", "keys"];
const POLICIES: [&str; 2] = ["allkeys-lru", "noeviction"];

fn size(node: &mut Client) -> usize {
    node.text("DBSIZE").parse().unwrap()
}

#[test]
fn large_messages_from_another_node_evict_nothing() {
    let cluster = Cluster::up("--shards 2 -- --maxmemory 1gb --maxmemory-policy allkeys-lru");
    fill(&cluster, 1000);
    let (mut publisher, mut other) = (cluster.primary(1), cluster.primary(2));
    let mut subscriber = cluster.primary(2);
    subscriber.expect(&[("SUBSCRIBE news", "subscribe news 1")]);
    let publish = format!("PUBLISH news {}", "m".repeat(6 << 20));
    for _ in 0..3 {
        publisher.text(&publish);
        assert!(subscriber.read_text().len() > 6 << 20);
        other.expect(&[("SET a 1", "OK"), ("WAIT 1 0", "1")]);
    }
    assert_eq!(other.info("evicted_keys"), "0");
    assert_filled(&cluster, 1000, 1);
    assert_eq!(size(&mut Client::connect(cluster.shard(2).replicas[0])), size(&mut other));
}

const WORDY_KEYS: usize = 1000;

/// Like counters, these keys take more bytes on the way than in the target's memory, since several
/// commands repeat each name. So a thousand of them do what takes a million counters.
fn add_wordy_keys(node: &mut Client) {
    let script = format!(
        "for n = 1, {WORDY_KEYS} do local key = '{{b}}' .. n .. string.rep('k', 8000) \
         redis.call('HSET', key, 'count', n) redis.call('EXPIRE', key, 1000) \
         redis.call('HEXPIRE', key, 1000, 'FIELDS', 1, 'count') end"
    );
    node.expect(&[(&format!("EVAL \"{script}\" 1 b"), "nil")]);
}

#[test]
fn a_move_far_below_the_limit_evicts_nothing() {
    for mode in MODES {
        let limit = "--maxmemory 1gb --maxmemory-policy allkeys-lru";
        let cluster = Cluster::up(&format!("--shards 2 --replicas 0 -- {limit}"));
        cluster.primary(2).expect(&[("CONFIG SET save ''", "OK")]);
        fill(&cluster, 200);
        add_wordy_keys(&mut cluster.primary(1));
        cluster.operate(&cluster.reshard_command("3300", 2, &format!("--mode {mode}")));
        assert_eq!(cluster.primary(2).info("evicted_keys"), "0", "{mode}");
        assert_filled(&cluster, 200, WORDY_KEYS);
    }
}

#[test]
fn a_new_node_far_below_its_limit_takes_its_share() {
    let cluster = Cluster::up("--shards 1 --replicas 0");
    // The new node stores this list in far fewer bytes than it receives.
    let script = "for n = 1, 4000 do redis.call('RPUSH', 'a', string.rep('x', 4000)) end";
    cluster.primary(1).expect(&[(&format!("EVAL \"{script}\" 1 a"), "nil")]);
    let node = cluster.spare_node("--maxmemory 1gb --list-compress-depth 1");
    cluster.operate(&format!("add-node {}", node.address()));
    node.client().expect(&[("LLEN a", "4000")]);
}

/// Starts a slow move of slots 3200 to 3300, and then leaves the target 4 MB of room, so that it is
/// the nodes that have to notice. Slot 3300 holds what `setup` makes.
fn assert_move_stops_in_time(mode: &str, policy: &str, setup: &str) {
    let cluster = Cluster::up("--shards 2 --replicas 0 -- --enable-debug-command yes");
    let (mut source, mut target) = (cluster.primary(1), cluster.primary(2));
    source.expect(&[(&format!("DEBUG POPULATE 200 {{{}}} 1000", tag_of(3200)), "OK")]);
    source.text(setup);
    target.expect(&[("DEBUG POPULATE 1000 {a} 1000", "OK")]);
    let (count, keys) = ("CLUSTER COUNTKEYSINSLOT 3300", size(&mut source) + 1000);
    let in_slot = source.text(count);
    let order = |rate| cluster.reshard_command("3200-3300", 2, &format!("--mode {mode} {rate}"));
    cluster.operate(&order("--rate 1kb --no-wait"));
    target.leave_room(4 << 20, policy);

    let reason = cluster.failure_of(&order("--rate 1gb"));
    assert!(reason.contains("do not fit"), "{mode}, {policy}: {reason}");
    source.expect(&[(count, &in_slot), ("EXISTS {b}absent", "0")]);
    assert_eq!(size(&mut source) + size(&mut target), keys, "{mode}, {policy}");
    wait_until("the copies to go", || target.text("CLUSTER INFO").contains("hidden_keys:0"));
    wait_until("the target to take writes", || target.text("SET a 1") == "OK");
    assert_eq!(target.info("evicted_keys"), "0", "{mode}, {policy}");
}

#[test]
fn a_move_stops_before_it_takes_the_target_past_its_limit() {
    for (mode, policy) in MODES.into_iter().flat_map(|mode| POLICIES.map(|it| (mode, it))) {
        assert_move_stops_in_time(mode, policy, "DEBUG POPULATE 3000 {b} 4000");
    }
}

#[test]
fn one_value_that_is_larger_than_the_targets_room_does_not_move() {
    for mode in MODES {
        assert_move_stops_in_time(mode, "allkeys-lru", "SETRANGE b 20000000 x");
    }
}

#[test]
fn a_command_whose_keys_would_not_fit_moves_nothing_unless_it_may_evict() {
    let cluster = Cluster::up("--shards 2 --replicas 0 -- --enable-debug-command yes");
    let (mut source, mut target) = (cluster.primary(1), cluster.primary(2));
    for slot in [1000, 3300, 6000, 8000] {
        source.expect(&[(&format!("DEBUG POPULATE 800 {{{}}} 4000", tag_of(slot)), "OK")]);
    }
    target.expect(&[("CONFIG SET save ''", "OK"), ("DEBUG POPULATE 5000 {a} 4000", "OK")]);
    target.leave_room(2 << 20, "allkeys-lru");
    let remove = "remove-node --shard 1";
    let reshard = |mode| cluster.reshard_command("0-8191", 2, &format!("--mode {mode}"));
    for command in [remove.into(), reshard("atomic"), reshard("keys")] {
        let reason = cluster.failure_of(&command);
        assert!(reason.contains("shard 2") && reason.contains("--allow-eviction"), "{reason}");
    }
    assert!(!cluster.events().contains("resharding"));
    assert_eq!([size(&mut source), size(&mut target)], [3200, 5000]);

    target.expect(&[("CONFIG SET maxmemory-policy noeviction", "OK")]);
    assert!(cluster.failure_of(&format!("{remove} --allow-eviction")).contains("noeviction"));
    target.expect(&[("CONFIG SET maxmemory-policy allkeys-lru", "OK")]);
    cluster.operate(&format!(
        "{} --allow-eviction",
        cluster.reshard_command("3300", 2, "--mode keys")
    ));
    cluster.operate(&format!("{remove} --allow-eviction"));
    assert!(target.figure("evicted_keys") > 0);
    assert_eq!(cluster.slots_of(1), serde_json::json!([[0, 16383]]));
}

#[test]
fn a_new_shard_that_is_too_small_gets_its_share_only_if_it_may_evict() {
    let cluster = Cluster::up("--shards 1 --replicas 0 -- --enable-debug-command yes");
    let mut source = cluster.primary(1);
    // Each slot takes 12 MB. A move also needs up to 4 MB for its batches, as timing has it.
    for slot in [12000, 15000] {
        source.expect(&[(&format!("DEBUG POPULATE 1500 {{{}}} 8000", tag_of(slot)), "OK")]);
    }
    let node = cluster.spare_node("");
    node.client().leave_room(19 << 20, "allkeys-lru");
    let add = format!("add-node {}", node.address());
    assert!(cluster.failure_of(&add).contains("--allow-eviction"));
    assert_eq!(size(&mut source), 3000);

    cluster.operate(&cluster.reshard_command("15000", 2, ""));
    assert!(cluster.failure_of("rebalance").contains("--allow-eviction"));
    cluster.operate(&format!("{add} --allow-eviction"));
    assert_eq!(size(&mut source), 0);
    assert!(node.client().figure("evicted_keys") > 0);
}
