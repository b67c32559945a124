//! Kills, power cuts and failing disks. `SLOTWISE_KILLS` sets how many kills each test makes.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::support::{Node, wait_until};

/// Cuts each file of a stopped node back to what it had synced.
fn cut_power(node: &Node) {
    let notes = fs::read_to_string(node.path("synced")).unwrap();
    let pairs = notes.lines().filter_map(|line| line.split_once(' '));
    let synced: HashMap<u64, u64> =
        pairs.map(|(inode, size)| (inode.parse().unwrap(), size.parse().unwrap())).collect();
    for entry in fs::read_dir(node.path("appendonlydir")).unwrap().map(Result::unwrap) {
        let metadata = entry.metadata().unwrap();
        let size = synced.get(&metadata.ino()).map_or(0, |&size| size.min(metadata.len()));
        File::options().write(true).open(entry.path()).unwrap().set_len(size).unwrap();
    }
}

/// Counts, with rewrites in between, and kills the node at a random moment within `longest`.
/// After each restart, hands `check` how long before the kill the first lost count was acknowledged.
fn count_through_kills(
    fsync: &str,
    power_cut: bool,
    longest: Duration,
    check: impl Fn(Option<Duration>),
) {
    let mut node = Node::on_simulated_disk(&format!("--appendonly yes --appendfsync {fsync}"));
    node.client().expect(&[
        ("DEBUG POPULATE 3000", "OK"),
        ("SET count 0", "OK"),
        ("WAITAOF 1 0 0", "1 0"),
    ]);
    let mut rng = StdRng::seed_from_u64(10);
    for kill in 0..std::env::var("SLOTWISE_KILLS").map_or(4, |kills| kills.parse().unwrap()) {
        let (mut socket, mut acknowledged) = (node.socket(), Vec::new());
        let replies = BufReader::new(socket.try_clone().unwrap()).lines().map_while(Result::ok);
        let lifetime = longest.mul_f64(rng.r#gen());
        let killed_at = std::thread::scope(|scope| {
            let killer = scope.spawn(|| {
                std::thread::sleep(lifetime);
                node.signal(Signal::SIGKILL);
                Instant::now()
            });
            socket.write_all(b"INCR count\r\n").ok();
            for count in replies.filter_map(|reply| reply.strip_prefix(':')?.parse::<u64>().ok()) {
                acknowledged.push((count, Instant::now()));
                // A rewrite syncs, so half of the runs do without.
                let rewrite =
                    if kill % 2 == 0 && count % 50 == 0 { "BGREWRITEAOF\r\n" } else { "" };
                socket.write_all(format!("{rewrite}INCR count\r\n").as_bytes()).ok();
            }
            killer.join().unwrap()
        });
        node.stop(Signal::SIGKILL);
        if power_cut {
            cut_power(&node);
        }
        node.resume();
        let mut client = node.client();
        client.expect(&[("DBSIZE", "3001")]);
        let stored: u64 = client.text("GET count").parse().unwrap();
        assert!(
            acknowledged.last().is_none_or(|(last, _)| stored <= last + 1),
            "a write was doubled"
        );
        check(
            acknowledged.iter().find(|(count, _)| *count > stored).map(|(_, at)| killed_at - *at),
        );
    }
}

#[test]
fn a_kill_loses_no_acknowledged_write() {
    for fsync in ["always", "no"] {
        count_through_kills(fsync, false, Duration::from_millis(200), |lost| {
            assert_eq!(lost, None)
        });
    }
}

#[test]
fn a_power_cut_loses_no_acknowledged_write_with_always() {
    count_through_kills("always", true, Duration::from_millis(200), |lost| assert_eq!(lost, None));
}

#[test]
fn a_power_cut_with_everysec_loses_only_what_came_after_the_last_sync() {
    // How long that is depends on the machine's load, so it is shown rather than asserted.
    count_through_kills("everysec", true, Duration::from_millis(2500), |lost| {
        println!("lost {lost:?}")
    });
    let mut node = Node::on_simulated_disk("--appendonly yes");
    node.client().expect(&[("SET a 1", "OK")]);
    let increment = node.path("appendonlydir/appendonly.aof.1.incr.aof").metadata().unwrap();
    let note = format!("{} {}\n", increment.ino(), increment.len());
    wait_until("a sync that nobody asked for", || {
        fs::read_to_string(node.path("synced")).unwrap().contains(&note)
    });
    node.stop(Signal::SIGKILL);
    cut_power(&node);
    node.resume();
    node.client().expect(&[("GET a", "1")]);
}

#[test]
fn a_full_or_failing_disk_refuses_writes_and_recovers_by_itself() {
    for fault in ["full", "failing"] {
        let mut node = Node::on_simulated_disk("--appendonly yes --appendfsync always");
        let (mut unlucky, mut client) = (node.client(), node.client());
        client.expect(&[("INCR n", "1")]);
        File::create(node.path(fault)).unwrap();
        unlucky.send("INCR n");
        node.await_info("aof_last_write_status", "err");
        client.expect(&[("INCR n", "MISCONF*"), ("EXISTS n", "1")]);
        assert!(unlucky.is_silent(), "a write that is not on the disk was acknowledged");
        fs::remove_file(node.path(fault)).unwrap();
        assert_eq!(unlucky.read_text(), "2");
        client.expect(&[("INCR n", "3")]);
        node.stop(Signal::SIGKILL);
        cut_power(&node);
        node.resume();
        node.client().expect(&[("GET n", "3")]);
    }
}

#[test]
fn a_replica_with_a_full_disk_keeps_a_bounded_backlog_and_recovers() {
    let primary = Node::start("");
    let mut replica = Node::on_simulated_disk(&format!(
        "--appendonly yes --replicaof 127.0.0.1 {}",
        primary.port
    ));
    replica.await_info("master_link_status", "up");
    let (mut client, write) = (primary.client(), format!("SET big {}", "x".repeat(1 << 20)));
    client.expect(&[("INCR n", "1"), ("WAITAOF 0 1 0", "0 1")]);
    File::create(replica.path("jammed")).unwrap();
    (0..40).for_each(|_| client.expect(&[(write.as_str(), "OK")]));
    client.expect(&[("INCR n", "2"), ("WAIT 1 0", "1")]);
    wait_until("the backlog to be given up", || {
        replica.client().info("mem_aof_buffer").parse::<usize>().unwrap() < 32 << 20
    });
    fs::remove_file(replica.path("jammed")).unwrap();
    client.expect(&[("INCR n", "3"), ("WAITAOF 0 1 0", "0 1")]);
    replica.stop(Signal::SIGKILL);
    replica.options = "--appendonly yes".into();
    replica.resume();
    replica.client().expect(&[("GET n", "3"), ("STRLEN big", "1048576")]);
}

#[test]
fn a_node_whose_disk_is_full_starts_and_serves_reads_until_there_is_room() {
    // A disk that fills in the middle of a write leaves half a command at the end of the file.
    for is_cut in [true, false] {
        let mut node = Node::on_simulated_disk("--appendonly yes --appendfsync always");
        node.client().expect(&[("INCR n", "1")]);
        if is_cut {
            File::create(node.path("full")).unwrap();
            let mut unlucky = node.client();
            unlucky.send("INCR n");
            node.await_info("aof_last_write_status", "err");
        }
        node.stop(Signal::SIGKILL);
        fs::remove_file(node.path("full")).ok();
        File::create(node.path("jammed")).unwrap();

        node.resume();
        let (mut unlucky, mut client) = (node.client(), node.client());
        client.expect(&[("GET n", "1")]);
        unlucky.send("SET other 1");
        node.await_info("aof_last_write_status", "err");
        client.expect(&[("INCR n", "MISCONF*"), ("GET n", "1")]);

        fs::remove_file(node.path("jammed")).unwrap();
        node.await_info("aof_last_write_status", "ok");
        client.expect(&[("INCR n", "2")]);
        node.stop(Signal::SIGKILL);
        node.resume();
        node.client().expect(&[("GET n", "2")]);
    }
}

#[test]
fn a_node_with_snapshots_starts_on_a_full_disk() {
    let mut node = Node::on_simulated_disk("--save 3600 1");
    node.client().expect(&[("INCR n", "1"), ("SAVE", "OK")]);
    node.stop(Signal::SIGKILL);
    File::create(node.path("jammed")).unwrap();
    node.resume();
    node.client().expect(&[("GET n", "1"), ("BGSAVE", "Background*")]);
    node.await_info("rdb_last_bgsave_status", "err");
}
