use std::fs;
use std::path::Path;
use std::time::SystemTime;

use nix::sys::signal::Signal::SIGKILL;
use serde_json::Value;

use super::{Running, assert_equal, failure_of, fill, operate};
use crate::support::{Client, Cluster, Node, is_missing, wait_for, wait_until};

fn now() -> String {
    humantime::format_rfc3339_millis(SystemTime::now()).to_string()
}

fn contents(directory: &Path) -> Value {
    operate(1, &format!("restore {} --list", directory.display()))
}

/// A moment of the archive that has all that was done so far.
pub fn next_moment(directory: &Path) -> String {
    let latest =
        || Some(contents(directory)["spans"].as_array()?.last()?["to"].as_str()?.to_owned());
    // The first may be of a round that had begun already.
    let after = |time: String| wait_for("a later moment", || latest().filter(|it| *it > time));
    after(after(now()))
}

fn start(directory: &Path, port: u16, options: &str) -> Running {
    Running::start(&format!("archive {} --cluster 127.0.0.1:{port} {options}", directory.display()))
        .in_sync()
}

#[test]
fn a_flush_is_undone_also_after_failovers_and_moves() {
    let (cluster, copy) = (Cluster::up("--shards 2"), Node::start(""));
    let (directory, first) = (cluster.directory.path().join("archive"), cluster.ports.first);
    let (path, mut client) = (directory.display(), Client::connect(cluster.router_port()));
    fill(cluster.router_port(), 200);
    let archive = start(&directory, first, "");
    assert!(failure_of(first, &format!("archive {path}")).contains("another `slotwise archive`"));
    client.expect(&[("SET {b}count 1", "OK")]);
    let early = next_moment(&directory);

    cluster.operate("failover --shard 1");
    cluster.operate(&cluster.reshard_command("3000-3400", 2, "--mode keys"));
    client.expect(&[("INCR {b}count", "2"), ("DEL key:7", "1")]);
    cluster.settle();
    cluster.signal_node(cluster.shard(2).primary, SIGKILL);
    cluster.settle();
    cluster.operate(&cluster.reshard_command("3300-9000", 1, ""));
    client.expect(&[
        ("INCR {b}count", "3"),
        ("SELECT 4", "OK"),
        ("SET rq:x 1", "OK"),
        ("SELECT 0", "OK"),
    ]);
    let late = next_moment(&directory);
    operate(copy.port, &format!("restore {path} --at {late}"));
    assert_eq!(assert_equal(first, copy.port), 201);

    client.expect(&[("FLUSHALL", "OK"), ("SET later 1", "OK")]);
    archive.finish();
    let flush = contents(&directory)["flushes"][0].clone();
    assert_eq!(flush["command"], "FLUSHALL");
    assert!(cluster.failure_of(&format!("restore {path}")).contains("--at"));
    let restored =
        cluster.operate(&format!("restore {path} --at {}", flush["before"].as_str().unwrap()));
    assert_eq!(restored["removed"], 1);
    assert_eq!(assert_equal(first, copy.port), 201);

    client.expect(&[("SELECT 4", "OK"), ("FLUSHDB", "OK")]);
    cluster.operate(&format!("restore {path} --at {late} --db 4"));
    assert_eq!(assert_equal(first, copy.port), 201);

    operate(copy.port, &format!("restore {path} --at {early} --match {{b}}*"));
    copy.client().expect(&[("MGET {b}count key:7", "1 nil"), ("DBSIZE", "200")]);
    assert!(failure_of(copy.port, &format!("archive {path}")).contains("another cluster"));
}

