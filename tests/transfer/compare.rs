use serde_json::Value;

use super::{Running, assert_equal, fill, operate, run};
use crate::support::{Cluster, Node};

#[test]
fn every_kind_of_difference_is_found_and_encodings_are_none() {
    let (cluster, other) = (
        Cluster::up("--shards 2 --replicas 0"),
        Node::start("--hash-max-listpack-entries 0 --set-max-listpack-entries 0"),
    );
    for port in [cluster.router_port(), other.port] {
        let mut client = crate::support::Client::connect(port);
        for line in [
            "SADD set a b c",
            "HSET hash a 1 b 2",
            "HSET fields a 1",
            "ZADD scores 1 a",
            "SET rq:job 1",
            "SET deadline 1 PXAT 4000000000000",
            "XADD stream 1 a 1",
            "XGROUP CREATE stream g 0",
            "SET type 1",
            "SET gone 1",
            "SELECT 3",
            "RPUSH list a b",
        ] {
            client.text(line);
        }
    }
    assert_eq!(assert_equal(cluster.ports.first, other.port), 10);
    let mut client = other.client();
    for line in [
        "SREM set a",
        "HSET hash b 3",
        "HPEXPIREAT fields 4000000000000 FIELDS 1 a",
        "ZADD scores 1.5 a",
        "PEXPIREAT deadline 4000000000001",
        "XREADGROUP GROUP g ann STREAMS stream >",
        "DEL type gone",
        "SADD type 1",
        "SELECT 3",
        "LMOVE list list LEFT RIGHT",
        "SET new 1",
    ] {
        client.text(line);
    }
    let output =
        run(cluster.ports.first, &format!("compare {} --settle 100ms --json", other.address()));
    assert_eq!(output.status.code(), Some(3));
    let outcome: Value = serde_json::from_slice(&output.stdout).unwrap();
    let describe =
        |it: &Value| format!("{} {} {}", it["db"], it["key"], it["kind"]).replace('"', "");
    let found = Vec::from_iter(outcome["differences"].as_array().unwrap().iter().map(describe));
    let expected = "0 deadline deadline, 0 fields value, 0 gone only-here, 0 hash value, 0 scores value, \
        0 set value, 0 stream value, 0 type type, 3 list value, 3 new only-there";
    assert_eq!(found.join(", "), expected);
}

#[test]
fn a_copy_that_follows_a_busy_source_is_equal_to_it() {
    let (source, target) = (Node::start(""), Node::start(""));
    fill(source.port, 500);
    let line = format!("import --follow {} --cluster {}", source.address(), target.address());
    let _import = Running::start(&line).in_sync();
    std::thread::scope(|scope| {
        let comparison = scope
            .spawn(|| operate(target.port, &format!("compare {} --settle 10s", source.address())));
        let mut writer = source.client();
        for n in (0..).take_while(|_| !comparison.is_finished()) {
            writer.send_together(&[
                format!("INCR count:{}", n % 50),
                format!("SET new:{} 1", n / 100),
            ]);
            (0..2).for_each(|_| drop(writer.read()));
        }
        assert_eq!(comparison.join().unwrap()["different"], 0);
    });
}
