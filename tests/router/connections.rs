//! What Redis remembers for a connection. `b` is on the first of three shards, `c` on the second
//! and `a` on the third.

use std::net::TcpStream;
use std::process::Stdio;

use super::Router;
use crate::support::{Client, Cluster, slotwise, wait_until};

#[test]
fn the_routers_own_replies_leave_whatever_their_size() {
    let cluster = Cluster::up("--shards 1 --replicas 0");
    let mut client = cluster.plain();
    for size in [65_000, 70_000, 300_000, 5_000_000] {
        assert_eq!(client.text(&format!("ECHO {}", "x".repeat(size))).len(), size);
    }
    assert!(client.text("COMMAND DOCS").contains("zunionstore"));
    assert!(client.text("COMMAND").contains("zunionstore"));
}

#[test]
fn info_has_what_libraries_read() {
    let cluster = Cluster::up("--shards 2 --replicas 0");
    let mut client = cluster.plain();
    assert!(client.text("MODULE LIST").contains("ReJSON"));
    client.expect(&[("CONFIG SET maxmemory 768mb", "OK")]);
    assert_eq!(client.info("maxmemory_human"), "1.50G");
    assert!(client.info("used_memory_peak_human").ends_with(['K', 'M']));
    let id = client.info("run_id");
    assert!(id.len() == 40 && id == cluster.plain().info("run_id"));
    assert_ne!(id, cluster.another_router("").client().info("run_id"));
}

#[test]
fn silenced_replies_are_dropped_and_their_commands_run() {
    let cluster = Cluster::up("--replicas 0");
    let mut client = cluster.plain();
    client.send_together(&["INCR a", "CLIENT REPLY SKIP", "INCR a", "INCR a", "CLIENT REPLY OFF"]);
    client.send_together(&["MSET b 1 c 2", "NOSUCH", "PING", "DBSIZE", "BLPOP none 0.01"]);
    client.send_together(&["MULTI", "INCR a", "EXEC", "CLIENT REPLY SKIP", "CLIENT REPLY ON"]);
    assert_eq!([(); 3].map(|()| client.read_text()), ["1", "3", "OK"]);
    client.expect(&[("MGET a b c", "4 1 2"), ("CLIENT REPLY MAYBE", "ERR syntax error")]);
    client.send("CLIENT REPLY OFF");
    client.expect(&[("SUBSCRIBE news", "subscribe news 1"), ("RESET", "RESET"), ("GET a", "4")]);
}

#[test]
fn no_touch_is_one_clients_own_and_reset_ends_every_mode() {
    let cluster = Cluster::up("--replicas 0 -- --maxmemory-policy allkeys-lfu --lfu-log-factor 0");
    let [mut client, mut other] = [(); 2].map(|()| cluster.plain_in(0));
    client.expect(&[
        ("CONFIG SET lfu-decay-time 0", "OK"),
        ("SET a 1", "OK"),
        ("CLIENT NO-TOUCH ON", "OK"),
        ("CLIENT NO-EVICT ON", "OK"),
        ("CLIENT NO-TOUCH PERHAPS", "ERR syntax error"),
    ]);
    let uses = |client: &mut Client| client.text("OBJECT FREQ a").parse::<u32>().unwrap();
    let before = uses(&mut client);
    client.expect(&[("GET a", "1"), ("HELLO 3", "server*"), ("GET a", "1")]);
    assert_eq!(uses(&mut client), before);
    other.text("GET a");
    assert_eq!(uses(&mut client), before + 1);

    client.expect(&[("SELECT 2", "OK"), ("CLIENT TRACKING ON", "OK")]);
    assert!(client.text("CLIENT INFO").contains(" flags=teT db=2 "));
    client.expect(&[("RESET", "RESET"), ("GET a", "1"), ("CLIENT GETREDIR", "-1")]);
    assert!(client.text("CLIENT INFO").contains(" flags=N db=0 "));
    assert_eq!(uses(&mut client), before + 2);
}

