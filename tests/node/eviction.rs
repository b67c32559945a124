//! Below `maxmemory` nothing is evicted and no write is refused, whatever else the node is doing.
//!
//! These tests do not ask for `INFO` while the work goes on, since that must not be what keeps the
//! memory figure right.

use std::fs;

use crate::support::{Client, Node, wait_until};

const KEYS: usize = 8000;

/// Runs `work` on a node with 16 MB of keys and room for half as much again, under both kinds of policy.
fn keeps_every_key_during(options: &str, work: impl Fn(&Node, &mut Client)) {
    for policy in ["allkeys-lru", "noeviction"] {
        let node = Node::start(&format!("--rdbcompression no {options}"));
        let mut client = node.client();
        client.expect(&[(&format!("DEBUG POPULATE {KEYS} key 2000"), "OK"), ("SET n 0", "OK")]);
        wait_until("the node to be at rest", || client.figure("mem_aof_buffer") < 2 << 20);
        client.leave_room(8 << 20, policy);
        work(&node, &mut client);
        write(&mut client);
        assert_eq!(client.info("evicted_keys"), "0");
        client.expect(&[("DBSIZE", &(KEYS + 1).to_string())]);
    }
}

#[track_caller]
fn write(client: &mut Client) {
    client.expect(&[("SET n 1", "OK")]);
}

#[test]
fn snapshots_evict_nothing() {
    keeps_every_key_during("", |node, client| {
        for _ in 0..3 {
            wait_until("a save to start", || client.text("BGSAVE").starts_with("Background"));
            wait_until("the snapshot", || {
                write(client);
                fs::remove_file(node.path("dump.rdb")).is_ok()
            });
        }
    });
}

#[test]
fn rewrites_of_the_append_only_file_evict_nothing() {
    keeps_every_key_during("--appendonly yes", |node, client| {
        let base = || {
            let manifest = fs::read_to_string(node.path("appendonlydir/appendonly.aof.manifest"));
            manifest.unwrap().lines().find(|line| line.contains("type b")).map(String::from)
        };
        for _ in 0..3 {
            let before = base();
            wait_until("a rewrite to start", || !client.text("BGREWRITEAOF").starts_with("ERR"));
            wait_until("the rewrite", || {
                write(client);
                base() != before
            });
        }
    });
}

#[test]
fn full_syncs_evict_nothing() {
    keeps_every_key_during("", |node, client| {
        let replica = Node::start(&format!("--replicaof 127.0.0.1 {}", node.port));
        let mut observer = replica.client();
        wait_until("the sync", || {
            write(client);
            observer.info("master_link_status") == "up"
        });
        client.expect(&[("WAIT 1 0", "1")]);
        observer.expect(&[("DBSIZE", &(KEYS + 1).to_string())]);
    });
}

#[test]
fn memory_that_was_freed_in_the_background_can_be_used_again() {
    keeps_every_key_during("", |_, client| {
        for free in ["UNLINK large", "FLUSHDB ASYNC"].repeat(10) {
            client.expect(&[
                ("SELECT 1", "OK"),
                ("SETRANGE large 2000000 x", "2000001"),
                (free, "*"),
                ("SELECT 0", "OK"),
            ]);
        }
    });
}
