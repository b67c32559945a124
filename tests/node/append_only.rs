use std::fs;

use nix::sys::signal::Signal;

use super::snapshots::interrupt_a_load;
use crate::support::Node;

const INCREMENT: &str = "appendonlydir/appendonly.aof.1.incr.aof";

/// A stopped node whose increment ends in a transaction; and that file's content.
fn written() -> (Node, Vec<u8>) {
    let mut node = Node::start("--appendonly yes");
    node.client().expect(&[
        ("SET a 1", "OK"),
        ("MULTI", "OK"),
        ("INCR a", "QUEUED"),
        ("INCR a", "QUEUED"),
        ("EXEC", "2 3"),
    ]);
    node.stop(Signal::SIGKILL);
    let bytes = fs::read(node.path(INCREMENT)).unwrap();
    (node, bytes)
}

#[test]
fn turning_it_on_and_rewriting_keep_every_write() {
    let mut node = Node::start("");
    let mut client = node.client();
    client.expect(&[
        ("DEBUG POPULATE 5000", "OK"),
        ("SELECT 1", "OK"),
        ("CONFIG SET appendonly yes", "OK"),
        ("INCR n", "1"),
    ]);
    node.await_info("aof_rewrites", "1");
    client.expect(&[("INCR n", "2"), ("BGREWRITEAOF", "Background*"), ("INCR n", "3")]);
    node.await_info("aof_rewrites", "2");
    client.expect(&[("INCR n", "4")]);
    node.stop(Signal::SIGKILL);
    assert_eq!(
        fs::read_to_string(node.path("appendonlydir/appendonly.aof.manifest")).unwrap(),
        "file appendonly.aof.2.base.rdb seq 2 type b\nfile appendonly.aof.2.incr.aof seq 2 type i\n"
    );
    node.options = "--appendonly yes".into();
    node.resume();
    node.client().expect(&[("DBSIZE", "5000"), ("SELECT 1", "OK"), ("GET n", "4")]);
}

#[test]
fn starting_with_it_on_keeps_the_data_of_a_snapshot_or_a_single_file() {
    let mut node = Node::start("");
    node.client().expect(&[("SET from snapshot", "OK"), ("SAVE", "OK")]);
    node.options = "--appendonly yes".into();
    for expected in ["snapshot", "single"] {
        node.stop(Signal::SIGKILL);
        node.resume();
        node.client().expect(&[("GET from", expected)]);
        fs::remove_dir_all(node.path("appendonlydir")).unwrap();
        fs::write(node.path("appendonly.aof"), "*3\r\n$3\r\nSET\r\n$4\r\nfrom\r\n$6\r\nsingle\r\n")
            .unwrap();
    }
}

#[test]
fn a_cut_tail_is_reported_and_kept() {
    let (mut node, bytes) = written();
    let start = bytes.windows(15).position(|window| window == b"*1\r\n$5\r\nMULTI\r\n").unwrap();
    let cut = &bytes[..bytes.len() - 3];
    fs::write(node.path(INCREMENT), cut).unwrap();
    node.options += " --aof-load-truncated no";
    assert!(!node.try_resume() && node.log().contains(&format!("at offset {start}")));
    node.options = "--appendonly yes".into();
    node.resume();
    let mut client = node.client();
    assert_eq!(client.info("aof_truncated_offset"), start.to_string());
    assert_eq!(client.info("aof_truncated_bytes"), (cut.len() - start).to_string());
    assert_eq!(fs::read(client.info("aof_truncated_kept_in")).unwrap(), cut[start..]);
    client.expect(&[("INCR a", "2")]);
    node.stop(Signal::SIGKILL);
    node.resume();
    node.client().expect(&[("GET a", "2")]);
}

#[test]
fn damage_in_the_middle_stops_the_start_with_its_place() {
    let (mut node, mut bytes) = written();
    let start = bytes.windows(13).position(|window| window == b"*3\r\n$3\r\nSET\r\n").unwrap();
    bytes[start + 4] = b'!';
    fs::write(node.path(INCREMENT), &bytes).unwrap();
    assert!(!node.try_resume());
    assert!(
        node.log().contains(&format!("{INCREMENT}: it is damaged at offset {start}")),
        "{}",
        node.log()
    );
    assert_eq!(fs::read(node.path(INCREMENT)).unwrap(), bytes);
}

#[test]
fn a_file_cannot_run_the_node() {
    let (mut node, bytes) = written();
    fs::write(node.path(INCREMENT), [b"*1\r\n$8\r\nSHUTDOWN\r\n", &bytes[..]].concat()).unwrap();
    assert!(
        !node.try_resume() && node.log().contains("offset 0: 'shutdown' is not a command that")
    );
}

