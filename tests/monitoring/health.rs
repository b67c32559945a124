//! Each state in which a cluster refuses writes or could not fail over, as `status --check`, the
//! doctor and a coordinator's metrics show it.

use std::collections::BTreeSet;
use std::fs;
use std::process::{Child, Stdio};

use nix::sys::signal::Signal::{SIGCONT, SIGKILL, SIGSTOP};
use serde_json::Value;
use slotwise_monitor::health::Code;

use crate::support::{Client, Cluster, Http, Node, Ports, slotwise, wait_for, wait_until};

/// One shard, whose processes stay dead. Its HTTP ports start 50 above its nodes'.
fn watched(options: &str) -> Cluster {
    let mut cluster = Cluster::prepare("");
    let http = cluster.ports.first + 50;
    cluster.options = format!("--shards 1 --restart-after never --http-port {http} {options}");
    cluster.resume();
    cluster
}

fn first_coordinator(cluster: &Cluster) -> Http<'static> {
    Http::to(cluster.ports.first + 50)
}

fn counted(http: &Http) -> BTreeSet<String> {
    let page = http.body("/metrics");
    let is_clear = |name| page.contains(&format!("_cluster_problems{{code=\"{name}\"}} 0\n"));
    Code::NAMES.iter().map(|it| it.1).filter(|&name| !is_clear(name)).map(String::from).collect()
}

/// The exit status of a command, its report and the codes of its findings.
fn found(cluster: &Cluster, command: &str) -> (Option<i32>, Value, BTreeSet<String>) {
    let output = cluster.attempt(&format!("{command} --json"));
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let findings = report["findings"].as_array().unwrap().iter();
    let codes = findings.map(|it| it["code"].as_str().unwrap().into()).collect();
    (output.status.code(), report, codes)
}

/// Waits until `status --check` and the doctor find just these, and returns the status.
#[track_caller]
fn expect_of_commands(cluster: &Cluster, codes: &[&str]) -> Value {
    let wanted = BTreeSet::from_iter(codes.iter().map(|&code| code.to_owned()));
    let (exit, status, _) = wait_for(&format!("status to find {codes:?}"), || {
        Some(found(cluster, "status --check")).filter(|it| it.2 == wanted)
    });
    assert_eq!(exit, Some(if codes.is_empty() { 0 } else { 3 }));
    let for_doctor = |code| match code {
        "node-down" | "coordinator-down" => "unreachable",
        code => code,
    };
    wait_until(&format!("the doctor to find {codes:?}"), || {
        let seen = found(cluster, "doctor --window 100ms").2;
        let agrees = |name| seen.contains(name) == codes.iter().any(|it| for_doctor(it) == name);
        Code::NAMES.iter().all(|it| agrees(for_doctor(it.1)))
    });
    status
}

#[track_caller]
fn expect(cluster: &Cluster, codes: &[&str]) -> Value {
    let status = expect_of_commands(cluster, codes);
    let wanted = BTreeSet::from_iter(codes.iter().map(|&code| code.to_owned()));
    wait_until("the metrics to agree", || counted(&first_coordinator(cluster)) == wanted);
    status
}

#[track_caller]
fn expect_refusal(cluster: &Cluster, error: &str, others: &[&str]) {
    let status = expect(cluster, &[&["writes-refused"], others].concat());
    assert_ne!(status["shards"][0]["nodes"][0]["state"], "serving");
    assert!(status["problems"].to_string().contains(error), "{status}");
    assert!(cluster.primary(1).text("SET a 1").starts_with(error));
}

#[test]
fn a_full_primary_and_too_few_replicas_to_write() {
    let cluster = watched("");
    let mut primary = cluster.primary(1);
    expect(&cluster, &[]);
    for (change, error, undoing) in [
        ("min-replicas-to-write 2", "NOREPLICAS", "min-replicas-to-write 0"),
        ("maxmemory 1", "OOM", "maxmemory 0"),
        ("maxmemory 1 maxmemory-policy volatile-lru", "OOM", "maxmemory 0"),
    ] {
        primary.expect(&[(&format!("CONFIG SET {change}"), "OK")]);
        expect_refusal(&cluster, error, &[]);
        assert!(cluster.attempt("status").status.success());
        primary.expect(&[(&format!("CONFIG SET {undoing}"), "OK")]);
        expect(&cluster, &[]);
    }
}

