//! Lasting settings: `slotwise config`, and `CONFIG SET` through a router.

use std::fs;

use nix::sys::signal::Signal::{SIGINT, SIGKILL};
use serde_json::json;

use crate::support::{Client, Cluster, Node, wait_until};

#[track_caller]
fn await_value(port: u16, name: &str, value: &str) {
    let (mut client, expected) = (Client::connect(port), format!("{name} {value}"));
    wait_until(&expected, || client.text(&format!("CONFIG GET {name}")) == expected);
}

fn differences(cluster: &Cluster) -> String {
    let report = cluster.attempt("doctor --json").stdout;
    let report: serde_json::Value = serde_json::from_slice(&report).unwrap();
    let findings = report["findings"].as_array().unwrap().iter();
    findings.filter(|it| it["code"] == "options-differ").map(ToString::to_string).collect()
}

#[test]
fn a_setting_reaches_every_node_lasts_and_can_be_taken_back() {
    let mut cluster = Cluster::up("--shards 1 -- --maxmemory 300mb");
    let set = "config set MaxMemory 1gb slowlog-log-slower-than -1 lua-time-limit 7 \
        failure-timeout 4s durability replicated fast-failover no";
    let expected = json!({"maxmemory": "1073741824", "slowlog-log-slower-than": "-1",
        "busy-reply-threshold": "7", "failure-timeout": "4s", "durability": "replicated",
        "fast-failover": "no"});
    assert_eq!(cluster.operate(set), expected);
    assert!(cluster.stop(SIGINT));
    cluster.resume();
    assert_eq!(cluster.operate("config get"), expected);
    assert_eq!(cluster.operate("config get max*"), json!({"maxmemory": "1073741824"}));
    assert_eq!(cluster.operate("status")["failure_timeout_ms"], 4000);

    let late = cluster.spare_node("--maxmemory 200mb");
    cluster.operate(&format!("add-node {} --as-replica", late.address()));
    let first = cluster.ports.first;
    for port in [first, first + 1, late.port] {
        await_value(port, "maxmemory", "1073741824");
    }
    await_value(first, "cluster-node-timeout", "4000");
    let warnings = |line| String::from_utf8(cluster.attempt(line).stderr).unwrap();
    assert!(warnings("config set maxmemory 100").contains("of 100 bytes"));
    assert!(warnings("config unset maxmemory durability").contains("may then lose writes"));
    assert_eq!(cluster.operate("config get")["durability"], "async");
    await_value(first, "maxmemory", &(300 << 20).to_string());
    await_value(late.port, "maxmemory", &(200 << 20).to_string());
}

#[test]
fn a_setting_that_cannot_hold_is_refused_with_the_reason_and_changes_nothing() {
    let cluster = Cluster::up("--shards 1 --replicas 0");
    let before = cluster.operate("config get");
    let long = format!("latency-tracking-info-percentiles {}", "50\t".repeat(4000));
    for (words, reason) in [
        ("maxmemory plenty", "memory value"),
        ("maxmemroy 1", "no such option"),
        ("port 1", "from node to node"),
        ("dir /", "from node to node"),
        ("requirepass x", "credential"),
        ("databases 2", "only as it starts"),
        ("hz 20", "no effect"),
        ("failure-timeout 1ms", "between 50 ms"),
        ("durability replicated", "has no replica"),
        ("timeout 6", "twice"),
        ("maxmemory", "a value after each name"),
        (&long, "8 KB"),
    ] {
        let said = cluster.failure_of(&format!("config set timeout 5 {words}"));
        assert!(said.contains(reason), "{words}: {said}");
    }
    assert_eq!(cluster.operate("config get"), before);
}

#[test]
fn config_set_lasts_through_a_router_and_stays_local_on_a_node() {
    let cluster = Cluster::up("--shards 2 --replicas 0");
    let (mut router, mut node) = (Client::connect(cluster.router_port()), cluster.primary(2));
    router.expect(&[
        ("CONFIG SET maxmemory 1gb hz 20 failure-timeout 3s masterauth x", "OK"),
        ("CONFIG SET client-output-buffer-limit 'pubsub 1mb 0 0'", "OK"),
        ("CONFIG SET client-output-buffer-limit 'normal 2mb 0 0'", "OK"),
        ("CONFIG SET timeout 9 maxmemory plenty", "ERR CONFIG SET failed*"),
        ("CONFIG SET port 1", "ERR CONFIG SET failed*"),
        ("CONFIG GET failure-timeout", "failure-timeout 3s"),
        ("ACL SETUSER guest on nopass +@all -config", "OK"),
        ("AUTH guest x", "OK"),
        ("CONFIG SET timeout 9", "NOPERM*"),
    ]);
    let expected = json!({"maxmemory": "1073741824",
        "client-output-buffer-limit": "normal 2mb 0 0 pubsub 1mb 0 0"});
    assert_eq!(cluster.operate("config get m* t* c*"), expected);
    node.expect(&[("CONFIG GET masterauth", "masterauth x")]);
    assert_eq!(differences(&cluster), "");

    node.expect(&[("CONFIG SET maxmemory 2gb maxmemory-samples 9", "OK")]);
    await_value(cluster.shard(1).primary, "maxmemory", "1073741824");
    let found = differences(&cluster);
    assert!(found.contains("2147483648") && found.contains("maxmemory-samples"), "{found}");
    cluster.operate("config set maxmemory 1gb maxmemory-samples 9");
    await_value(cluster.shard(2).primary, "maxmemory", "1073741824");
    assert_eq!(differences(&cluster), "");
}

#[test]
fn a_restart_loads_the_append_only_file_that_a_setting_asked_for() {
    let cluster = Cluster::up("--shards 1 --replicas 0");
    let options = format!("--cluster-enabled yes --coordinators {}", cluster.coordinators());
    let mut node = Node::prepare(&options);
    fs::write(node.path("redis.conf"), "maxmemory 100mb\n").unwrap();
    node.file = Some("redis.conf");
    node.resume();
    cluster.operate(&format!("add-node {} --no-rebalance", node.address()));
    cluster.operate(&format!("reshard --slots 15495 --to {}", node.address()));
    cluster.operate("config set appendonly yes maxmemory 1gb");
    node.await_info("aof_enabled", "1");
    node.client().expect(&[
        ("SET a kept", "OK"),
        ("WAITAOF 1 0 0", "1 0"),
        ("CONFIG REWRITE", "OK"),
    ]);
    let file = fs::read_to_string(node.path("redis.conf")).unwrap();
    assert!(file.contains("maxmemory 104857600") && !file.contains("appendonly"), "{file}");
    node.stop(SIGKILL);
    node.resume();
    wait_until("the key", || node.client().text("GET a") == "kept");
}

#[test]
fn without_coordinators_a_router_says_where_to_send_config_set() {
    let cluster = Cluster::up("--shards 1 --replicas 0 --restart-after never");
    let (mut router, mut node) = (Client::connect(cluster.router_port()), cluster.primary(1));
    router.expect(&[("CONFIG SET timeout 100", "OK")]);
    cluster.signal_coordinators(SIGKILL);
    router.expect(&[("CONFIG SET timeout 100", "OK")]);
    assert!(router.text("CONFIG SET timeout 200").contains("needs no coordinator"));
    node.expect(&[("CONFIG SET timeout 200", "OK")]);
}
