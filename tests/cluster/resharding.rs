use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use nix::sys::signal::Signal::{SIGCONT, SIGKILL, SIGSTOP};
use redis::Commands;
use slotwise_wire::slot::Slot;

use super::pair::Pair;
use crate::support::{Cluster, wait_until};

#[test]
fn a_moving_slot_answers_ask_and_tryagain_and_then_moved() {
    let cluster = Cluster::up("--shards 2");
    let mut pair = Pair::of(&cluster);
    let (mut waiter, mut subscriber) = (cluster.primary(1), cluster.primary(1));
    waiter.send("BLPOP {b}queue 0");
    subscriber.text("SSUBSCRIBE b");
    pair.source.text("MSET {b}1 one {b}2 two");
    pair.source.text("EXPIRE {b}1 1000");
    wait_until("the client to block", || pair.source.info("blocked_clients") == "1");
    pair.open(3300);
    assert!(pair.source.text("CLUSTER NODES").contains("[3300->-"));
    assert!(pair.target.text("CLUSTER NODES").contains("[3300-<-"));
    assert_eq!(pair.migrate("{b}1"), "OK");
    assert_eq!(pair.migrate("{b}1"), "NOKEY");

    assert_eq!(pair.source.text("GET {b}2"), "two");
    assert_eq!(pair.source.text("GET {b}1"), pair.redirection("ASK", 1));
    assert!(pair.source.text("MGET {b}1 {b}2").starts_with("TRYAGAIN"));
    assert_eq!(pair.target.text("GET {b}1"), pair.redirection("MOVED", 0));
    pair.target.text("ASKING");
    assert_eq!(pair.target.text("GET {b}1"), "one");
    assert_eq!(pair.target.text("GET {b}1"), pair.redirection("MOVED", 0), "ASKING counts once");
    pair.target.text("ASKING");
    assert!(pair.target.text("MGET {b}1 {b}2").starts_with("TRYAGAIN"));

    let early = format!("CLUSTER SETSLOT 3300 NODE {}", pair.target.text("CLUSTER MYID"));
    assert!(pair.target.text(&early).contains("still hold"));
    pair.finish(3300);
    assert_eq!(pair.source.text("GET {b}2"), pair.redirection("MOVED", 1));
    assert_eq!(pair.target.text("MGET {b}1 {b}2"), "one two");
    assert!((900..=1000).contains(&pair.target.text("TTL {b}1").parse::<u32>().unwrap()));
    assert_eq!(waiter.read_text(), pair.redirection("MOVED", 1));
    assert_eq!(waiter.text("PING"), "PONG");
    assert_eq!(subscriber.read_text(), "sunsubscribe b 0");
}

#[test]
fn calling_off_a_migration_brings_back_the_keys_that_have_moved() {
    let cluster = Cluster::up("--shards 2 --replicas 0");
    let mut pair = Pair::of(&cluster);
    pair.source.text("MSET {b}1 one {b}2 two");
    pair.open(3300);
    assert_eq!(pair.migrate("{b}1"), "OK");
    pair.source.expect(&[("CLUSTER SETSLOT 3300 STABLE", "OK"), ("MGET {b}1 {b}2", "one two")]);
}

#[test]
fn a_migration_that_has_moved_nothing_can_be_called_off() {
    let cluster = Cluster::up("--shards 2 --replicas 0");
    let mut pair = Pair::of(&cluster);
    pair.open(3300);
    assert_eq!(pair.source.text("SET b 1"), pair.redirection("ASK", 1));
    assert_eq!(pair.target.text("CLUSTER SETSLOT 3300 STABLE"), "OK");
    assert_eq!(pair.source.text("SET b 1"), "OK");
    // Also at once, when the target may not have heard yet that the source has opened it.
    for slot in 0..100 {
        pair.open(slot);
        assert_eq!(pair.target.text(&format!("CLUSTER SETSLOT {slot} STABLE")), "OK");
        assert!(!pair.source.text("CLUSTER NODES").contains('['), "slot {slot}");
    }
    assert!(!pair.target.text("CLUSTER NODES").contains('['));
}