#[test]
fn a_failed_save() {
    let cluster = watched("");
    let mut primary = cluster.primary(1);
    let file = cluster.directory.path().join("node-1/dump.rdb");
    primary.expect(&[("CONFIG SET save '3600 1'", "OK"), ("SAVE", "OK")]);
    fs::remove_file(&file).and_then(|()| fs::create_dir(&file)).unwrap();
    primary.expect(&[("BGSAVE", "Background*")]);
    expect_refusal(&cluster, "MISCONF", &[]);
    fs::remove_dir(&file).unwrap();
    expect(&cluster, &[]);
}

#[test]
fn a_script_that_does_not_end() {
    let cluster = watched("-- --busy-reply-threshold 10");
    let mut scripter = cluster.primary(1);
    scripter.send("EVAL 'while true do end' 0");
    expect_refusal(&cluster, "BUSY", &[]);
    cluster.primary(1).expect(&[("SCRIPT KILL", "OK")]);
    expect(&cluster, &[]);
}

#[test]
fn a_lost_replica_under_replicated_durability() {
    let cluster = watched("--durability replicated");
    cluster.signal("node-2", SIGKILL);
    expect_refusal(&cluster, "NOREPLICAS", &["no-replica-in-sync", "node-down"]);
}

#[test]
fn a_dead_shard_and_then_no_leader() {
    let mut cluster = Cluster::prepare("");
    let http = cluster.ports.first + 50;
    cluster.options = format!("--shards 2 --replicas 0 --restart-after never --http-port {http}");
    cluster.resume();
    // Scripts wait for `problems` to be empty, also in a cluster that never had replicas.
    assert_eq!(expect(&cluster, &["no-replica-in-sync"])["problems"], serde_json::json!([]));
    let mut codes = vec!["no-replica-in-sync", "shard-down", "node-down"];
    cluster.signal("node-2", SIGKILL);
    expect(&cluster, &codes);
    for (coordinator, code) in
        [("coordinator-2", "coordinator-down"), ("coordinator-3", "no-leader")]
    {
        cluster.signal(coordinator, SIGKILL);
        codes.push(code);
        expect(&cluster, &codes);
    }
}

#[test]
fn members_that_answer_us_but_are_cut_off_and_a_pause() {
    let cluster = watched("");
    let fault = |what: &str| {
        let directory = cluster.directory.path();
        let output =
            slotwise().arg("fault").args(what.split(' ')).arg("--dir").arg(directory).output();
        assert!(output.unwrap().status.success());
    };
    fault("isolate node-2 coordinator-3");
    let status = expect(&cluster, &["node-down", "coordinator-down", "no-replica-in-sync"]);
    assert_eq!(status["shards"][0]["nodes"][1]["state"], "cut off");
    fault("heal");
    expect(&cluster, &[]);
    cluster.primary(1).expect(&[("CLIENT PAUSE 600000 WRITE", "OK")]);
    expect(&cluster, &["writes-refused"]);
}

#[test]
fn slots_without_an_owner() {
    let cluster = watched("");
    cluster.primary(1).expect(&[("CLUSTER DELSLOTS 7", "OK")]);
    expect(&cluster, &["unowned-slots"]);
}

#[test]
fn replicas_that_may_not_be_promoted() {
    let cluster = watched("");
    let mut replica = Client::connect(cluster.ports.first + 1);
    replica.expect(&[("CONFIG SET replica-priority 0", "OK")]);
    let status = expect(&cluster, &["no-replica-in-sync"]);
    assert!(status["problems"].to_string().contains("replica-priority"));
    replica.expect(&[("CONFIG SET replica-priority 1", "OK")]);
    expect(&cluster, &[]);
}

#[test]
fn a_shape_that_lacks_nodes() {
    let cluster = watched("");
    assert!(cluster.attempt("scale --shards 1 --replicas 2").status.success());
    let status = expect(&cluster, &["shape-unmet"]);
    assert_eq!(status["shape"], serde_json::json!({ "shards": 1, "replicas": 2 }));
}

/// Those that a test has started itself.
struct Coordinators(Vec<Child>);