#[test]
fn a_kill_leaves_a_gap_that_is_never_bridged_and_damage_is_found() {
    let (node, copy, directory) = (Node::start(""), Node::start(""), tempfile::tempdir().unwrap());
    let (directory, mut client) = (directory.path(), node.client());
    let archive = start(directory, node.port, "");
    client.expect(&[("SET a first", "OK")]);
    let early = next_moment(directory);
    drop(archive);
    let generation =
        directory.read_dir().unwrap().flatten().find(|it| it.path().is_dir()).unwrap().path();
    for (file, torn) in [("chain-0.points", "{\"round\":9"), ("chain-0.aof", "*3\r\n$3\r\nSE")] {
        let path = generation.join(file);
        fs::write(&path, fs::read_to_string(&path).unwrap() + torn).unwrap();
    }
    let restore = |time: &str| format!("restore {} --at {time}", directory.display());
    let missed = wait_for("the bound to pass", || {
        Some(now()).filter(|time| !super::run(copy.port, &restore(time)).status.success())
    });
    client.expect(&[("SET a second", "OK")]);
    start(directory, node.port, "").finish();
    assert_eq!(contents(directory)["spans"].as_array().unwrap().len(), 2);
    assert!(failure_of(copy.port, &restore(&missed)).contains("does not cover"));
    let last = contents(directory)["spans"][1]["to"].as_str().unwrap().to_owned();
    for (time, value) in [(last, "second"), (early.clone(), "first")] {
        operate(copy.port, &restore(&time));
        copy.client().expect(&[("GET a", value)]);
    }
    let (snapshot, other) = (generation.join("chain-0.rdb"), node.path("dump.rdb"));
    let intact = fs::read(&snapshot).unwrap();
    client.expect(&[("SAVE", "OK")]);
    fs::copy(other, &snapshot).unwrap();
    assert!(failure_of(copy.port, &restore(&early)).contains("is damaged"));
    fs::write(snapshot, intact).unwrap();
    let commands = generation.join("chain-0.aof");
    fs::write(&commands, fs::read_to_string(&commands).unwrap().replace("first", "worst")).unwrap();
    assert!(
        failure_of(copy.port, &restore(&early)).contains("chain-0.aof or its snapshot is damaged")
    );
}

#[test]
fn old_generations_go_and_the_time_retained_stays_covered() {
    let (node, directory) = (Node::start(""), tempfile::tempdir().unwrap());
    let archive = start(directory.path(), node.port, "--retain 4s");
    let first = next_moment(directory.path());
    let oldest = || contents(directory.path())["spans"][0]["from"].as_str().unwrap().to_owned();
    let from = wait_for("its beginning to move", || Some(oldest()).filter(|from| *from > first));
    archive.finish();
    assert!(humantime::parse_rfc3339(&from).unwrap().elapsed().unwrap().as_secs() >= 4);
}

#[cfg(target_os = "linux")]
#[test]
fn a_disk_that_takes_no_more_is_reported_and_what_was_written_can_be_restored() {
    if is_missing("prlimit") {
        return;
    }
    let (node, copy, directory) = (Node::start(""), Node::start(""), tempfile::tempdir().unwrap());
    let (directory, mut client) = (directory.path(), node.client());
    let archive = start(directory, node.port, "");
    client.expect(&[("SET a 1", "OK")]);
    let early = next_moment(directory);
    let limit_files = |limit: &str| {
        let line = format!("--pid {} --fsize={limit}:", archive.process.id());
        assert!(
            std::process::Command::new("prlimit").args(line.split(' ')).status().unwrap().success()
        );
    };
    limit_files("100000");
    client.expect(&[
        ("DEBUG POPULATE 20000", "OK"),
        (&format!("SET big {}", "x".repeat(200_000)), "OK"),
    ]);
    wait_until("its complaint", || archive.log().contains("may have a gap"));
    operate(copy.port, &format!("restore {} --at {early}", directory.display()));
    copy.client().expect(&[("DBSIZE", "1")]);
    limit_files("unlimited");
    operate(copy.port, &format!("restore {} --at {}", directory.display(), next_moment(directory)));
    assert_eq!(assert_equal(node.port, copy.port), 20_002);
    archive.finish();
}
