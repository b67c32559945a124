//! Pub/Sub, notifications, tracking, and commands about clients.

use crate::support::Node;

#[test]
fn messages_reach_channels_and_patterns() {
    let node = Node::start("");
    let mut subscriber = node.client();
    subscriber.expect(&[
        ("SUBSCRIBE news", "subscribe news 1"),
        ("PSUBSCRIBE n?w[st]", "psubscribe n?w[st] 2"),
        ("GET a", "ERR Can't execute 'get'*"),
    ]);
    node.client().expect(&[
        ("PUBLISH news hi", "2"),
        ("SPUBLISH news hi", "0"),
        ("PUBSUB NUMSUB news", "news 1"),
    ]);
    assert_eq!(subscriber.read_text(), "message news hi");
    assert_eq!(subscriber.read_text(), "pmessage n?w[st] news hi");
}

#[test]
fn keyspace_events_come_in_order() {
    let node = Node::start("--notify-keyspace-events KA");
    let mut subscriber = node.client();
    subscriber.text("SUBSCRIBE __keyspace@0__:k");
    node.client().expect(&[
        ("SADD k a", "1"),
        ("SADD k a", "0"),
        ("SREM k a", "1"),
        ("SET k 1 PX 1", "OK"),
    ]);
    for event in ["sadd", "srem", "del", "set", "expire", "expired"] {
        assert_eq!(subscriber.read_text(), format!("message __keyspace@0__:k {event}"));
    }
}

#[test]
fn a_tracking_client_hears_once_about_what_it_has_read() {
    let node = Node::start("");
    let (mut cache, mut writer) = (node.client(), node.client());
    cache.expect(&[
        ("HELLO 3", "server*"),
        ("CLIENT TRACKING ON NOLOOP", "OK"),
        ("MGET a b", "nil nil"),
        ("SET b 1", "OK"),
    ]);
    writer.expect(&[
        ("SET unread 1", "OK"),
        ("SET a 1", "OK"),
        ("SET a 2", "OK"),
        ("FLUSHALL", "OK"),
    ]);
    assert_eq!([cache.read_text(), cache.read_text()], ["invalidate a", "invalidate nil"]);
    cache.expect(&[("CLIENT TRACKING OFF", "OK"), ("CLIENT TRACKING ON BCAST PREFIX user:", "OK")]);
    writer.expect(&[("MSET other 1 user:1 1", "OK")]);
    assert_eq!(cache.read_text(), "invalidate user:1");
}

#[test]
fn a_pause_holds_writes_and_lets_reads_pass() {
    let node = Node::start("");
    let (mut operator, mut writer) = (node.client(), node.client());
    operator.expect(&[("CLIENT PAUSE 600000 WRITE", "OK")]);
    writer.send("SET a 1");
    node.await_info("blocked_clients", "1");
    operator.expect(&[("GET a", "nil"), ("CLIENT UNPAUSE", "OK")]);
    assert_eq!(writer.read_text(), "OK");
}

#[test]
fn monitor_and_slowlog_hide_passwords() {
    let node = Node::start("--slowlog-log-slower-than 0");
    let (mut monitor, mut client) = (node.client(), node.client());
    monitor.expect(&[("MONITOR", "OK")]);
    client.expect(&[
        ("AUTH default hunter2", "OK"),
        ("CONFIG SET masterauth hunter2", "OK"),
        (r#"ECHO "a\r\n""#, "a\r\n"),
    ]);
    let shown = [(); 2].map(|()| monitor.read_text());
    assert!(
        shown[0].ends_with(r#""AUTH" "(redacted)" "(redacted)""#)
            && shown[1].ends_with(r#""ECHO" "a\r\n""#)
    );
    let slowlog = client.text("SLOWLOG GET");
    assert!(slowlog.contains("masterauth (redacted)") && !slowlog.contains("hunter2"));
}

#[test]
fn config_set_applies_all_of_its_options_or_none() {
    Node::start("").client().expect(&[
        ("CONFIG SET maxmemory 1gb timeout soon", "ERR CONFIG SET failed (possibly related to argument 'timeout')*"),
        ("CONFIG GET MAXMEMORY", "maxmemory 0"),
        ("CONFIG SET dir /", "ERR CONFIG SET failed (possibly related to argument 'dir') - can't set protected config"),
        ("CONFIG SET zset-max-ziplist-entries 1", "OK"),
        ("ZADD z 1 a 2 b", "2"),
        ("OBJECT ENCODING z", "skiplist"),
    ]);
}

#[test]
fn broadcast_tracking_can_be_turned_on_again_with_other_options() {
    let node = Node::start("");
    let mut cache = node.client();
    cache.expect(&[
        ("HELLO 3", "server*"),
        ("CLIENT TRACKING ON BCAST", "OK"),
        ("CLIENT TRACKING ON BCAST NOLOOP", "OK"),
        ("SET own 1", "OK"),
    ]);
    node.client().expect(&[("SET a 1", "OK")]);
    assert_eq!(cache.read_text(), "invalidate a");
    cache.expect(&[("PING", "PONG")]);
}

#[test]
fn overlaps_are_found_among_very_many_prefixes() {
    let prefixes: String = (0..100_000).map(|number| format!(" PREFIX {number}:")).collect();
    let node = Node::start("");
    let mut cache = node.client();
    assert_eq!(cache.text(&format!("CLIENT TRACKING ON BCAST{prefixes}")), "OK");
    cache.expect(&[
        (
            "CLIENT TRACKING ON BCAST PREFIX 7:a",
            "ERR Prefix '7:a' overlaps with an existing prefix '7:'*",
        ),
        (
            "CLIENT TRACKING ON BCAST PREFIX 99999",
            "ERR Prefix '99999' overlaps with an existing prefix '99999:'*",
        ),
        (
            "CLIENT TRACKING ON BCAST PREFIX ab PREFIX c PREFIX a",
            "ERR Prefix 'ab' overlaps with another provided prefix 'a'*",
        ),
        ("CLIENT TRACKING ON BCAST PREFIX a PREFIX b", "OK"),
    ]);
}
