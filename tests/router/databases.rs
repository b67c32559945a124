//! Of three shards, the second has database 1, the first has 2 and the third has 3.

use crate::support::{Cluster, wait_until};

const HOME_OF_FIRST: &str = "10125";

#[test]
fn each_client_stays_in_its_own_database() {
    let cluster = Cluster::up("--replicas 0");
    let [mut first, mut second, mut spread] = [1, 2, 0].map(|it| cluster.plain_in(it));
    spread.expect(&[("MSET a 0 b 0 c 0", "OK"), ("CONFIG GET databases", "databases 16")]);
    first.expect(&[
        ("MSET a 1 b 1", "OK"),
        ("RENAME b rq:b", "OK"),
        ("SELECT 16", "ERR DB index is out of range"),
        ("SELECT one", "ERR value is not an integer or out of range"),
        ("DBSIZE", "2"),
    ]);
    assert_eq!(first.sorted("KEYS *"), "a rq:b");
    assert_eq!(first.scan_all("COUNT 1"), ["a", "rq:b"]);
    let made_up = "EVAL \"return redis.call('GET', 'rq:' .. 'b')\" 0";
    first.expect(&[(made_up, "1")]);
    cluster.primary(2).expect(&[("SELECT 1", "OK"), ("GET rq:b", "1")]);

    second.send_together(&["RANDOMKEY", "SET a 2", "SELECT 1", "GET a", "SELECT 2", "GET a"]);
    assert_eq!([(); 6].map(|()| second.read_text()), ["nil", "OK", "OK", "1", "OK", "2"]);
    let keys = ["db0", "db1", "db2"].map(|it| spread.info(it)[..6].to_owned());
    assert_eq!(keys, ["keys=3", "keys=2", "keys=1"]);
    assert!(spread.text("CLIENT LIST").contains(" db=2 "));
    first.expect(&[("FLUSHDB", "OK"), ("DBSIZE", "0")]);
    second.expect(&[("RANDOMKEY", "a"), ("RESET", "RESET"), ("DBSIZE", "3"), ("FLUSHDB", "OK")]);
    first.expect(&[("SELECT 2", "OK"), ("GET a", "2"), ("FLUSHALL", "OK"), ("GET a", "nil")]);
}

#[test]
fn a_whole_database_lets_any_keys_be_used_together() {
    let cluster = Cluster::up("--replicas 0 -- --notify-keyspace-events El");
    let [mut client, mut other, mut listener] = [1, 1, 0].map(|it| cluster.plain_in(it));
    listener.expect(&[("PSUBSCRIBE __keyevent@*:rpush", "psubscribe __keyevent@*:rpush 1")]);
    other.send("BRPOP a b c 0");
    client.await_figure("blocked_clients", 1);
    client.expect(&[("RPUSH c job", "1"), ("WATCH a b", "OK")]);
    assert_eq!(other.read_text(), "c job");
    assert!(listener.read_text().ends_with("__keyevent@1__:rpush c"));
    assert_eq!(client.transact(&["INCR a", "INCR b", "DBSIZE", "KEYS a"]), "1 1 2 a");

    client.expect(&[("WATCH a", "OK"), ("SELECT 2", "OK"), ("GET a", "nil"), ("SELECT 1", "OK")]);
    assert_eq!(client.transact(&["INCR b"]), "2");
    client.expect(&[("WATCH a", "OK")]);
    other.text("INCR a");
    assert_eq!(client.transact(&["INCR b"]), "nil");
}

#[test]
fn a_select_in_a_transaction_moves_its_client_and_no_other() {
    let cluster = Cluster::up("--replicas 0");
    let [mut client, mut other] = [(); 2].map(|()| cluster.plain_in(0));
    assert_eq!(client.transact(&["SELECT 1", "SET c 1", "SET a 1"]), "OK OK OK");
    other.expect(&[("GET c", "nil")]);
    client.expect(&[
        ("MULTI", "OK"),
        ("SELECT 2", "QUEUED"),
        ("DISCARD", "OK"),
        ("GET c", "1"),
        ("MULTI", "OK"),
        ("INCR c", "QUEUED"),
        ("SELECT 2", "QUEUED"),
        ("INCR c", "CROSSSLOT*"),
        ("EXEC", "EXECABORT*"),
    ]);
    assert_eq!(client.transact(&["SELECT 99", "GET c"]), "ERR DB index is out of range 1");
}

#[test]
fn a_pipeline_keeps_its_whole_order_through_switchovers_and_moves() {
    let cluster = Cluster::up("");
    let mut client = cluster.plain_in(1);
    let delete = "EVAL \"return redis.call('DEL', 'a')\" 0";
    let pipeline = ["SET a 1", "DBSIZE", delete, "SET b 1", "KEYS *", "DEL b"].repeat(10);
    std::thread::scope(|scope| {
        let operator = scope.spawn(|| {
            for shard in [1, 3, 2] {
                cluster.reshard(HOME_OF_FIRST, shard, "atomic");
                cluster.operate(&format!("failover --shard {shard}"));
                cluster.settle();
            }
        });
        while !operator.is_finished() {
            client.send_together(&pipeline);
            for _ in 0..10 {
                assert_eq!([(); 6].map(|()| client.read_text()), ["OK", "1", "1", "OK", "b", "1"]);
            }
        }
    });
}

#[test]
fn commands_without_keys_follow_their_database() {
    const KEYS: usize = 300;
    let cluster = Cluster::up("");
    let [mut client, mut waiter] = [(); 2].map(|()| cluster.plain_in(1));
    client.text(&format!("EVAL \"for i = 1, {KEYS} do redis.call('SET', i, i) end\" 0"));
    waiter.send("BLPOP jobs other 0");
    std::thread::scope(|scope| {
        let operator = scope.spawn(|| {
            for (shard, mode) in [(1, "keys"), (3, "atomic")] {
                cluster.reshard(HOME_OF_FIRST, shard, mode);
                cluster.operate(&format!("failover --shard {shard}"));
                cluster.settle();
            }
        });
        while !operator.is_finished() {
            assert_eq!(client.text("DBSIZE"), KEYS.to_string());
            assert_eq!(client.text("KEYS *").split(' ').count(), KEYS);
            assert_eq!(client.text("EVAL \"return redis.call('DBSIZE')\" 0"), KEYS.to_string());
            assert_ne!(client.text("RANDOMKEY"), "nil");
            let mut scanned = client.scan_all("COUNT 100");
            scanned.dedup();
            assert_eq!(scanned.len(), KEYS);
        }
    });
    client.expect(&[("RPUSH other job", "1")]);
    assert_eq!(waiter.read_text(), "other job");
    client.expect(&[("FLUSHDB", "OK"), ("DBSIZE", "0")]);
    wait_until("no shard to have a key", || !client.text("INFO keyspace").contains("db1"));
}
