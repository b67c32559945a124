use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use redis::Commands;

use crate::support::{Cluster, Node, slotwise, wait_until};

fn key_count(cluster: &Cluster, shards: usize) -> usize {
    (1..=shards).map(|shard| cluster.primary(shard).text("DBSIZE").parse::<usize>().unwrap()).sum()
}

#[test]
fn a_file_is_imported_whole_or_not_at_all() {
    let (source, cluster) = (Node::start(""), Cluster::up("--replicas 0"));
    source.client().expect(&[
        ("DEBUG POPULATE 3000", "OK"),
        ("EXPIREAT key:1 4000000000", "1"),
        ("SELECT 5", "OK"),
        ("SET elsewhere 1", "OK"),
        ("SAVE", "OK"),
    ]);
    let (file, cut) = (source.path("dump.rdb"), source.path("cut.rdb"));
    fs::write(&cut, fs::read(&file).unwrap().split_last().unwrap().1).unwrap();
    assert!(cluster.failure_of(&format!("import --db 0 {}", cut.display())).contains("cut.rdb"));
    let too_far = format!("import --db 5 --into-db 16 {}", file.display());
    assert!(cluster.failure_of(&too_far).contains("database 16"));
    assert!(cluster.failure_of("import /dev/stdin").contains("ordinary file"));
    let follow = format!("import --follow 127.0.0.1:{} --source-user ann", source.port);
    assert!(cluster.failure_of(&follow).contains("SLOTWISE_SOURCE_AUTH"));
    assert_eq!(key_count(&cluster, 3), 0);

    let import = format!("import --db 0 {}", file.display());
    let summary = cluster.operate(&import);
    assert_eq!((&summary["keys"], &summary["left_out"]), (&3000.into(), &1.into()));
    assert_eq!(key_count(&cluster, 3), 3000);
    assert_eq!(
        redis::cmd("EXPIRETIME").arg("key:1").query(&mut cluster.client()),
        Ok(4_000_000_000u64)
    );
    assert!(cluster.failure_of(&import).contains("--replace"));
    cluster.operate(&format!("{import} --replace"));
}

#[test]
fn a_load_is_repeated_if_a_primary_loses_its_part_meanwhile() {
    let (source, cluster) = (Node::start(""), Cluster::up("--shards 2 --replicas 0"));
    source.client().expect(&[("DEBUG POPULATE 3000", "OK"), ("SAVE", "OK")]);
    // The first batch reaches both shards, and then waits for the second.
    let (mut first, mut second) = (cluster.primary(1), cluster.primary(2));
    second.expect(&[("CLIENT PAUSE 100000 WRITE", "OK")]);
    let file = source.path("dump.rdb");
    let line = format!("import {} --cluster 127.0.0.1:{}", file.display(), cluster.router_port());
    let import = super::Running::start(&line);
    wait_until("some keys", || first.text("DBSIZE") != "0");
    cluster.signal_node(cluster.shard(1).primary, Signal::SIGKILL);
    second.expect(&[("CLIENT UNPAUSE", "OK")]);
    let (is_done, log) = import.end();
    assert!(is_done && log.contains("loading again"), "{log}");
    assert_eq!(key_count(&cluster, 2), 3000);
}

#[test]
fn a_backup_restores_into_another_number_of_shards() {
    let (old, new) =
        (Cluster::up("--shards 2 --replicas 0"), Cluster::up("--shards 3 --replicas 0"));
    let mut client = old.client();
    (0..500).for_each(|n| client.zadd(format!("room:{n}"), "ann", n).unwrap());
    let library = r#"FUNCTION LOAD "#.to_owned()
        + r##""#!lua name=lib\nredis.register_function('answer', function() return 42 end)""##;
    old.primary(1).expect(&[(&library, "lib")]);
    let directory = old.directory.path().join("backup");
    assert_eq!(old.operate(&format!("backup {}", directory.display()))["keys"], 500);
    assert!(old.failure_of(&format!("backup {}", directory.display())).contains("already"));

    new.operate(&format!("restore {}", directory.display()));
    let mut client = new.client();
    assert!((0..500).all(|n| client.zscore(format!("room:{n}"), "ann") == Ok(n)));
    assert_eq!(key_count(&new, 3), 500);
    new.primary(3).expect(&[("FCALL answer 0", "42")]);
}

