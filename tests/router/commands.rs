//! With three shards, `b` is on the first, `c` on the second and `a` on the third.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use serde_json::Value;
use slotwise_wire::resp::{Frame, encode_command};

use crate::support::{Client, Cluster, wait_until};

/// All that the router says to `requests`, after which the client sends nothing more.
pub fn raw_replies(cluster: &Cluster, requests: &[u8]) -> String {
    let (mut socket, mut replies) =
        (TcpStream::connect(("127.0.0.1", cluster.router_port())).unwrap(), Vec::new());
    socket.write_all(requests).unwrap();
    // As in Redis, a client that stops sending is not waited for while it is blocked.
    if !requests.ends_with(b"QUIT\r\n") {
        socket.shutdown(Shutdown::Write).unwrap();
    }
    socket.read_to_end(&mut replies).unwrap();
    replies.into_iter().map(char::from).collect()
}

/// Leaves out the cases that show a node's own view of slots or of its connections.
#[test]
fn the_replies_recorded_from_redis_come_through_unchanged() {
    let (cluster, mut checked) = (Cluster::up("--replicas 0"), 0);
    cluster.plain_in(1);
    let files = [
        include_str!("../fixtures/cases/arrays-and-options.json"),
        include_str!("../fixtures/cases/basics.json"),
        include_str!("../fixtures/cases/derived-types.json"),
        include_str!("../fixtures/cases/edge-cases.json"),
    ];
    for case in files.iter().flat_map(|file| serde_json::from_str::<Vec<Value>>(file).unwrap()) {
        if ["CROSSSLOT", "\"CLUSTER\""].iter().any(|word| case.to_string().contains(word)) {
            continue;
        }
        let commands: Vec<Vec<String>> = serde_json::from_value(case["commands"].clone()).unwrap();
        let expected: Vec<String> = serde_json::from_value(case["replies"].clone()).unwrap();
        // Only a whole database shows a script all its keys.
        let database = u8::from(case["name"] == "KEYS called from a script crashes");
        let mut requests = format!(
            "SELECT {database}\r\nFLUSHALL\r\nSCRIPT FLUSH\r\nFUNCTION FLUSH\r\nHELLO {}\r\nECHO start\r\n",
            case["resp"]
        )
        .into_bytes();
        commands.iter().for_each(|command| encode_command(&mut requests, command));
        let replies = raw_replies(&cluster, &[&requests, &b"QUIT\r\n"[..]].concat());
        assert_eq!(
            replies.split_once("start\r\n").unwrap().1,
            expected.concat() + "+OK\r\n",
            "{}",
            case["name"]
        );
        checked += 1;
    }
    assert!(checked > 60, "only {checked} cases");
}

