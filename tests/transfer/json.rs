//! JSON documents in snapshots, followers, archives and comparisons, and under `maxmemory`.

use super::archive::next_moment;
use super::{Running, assert_equal, operate, run};
use crate::support::Node;

#[test]
fn documents_are_followed_archived_and_compared() {
    let [source, follower, restored] = [(); 3].map(|()| Node::start(""));
    let (mut writer, directory) = (source.client(), source.path("archive"));
    let large = format!("[{}0]", "0.1,".repeat(30_000));
    writer.expect(&[(&format!("JSON.MSET large $ {large} small $ '{{\"b\":1,\"a\":2}}'"), "OK")]);
    let (from, to, directory) = (source.address(), follower.address(), directory.display());
    let copiers = [
        format!("import --follow {from} --cluster {to}"),
        format!("archive {directory} --cluster {from}"),
    ];
    let copiers = copiers.map(|line| Running::start(&line).in_sync());
    writer.expect(&[
        ("JSON.NUMINCRBY large $[7] 0.2", "[0.30000000000000004]"),
        ("JSON.MSET small $.c null other $ []", "OK"),
        ("JSON.DEL small $.b", "1"),
    ]);
    let moment = next_moment(&source.path("archive"));
    copiers.into_iter().for_each(|copier| drop(copier.finish()));
    operate(restored.port, &format!("restore {directory} --at {moment}"));
    for copy in [&follower, &restored] {
        assert_eq!(assert_equal(source.port, copy.port), 3);
    }
    restored
        .client()
        .expect(&[("JSON.GET small", r#"{"c":null,"a":2}"#), ("JSON.SET large $[7] 0.3", "OK")]);
    let compared = run(source.port, &format!("compare {} --settle 0s", restored.address()));
    assert_eq!(compared.status.code(), Some(3));
    assert!(String::from_utf8_lossy(&compared.stdout).contains("other last digits"));
    restored.client().expect(&[("JSON.SET large $[7] 0.300001", "OK")]);
    let compared = run(source.port, &format!("compare {} --settle 0s", restored.address()));
    assert!(String::from_utf8_lossy(&compared.stdout).contains("another value"));

    writer.expect(&[
        ("CONFIG SET maxmemory 1", "OK"),
        ("JSON.ARRAPPEND large $ 1", "OOM*"),
        ("JSON.DEL large $[1:]", "30000"),
        ("CONFIG SET maxmemory-policy allkeys-lru", "OK"),
        ("JSON.SET new $ 1", "OOM*"),
        ("DBSIZE", "0"),
    ]);
}
