//! Arrays, and what a stream keeps besides its entries, where they meet the rest of a cluster.

use crate::support::{Client, Cluster, wait_until};

/// Every key is in slot 3300, and the large ones travel in pieces.
fn fill(client: &mut Client) {
    let script = "for n = 1, 3000 do redis.call('ARSET', KEYS[1], n * n, n) \
                  redis.call('XADD', KEYS[2], 'IDMP', 'p' .. n % 40, n, '*', 'n', n) end";
    client.expect(&[
        ("XADD {b}large 4000000000000 n 0", "4000000000000-0"),
        (&format!("EVAL \"{script}\" 2 {{b}}array {{b}}large"), "nil"),
        ("ARSEEK {b}array 7", "1"),
        ("ARRING {b}ring 2 x y z", "0"),
        ("XGROUP CREATE {b}large g $", "OK"),
        ("XNACK {b}large g FATAL IDS 1 4000000000000-5 FORCE", "1"),
    ]);
}

fn check(client: &mut Client) {
    client.expect(&[
        ("AROP {b}array 0 9000000 SUM", "4501500"),
        ("ARNEXT {b}array", "7"),
        ("ARLASTITEMS {b}ring 9", "y z"),
        ("XADD {b}large IDMP p7 7 * n again", "4000000000000-7"),
        ("XPENDING {b}large g - + 9", "4000000000000-5  -1 9223372036854775807"),
    ]);
}

#[test]
fn they_work_through_the_router_and_survive_moves_and_failovers() {
    let cluster = Cluster::up("--shards 2 -- --notify-keyspace-events aEhIc");
    let [mut client, mut listener] = [(); 2].map(|()| cluster.plain_in(0));
    fill(&mut client);
    for (shard, mode) in [(2, "atomic"), (1, "keys")] {
        cluster.reshard("3300", shard, mode);
        check(&mut client);
        cluster.operate(&format!("failover --shard {shard}"));
        cluster.settle();
        check(&mut client);
    }

    listener.expect(&[
        ("PSUBSCRIBE __subkeyspaceitem@0__:*f", "psubscribe*"),
        ("SUBSCRIBE __keyevent@0__:arset", "subscribe*"),
        ("SUBSCRIBE __keyevent@0__:type_changed", "subscribe*"),
    ]);
    // These two lie on different shards.
    for key in ["a", "b"] {
        for (command, ending) in [
            (format!("HSET {key} e 1 f 2"), format!("__subkeyspaceitem@0__:{key}\nf hset")),
            (format!("SET {key} 1"), format!("type_changed {key}")),
            (format!("ARSET {{{key}}}new 0 x"), format!("arset {{{key}}}new")),
        ] {
            client.text(&command);
            let heard = listener.read_text();
            assert!(heard.ends_with(&ending), "{heard}");
        }
    }
    claims_wait_for_entries(&cluster);
}

fn claims_wait_for_entries(cluster: &Cluster) {
    let [mut client, mut waiter] = [(); 2].map(|()| cluster.plain_in(0));
    let is_waiting = || cluster.primary(1).figure("blocked_clients") == 1;
    client.expect(&[
        ("XGROUP CREATE {b}s g 0 MKSTREAM", "OK"),
        ("XADD {b}s 1 f v", "1-0"),
        ("XREADGROUP GROUP g ann STREAMS {b}s >", "{b}s 1-0 f v"),
        ("XREADGROUP GROUP g bob BLOCK 20 CLAIM 3600000 STREAMS {b}s >", "nil"),
        // Only time passes.
        ("XREADGROUP GROUP g bob CLAIM 200 BLOCK 0 STREAMS {b}s >", "{b}s 1-0 f v *"),
    ]);
    waiter.send("XREADGROUP GROUP g eve CLAIM 3600000 BLOCK 0 STREAMS {b}s >");
    wait_until("the reader to wait", is_waiting);
    client.expect(&[("XNACK {b}s g FAIL IDS 1 1", "1")]);
    assert!(waiter.read_text().starts_with("{b}s 1-0 f v "));

    // An entry that becomes pending during the wait brings the next try forward.
    client.expect(&[("XACK {b}s g 1", "1")]);
    waiter.send("XREADGROUP GROUP g eve CLAIM 100 BLOCK 3600000 STREAMS {b}s >");
    wait_until("the reader to wait", is_waiting);
    client.expect(&[("XCLAIM {b}s g ann 0 1 FORCE JUSTID", "1-0")]);
    assert!(waiter.read_text().starts_with("{b}s 1-0 f v "));
}
