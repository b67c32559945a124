//! Each finding, provoked. A host that is full or swaps is beyond a test; see the doctor's own.

use std::fs;

use nix::sys::signal::Signal::{SIGKILL, SIGSTOP};
use serde_json::Value;

use super::{HOSTILE_WORD, during};
use crate::support::{Client, Cluster, Node, slotwise, wait_for, wait_until};

fn doctor(port: u16, options: &str) -> (Option<i32>, String) {
    let line = format!("doctor --window 200ms --cluster 127.0.0.1:{port} {options}");
    let output = slotwise().args(line.split_whitespace()).output().unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn findings(port: u16) -> Vec<Value> {
    let (status, report) = doctor(port, "--json");
    let report: Value = serde_json::from_str(&report).expect(&report);
    let findings = report["findings"].as_array().unwrap().clone();
    assert_eq!(status, Some(if findings.is_empty() { 0 } else { 3 }));
    findings
}

fn has(port: u16, code: &str) -> bool {
    findings(port).iter().any(|finding| finding["code"] == code)
}

/// Waits for a finding whose evidence and remedy mention all of `words`.
#[track_caller]
fn expect(port: u16, code: &str, words: &[&str]) {
    let found = wait_for(code, || findings(port).into_iter().find(|it| it["code"] == code));
    let text = ["subject", "evidence", "remedy"].map(|part| found[part].as_str().unwrap());
    assert!(text.iter().all(|part| !part.is_empty()), "{found}");
    assert!(words.iter().all(|word| text.concat().contains(word)), "{found}");
}

fn script(client: &mut Client, body: &str) {
    client.expect(&[(&format!("EVAL \"{body}\" 0"), "nil")]);
}

#[test]
fn a_healthy_cluster_at_work_has_no_findings() {
    let cluster = Cluster::up("--shards 2");
    let (port, mut router) = (cluster.ports.first, Client::connect(cluster.ports.first + 99));
    router.repeat(2000, |n| format!("HSET user:{n} name someone"));
    let work = || router.repeat(500, |n| format!("HGET user:{n} name"));
    let mut admin = Client::connect(port + 99);
    // Other tests can take the processor for long enough to make any command slow.
    let undisturbed = || {
        admin.expect(&[("SLOWLOG RESET", "OK")]);
        Some(doctor(port, "")).filter(|(_, report)| !report.contains("slow-command"))
    };
    let (status, report) = during(work, || wait_for("a calm moment", undisturbed));
    assert_eq!(report, "No findings in 4 nodes, 200ms of traffic and 2000 of 2000 keys.\n");
    assert_eq!(status, Some(0));
    assert_eq!(doctor(port + 9, "").0, Some(1));
}

#[test]
fn a_command_that_has_blocked_or_still_blocks_the_engine() {
    let cluster = Cluster::up("--shards 1 -- --enable-debug-command yes --busy-reply-threshold 50");
    let (port, mut client) = (cluster.ports.first, cluster.primary(1));
    client.expect(&[("CLIENT SETNAME reports", "OK"), ("DEBUG SLEEP 0.12", "OK")]);
    expect(port, "slow-command", &["DEBUG \"SLEEP\"", "reports"]);
    client.send("EVAL 'while true do end' 0");
    expect(port, "blocked-engine", &["SCRIPT KILL"]);
    Client::connect(port).expect(&[("SCRIPT KILL", "OK")]);
}

#[test]
fn a_hot_key_whose_name_stays_on_its_line() {
    let node = Node::start("");
    let mut client = node.client();
    let work = || client.repeat(1000, |_| format!("GET {HOSTILE_WORD}"));
    let report = during(work, || {
        wait_for("a hot key", || Some(doctor(node.port, "").1).filter(|it| it.contains("hot-key")))
    });
    assert!(report.contains(r#">\"\r\nforged" (slot "#) && report.contains("100%"), "{report}");
}

#[test]
fn a_hot_slot_and_a_wide_tag() {
    let cluster = Cluster::up("--shards 1 --replicas 0 -- --enable-debug-command yes");
    let (port, mut client) = (cluster.ports.first, cluster.primary(1));
    let slot = client.text("CLUSTER KEYSLOT {tenant}");
    client.expect(&[("DEBUG POPULATE 12000 {tenant}", "OK")]);
    expect(port, "wide-tag", &["\"tenant\"", "12000 keys", &slot]);
    let work = || client.repeat(1000, |n| format!("GET {{tenant}}:{n}"));
    during(work, || expect(port, "hot-slot", &["\"tenant\"", &format!("--slots {slot}")]));
}

#[test]
fn big_keys_and_keys_just_past_an_encoding_limit() {
    let node = Node::start("");
    let mut client = node.client();
    client.expect(&[("SETRANGE video 5000000 x", "5000001")]);
    expect(node.port, "big-key", &["\"video\" (string, "]);

    let members = Vec::from_iter((0..130).map(|n| format!("{n} m{n}"))).join(" ");
    client.expect(&[(&format!("ZADD board {members}"), "130")]);
    assert!(!has(node.port, "encoding-limit"));
    client.repeat(600, |n| format!("COPY board board:{n}"));
    expect(node.port, "encoding-limit", &["601 keys", "zset-max-listpack-entries to 130"]);

    // The saving that was promised is the one that comes.
    let found = findings(node.port).into_iter().find(|it| it["code"] == "encoding-limit").unwrap();
    let promised = found["evidence"].as_str().unwrap().rsplit(' ').nth(2).unwrap();
    let promised = promised.parse::<f64>().unwrap() * 1048576.0 / 601.0;
    let usage = |client: &mut Client| client.text("MEMORY USAGE board").parse::<f64>().unwrap();
    client.expect(&[("COPY board:0 board REPLACE", "1")]);
    let before = usage(&mut client);
    client.expect(&[("CONFIG SET zset-max-listpack-entries 130", "OK"), ("DEBUG RELOAD", "OK")]);
    let saved = before - usage(&mut client);
    assert!((0.8..1.2).contains(&(saved / promised)), "{saved} of {promised}");
    assert!(!has(node.port, "encoding-limit"));
}

#[test]
fn too_little_headroom_and_a_volatile_policy_with_few_deadlines() {
    let node = Node::start("");
    let mut client = node.client();
    client.expect(&[("DEBUG POPULATE 1000 key 10000", "OK")]);
    let limit = client.info("used_memory").parse::<u64>().unwrap() * 106 / 100;
    client.expect(&[(&format!("CONFIG SET maxmemory {limit}"), "OK")]);
    expect(node.port, "headroom", &["noeviction"]);
    client.expect(&[("CONFIG SET maxmemory-policy volatile-lru", "OK"), ("EXPIRE key:1 999", "1")]);
    expect(node.port, "volatile-policy", &["1 of 1000"]);
    client.expect(&[("CONFIG SET maxmemory-policy allkeys-lru", "OK")]);
    assert!(!has(node.port, "headroom") && !has(node.port, "volatile-policy"));
}

#[test]
fn evictions_with_a_falling_hit_rate() {
    let node = Node::start("--maxmemory-policy allkeys-lru");
    let mut client = node.client();
    let limit = client.info("used_memory").parse::<u64>().unwrap() + (1 << 20);
    client.expect(&[(&format!("CONFIG SET maxmemory {limit}"), "OK"), ("SET known 1", "OK")]);
    client.repeat(500, |_| "GET known".into());
    let work = || {
        client.repeat(200, |n| format!("GET unknown:{n}"));
        client.repeat(200, |_| format!("SETRANGE {} 5000 x", rand::random::<u64>()));
    };
    during(work, || expect(node.port, "evictions", &["hit rate of 0%"]));
}

#[test]
fn fragmentation() {
    let node = Node::start("--activedefrag no");
    let mut client = node.client();
    client.expect(&[("DEBUG POPULATE 100000 k 900", "OK")]);
    assert!(!has(node.port, "fragmentation"));
    script(
        &mut client,
        "for i = 0, 99999 do if i % 8 > 0 then redis.call('del', 'k:' .. i) end end",
    );
    expect(node.port, "fragmentation", &["resident", "activedefrag"]);
}

#[test]
fn a_lagging_replica_a_shard_without_one_in_sync_and_lost_coordinators() {
    let cluster = Cluster::up("--shards 1 --restart-after never --failure-timeout 500ms");
    let (port, replica) = (cluster.ports.first, cluster.ports.first + 1);
    cluster.signal_node(replica, SIGSTOP);
    Client::connect(port).expect(&[("SET a 1", "OK")]);
    expect(port, "replica-lag", &[&replica.to_string()]);
    cluster.signal_node(replica, SIGKILL);
    expect(port, "no-replica-in-sync", &["shard 1", &replica.to_string()]);
    expect(port, "unreachable", &[&replica.to_string()]);
    cluster.signal_coordinators(SIGKILL);
    expect(port, "no-leader", &["majority"]);
}

#[test]
fn a_cut_append_only_file_and_a_failed_save() {
    let mut node = Node::start("--appendonly yes --appendfsync always");
    node.await_info("aof_rewrite_in_progress", "0");
    node.client().expect(&[("SET a 1", "OK")]);
    node.stop(SIGKILL);
    let files = fs::read_dir(node.path("appendonlydir")).unwrap().map(|it| it.unwrap().path());
    let file = files.filter(|path| path.to_string_lossy().ends_with("incr.aof")).max().unwrap();
    fs::write(&file, [fs::read(&file).unwrap(), b"*3\r\n$3".into()].concat()).unwrap();
    node.resume();
    expect(node.port, "cut-aof", &["6 bytes", "appendonlydir"]);

    fs::create_dir_all(node.path("dump.rdb/in-the-way")).unwrap();
    node.client().text("BGSAVE");
    expect(node.port, "failed-save", &["snapshot"]);
}

#[test]
fn rising_redirections_and_unowned_slots() {
    let cluster = Cluster::up("--shards 2 --replicas 0");
    let (port, mut client) = (cluster.ports.first, cluster.primary(1));
    let work = || client.repeat(20, |n| ["MGET a b", "GET a"][n % 2].into());
    during(work, || {
        expect(port, "crossslot", &["hash tag"]);
        expect(port, "moved", &["slot map"]);
    });
    assert!(!has(port, "crossslot") && !has(port, "moved"));
    client.expect(&[("CLUSTER DELSLOTSRANGE 0 9", "OK")]);
    expect(port, "unowned-slots", &["10 slots"]);
}

#[test]
fn a_connection_storm() {
    let cluster = Cluster::up("--shards 1 --replicas 0");
    let (port, mut client) = (cluster.ports.first, cluster.primary(1));
    let work = || {
        Client::connect(port).expect(&[("PING", "PONG")]);
        // Each leaves a port behind that cannot be used for a while.
        std::thread::sleep(std::time::Duration::from_micros(500));
    };
    during(work, || expect(port, "connection-storm", &["opened", "pool"]));
    wait_until("calm", || !has(port, "connection-storm"));
    client.expect(&[("CONFIG SET maxclients 1", "OK")]);
    expect(port, "connection-storm", &["maxclients"]);
}
