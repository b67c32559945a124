//! `b` is on the first of three shards, `c` on the second and `a` on the third.

use crate::support::{Client, Cluster, wait_until};

const COUNT: &str = "return redis.call('INCR', KEYS[1])";

fn sha_of(client: &mut Client, source: &str) -> String {
    client.text(&format!("EVAL \"return redis.sha1hex(ARGV[1])\" 0 \"{source}\""))
}

#[test]
fn a_script_that_has_run_once_is_known_everywhere() {
    let cluster = Cluster::up("");
    let [mut client, mut other] = [(); 2].map(|()| cluster.plain_in(0));
    let sha = sha_of(&mut client, COUNT);
    let on = |key: &str| format!("EVALSHA {sha} 1 {key}");
    client.expect(&[(&on("b"), "NOSCRIPT*"), (&format!("EVAL \"{COUNT}\" 1 a"), "1")]);
    other.send_together(&[&on("b"), "GET b"]);
    assert_eq!([other.read_text(), other.read_text()], ["1", "1"]);
    assert_eq!(client.transact(&["INCR c", &on("c")]), "1 2");

    cluster.operate("failover --shard 1");
    assert_eq!(client.transact(&[&on("b")]), "2");
    cluster.operate("failover --shard 2");
    cluster.settle();
    cluster.reshard("15495", 2, "atomic");
    client.expect(&[(&on("a"), "2")]);
    cluster.operate("failover --shard 3");
    client.expect(&[
        (&format!("SCRIPT EXISTS {sha} {}", "0".repeat(40)), "1 0"),
        ("SCRIPT FLUSH", "OK"),
        (&on("a"), "NOSCRIPT*"),
        (&format!("SCRIPT EXISTS {sha}"), "0"),
        (&format!("EVAL \"{COUNT}\" 1 b"), "3"),
        (&on("a"), "3"),
    ]);
}

#[test]
fn a_script_sees_all_keys_or_gets_an_error() {
    let cluster = Cluster::up("--shards 2 --replicas 0");
    let [mut spread, mut whole] = [0, 1].map(|database| cluster.plain_in(database));
    assert_eq!([spread.text("MSET a 1 b 2"), whole.text("MSET a 1 b 2")], ["OK"; 2]);
    let script = |call: &str| format!("EVAL \"return {call}\" 0");
    let calls = [
        ("#redis.call('KEYS', '*')", "2"),
        ("#redis.call('SCAN', 0, 'COUNT', 100000)[2]", "2"),
        ("redis.call('DBSIZE')", "2"),
        ("#redis.call('RANDOMKEY')", "1"),
        ("redis.call('FLUSHDB')", "OK"),
    ];
    for (call, reply) in calls {
        assert!(spread.text(&script(call)).contains("would reach only one shard"), "{call}");
        assert_eq!(whole.text(&script(call)), reply);
    }
    assert!(whole.text(&script("redis.call('FLUSHALL')")).contains("would reach only one shard"));
    let elsewhere = script("redis.call('SELECT', 2) and redis.call('DBSIZE')");
    assert!(whole.text(&elsewhere).starts_with("ERR"));

    cluster.reshard("0-8191", 2, "atomic");
    wait_until("the router to know", || spread.text(&script(calls[0].0)) == "2");
}

#[test]
fn a_busy_script_can_be_killed_from_any_database() {
    let cluster = Cluster::up("--shards 1 --replicas 0 -- --busy-reply-threshold 10");
    let [mut runner, mut killer] = [(); 2].map(|()| cluster.plain_in(3));
    runner.send("EVAL \"while true do end\" 0");
    let mut newcomer = cluster.plain();
    wait_until("the script to run", || newcomer.text("GET a").starts_with("BUSY"));
    newcomer.expect(&[("SELECT 4", "OK"), ("SCRIPT KILL", "OK")]);
    assert!(runner.read_text().contains("Script killed"));
    killer.expect(&[("GET a", "nil")]);
}