#[test]
fn every_truncation_loads_a_prefix_and_no_changed_byte_crashes() {
    let (mut node, bytes) = written();
    for at in 0..bytes.len() {
        fs::write(node.path(INCREMENT), &bytes[..at]).unwrap();
        node.resume();
        assert!(["nil", "1"].contains(&node.client().text("GET a").as_str()), "cut at {at}");
        node.stop(Signal::SIGKILL);
        let mut changed = bytes.clone();
        changed[at] = if changed[at] == b'9' { b'-' } else { b'9' };
        fs::write(node.path(INCREMENT), changed).unwrap();
        if node.try_resume() {
            node.stop(Signal::SIGKILL);
        } else {
            let (log, reasons) = (node.log(), ["damaged at offset", "the write at offset"]);
            assert!(reasons.iter().any(|reason| log.contains(reason)), "{log}");
        }
    }
}

#[test]
fn files_of_the_first_release_still_load() {
    for options in ["", "--appendonly yes"] {
        let mut node = Node::prepare(options);
        let fixtures =
            std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/node-0.1");
        fs::create_dir(node.path("appendonlydir")).unwrap();
        let names = ["manifest", "2.base.rdb", "2.incr.aof"]
            .map(|part| format!("appendonlydir/appendonly.aof.{part}"));
        for name in names.iter().map(String::as_str).chain(options.is_empty().then_some("dump.rdb"))
        {
            fs::copy(fixtures.join(name), node.path(name)).unwrap();
        }
        node.resume();
        node.client().expect(&[
            ("GET counter", "2"),
            ("EXPIRETIME session", "4000000000"),
            ("LRANGE jobs 0 -1", "a b"),
            ("ZRANGE waiting 0 -1 WITHSCORES", "ann 1 bob 2.5"),
            ("HEXPIRETIME user FIELDS 2 name token", "-1 4000000000"),
            ("XRANGE log - +", "1-1 event start"),
            ("FCALL answer 0", "42"),
            ("SELECT 1", "OK"),
            ("SMEMBERS seats", "7"),
        ]);
    }
}

#[test]
fn it_can_be_turned_on_while_a_snapshot_loads() {
    let mut node = interrupt_a_load(|mut client| {
        client.expect(&[("CONFIG SET appendonly yes", "OK")]);
    });
    node.await_info("aof_rewrites", "1");
    node.client().expect(&[("SET later 1", "OK")]);
    node.stop(Signal::SIGKILL);
    node.options = "--appendonly yes".into();
    node.resume();
    node.client().expect(&[("DBSIZE", "100001")]);
}

#[test]
fn a_replaced_part_is_gone_before_its_name_is_used_again() {
    let mut node = Node::start("--appendonly yes");
    let mut client = node.client();
    client.expect(&[
        ("SET a 1", "OK"),
        ("CONFIG SET appendonly no", "OK"),
        ("BGREWRITEAOF", "Background*"),
    ]);
    node.await_info("aof_rewrite_in_progress", "0");
    assert!(!node.path(INCREMENT).exists());
    client.expect(&[
        ("CONFIG SET appendonly yes", "OK"),
        ("SET b 2", "OK"),
        ("WAITAOF 1 0 0", "1 0"),
    ]);
    node.stop(Signal::SIGKILL);
    node.resume();
    node.client().expect(&[("MGET a b", "1 2")]);
}

#[test]
fn a_crash_before_the_first_rewrite_ends_loads_the_newer_of_the_old_file_and_the_snapshot() {
    for (steps, expected) in [
        (["CONFIG SET appendonly no", "SET a saved", "SAVE"], "saved"),
        (["SAVE", "SET a logged", "CONFIG SET appendonly no"], "logged"),
    ] {
        let mut node = Node::start("--appendonly yes");
        let mut client = node.client();
        client.expect(&[("SET a first", "OK")]);
        client.expect(&steps.map(|step| (step, "OK")));
        let drafts =
            [1, 2].map(|it| node.path(&format!("appendonlydir/appendonly.aof.{it}.base.rdb.tmp")));
        drafts.iter().for_each(|path| fs::create_dir(path).unwrap());
        client.expect(&[("CONFIG SET appendonly yes", "OK")]);
        node.await_info("aof_last_bgrewrite_status", "err");
        node.stop(Signal::SIGKILL);
        drafts.iter().for_each(|path| fs::remove_dir(path).unwrap());
        node.resume();
        node.client().expect(&[("GET a", expected)]);
    }
}