#[test]
fn keys_of_all_shards_look_like_one_keyspace() {
    let cluster = Cluster::up("--replicas 0");
    let mut client = cluster.plain();
    client.expect(&[
        ("RANDOMKEY", "nil"),
        ("MSET a 1 b 2 c 3 {a}x 4 a 5", "OK"),
        ("MSET a 1 b", "ERR wrong number of arguments for 'mset' command"),
        ("MGET c {a}x missing b a c", "3 4 nil 2 5 3"),
        ("EXISTS a b missing a", "3"),
        ("TOUCH a b c", "3"),
        ("DBSIZE", "4"),
        ("RENAME a b", "CROSSSLOT Keys in request don't hash to the same slot. This needs*"),
        ("MSETNX a 1 b 2", "CROSSSLOT*"),
        ("SCAN nonsense", "ERR invalid cursor"),
        ("CLUSTER SLOTS", "ERR This instance has cluster support disabled"),
        ("MONITOR", "ERR 'monitor' is not available through a router*"),
        ("CONFIG SET maxmemory-policy allkeys-lru", "OK"),
    ]);
    assert_eq!(cluster.primary(3).text("MGET a {a}x"), "5 4");
    assert_eq!(client.sorted("KEYS *"), "a b c {a}x");
    assert_eq!(client.scan_all("MATCH ? COUNT 1"), ["a", "b", "c"]);
    wait_until("a key of the first shard", || client.text("RANDOMKEY") == "b");
    assert!(client.info("db0").starts_with("keys=4,expires=0"));
    let fields =
        ["redis_mode", "cluster_enabled", "role", "maxmemory_policy"].map(|it| client.info(it));
    assert_eq!(fields, ["standalone", "0", "master", "allkeys-lru"]);

    let sha = client.text("SCRIPT LOAD \"return redis.call('GET', KEYS[1])\"");
    let library = "\"#!lua name=l\\nredis.register_function('f', function(k) return k[1] end)\"";
    client.expect(&[
        (&format!("EVALSHA {sha} 1 a"), "5"),
        (&format!("EVALSHA {sha} 1 b"), "2"),
        (&format!("SCRIPT EXISTS {sha} 0"), "1 0"),
        (&format!("FUNCTION LOAD {library}"), "l"),
        ("FCALL f 1 c", "c"),
        ("FCALL f 2 a c", "CROSSSLOT*"),
        ("SCRIPT KILL", "NOTBUSY*"),
        ("EVAL \"redis.call('INCR', KEYS[1]) return {err='MOVED 1 x:1'}\" 1 b", "MOVED 1 x:1"),
        ("GET b", "3"),
        ("UNLINK a b missing", "2"),
        ("FLUSHALL", "OK"),
        ("DEL c {a}x", "0"),
    ]);
    let large = "v".repeat(3 << 20);
    [format!("SET a {large}"), "APPEND a !".into(), "GET a".into()]
        .iter()
        .for_each(|it| client.send(it));
    assert_eq!([(); 3].map(|()| client.read_text().len()), [2, 7, large.len() + 1]);
}

#[test]
fn handshakes_and_odd_input_are_answered_as_by_a_node() {
    let cluster = Cluster::up("--shards 2 --replicas 0");
    let (mut client, mut other) = (cluster.plain(), cluster.plain());
    client.expect(&[
        ("HSET a f v", "1"),
        ("HELLO 4", "NOPROTO*"),
        ("HELLO 3 SETNAME app", "server redis version 8.8.0 proto 3 id*"),
        ("CLIENT MAINT_NOTIFICATIONS ON", "OK"),
        ("SELECT 0", "OK"),
        ("EVAL \"return {1, {2, {3, {}}}, 4}\" 0", "1 2 3  4"),
    ]);
    client.send("HGETALL a");
    assert!(matches!(client.read(), Frame::Map(_)));
    other.send("HGETALL a");
    assert!(matches!(other.read(), Frame::Array(_)));
    assert!(other.text("CLIENT LIST").contains(" name=app "));
    assert_eq!(other.text(&format!("CLIENT KILL ID {}", client.text("CLIENT ID"))), "1");
    other.await_figure("connected_clients", 1);

    assert_eq!(
        raw_replies(&cluster, b"SET b 1\r\n\r\n*0\r\nPING\r\nGET b\r\n*1\r\n$-5\r\nPING\r\n"),
        "+OK\r\n+PONG\r\n$1\r\n1\r\n-ERR Protocol error: invalid bulk length\r\n"
    );
    assert_eq!(raw_replies(&cluster, b"GET b\r\nQUIT\r\nDEL b\r\n"), "$1\r\n1\r\n+OK\r\n");
    assert_eq!(raw_replies(&cluster, b"POST / HTTP/1.1\r\nDEL b\r\n"), "");
}

