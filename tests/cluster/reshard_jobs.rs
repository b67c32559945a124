use std::process::Stdio;

use nix::sys::signal::Signal::{SIGCONT, SIGKILL, SIGSTOP};
use serde_json::json;

use super::counting::{Counting, assert_filled, fill};
use crate::support::{Client, Cluster, slotwise, wait_for, wait_until};

const KEYS: usize = 3000;
const MODES: [&str; 2] = ["atomic", "keys"];

fn await_copying(cluster: &Cluster) {
    wait_until("some keys to be copied", || {
        cluster.operate("status")["reshards"][0]["keys"].as_u64() > Some(0)
    });
}

#[test]
fn slots_go_and_come_back_under_load_with_no_error_and_no_write_lost_or_doubled() {
    let cluster = Cluster::up("--shards 2");
    fill(&cluster, KEYS);
    let counting = Counting::start(&cluster);
    for mode in MODES.map(|mode| format!("--mode {mode}")) {
        assert_eq!(cluster.operate(&cluster.reshard_command("7000-9000", 2, &mode))["slots"], 1192);
        assert_eq!(cluster.slots_of(1), json!([[0, 6999]]));
        assert_eq!(cluster.operate(&cluster.reshard_command("7000-9000", 2, &mode))["slots"], 0);
        cluster.operate(&cluster.reshard_command("7000-8191", 1, &mode));
    }
    assert_filled(&cluster, KEYS, counting.finish());
}

#[test]
fn large_values_and_scripts_arrive_whole_on_the_targets_replica() {
    let cluster = Cluster::up("--shards 2");
    let mut source = cluster.primary(1);
    let build = "for n = 1, 3000 do redis.call('HSET', '{b}h', n, n) redis.call('SADD', '{b}s', 'm' .. n) \
        redis.call('ZADD', '{b}z', n / 7, n) redis.call('RPUSH', '{b}l', string.rep(n, 9)) \
        redis.call('XADD', '{b}x', n, 'f', n) redis.call('APPEND', '{b}t', string.rep(n, 20)) end";
    let sha = source.text(&format!("SCRIPT LOAD \"{build}\""));
    source.text(&format!("EVALSHA {sha} 1 b"));
    source.expect(&[("EXPIRE {b}z 1000", "1"), ("HEXPIRE {b}h 1000 FIELDS 1 7", "1")]);
    let reads = [
        "HLEN {b}h",
        "HPEXPIRETIME {b}h FIELDS 2 7 8",
        "SORT {b}s ALPHA",
        "ZRANGE {b}z 0 -1 WITHSCORES",
        "PEXPIRETIME {b}z",
        "LRANGE {b}l 0 -1",
        "XRANGE {b}x - +",
        "GET {b}t",
        &format!("SCRIPT EXISTS {sha}"),
    ];
    let expected = reads.map(|read| source.text(read));
    for (mode, shard) in MODES.into_iter().zip([2, 1]) {
        cluster.operate(&cluster.reshard_command("3300", shard, &format!("--mode {mode}")));
        cluster.operate(&format!("failover --shard {shard}"));
        let mut heir = cluster.primary(shard);
        assert!(reads.map(|read| heir.text(read)) == expected, "{mode}");
    }
}

#[test]
fn arriving_keys_stay_hidden_and_go_when_the_move_is_cancelled() {
    let cluster = Cluster::up("--shards 2");
    fill(&cluster, KEYS);
    let mut target = cluster.primary(2);
    let before = [target.text("DBSIZE"), target.text("KEYS *")];
    cluster.operate(&cluster.reshard_command("0-8191", 2, "--rate 10kb --no-wait"));
    wait_until("keys to arrive", || target.text("CLUSTER INFO").contains("hidden_keys:1"));
    assert_eq!([target.text("DBSIZE"), target.text("KEYS *")], before);
    assert!(target.text("GET b").starts_with("MOVED"));
    assert!(
        cluster.failure_of(&cluster.reshard_command("5", 2, "--mode keys")).contains("reshard 1")
    );

    assert_eq!(cluster.operate("reshard --cancel")["cancelled"], json!([1]));
    let mut replica = Client::connect(cluster.shard(2).replicas[0]);
    for node in [&mut target, &mut replica] {
        wait_until("the copies to go", || node.text("CLUSTER INFO").contains("hidden_keys:0"));
    }
    assert_eq!(cluster.slots_of(1), json!([[0, 8191]]));
    assert_filled(&cluster, KEYS, 0);
}

#[test]
fn a_cancelled_move_by_keys_leaves_no_slot_open() {
    let cluster = Cluster::up("--shards 2 --replicas 0");
    fill(&cluster, KEYS);
    cluster.operate(&cluster.reshard_command("0-8191", 2, "--mode keys --rate 1kb --no-wait"));
    await_copying(&cluster);
    assert!(cluster.primary(1).text("CLUSTER NODES").contains("->-"));
    cluster.operate("reshard --cancel");
    assert!(!cluster.primary(1).text("CLUSTER NODES").contains("->-"));
    assert_eq!(cluster.slots_of(1)[0][1], 8191);
    assert_filled(&cluster, KEYS, 0);
}