impl Coordinators {
    /// Restarts members with their old command lines, and empty directories.
    fn emptied(cluster: &Cluster, members: std::ops::RangeInclusive<u16>) -> Coordinators {
        members
            .clone()
            .for_each(|member| cluster.signal(&format!("coordinator-{member}"), SIGKILL));
        let start = |member: u16| {
            let (peers, http) = (cluster.coordinators(), cluster.ports.first + 49 + member);
            let line = format!("coordinator --peers {peers} --member {member} --http-port {http}");
            let directory = cluster.directory.path().join(format!("empty-{member}"));
            fs::create_dir(&directory).unwrap();
            let log = fs::File::create(directory.join("log")).unwrap();
            slotwise().args(line.split(' ')).current_dir(directory).stdout(log).spawn().unwrap()
        };
        Coordinators(members.map(start).collect())
    }
}

impl Drop for Coordinators {
    fn drop(&mut self) {
        for child in &mut self.0 {
            child.kill().and_then(|()| child.wait()).unwrap();
        }
    }
}

#[test]
fn coordinators_that_have_lost_their_directories() {
    for (lost, state) in [(2, "waiting"), (3, "in another cluster")] {
        let cluster = watched("");
        // They found a new group only while they hear of no node.
        let signal_nodes = |signal| ["node-1", "node-2"].map(|name| cluster.signal(name, signal));
        signal_nodes(SIGSTOP);
        let _emptied = Coordinators::emptied(&cluster, 1..=lost);
        wait_until("a group", || lost < 3 || first_coordinator(&cluster).status("/readyz") == 200);
        signal_nodes(SIGCONT);
        wait_until(state, || cluster.operate("status")["coordinators"][0]["state"] == state);
        let status = expect_of_commands(&cluster, &["no-leader", "coordinator-down"]);
        assert!(status["problems"].to_string().contains("recover-coordinators"));
        for http in [50, 51, 52].map(|offset| Http::to(cluster.ports.first + offset)) {
            wait_until("the probes", || {
                [http.status("/healthz"), http.status("/readyz")] == [200, 503]
            });
            wait_until("the metric", || {
                http.metric("cluster_problems{code=\"no-leader\"}") == Some(1.0)
            });
        }
    }
}

#[test]
fn a_coordinator_is_healthy_before_its_name_leads_to_it() {
    let (ports, directory) = (Ports::claim(), tempfile::tempdir().unwrap());
    let peers = [0, 1, 2].map(|index| format!("127.0.0.2:{}", ports.first + index)).join(",");
    let line = format!("coordinator --peers {peers} --member 1 --http-port {}", ports.first + 3);
    let mut command = slotwise();
    command.args(line.split(' ')).current_dir(&directory).stdout(Stdio::null());
    let (_alone, http) = (Coordinators(vec![command.spawn().unwrap()]), Http::to(ports.first + 3));
    wait_until("health", || http.status("/healthz") == 200);
    assert_eq!(http.status("/readyz"), 503);
    assert_eq!(counted(&http), ["coordinator-down", "no-leader"].map(String::from).into());
}

#[test]
fn a_stranger_at_a_members_address_is_no_answer() {
    let cluster = watched("");
    cluster.signal("node-2", SIGKILL);
    let _stranger =
        Node::start(&format!("--cluster-enabled yes --port {}", cluster.ports.first + 1));
    expect(&cluster, &["no-replica-in-sync", "node-down"]);
}

#[test]
fn status_names_each_node_and_leaves_no_complaint_in_its_log() {
    let cluster = watched("-- --availability-zone north");
    let entry = format!("127.0.0.1:{}", cluster.ports.first);
    let mut plain = slotwise();
    let output = plain.env_remove("SLOTWISE_SECRET").args(["status", "--cluster", &entry]).output();
    let text = String::from_utf8(output.unwrap().stdout).unwrap();
    let id = cluster.primary(1).text("CLUSTER MYID");
    let row = text.lines().find(|line| line.contains(&id)).expect(&text);
    let words = [&entry, &id, "127.0.0.1", "north", env!("CARGO_PKG_VERSION"), "100"];
    assert_eq!(Vec::from_iter(row.split_whitespace()), words);
    let log = fs::read_to_string(cluster.directory.path().join("node-1/log")).unwrap();
    assert!(!log.contains("secret"), "{log}");
}
