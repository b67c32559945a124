//! Numbered databases. Among three shards, database 1 lies on the second, and 2 and 5 on the first.

use nix::sys::signal::Signal;
use slotwise_wire::slot::Slot;

use crate::support::{Client, Cluster, wait_until};

const HOME_OF_1: &str = "10125";

fn select(mut client: Client, database: usize) -> Client {
    client.expect(&[(&format!("SELECT {database}"), "OK")]);
    client
}

fn moved(slot: &str, port: u16) -> String {
    format!("MOVED {slot} 127.0.0.1:{port}")
}

#[test]
fn a_whole_database_lies_in_one_slot_and_lets_a_command_use_any_of_its_keys() {
    let cluster = Cluster::up("--replicas 0 -- --notify-keyspace-events KA");
    let mut listener = cluster.primary(2);
    listener.text("SUBSCRIBE __keyspace@1__:b");
    let mut home = cluster.primary(2);
    // In one piece, so that the keys are located before the SELECT has run.
    home.send_together(&["SELECT 1", "SET b 1", "GET b", "SELECT 0", "GET b", "SELECT 1"]);
    let to_first = moved("3300", cluster.ports.first);
    assert_eq!([(); 6].map(|()| home.read_text()), ["OK", "OK", "1", "OK", &to_first, "OK"]);
    assert_eq!(listener.read_text(), "message __keyspace@1__:b set");
    home.expect(&[
        ("MSET a 1 c 3", "OK"),
        ("RPUSH names a c", "2"),
        ("SORT names BY * DESC GET *", "3 1"),
        ("EVAL \"return #redis.call('KEYS', '*') + redis.call('GET', 'c')\" 0", "7"),
        ("CLUSTER COUNTKEYSINSLOT 10125", "4"),
        ("SPUBLISH b hello", &to_first),
        ("SELECT 16", "ERR DB index is out of range"),
    ]);
    assert!(home.info("db1").starts_with("keys=4,"));
    let to_home = moved(HOME_OF_1, cluster.ports.first + 1);
    select(cluster.primary(1), 1).expect(&[
        ("GET b", &to_home),
        ("EVAL \"return 1\" 0", &to_home),
        ("DBSIZE", "0"),
    ]);
    let listed = cluster.operate("database 1");
    assert_eq!((&listed[0]["kind"], &listed[0]["shard"]), (&"whole".into(), &2.into()));
    wait_until("the count", || cluster.operate("status")["databases"][1]["keys"] == 4);
}

#[test]
fn keys_pass_between_databases_only_on_one_shard() {
    let cluster = Cluster::up("--replicas 0");
    let mut client = select(cluster.primary(1), 2);
    client.expect(&[
        ("MSET a 1 b 2", "OK"),
        ("MOVE a 5", "1"),
        ("COPY b b DB 0", "1"),
        ("MOVE b 1", "ERR In database 1 the key would be on another shard*"),
        ("COPY b a DB 0", "ERR In database 0 the key would be on another shard*"),
        ("SWAPDB 2 5", "ERR SWAPDB is not allowed in cluster mode"),
        ("MULTI", "OK"),
        ("INCR b", "QUEUED"),
        ("SELECT 1", "QUEUED"),
        ("INCR b", "QUEUED"),
        ("EXEC", "CROSSSLOT*"),
        (
            "EVAL \"redis.call('SELECT', 1) return redis.call('SET', 'b', 1)\" 1 b",
            "ERR Script attempted to access a non local key*",
        ),
        ("MULTI", "OK"),
        ("INCR b", "QUEUED"),
        ("SELECT 5", "QUEUED"),
        ("INCR a", "QUEUED"),
        ("EXEC", "3 OK 2"),
    ]);
    cluster.primary(1).expect(&[("GET b", "2")]);
}