#[test]
fn transactions_and_watches_work_within_a_slot() {
    let cluster = Cluster::up("--replicas 0");
    let (mut client, mut other) = (cluster.plain(), cluster.plain());
    let mut exec = |client: &mut Client, commands: &[&str]| {
        client.text("MULTI");
        commands.iter().for_each(|command| drop(client.text(command)));
        assert_eq!(other.text("PING"), "PONG");
        client.text("EXEC")
    };
    assert_eq!(
        exec(&mut client, &["INCR a", "PING", "MGET a {a}x", "LPOP a"]),
        "1 PONG 1 nil WRONGTYPE Operation against a key holding the wrong kind of value"
    );
    client.expect(&[
        ("MULTI", "OK"),
        ("INCR a", "QUEUED"),
        ("INCR b", "CROSSSLOT Keys in request don't hash to the same slot. A transaction needs*"),
        ("EXEC", "EXECABORT*"),
    ]);
    for refused in ["NOSUCH", "SUBSCRIBE news", "HELLO 3", "FLUSHALL"] {
        assert!(exec(&mut client, &["INCR a", refused]).starts_with("EXECABORT"));
    }
    client.expect(&[("WATCH a", "OK"), ("GET a", "1"), ("WATCH b", "CROSSSLOT*")]);
    assert_eq!(exec(&mut client, &["INCR a"]), "2");
    client.expect(&[("WATCH a", "OK"), ("WATCH {a}x", "OK")]);
    cluster.plain().text("INCR a");
    assert_eq!(exec(&mut client, &["SET {a}x 1"]), "nil");
    client.expect(&[("WATCH a", "OK"), ("UNWATCH", "OK"), ("INCR a", "4"), ("WATCH {a}x", "OK")]);
    assert_eq!(exec(&mut client, &["INCR a"]), "5");

    cluster.primary(3).text("CONFIG SET maxmemory 1");
    assert!(
        exec(&mut client, &["INCR a"])
            .starts_with("EXECABORT Transaction discarded because of: OOM")
    );
}

#[test]
fn blocked_clients_and_subscribers_hold_up_nobody() {
    let cluster = Cluster::up("-- --notify-keyspace-events E$");
    let [mut waiter, mut subscriber, mut client] = [(); 3].map(|()| cluster.plain());
    ["BLPOP a 0", "GET b"].iter().for_each(|command| waiter.send(command));
    client.await_figure("blocked_clients", 1);
    client.expect(&[
        ("BLPOP a b 0", "CROSSSLOT*"),
        ("BLPOP a 0.01", "nil"),
        ("SET b 1", "OK"),
        ("RPUSH a x", "1"),
    ]);
    assert_eq!([waiter.read_text(), waiter.read_text()], ["a x", "1"]);
    assert_eq!(client.text("WAIT 1 0"), "1");
    waiter.send("BLPOP a 0");
    client.await_figure("blocked_clients", 1);
    drop(waiter);
    cluster.primary(3).await_figure("blocked_clients", 0);

    subscriber.expect(&[
        ("SUBSCRIBE news", "subscribe news 1"),
        ("PSUBSCRIBE __keyevent*", "psubscribe __keyevent* 2"),
        ("SSUBSCRIBE a", "ssubscribe a 1"),
        ("GET a", "ERR Can't execute 'get'*"),
        ("PING", "pong "),
    ]);
    for (command, reply, message) in [
        ("PUBLISH news 1", "1", "message news 1"),
        ("SPUBLISH a 2", "1", "smessage a 2"),
        ("SET b 3", "OK", "pmessage __keyevent* __keyevent@0__:set b"),
        ("SET c 4", "OK", "pmessage __keyevent* __keyevent@0__:set c"),
    ] {
        assert_eq!([client.text(command), subscriber.read_text()], [reply, message]);
    }
    client.expect(&[("PUBSUB NUMSUB news x", "news 1 x 0"), ("PUBSUB SHARDCHANNELS", "a")]);
    subscriber.expect(&[("UNSUBSCRIBE", "unsubscribe news 1"), ("RESET", "RESET"), ("GET b", "3")]);
    wait_until("the nodes to forget it", || client.text("PUBSUB NUMPAT") == "0");
}

#[test]
fn colocated_keys_share_a_slot_under_their_own_names() {
    let cluster = Cluster::up("--replicas 0");
    let mut client = cluster.plain();
    client.expect(&[
        ("SET r 0", "OK"),
        ("MULTI", "OK"),
        ("RPUSH rq:one 1 2 3", "QUEUED"),
        ("XADD rq:log 1-1 f v", "QUEUED"),
        ("LMPOP 1 rq:one LEFT", "QUEUED"),
        ("EXEC", "3 1-1 rq:one 1"),
        ("BLMOVE rq:one rq:two LEFT LEFT 0", "2"),
        ("BLPOP rq:none rq:two 0", "rq:two 2"),
        ("XREAD STREAMS rq:log 0", "rq:log 1-1 f v"),
        ("EVAL \"return redis.call('LLEN', 'rq:' .. ARGV[1])\" 1 rq:log one", "1"),
    ]);
    assert_eq!(client.sorted("KEYS r*"), "r rq:log rq:one");
    assert_eq!(client.scan_all("MATCH rq:o*"), ["rq:one"]);
    assert_eq!(client.scan_all("MATCH {*"), [""; 0]);
    let plain = cluster.another_router("--colocate=");
    assert_eq!(plain.client().sorted("KEYS *"), "r {rq:}rq:log {rq:}rq:one");
}

