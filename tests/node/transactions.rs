use crate::support::{Node, wait_until};

#[test]
fn a_refused_command_dooms_a_transaction_and_a_failed_one_does_not() {
    Node::start("").client().expect(&[
        ("MULTI", "OK"),
        ("SET a 1", "QUEUED"),
        ("GET", "ERR wrong number*"),
        ("EXEC", "EXECABORT*"),
        ("MULTI", "OK"),
        ("SET a x", "QUEUED"),
        ("INCR a", "QUEUED"),
        ("BLPOP none 0", "QUEUED"),
        ("EXEC", "OK ERR value is not an integer or out of range nil"),
    ]);
}

#[test]
fn watch_notices_every_kind_of_change_and_nothing_else() {
    let node = Node::start("");
    let (mut watcher, mut other) = (node.client(), node.client());
    for (change, disturbs) in [
        ("SADD k b", true),
        ("SADD k a", false),
        ("EXPIRE k 100", true),
        ("RENAME k j", true),
        ("FLUSHALL", true),
        ("SWAPDB 0 1", true),
        ("SWAPDB 2 1", false),
        ("SET unrelated 1", false),
    ] {
        watcher.expect(&[("FLUSHALL", "OK"), ("SADD k a", "1"), ("WATCH k", "OK")]);
        other.text(change);
        watcher.expect(&[("MULTI", "OK"), ("PING", "QUEUED")]);
        assert_eq!(watcher.text("EXEC"), if disturbs { "nil" } else { "PONG" }, "{change}");
    }
}

#[test]
fn watch_notices_a_key_that_expires_untouched() {
    let node = Node::start("");
    let mut client = node.client();
    client.expect(&[("DEBUG SET-ACTIVE-EXPIRE 0", "OK")]);
    wait_until("a watch that begins in time", || {
        client.expect(&[
            ("UNWATCH", "OK"),
            ("MSET k 1 clock 1", "OK"),
            ("PEXPIRE k 200", "1"),
            ("WATCH k", "OK"),
        ]);
        client.text("EXISTS k") == "1"
    });
    client.expect(&[("PEXPIRE clock 200", "1")]);
    wait_until("the deadline", || client.text("EXISTS clock") == "0");
    client.expect(&[("MULTI", "OK"), ("EXEC", "nil")]);
}