#[test]
fn a_whole_database_moves_fails_over_and_restarts_with_its_slot() {
    let mut cluster = Cluster::up("--shards 2 -- --appendonly yes --enable-debug-command yes");
    // Its name lies in the same slot of database 0.
    let in_home = |key: &String| Slot::of(key.as_bytes()).index() == 10125;
    let neighbour = (0..).map(|n| format!("n{n}")).find(in_home).unwrap();
    cluster.primary(2).expect(&[(&format!("SET {neighbour} zero"), "OK")]);
    select(cluster.primary(2), 1)
        .expect(&[("DEBUG POPULATE 2000", "OK"), (&format!("SET {neighbour} one EX 1000"), "OK")]);
    let check = |cluster: &Cluster, shard| {
        cluster.primary(shard).expect(&[(&format!("GET {neighbour}"), "zero")]);
        let mut client = select(cluster.primary(shard), 1);
        client.expect(&[("DBSIZE", "2001"), (&format!("GET {neighbour}"), "one")]);
        assert!(client.text(&format!("TTL {neighbour}")).parse::<i64>().unwrap() > 0);
        select(cluster.primary(3 - shard), 1).expect(&[("DBSIZE", "0")]);
    };
    for (mode, from, to) in [("atomic", 2, 1), ("keys", 1, 2), ("atomic", 2, 1)] {
        let mut waiter = select(cluster.primary(from), 1);
        waiter.send("BLPOP jobs other-jobs 0");
        wait_until("the client to wait", || cluster.primary(from).figure("blocked_clients") == 1);
        let mut cache = select(cluster.primary(from), 1);
        cache.expect(&[("HELLO 3", "server*"), ("CLIENT TRACKING ON", "OK"), ("GET none", "nil")]);
        cluster.operate(&cluster.reshard_command(HOME_OF_1, to, &format!("--mode {mode}")));
        assert!(waiter.read_text().starts_with("MOVED 10125"), "{mode}");
        assert_eq!(cache.read_text(), "invalidate none", "{mode}");
        check(&cluster, to);
    }
    cluster.operate("failover --shard 1");
    check(&cluster, 1);
    assert!(cluster.stop(Signal::SIGTERM));
    cluster.resume();
    check(&cluster, 1);
}

#[test]
fn a_tool_that_knows_only_database_0_moves_the_whole_slot() {
    let cluster = Cluster::up("--shards 2 --replicas 0 -- --enable-debug-command yes");
    select(cluster.primary(2), 1).expect(&[("DEBUG POPULATE 700", "OK")]);
    let (mut source, mut target) = (cluster.primary(2), cluster.primary(1));
    let (from, to) = (source.text("CLUSTER MYID"), target.text("CLUSTER MYID"));
    target.expect(&[(&format!("CLUSTER SETSLOT 10125 IMPORTING {from}"), "OK")]);
    source.expect(&[
        (&format!("CLUSTER SETSLOT 10125 MIGRATING {to}"), "OK"),
        ("CLUSTER COUNTKEYSINSLOT 10125", "0"),
    ]);
    for node in [&mut target, &mut source] {
        node.expect(&[(&format!("CLUSTER SETSLOT 10125 NODE {to}"), "OK")]);
    }
    select(target, 1).expect(&[("DBSIZE", "700"), ("GET key:699", "value:699")]);
}

#[test]
fn only_an_empty_database_changes_its_kind() {
    let cluster = Cluster::up("--replicas 0 -- --cluster-databases 2");
    let mut first = select(cluster.primary(1), 1);
    first.expect(&[("SET b 1", "OK"), ("GET a", &moved("15495", cluster.ports.first + 2))]);
    assert!(cluster.failure_of("database 1 --whole").contains("only an empty one"));
    first.expect(&[("DEL b", "1")]);
    wait_until("the count", || cluster.operate("database 1")[0]["keys"] == 0);
    assert_eq!(cluster.operate("database 1 --whole")[0]["home_slot"], 10125);
    first.expect(&[("GET b", &moved(HOME_OF_1, cluster.ports.first + 1))]);

    let spare = cluster.spare_node("--cluster-databases 2");
    let refusal = cluster.failure_of(&format!("add-node {}", spare.address()));
    assert!(refusal.contains("cluster-databases 2"), "{refusal}");
}

#[test]
fn flushing_one_database_leaves_the_others() {
    let cluster = Cluster::up("--shards 1 --replicas 1");
    let mut client = cluster.primary(1);
    for database in 0..3 {
        client = select(client, database);
        client.expect(&[("SET a 1", "OK")]);
    }
    client.expect(&[("FLUSHDB", "OK"), ("WAIT 1 0", "1")]);
    let mut replica = Client::connect(cluster.ports.first + 1);
    let keyspace = replica.text("INFO keyspace");
    assert_eq!(["db0:", "db1:", "db2:"].map(|it| keyspace.contains(it)), [true, true, false]);
}

#[test]
fn eviction_and_expiry_reach_every_database() {
    let cluster = Cluster::up("--shards 1 --replicas 0 -- --enable-debug-command yes");
    let mut client = select(cluster.primary(1), 3);
    client.expect(&[("SET brief 1 PX 1", "OK")]);
    wait_until("the key to expire", || client.figure("expired_keys") == 1);
    client.expect(&[("DEBUG POPULATE 3000 key 1000", "OK")]);
    client = select(client, 4);
    client.leave_room(100_000, "allkeys-lru");
    (0..1000).for_each(|n| client.expect(&[(&format!("SETRANGE new:{n} 1000 x"), "1001")]));
    assert!(select(client, 3).text("DBSIZE").parse::<usize>().unwrap() < 3000);
}