#[test]
fn routers_follow_the_clusters_prefixes_and_list_only_keys_that_they_can_read() {
    let cluster = Cluster::up("--shards 1 --replicas 0");
    wait_until("the router's prefixes", || cluster.operate("colocate")[0] == "rq:");
    let (mut client, mut node) = (cluster.plain(), cluster.primary(1));
    node.expect(&[("SET rq:direct 1", "OK")]);
    client.expect(&[("SET rq:routed 1", "OK"), ("KEYS *", "rq:routed")]);
    assert_eq!(client.scan_all(""), ["rq:routed"]);

    cluster.operate("colocate rq:,bull:");
    let script = "EVAL \"return redis.call('SET', 'bull:' .. 'made', 1)\" 0";
    wait_until("the router to follow", || {
        client.expect(&[("SET bull:named 1", "OK"), (script, "OK")]);
        node.text("EXISTS {bull:}bull:named {bull:}bull:made") == "2"
    });
    assert!(cluster.failure_of("colocate {a}").contains("brace"));
    client.expect(&[("SELECT 1", "OK"), ("SET {rq:}rq:x 1", "OK"), ("KEYS *", "{rq:}rq:x")]);
}

#[test]
fn a_colocated_key_stays_where_its_name_finds_it() {
    let cluster = Cluster::up("--shards 1 --replicas 0");
    let refusal = "ERR A key with a colocated prefix*";
    cluster.plain().expect(&[
        ("SET rq:a 1", "OK"),
        ("MOVE rq:a 1", refusal),
        ("SELECT 1", "OK"),
        ("MSET rq:b 1 c 1", "OK"),
        ("COPY c rq:c DB 0", refusal),
        ("MOVE rq:b 2", "1"),
        ("MOVE c 0", "1"),
    ]);
}

#[test]
fn a_cluster_with_a_sentinel_name_renames_no_key() {
    let cluster = Cluster::up("--shards 1 --replicas 0 --sentinel-name mymaster");
    cluster.primary(1).expect(&[("SET rq:a 1", "OK")]);
    wait_until("the router to follow", || cluster.plain().text("GET rq:a") == "1");
    assert_eq!(cluster.operate("colocate"), Value::Array(Vec::new()));
}

#[test]
fn a_client_that_waits_in_a_database_is_closed_when_that_changes_its_kind() {
    let cluster = Cluster::up("--replicas 0");
    let (mut waiter, mut idle) = (cluster.plain(), cluster.plain());
    [&mut waiter, &mut idle].into_iter().for_each(|it| it.expect(&[("SELECT 1", "OK")]));
    waiter.send("BLPOP b 0");
    wait_until("the client to wait", || cluster.primary(2).figure("blocked_clients") == 1);
    cluster.operate("database 1 --spread");
    assert!(waiter.is_closed());
    idle.expect(&[("RPUSH b x", "1")]);
}

#[test]
fn reads_go_to_replicas_when_asked() {
    let cluster = Cluster::up("--shards 1");
    let router = cluster.another_router("--read-from replica");
    let (mut client, mut replica) = (router.client(), Client::connect(cluster.ports.first + 1));
    client.expect(&[("MSET a 1 b 2", "OK"), ("WAIT 1 0", "1"), ("MGET a b", "1 2")]);
    assert_eq!(replica.figure("keyspace_hits"), 2);
    client.expect(&[("READWRITE", "OK"), ("GET a", "1"), ("RENAME a c", "OK")]);
    assert_eq!(replica.figure("keyspace_hits"), 2);
    assert_eq!(client.text("READONLY"), "OK");
    cluster.signal_node(cluster.ports.first + 1, nix::sys::signal::Signal::SIGKILL);
    assert_eq!(client.text("GET b"), "2");
}
