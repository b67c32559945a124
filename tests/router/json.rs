//! JSON documents, where they meet the rest of a cluster.

use crate::support::{Client, Cluster};

/// The key is in slot 3300, and its document travels in pieces.
const FILL: &str = "redis.call('JSON.SET', KEYS[1], '$', '{}') \
    redis.call('JSON.MSET', KEYS[1], '$.list', '[]', KEYS[1], '$.gone', '1', KEYS[1], '$.map', '{}') \
    for n = 1, 2000 do \
        redis.call('JSON.ARRAPPEND', KEYS[1], '$.list', cjson.encode({n / 7, string.rep('x', 20)})) \
        redis.call('JSON.SET', KEYS[1], '$.map.k' .. 2000 - n, n % 2 == 0 and 'null' or n) \
    end \
    return redis.call('JSON.DEL', KEYS[1], '$.gone')";

fn check(client: &mut Client, text: &str) {
    assert!(client.text("JSON.GET b") == text);
    client.expect(&[("PEXPIRETIME b", "4000000000000"), ("JSON.GET b .map.k1", "1999")]);
}

#[test]
fn documents_work_through_the_router_and_survive_moves_and_failovers() {
    let cluster = Cluster::up("--shards 2");
    let mut client = cluster.plain_in(0);
    // `a` and `b` lie on different shards.
    client.expect(&[
        ("JSON.MSET a $ [1] b $ [2] {a}2 $ [3]", "OK"),
        ("JSON.MGET b missing a {a}2 $[0]", "[2] nil [1] [3]"),
        ("JSON.MSET a $ 1 b $", "ERR wrong number of arguments for 'json.mset' command"),
        ("JSON.DEBUG MEMORY missing", "0"),
        (&format!("EVAL \"{FILL}\" 1 b"), "1"),
        ("PEXPIREAT b 4000000000000", "1"),
    ]);
    cluster.primary(1).expect(&[("JSON.MGET b a $", "CROSSSLOT*")]);
    let text = client.text("JSON.GET b");
    assert!(text.len() > 100_000);
    for (shard, mode) in [(2, "atomic"), (1, "keys")] {
        cluster.reshard("3300", shard, mode);
        check(&mut client, &text);
        cluster.operate(&format!("failover --shard {shard}"));
        cluster.settle();
        check(&mut client, &text);
    }
}
