//! The nodes' options for connections act on each client of a router, and not on its shared links.

use super::commands::raw_replies;
use crate::support::{Cluster, wait_until};

#[test]
fn the_timeout_closes_idle_clients_and_no_others() {
    let cluster = Cluster::up("--shards 1 --replicas 0");
    let [mut idle, mut watcher, mut waiter, mut subscriber] = [(); 4].map(|()| cluster.plain_in(0));
    subscriber.expect(&[("SUBSCRIBE news", "subscribe news 1")]);
    waiter.send("BLPOP list 0");
    watcher.expect(&[("WATCH a", "OK"), ("CONFIG SET timeout 1", "OK")]);
    let mut last = cluster.plain();
    let listed = format!("CLIENT LIST ID {}", last.text("CLIENT ID"));
    wait_until("the idle clients to go", || watcher.text(&listed).is_empty());
    assert!(idle.is_closed() && last.is_closed());
    assert_eq!(watcher.transact(&["INCR a", "RPUSH list x"]), "1 1");
    assert_eq!(waiter.read_text(), "list x");
    subscriber.expect(&[("PING", "pong ")]);
}

#[test]
fn a_client_past_a_size_limit_takes_nobody_with_it() {
    let cluster = Cluster::up("--shards 1 --replicas 0");
    let [mut greedy, mut other] = [(); 2].map(|()| cluster.plain_in(0));
    other.expect(&[
        ("SETRANGE large 499999 x", "500000"),
        ("CONFIG SET client-output-buffer-limit \"normal 1mb 0 0 pubsub 1mb 0 0\"", "OK"),
        ("CONFIG SET proto-max-bulk-len 2mb client-query-buffer-limit 3mb", "OK"),
    ]);
    for count in 1..=20 {
        greedy.send(&format!("MGET{}", " large".repeat(10)));
        assert_eq!(other.text("INCR count"), count.to_string());
        assert_eq!(greedy.read_text(), "ERR The reply is larger than client-output-buffer-limit");
    }

    // One that does not read is closed, as is a subscriber.
    let mut subscriber = cluster.plain();
    subscriber.expect(&[("SUBSCRIBE news", "subscribe news 1")]);
    greedy.send_together(&["GET large"; 200]);
    let message = format!("PUBLISH news {}", "x".repeat(100_000));
    wait_until("both to be closed", || {
        assert!(["0", "1"].contains(&&*other.text(&message)));
        other.figure("router_budget_disconnections") == 2
    });

    assert_eq!(
        raw_replies(&cluster, b"*3\r\n$3\r\nSET\r\n$1\r\na\r\n$3000000\r\n"),
        "-ERR Protocol error: invalid bulk length\r\n"
    );
    let mut queuer = cluster.plain();
    let set = format!("SET a {}", "x".repeat(1_600_000));
    queuer.expect(&[("MULTI", "OK"), (&set, "QUEUED")]);
    queuer.text(&set);
    wait_until("it to be closed", || other.figure("connected_clients") == 1);
    other.expect(&[("EXISTS a", "0")]);
    assert_eq!(other.figure("router_unknown_outcomes"), 0);
}

#[test]
fn a_pause_of_writes_on_a_node_holds_up_no_read() {
    let cluster = Cluster::up("--shards 1 --replicas 0");
    let [mut writer, mut reader] = [(); 2].map(|()| cluster.plain_in(0));
    writer.expect(&[("CLIENT PAUSE 1", "ERR 'client|pause' is not available through a router*")]);
    let mut node = cluster.primary(1);
    node.expect(&[("CLIENT PAUSE 600000 WRITE", "OK")]);
    writer.send_together(&["INCR a", "GET a"]);
    wait_until("the write to be held", || reader.figure("router_requests_resent") > 0);
    reader.expect(&[("GET a", "nil")]);
    assert!(writer.is_silent());
    node.expect(&[("CLIENT UNPAUSE", "OK")]);
    assert_eq!([writer.read_text(), writer.read_text()], ["1", "1"]);
}

#[test]
fn a_full_node_refuses_a_new_link_with_its_own_error() {
    let cluster = Cluster::up("--shards 1 --replicas 0");
    let mut client = cluster.plain_in(0);
    client.expect(&[
        ("INCR a", "1"),
        ("CONFIG SET maxclients 1", "OK"),
        ("SELECT 5", "ERR max number of clients reached"),
        ("INCR a", "2"),
    ]);
}