#[test]
fn slots_move_under_load_with_no_error_and_no_write_lost_or_doubled() {
    const SLOTS: u16 = 40;
    let cluster = Cluster::up("--shards 2");
    let keys = (0..100_000).map(|number| format!("key:{number}"));
    let keys: Vec<_> = keys.filter(|key| Slot::of(key.as_bytes()).number() < SLOTS).collect();
    let (mut pair, mut client, done) =
        (Pair::of(&cluster), cluster.client(), AtomicBool::new(false));
    let mut count_round = |round: u64| {
        keys.iter()
            .for_each(|key| assert_eq!(client.incr::<_, _, u64>(key, 1).unwrap(), round, "{key}"));
    };
    count_round(1);
    let rounds = std::thread::scope(|scope| {
        let mover = scope.spawn(|| {
            for slot in 0..SLOTS {
                pair.open(slot);
                pair.finish(slot);
            }
            done.store(true, SeqCst);
        });
        (2..).take_while(|_| !mover.is_finished()).map(&mut count_round).count() as u64
    });
    assert!(done.load(SeqCst));
    count_round(rounds + 2);
    assert_eq!(pair.source.text("DBSIZE"), "0");
    assert_eq!(pair.target.text("DBSIZE"), keys.len().to_string());
}

#[test]
fn an_open_migration_survives_a_failover_on_both_sides() {
    let cluster = Cluster::up("--shards 2");
    let mut pair = Pair::of(&cluster);
    pair.source.text("MSET {b}1 one {b}2 two {b}3 three");
    pair.open(3300);
    assert_eq!(pair.migrate("{b}1"), "OK");
    // What a transfer that was cut short leaves behind: a copy on the target as well.
    pair.target.text("ASKING");
    pair.target.text("SET {b}2 two");
    pair.target.text("WAIT 1 0");
    pair.ports.iter().for_each(|&port| cluster.signal_node(port, SIGKILL));
    cluster.settle();

    let mut client = cluster.client();
    assert_eq!(client.get::<_, String>("{b}1").unwrap(), "one");
    assert_eq!(client.del::<_, u32>("{b}2").unwrap(), 1);
    assert!(!client.exists::<_, bool>("{b}2").unwrap(), "the copy must not come back");
    let mut pair = Pair::of(&cluster);
    pair.finish(3300);
    assert_eq!(pair.target.text("MGET {b}1 {b}2 {b}3"), "one nil three");
}

#[test]
fn a_key_whose_transfer_timed_out_is_held_until_it_has_arrived() {
    let cluster = Cluster::up("--shards 2 --replicas 0");
    let mut pair = Pair::of(&cluster);
    pair.source.text("SET b 1");
    pair.open(3300);
    cluster.signal_node(pair.ports[1], SIGSTOP);
    let migrate = format!("MIGRATE 127.0.0.1 {} b 0 50", pair.ports[1]);
    assert!(pair.source.text(&migrate).starts_with("IOERR"));
    pair.source.send("INCR b");
    cluster.signal_node(pair.ports[1], SIGCONT);
    assert_eq!(pair.source.read_text(), pair.redirection("ASK", 1));
    assert_eq!(cluster.client().incr::<_, _, u32>("b", 1).unwrap(), 2);
}

#[test]
fn loaded_scripts_and_functions_follow_a_slot_and_survive_a_failover() {
    let cluster = Cluster::up("--shards 2");
    let mut pair = Pair::of(&cluster);
    let sha = pair.source.text("SCRIPT LOAD \"return 7\"");
    let library =
        r##""#!lua name=lib\nredis.register_function('eight', function() return 8 end)""##;
    assert_eq!(pair.source.text(&format!("FUNCTION LOAD {library}")), "lib");
    pair.open(3300);
    pair.finish(3300);
    cluster.operate("failover --shard 2");
    assert_eq!(cluster.primary(2).text(&format!("EVALSHA {sha} 1 b")), "7");
    assert_eq!(cluster.primary(2).text("FCALL eight 1 b"), "8");
}
