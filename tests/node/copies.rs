//! A primary, its replica and its append-only file hold the same data, or the difference is reported.

use std::fs;

use nix::sys::signal::Signal::SIGKILL;
use slotwise_wire::resp::encode_command;

use crate::support::{Node, wait_until};

const INCREMENT: &str = "appendonlydir/appendonly.aof.1.incr.aof";

fn script(propagation: &str, call: &str) -> String {
    format!("EVAL \"redis.set_repl(redis.{propagation}) return redis.call({call})\" 0")
}

#[test]
fn an_expiry_reaches_the_replica_and_the_file_whatever_the_script_propagates() {
    for propagation in ["REPL_NONE", "REPL_AOF", "REPL_REPLICA"] {
        let mut primary = Node::start("--appendonly yes");
        let replica = primary.replica("");
        let reads = [("MGET read written", "1 1"), ("HGET hash field", "1"), ("TTL read", "-1")];
        primary.client().expect(&[
            ("DEBUG SET-ACTIVE-EXPIRE 0", "OK"),
            ("HSET hash field 10 other 10", "2"),
            ("HPEXPIRE hash 50 FIELDS 1 field", "1"),
            ("SET read 10 PX 50", "OK"),
            ("SET written 10 PX 50", "OK"),
            ("DEBUG SLEEP 0.06", "OK"),
            (&script(propagation, "'GET', 'read'"), "nil"),
            (&script(propagation, "'DEL', 'written'"), "0"),
            (&script(propagation, "'HDEL', 'hash', 'field'"), "0"),
            ("INCR read", "1"),
            ("INCR written", "1"),
            ("HINCRBY hash field 1", "1"),
            ("WAIT 1 0", "1"),
        ]);
        replica.client().expect(&reads);
        primary.stop(SIGKILL);
        primary.resume();
        primary.client().expect(&reads);
    }
}

#[test]
fn a_script_can_write_to_the_replicas_alone_or_to_the_file_alone() {
    let mut primary = Node::start("--appendonly yes");
    let replica = primary.replica("");
    let (mut client, read) = (primary.client(), "MGET REPL_NONE REPL_AOF REPL_REPLICA REPL_ALL");
    // Each stream has to keep its own account of the selected database.
    client.expect(&[("SET before 1", "OK"), ("SELECT 1", "OK")]);
    for propagation in ["REPL_NONE", "REPL_AOF", "REPL_REPLICA", "REPL_ALL"] {
        client.expect(&[(&script(propagation, &format!("'SET', '{propagation}', 1")), "OK")]);
    }
    client.expect(&[(read, "1 1 1 1"), ("WAIT 1 0", "1"), ("WAITAOF 1 0 0", "1 0")]);
    replica.client().expect(&[("SELECT 1", "OK"), (read, "nil nil 1 1")]);
    assert_eq!(client.info("sync_full"), "1");
    primary.stop(SIGKILL);
    primary.resume();
    primary.client().expect(&[("SELECT 1", "OK"), (read, "nil 1 nil 1")]);
}

#[test]
fn a_replica_that_cannot_run_a_write_says_so_and_syncs_afresh() {
    let transaction = ["MULTI", "SET other 1", "RPUSH key job", "EXEC"];
    for write in [&["RPUSH key job"][..], &transaction] {
        let primary = Node::start("");
        let replica = primary.replica("");
        let (mut client, mut observer) = (primary.client(), replica.client());
        // The replica keeps a string where the primary goes on to make a list.
        client.expect(&[("SET key text", "OK"), (&script("REPL_NONE", "'DEL', 'key'"), "1")]);
        assert_eq!(observer.info("replay_failures"), "0");
        write.iter().for_each(|command| drop(client.text(command)));
        wait_until("the replica to have the list", || observer.text("LRANGE key 0 -1") == "job");
        assert_eq!(observer.info("replay_failures"), "1");
        assert_eq!(client.info("sync_full"), "2");
        assert!(replica.log().contains("WRONGTYPE"), "{}", replica.log());
    }
}

#[test]
fn a_write_of_the_file_that_fails_stops_the_start_with_its_place_and_error() {
    let push = &["RPUSH", "key", "job"][..];
    for commands in [&[push][..], &[&["MULTI"], push, &["EXEC"]]] {
        let mut node = Node::start("--appendonly yes");
        node.client().expect(&[("SET key text", "OK")]);
        node.stop(SIGKILL);
        let (mut bytes, mut offsets) = (fs::read(node.path(INCREMENT)).unwrap(), Vec::new());
        for command in commands {
            offsets.push(bytes.len());
            encode_command(&mut bytes, command);
        }
        fs::write(node.path(INCREMENT), &bytes).unwrap();

        assert!(!node.try_resume(), "it started: {}", node.log());
        let log = node.log();
        assert!(log.contains(INCREMENT) && log.contains("WRONGTYPE"), "{log}");
        assert!(offsets.iter().any(|at| log.contains(&format!("offset {at}"))), "{log}");
        assert_eq!(fs::read(node.path(INCREMENT)).unwrap(), bytes);
    }
}

#[test]
fn a_replica_saves_what_a_full_sync_has_brought() {
    let (primary, mut replica) = (Node::start(""), Node::start("--save 3600 1"));
    primary.client().expect(&[("SET new 1", "OK")]);
    let follow = format!("REPLICAOF 127.0.0.1 {}", primary.port);
    replica.client().expect(&[("SET old 1", "OK"), ("SAVE", "OK"), (&follow, "OK")]);
    replica.await_info("rdb_saves", "2");
    replica.stop(SIGKILL);
    replica.resume();
    replica.client().expect(&[("MGET old new", "nil 1")]);
}