#[test]
fn every_database_and_colocated_key_goes_in_and_out_under_its_own_name() {
    let (source, cluster) = (Node::start(""), Cluster::up("--replicas 0"));
    let mut writer = source.client();
    cluster.operate("colocate jobs:");
    writer.expect(&[("SET jobs:1 a", "OK"), ("SELECT 1", "OK"), ("MSET jobs:1 b x 1", "OK")]);
    let (mut import, mut messages) = follow(source.port, cluster.ports.first);
    assert!(messages.any(|line| line.contains("In sync")));
    writer.expect(&[
        ("RENAME x y", "OK"),
        ("SELECT 0", "OK"),
        ("APPEND jobs:1 a", "2"),
        ("SET x 0", "OK"),
        ("RENAME x jobs:2", "OK"),
    ]);
    kill(Pid::from_raw(import.id() as i32), Signal::SIGINT).unwrap();
    assert!(import.wait().unwrap().success(), "{:?}", messages.collect::<Vec<_>>());
    assert_eq!(cluster.client().get("{jobs:}jobs:1"), Ok("aa".to_owned()));
    assert_eq!(cluster.client().get("{jobs:}jobs:2"), Ok(0));
    cluster.primary(2).expect(&[("SELECT 1", "OK"), ("MGET jobs:1 x y", "b nil 1")]);

    cluster.primary(2).expect(&[("SELECT 1", "OK"), ("SET {jobs:}jobs:1 tagged", "OK")]);
    let directory = cluster.directory.path().join("backup");
    assert_eq!(cluster.operate(&format!("backup {}", directory.display()))["keys"], 5);
    let other = Cluster::up("--shards 1 --replicas 0");
    other.operate(&format!("restore {}", directory.display()));
    other.operate(&format!("restore --db 0 --into-db 7 {}", directory.display()));
    other.primary(1).expect(&[
        ("GET {jobs:}jobs:1", "aa"),
        ("SELECT 1", "OK"),
        ("MGET jobs:1 y {jobs:}jobs:1", "b 1 tagged"),
        ("SELECT 7", "OK"),
        ("MGET jobs:1 jobs:2", "aa 0"),
    ]);
}

/// Starts `import --follow` between two ports, and returns it with the lines of its progress.
fn follow(source: u16, target: u16) -> (Child, impl Iterator<Item = String>) {
    let options = format!("import --follow 127.0.0.1:{source} --cluster 127.0.0.1:{target}");
    let mut import = slotwise()
        .args(options.split(' '))
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let messages = BufReader::new(import.stderr.take().unwrap()).lines().map(Result::unwrap);
    (import, messages)
}

#[test]
fn a_live_source_is_followed_exactly_across_slots_and_a_switchover() {
    let (source, cluster) = (Node::start(""), Cluster::up("--shards 2"));
    let mut writer = source.client();
    writer.expect(&[("DEBUG POPULATE 2000", "OK")]);
    let (mut import, mut messages) = follow(source.port, cluster.ports.first);
    let mut write = |round: usize| {
        for n in 0..100 {
            let commands = [
                "INCR count".into(),
                format!("RPUSH todo {round}:{n}"),
                "LMOVE todo done LEFT RIGHT".into(),
            ];
            commands
                .iter()
                .chain([&format!("RENAME key:{} moved:{n}", round * 100 + n)])
                .for_each(|command| drop(writer.text(command)));
        }
    };
    write(0);
    assert!(messages.any(|line| line.contains("In sync")));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            (1..=2).for_each(|shard| drop(cluster.operate(&format!("failover --shard {shard}"))))
        });
        (1..6).for_each(&mut write);
    });
    writer.expect(&[("EXPIRE count 1000", "1")]);
    kill(Pid::from_raw(import.id() as i32), Signal::SIGINT).unwrap();
    assert!(import.wait().unwrap().success(), "{:?}", messages.collect::<Vec<_>>());

    let mut client = cluster.client();
    assert_eq!(client.get("count"), Ok(600));
    assert!(client.ttl::<_, i64>("count").unwrap() > 0);
    assert_eq!(
        client.lrange::<_, Vec<String>>("done", 0, -1).unwrap().join(" "),
        writer.text("LRANGE done 0 -1")
    );
    assert_eq!(client.get("moved:7"), Ok("value:507".to_owned()));
    assert_eq!(key_count(&cluster, 2).to_string(), writer.text("DBSIZE"));
}

#[test]
fn libraries_are_followed_from_every_shard_and_the_targets_own_are_kept() {
    let load = |name: &str| {
        let code = format!("redis.register_function('{name}', function() return 42 end)");
        format!("FUNCTION LOAD \"#!lua name={name}\\n{code}\"")
    };
    let (source, target) = (Cluster::up("--shards 2 --replicas 0"), Node::start(""));
    let mut client = target.client();
    client.expect(&[(&load("own"), "own")]);
    let (mut import, mut messages) = follow(source.ports.first, target.port);
    assert!(messages.any(|line| line.contains("In sync")));
    for (shard, key) in [(1, "b"), (2, "a")] {
        source.primary(shard).expect(&[
            (&load("kept"), "kept"),
            (&load("gone"), "gone"),
            ("FUNCTION DELETE gone", "OK"),
            (&format!("SET {key} 1"), "OK"),
        ]);
    }
    wait_until("both shards' changes", || client.text("DBSIZE") == "2");
    source.primary(1).expect(&[("FUNCTION FLUSH", "OK")]);
    assert!(!import.wait().unwrap().success());
    assert!(messages.any(|line| line.contains("FUNCTION FLUSH")));
    client.expect(&[("FCALL own 0", "42"), ("FCALL kept 0", "42"), ("FCALL gone 0", "ERR*")]);
}
