//! `slotwise fault`

use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Output;

use nix::sys::signal::Signal::{SIGINT, SIGKILL};

use crate::support::{Client, Cluster, slotwise, wait_until};

const PAIR: &str = "--shards 1 --failure-timeout 500ms";

fn attempt(directory: &Path, words: &str) -> Output {
    slotwise().arg("fault").args(words.split(' ')).arg("--dir").arg(directory).output().unwrap()
}

#[track_caller]
fn fault(cluster: &Cluster, words: &str) -> String {
    let output = attempt(cluster.directory.path(), words);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn complaint(directory: &Path, words: &str) -> String {
    let output = attempt(directory, words);
    assert!(!output.status.success(), "{words} succeeded");
    String::from_utf8(output.stderr).unwrap()
}

fn await_promotion(port: u16) {
    let mut node = Client::connect(port);
    wait_until("the replica to take writes", || node.text("SET promoted yes") == "OK");
}

#[test]
fn a_killed_process_stays_down_until_it_is_healed() {
    let cluster = Cluster::up(&format!("{PAIR} --restart-after 1ms"));
    let first = cluster.ports.first;
    let said = fault(&cluster, &format!("kill {first} Coordinator-2"));
    assert!(said.contains(&format!("node-1 (127.0.0.1:{first}) is killed")), "{said}");
    await_promotion(first + 1);

    // One that dies later and by itself is back, so the others were passed over.
    let router = cluster.pid("router");
    cluster.signal("router", SIGKILL);
    wait_until("a new router", || cluster.pid("router").is_some_and(|it| Some(it) != router));
    assert_eq!([cluster.pid("node-1"), cluster.pid("coordinator-2")], [None, None]);

    fault(&cluster, &format!("heal localhost:{first}"));
    cluster.settle();
    assert_eq!(cluster.pid("coordinator-2"), None);
    assert_eq!(fault(&cluster, "heal").lines().count(), 1);
    assert!(cluster.pid("coordinator-2").is_some());
    assert!(fault(&cluster, "heal").contains("no fault"));
}

#[test]
fn a_frozen_primary_is_replaced_and_follows_its_successor_when_healed() {
    let cluster = Cluster::up(PAIR);
    let pid = cluster.pid("node-1");
    fault(&cluster, "freeze node-1");
    await_promotion(cluster.ports.first + 1);
    fault(&cluster, "heal");
    cluster.settle();
    assert_eq!(cluster.pid("node-1"), pid);
}

#[test]
fn an_isolated_primary_runs_on_but_hears_of_its_successor_only_when_healed() {
    let cluster = Cluster::up(PAIR);
    let (first, mut routed) = (cluster.ports.first, Client::connect(cluster.router_port()));
    let mut old = Client::connect(first);
    routed.expect(&[("SET key before", "OK"), ("WAIT 1 0", "1")]);
    fault(&cluster, "isolate node-1");
    await_promotion(first + 1);
    routed.expect(&[("GET key", "before"), ("SET key after", "OK")]);

    // A member that starts meanwhile is cut off from it too.
    fault(&cluster, "kill coordinator-1");
    fault(&cluster, "heal coordinator-1");
    assert_eq!(old.info("role"), "master");
    Client::connect(first).expect(&[("SET key stale", "CLUSTERDOWN*")]);
    assert_eq!(old.info("role"), "master");

    fault(&cluster, "heal node-1");
    cluster.settle();
    old.expect(&[("READONLY", "OK"), ("GET key", "after")]);
}

#[test]
fn a_replica_that_is_isolated_one_way_still_hears_or_is_still_heard() {
    let cluster = Cluster::up("--shards 1 --failure-timeout 20s");
    let (mut primary, mut replica) = (cluster.primary(1), Client::connect(cluster.ports.first + 1));
    replica.text("READONLY");

    fault(&cluster, "isolate node-2 --only outbound");
    primary.expect(&[("SET key heard", "OK"), ("WAIT 1 200", "0")]);
    wait_until("the write to arrive", || replica.text("GET key") == "heard");

    fault(&cluster, "isolate node-2 --only inbound");
    primary.expect(&[("WAIT 1 0", "1"), ("SET key unheard", "OK"), ("WAIT 1 200", "0")]);
    replica.expect(&[("GET key", "heard")]);

    fault(&cluster, "heal");
    primary.expect(&[("WAIT 1 0", "1")]);
}

#[test]
fn ctrl_c_saves_and_stops_with_faults_in_place() {
    let mut cluster = Cluster::up("--shards 3 --failure-timeout 500ms");
    let mut routed = Client::connect(cluster.router_port());
    routed.expect(&[("MSET a 1 b 2 c 3", "OK"), ("WAIT 1 0", "1")]);
    for words in ["isolate node-1 coordinator-1", "freeze node-2 router", "kill node-6"] {
        fault(&cluster, words);
    }
    wait_until("a promotion", || Client::connect(cluster.ports.first + 3).info("role") == "master");
    assert!(cluster.stop(SIGINT));
    assert!(!cluster.directory.path().join("fault.sock").exists());
    cluster.resume();
    Client::connect(cluster.router_port()).expect(&[("MGET a b c", "1 2 3")]);
}

#[test]
fn a_wrong_request_gets_its_reason_and_harms_nothing() {
    let cluster = Cluster::up("--shards 1 --replicas 0");
    let directory = cluster.directory.path();
    fault(&cluster, "kill router");
    for (words, reason) in [
        ("kill node-1 node-7", "there are coordinator-1 (127.0.0.1:"),
        ("kill", "NODE"),
        ("kill node-1 --only inbound", "is for isolate"),
        ("freeze node-1 router", "is not running"),
    ] {
        let complaint = complaint(directory, words);
        assert!(complaint.contains(reason), "{words}: {complaint}");
    }
    assert!(complaint(&directory.join("nowhere"), "heal").contains("no `slotwise up` is ready"));

    let socket = directory.join("fault.sock");
    assert_eq!(fs::metadata(&socket).unwrap().permissions().mode() & 0o777, 0o600);
    let (mut caller, mut answer) = (UnixStream::connect(socket).unwrap(), String::new());
    caller.write_all(b"kill everything").unwrap();
    caller.shutdown(std::net::Shutdown::Write).unwrap();
    caller.read_to_string(&mut answer).unwrap();
    assert!(answer.contains("does not understand"), "{answer}");
    cluster.primary(1).expect(&[("PING", "PONG")]);
}

#[cfg(target_os = "linux")]
#[test]
fn the_socket_works_in_a_long_directory_and_after_up_was_killed() {
    let mut cluster = Cluster::prepare("--shards 1 --replicas 0");
    cluster.directory = tempfile::Builder::new().prefix(&"long".repeat(40)).tempdir().unwrap();
    cluster.resume();
    let first = cluster.ports.first;
    fault(&cluster, "kill node-1 router coordinator-1 coordinator-2 coordinator-3");
    cluster.stop(SIGKILL);
    assert!(complaint(cluster.directory.path(), "heal").contains("no `slotwise up` is ready"));
    cluster.resume();
    assert!(fault(&cluster, &format!("freeze 127.0.0.1:{first}")).contains("is frozen"));
}