#[test]
fn a_move_outlives_its_command_which_can_be_repeated_with_another_rate() {
    let cluster = Cluster::up("--shards 2 --replicas 0");
    fill(&cluster, KEYS);
    let command = cluster.reshard_command("0-4000", 2, "--rate");
    let entry = format!("--cluster=127.0.0.1:{}", cluster.ports.first);
    let mut slow = slotwise();
    let mut slow =
        slow.args(command.split(' ')).args(["1kb", &entry]).stderr(Stdio::null()).spawn().unwrap();
    await_copying(&cluster);
    slow.kill().unwrap();
    slow.wait().unwrap();
    assert_eq!(cluster.operate(&format!("{command} 1gb"))["reshards"], json!([1]));
    assert_eq!(cluster.slots_of(2)[0], json!([0, 4000]));
    assert_filled(&cluster, KEYS, 0);
}

#[test]
fn a_big_key_travels_in_small_commands_while_its_node_serves() {
    const FIELDS: usize = 30_000;
    let cluster = Cluster::up("--shards 2");
    let build = format!("for n = 1, {FIELDS} do redis.call('HSET', 'b', n, n) end");
    cluster.primary(1).text(&format!("EVAL \"{build}\" 1 b"));
    for (mode, (source, target)) in MODES.into_iter().zip([(1, 2), (2, 1)]) {
        let mut replica = Client::connect(cluster.shard(target).replicas[0]);
        replica.text("CONFIG RESETSTAT");
        let counting = Counting::start(&cluster);
        cluster.operate(&cluster.reshard_command("3300", target, &format!("--mode {mode}")));
        counting.finish();
        assert_eq!(cluster.primary(target).text("HLEN b"), FIELDS.to_string());
        let pieces = replica.info("cmdstat_hset");
        let pieces: usize = pieces["calls=".len()..].split(',').next().unwrap().parse().unwrap();
        assert!(pieces > FIELDS / 500, "{mode}: {pieces} pieces");
        for shard in [source, target] {
            let forget = "for _, key in ipairs(redis.call('KEYS', 'counter:*')) do redis.call('DEL', key) end";
            assert_eq!(cluster.primary(shard).text(&format!("EVAL \"{forget}\" 0")), "nil");
        }
    }
    assert!(!cluster.events().contains("failing-over"));
}

#[test]
fn the_source_holds_the_slots_until_it_learns_the_outcome() {
    let cluster = Cluster::up("--shards 2 --replicas 0");
    let (mut source, target) = (cluster.primary(1), cluster.shard(2).primary);
    source.text("SET b 1");
    cluster.signal_node(target, SIGSTOP);
    let order = format!("reshard --slots 3300 --to 127.0.0.1:{target} --no-wait");
    cluster.operate(&order);
    wait_until("the source to know", || source.text("CLUSTER INFO").contains("reshards:1"));
    cluster.signal_coordinators(SIGSTOP);
    cluster.signal_node(target, SIGCONT);
    wait_until("the hold", || source.text("CLUSTER INFO").contains("held_slots:1"));
    let mut waiter = Client::connect(cluster.ports.first);
    waiter.send("INCR b");
    source.expect(&[("SET c 1", "OK")]);
    assert!(waiter.is_silent());

    cluster.signal_coordinators(SIGCONT);
    assert_eq!(waiter.read_text(), format!("MOVED 3300 127.0.0.1:{target}"));
    assert_eq!(cluster.primary(2).text("GET b"), "1");
}

#[test]
fn a_target_without_room_ends_the_move_and_nothing_is_lost() {
    let cluster = Cluster::up("--shards 2 --replicas 0");
    fill(&cluster, KEYS);
    cluster.primary(2).text("CONFIG SET maxmemory 1");
    assert!(cluster.failure_of(&cluster.reshard_command("0-999", 2, "")).contains("OOM"));
    assert_eq!(cluster.slots_of(1), json!([[0, 8191]]));
    assert_filled(&cluster, KEYS, 0);
}

#[test]
fn a_target_that_keeps_files_has_the_keys_in_them_before_it_owns_them() {
    let files = ["", "--appendonly yes"];
    for (mode, options) in MODES.into_iter().flat_map(|mode| files.map(|it| (mode, it))) {
        let cluster = Cluster::up(&format!(
            "--shards 2 --replicas 0 -- --enable-debug-command yes {options}"
        ));
        cluster.primary(1).expect(&[("DEBUG POPULATE 500 {b}", "OK"), ("SAVE", "OK")]);
        cluster.primary(2).expect(&[("SAVE", "OK")]);
        cluster.operate(&cluster.reshard_command("3300", 2, &format!("--mode {mode}")));
        let target = cluster.shard(2).primary;
        cluster.signal_node(target, SIGKILL);
        cluster.settle();
        let count = wait_for("the target", || {
            Some(Client::connect(target).text("DBSIZE")).filter(|it| !it.starts_with("LOADING"))
        });
        assert_eq!(count, "500", "{mode} {options}");
    }
}
