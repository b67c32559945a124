//! A command that has waited is subject to what holds when it wakes.

use crate::support::Node;

#[test]
fn a_woken_read_is_tracked() {
    let node = Node::start("");
    let (mut cache, mut writer) = (node.client(), node.client());
    cache.expect(&[("HELLO 3", "server*"), ("CLIENT TRACKING ON", "OK")]);
    cache.send("XREAD BLOCK 0 STREAMS s $");
    node.await_info("blocked_clients", "1");
    writer.expect(&[("XADD s 1-1 a 1", "1-1"), ("XADD s 2-1 a 2", "2-1")]);
    while !cache.read_text().contains("1-1") {}
    assert_eq!(cache.read_text(), "invalidate s");
}

#[test]
fn a_woken_write_waits_for_a_pause_and_is_refused_without_memory() {
    let node = Node::start("");
    let (mut waiter, mut operator) = (node.client(), node.client());
    waiter.send("BLPOP l 0");
    node.await_info("blocked_clients", "1");
    operator.expect(&[
        ("MULTI", "OK"),
        ("RPUSH l x", "QUEUED"),
        ("CLIENT PAUSE 600000 WRITE", "QUEUED"),
        ("EXEC", "1 OK"),
        ("LLEN l", "1"),
        ("CLIENT UNPAUSE", "OK"),
    ]);
    assert_eq!(waiter.read_text(), "l x");

    waiter.send("BLMOVE x y LEFT LEFT 0");
    node.await_info("blocked_clients", "1");
    operator.expect(&[
        ("RPUSH l job", "1"),
        ("CONFIG SET maxmemory 1", "OK"),
        ("RENAME l x", "OK"),
        ("LLEN x", "1"),
    ]);
    assert!(waiter.read_text().starts_with("OOM"));
}

#[test]
fn waitaof_ends_when_the_file_is_turned_off() {
    let node = Node::start("--appendonly yes");
    let mut waiter = node.client();
    waiter.send("WAITAOF 1 1 0");
    node.await_info("blocked_clients", "1");
    node.client().expect(&[("CONFIG SET appendonly no", "OK")]);
    assert!(waiter.read_text().contains("appendonly is disabled"));
}

#[test]
fn a_monitor_sees_a_blocked_command_once() {
    let node = Node::start("");
    let (mut monitor, mut waiter) = (node.client(), node.client());
    monitor.expect(&[("MONITOR", "OK")]);
    waiter.send("BLPOP l 0");
    assert!(monitor.read_text().contains("BLPOP"));
    node.client().expect(&[("RPUSH l x", "1"), ("ECHO end", "end")]);
    assert!(monitor.read_text().contains("RPUSH"));
    assert!(monitor.read_text().contains("ECHO"));
}
