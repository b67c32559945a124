use std::collections::HashSet;

use slotwise_wire::slot::Slot;

use super::load::Load;
use crate::support::{Client, Cluster, wait_until};

/// Opens a migration of `b`'s slot from the first shard to the second, and moves `keys`.
fn begin_moving(cluster: &Cluster, keys: &str) {
    let (mut source, mut target) = (cluster.primary(1), cluster.primary(2));
    let (from, to) = (source.text("CLUSTER MYID"), target.text("CLUSTER MYID"));
    assert_eq!(target.text(&format!("CLUSTER SETSLOT 3300 IMPORTING {from}")), "OK");
    assert_eq!(source.text(&format!("CLUSTER SETSLOT 3300 MIGRATING {to}")), "OK");
    move_keys(cluster, keys);
}

fn move_keys(cluster: &Cluster, keys: &str) {
    let command = format!("MIGRATE 127.0.0.1 {} '' 0 60000 KEYS {keys}", cluster.ports.first + 1);
    assert_eq!(cluster.primary(1).text(&command), "OK");
}

fn fill(client: &mut Client, keys: &[String]) {
    assert_eq!(client.text(&format!("MSET {} 1", keys.join(" 1 "))), "OK");
}

#[test]
fn a_reshard_in_either_mode_is_invisible() {
    let cluster = Cluster::up("--shards 2");
    let load = Load::start(cluster.router_port(), 8);
    for (id, mode) in (0..6).zip(["atomic", "keys"].into_iter().cycle()) {
        let slot = Slot::of(format!("{id}:0").as_bytes()).number();
        let (home, away) = if slot < 8192 { (1, 2) } else { (2, 1) };
        for shard in [away, home] {
            cluster.reshard(&slot.to_string(), shard, mode);
            load.await_progress();
        }
    }
    assert_eq!(load.finish(), 0);
    assert!(cluster.plain().figure("router_requests_resent") > 0);
}

#[test]
fn a_command_that_has_to_wait_is_not_overtaken_on_its_keys() {
    let cluster = Cluster::up("--shards 2 --replicas 0");
    let (mut client, mut other) = (cluster.plain(), cluster.plain());
    client.expect(&[("MSET {b}1 x {b}2 x", "OK")]);
    // The router lets a client's pipeline grow as it sees how small the replies are.
    (0..50).for_each(|_| drop(client.text("GET a")));
    begin_moving(&cluster, "{b}2");
    other.expect(&[
        ("MULTI", "OK"),
        ("APPEND {b}2 y", "QUEUED"),
        ("EXEC", "2"),
        ("SET {b}new 1", "OK"),
    ]);

    let resent = other.figure("router_requests_resent");
    client.send_together(&[
        "MSET {b}1 first {b}2 first",
        "APPEND {b}1 +",
        "APPEND {b}2 +",
        "SET a 1",
    ]);
    wait_until("several attempts", || other.figure("router_requests_resent") > resent + 5);
    assert!(client.is_silent());
    other.expect(&[("GET {b}1", "x"), ("GET {b}2", "xy")]);
    move_keys(&cluster, "{b}1");
    let replies = [(); 4].map(|()| client.read_text());
    assert_eq!(replies, ["OK", "6", "6", "OK"]);
    assert_eq!(client.text("MGET {b}1 {b}2"), "first+ first+");
}

#[test]
fn a_watch_outlasts_neither_a_move_nor_a_change_of_protocol() {
    let cluster = Cluster::up("--shards 2 --replicas 0");
    let mut client = cluster.plain_in(0);
    client.expect(&[("SET b 1", "OK"), ("WATCH b", "OK")]);
    cluster.reshard("3300", 2, "atomic");
    client.expect(&[("GET b", "1")]);
    assert_eq!(client.transact(&["INCR b"]), "nil");
    client.expect(&[("WATCH b", "OK"), ("HELLO 3", "server*")]);
    assert_eq!(client.transact(&["INCR b"]), "nil");
    client.expect(&[("WATCH b", "OK")]);
    assert_eq!(client.transact(&["INCR b"]), "2");
}

#[test]
fn an_ask_that_names_a_host_is_followed() {
    let by_name =
        "--cluster-announce-hostname db.invalid --cluster-preferred-endpoint-type hostname";
    let cluster = Cluster::up(&format!("--shards 2 --replicas 0 -- {by_name}"));
    cluster.plain().expect(&[("SET b moved", "OK")]);
    begin_moving(&cluster, "b");
    cluster.primary(1).expect(&[("GET b", "ASK 3300 db.invalid:*")]);
    cluster.plain().expect(&[("GET b", "moved")]);
}

#[test]
fn a_scan_returns_every_key_whatever_moves_under_it() {
    let cluster = Cluster::up("--shards 2");
    let mut client = cluster.plain();
    let crowd: Vec<_> = (0..600).map(|number| format!("{{b}}{number}")).collect();
    let spread: Vec<_> = (0..2000).map(|number| format!("key:{number}")).collect();
    fill(&mut client, &[&crowd[..], &spread].concat());

    let (mut cursor, mut seen) = ("0".to_string(), HashSet::new());
    // Scans on until `count` more keys of the crowded slot have come, or to the end.
    let mut advance = |count: usize| {
        let mut found = 0;
        while found < count {
            let (next, keys) = client.scan(&cursor, "COUNT 20");
            found += keys.iter().filter(|key| key.starts_with("{b}")).count();
            seen.extend(keys);
            cursor = next;
            if cursor == "0" {
                return assert_eq!(count, usize::MAX, "the scan ended early");
            }
        }
    };
    advance(100);
    cluster.reshard("3000-3400", 2, "atomic");
    advance(100);
    cluster.operate("failover --shard 2");
    advance(100);
    cluster.reshard("3290-3310", 1, "keys");
    cluster.operate(&format!("failover --to 127.0.0.1:{}", cluster.ports.first + 1));
    advance(100);
    begin_moving(&cluster, &crowd[..300].join(" "));
    cluster.reshard("12000-13000", 1, "atomic");
    advance(usize::MAX);
    let missing: Vec<_> = crowd.iter().chain(&spread).filter(|key| !seen.contains(*key)).collect();
    assert_eq!((missing, seen.len()), (Vec::new(), 2600));
}
