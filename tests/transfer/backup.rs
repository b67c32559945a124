use std::fs;

use nix::sys::signal::Signal::SIGKILL;
use serde_json::Value;

use super::{assert_equal, failure_of, fill, operate};
use crate::support::{Client, Cluster, Node, wait_until};

#[test]
fn a_backup_describes_itself_and_any_damage_is_found_before_anything_is_restored() {
    let (old, new) = (Cluster::up("--shards 2"), Cluster::up("--shards 1 --replicas 0"));
    fill(old.router_port(), 400);
    let mut client = Client::connect(old.router_port());
    let sha = client.text("SCRIPT LOAD 'return 7'");
    old.primary(1).expect(&[("ACL SETUSER shop on >pw ~cart:* +@read", "OK")]);
    old.operate("config set maxmemory-samples 9");
    let directory = old.directory.path().join("backup");
    let (path, first) = (directory.display(), new.ports.first);
    let syncs = old.primary(1).info("sync_full");
    old.operate(&format!("backup {path} --from-replicas"));
    assert_eq!(old.primary(1).info("sync_full"), syncs);

    let manifest: Value =
        serde_json::from_slice(&fs::read(directory.join("backup.json")).unwrap()).unwrap();
    assert_eq!(manifest["cluster"], old.operate("status")["cluster_id"]);
    assert_eq!(
        (&manifest["shards"][1]["shard"], &manifest["shards"][1]["slots"]),
        (&2.into(), &old.slots_of(2))
    );
    assert_eq!(manifest["shards"][1]["keys"].to_string(), old.primary(2).text("DBSIZE"));
    assert_eq!(operate(first, &format!("backup --verify {path}"))["keys"], 400);

    // Each of the two is a sound snapshot.
    let [one, other] = ["shard-0.rdb", "shard-1.rdb"].map(|name| directory.join(name));
    let intact = fs::read(&other).unwrap();
    fs::copy(one, &other).unwrap();
    for command in ["backup --verify", "restore"] {
        assert!(
            failure_of(first, &format!("{command} {path}")).contains("shard-1.rdb is not the file")
        );
    }
    assert_eq!(new.primary(1).text("DBSIZE"), "0");
    fs::write(other, intact).unwrap();

    new.operate(&format!("restore {path} --settings"));
    assert_eq!(assert_equal(first, old.ports.first), 400);
    new.primary(1).expect(&[
        (&format!("EVALSHA {sha} 0"), "7"),
        ("CONFIG GET maxmemory-samples", "maxmemory-samples 9"),
        ("AUTH shop pw", "OK"),
    ]);
}

#[test]
fn a_restore_takes_a_shard_some_slots_a_pattern_or_what_is_missing() {
    let (cluster, node) = (Cluster::up("--shards 2 --replicas 0"), Node::start(""));
    fill(cluster.router_port(), 200);
    Client::connect(cluster.router_port()).expect(&[("MSET {b}1 1 {b}2 2 rq:job 3", "OK")]);
    let directory = cluster.directory.path().join("backup");
    cluster.operate(&format!("backup {}", directory.display()));
    let restore = |options: &str| {
        operate(node.port, &format!("restore {} {options}", directory.display()))["keys"]
            .to_string()
    };
    let mut client = node.client();
    assert_eq!(restore("--shard 2"), cluster.primary(2).text("DBSIZE"));
    client.expect(&[("FLUSHALL", "OK")]);
    assert_eq!((restore("--slots 3300"), restore("--match rq:*")), ("2".into(), "1".into()));
    client.expect(&[("SET {b}1 newer", "OK")]);
    assert_eq!(restore("--missing"), "200");
    client.expect(&[("MGET {b}1 rq:job", "newer 3"), ("DBSIZE", "203")]);
    assert!(
        failure_of(node.port, &format!("restore {} --shard 7", directory.display()))
            .contains("only 1, 2")
    );
}

#[test]
fn a_single_node_restores_its_own_databases_and_keeps_only_its_latest_backups() {
    let (node, parent) = (Node::start(""), tempfile::tempdir().unwrap());
    let mut client = node.client();
    (0..4).for_each(|number| {
        client.expect(&[(&format!("SELECT {number}"), "OK"), ("SET a 1", "OK")])
    });
    fs::create_dir(parent.path().join("backup-of-something-else")).unwrap();
    let line = format!("backup --keep 2 {}", parent.path().display());
    let taken = [(); 3].map(|()| operate(node.port, &line));
    assert_eq!(taken[2]["removed_backups"][0], taken[0]["directory"]);
    client.expect(&[("FLUSHALL", "OK"), (&format!("REPLICAOF 127.0.0.1 {}", node.port + 1), "OK")]);
    assert!(failure_of(node.port, &line).contains("NOMASTERLINK"));
    client.expect(&[("REPLICAOF NO ONE", "OK")]);
    assert_eq!(parent.path().read_dir().unwrap().count(), 3);
    assert_eq!(
        operate(node.port, &format!("restore {}", taken[1]["directory"].as_str().unwrap()))["keys"],
        4
    );
}

#[test]
fn a_backup_during_either_kind_of_move_has_each_key_once() {
    let cluster = Cluster::up("--shards 2 --replicas 0");
    let mut client = Client::connect(cluster.router_port());
    (0..300).for_each(|n| client.expect(&[(&format!("SETRANGE {{b}}{n} 1000 {n}"), "100*")]));
    fill(cluster.router_port(), 100);
    for (mode, shard) in [("keys", 2), ("atomic", 1)] {
        let (node, directory) = (Node::start(""), cluster.directory.path().join(mode));
        let slowly = cluster.reshard_command("3300", shard, &format!("--mode {mode} --rate 20kb"));
        std::thread::scope(|scope| {
            scope.spawn(|| cluster.operate(&slowly));
            wait_until("some keys to move", || {
                cluster.operate("status")["reshards"][0]["keys"].as_u64() > Some(0)
            });
            assert_eq!(cluster.operate(&format!("backup {}", directory.display()))["keys"], 400);
            cluster.operate(&cluster.reshard_command("3300", shard, &format!("--mode {mode}")));
        });
        operate(node.port, &format!("restore {}", directory.display()));
        assert_eq!(assert_equal(node.port, cluster.ports.first), 400);
    }
}

#[test]
fn a_backup_fails_while_a_shard_is_down() {
    let cluster = Cluster::up("--shards 2 --replicas 0 --restart-after never");
    cluster.signal_node(cluster.shard(2).primary, SIGKILL);
    let directory = cluster.directory.path().join("backup");
    let error = failure_of(cluster.ports.first, &format!("backup {}", directory.display()));
    assert!(error.contains("no primary answers for slots 8192-16383"), "{error}");
    assert!(!directory.join("backup.json").exists());
}