#[test]
fn one_client_unblocks_another() {
    let cluster = Cluster::up("--replicas 0");
    let [mut waiter, mut bystander, mut client] = [(); 3].map(|()| cluster.plain());
    let id = waiter.text("CLIENT ID");
    bystander.send("BLPOP a 0");
    for (wait, reason, reply) in [
        ("BLPOP a 0", "", "nil"),
        ("XREAD BLOCK 0 STREAMS b $", "ERROR", "UNBLOCKED client unblocked via CLIENT UNBLOCK"),
        ("WAIT 1 0", "TIMEOUT", "0"),
    ] {
        waiter.send(wait);
        client.await_figure("blocked_clients", 2);
        assert_eq!(client.text(&format!("CLIENT UNBLOCK {id} {reason}")), "1");
        assert_eq!(waiter.read_text(), reply);
    }
    client.expect(&[(&format!("CLIENT UNBLOCK {id}"), "0"), ("RPUSH a x", "1")]);
    assert_eq!(bystander.read_text(), "a x");
}

#[test]
fn a_users_rights_hold_for_the_routers_commands_and_end_with_the_user() {
    let cluster = Cluster::up("--shards 1 --replicas 0");
    let [mut admin, mut client] = [(); 2].map(|()| cluster.plain_in(0));
    admin.expect(&[("ACL SETUSER app on >pw ~* +get", "OK")]);
    client.expect(&[
        ("AUTH app pw", "OK"),
        ("SELECT 1", "NOPERM*"),
        ("CLIENT NO-TOUCH ON", "NOPERM*"),
        ("CLIENT NO-EVICT ON", "NOPERM*"),
        ("CLIENT UNBLOCK 1", "NOPERM*"),
        ("CLIENT TRACKING ON", "NOPERM*"),
        ("CLIENT GETREDIR", "-1"),
        ("GET a", "nil"),
    ]);
    admin.expect(&[("ACL SETUSER app -get", "OK")]);
    client.expect(&[("GET a", "NOPERM*")]);
    admin.expect(&[("ACL DELUSER app", "1")]);
    client.expect(&[("GET a", "WRONGPASS*")]);
    assert!(client.is_closed());
}

#[test]
fn any_pattern_hears_of_every_shard_and_of_each_message_once() {
    let cluster = Cluster::up("-- --notify-keyspace-events E$");
    let [mut client, mut subscriber] = [(); 2].map(|()| cluster.plain_in(0));
    subscriber.expect(&[("PSUBSCRIBE *", "psubscribe * 1")]);
    for _ in 0..2 {
        for key in ["a", "b", "c"] {
            client.expect(&[(&format!("SET {key} 1"), "OK"), ("WAIT 1 0", "1")]);
            assert_eq!(subscriber.read_text(), format!("pmessage * __keyevent@0__:set {key}"));
            client.expect(&[("PUBLISH __keyevent@0__:own x", "1"), ("PUBSUB NUMPAT", "1")]);
            assert_eq!(subscriber.read_text(), "pmessage * __keyevent@0__:own x");
        }
        cluster.operate("failover --shard 2");
        cluster.settle();
    }
    subscriber.expect(&[("PING", "pong ")]);
}

#[test]
fn notifications_show_neither_moves_nor_stored_names() {
    let cluster = Cluster::up("--shards 2 --replicas 0 -- --notify-keyspace-events KA");
    let [mut client, mut subscriber] = [(); 2].map(|()| cluster.plain_in(0));
    subscriber.expect(&[("PSUBSCRIBE __keyspace@0__:[br]*", "psubscribe*")]);
    client.expect(&[("SET b 1", "OK")]);
    assert!(subscriber.read_text().ends_with("__keyspace@0__:b set"));
    cluster.reshard("3300", 2, "keys");
    client.expect(&[("SET rq:job 1", "OK")]);
    assert!(subscriber.read_text().ends_with("__keyspace@0__:rq:job set"));
}

#[test]
fn a_router_without_the_secret_says_so() {
    let cluster = Cluster::up("--shards 1 --replicas 0");
    let entry = format!("127.0.0.1:{}", cluster.ports.first);
    for source in [["--cluster", &entry], ["--coordinators", &cluster.coordinators()]] {
        let (port, mut command) = (cluster.ports.first + 98, slotwise());
        command.env_remove("SLOTWISE_SECRET").current_dir(cluster.directory.path().join("node-1"));
        command.args(["router", "--port", &port.to_string()]).args(source);
        let router = Router { port, process: command.stdout(Stdio::null()).spawn().unwrap() };
        wait_until("the router to listen", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        let reply = router.client().text("GET a");
        assert!(reply.starts_with("CLUSTERDOWN") && reply.contains("--secret-file"), "{reply}");
    }
}
