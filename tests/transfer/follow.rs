use nix::sys::signal::Signal::SIGKILL;

use super::{Running, assert_equal, failure_of, fill, operate};
use crate::support::{Certificates, Client, Cluster, Http, Node, Ports, wait_until};

fn following(source: u16, target: u16, options: &str) -> String {
    format!("import --follow 127.0.0.1:{source} --cluster 127.0.0.1:{target} {options}")
        .trim()
        .into()
}

#[test]
fn a_standby_follows_through_failovers_moves_and_its_own_death_until_it_is_promoted() {
    let (source, standby) = (Cluster::up("--shards 2"), Cluster::up("--shards 1 --replicas 0"));
    let (from, to, metrics) = (source.ports.first, standby.ports.first, Ports::claim());
    fill(source.router_port(), 300);
    standby.primary(1).expect(&[("SET stale 1", "OK")]);
    standby.operate("config set standby yes");
    let line = following(from, to, &format!("--http-port {}", metrics.first));
    let import = Running::start(&line).in_sync();
    let mut reader = Client::connect(standby.router_port());
    reader.expect(&[
        ("MGET stale key:7", "nil 7"),
        ("SET a 1", "READONLY*"),
        ("EVAL 'return redis.call(\"DEL\", KEYS[1])' 1 key:7", "READONLY*"),
    ]);
    assert!(Http::to(metrics.first).metric("follower_lag_seconds").is_some());
    source.primary(1).expect(&[("SET {b}count 0", "OK"), ("WAIT 2 200", "1")]);

    let mut writer = Client::connect(source.router_port());
    let mut write = |n: usize| {
        (0..50).for_each(|_| drop(writer.text("INCR {b}count")));
        writer.expect(&[(&format!("DEL key:{n}"), "1")]);
    };
    write(1);
    source.operate("failover --shard 1");
    write(2);
    source.operate(&source.reshard_command("3000-3400", 2, "--mode keys"));
    write(3);
    source.settle();
    source.signal_node(source.shard(2).primary, SIGKILL);
    source.settle();
    source.operate(&source.reshard_command("3300-9000", 1, ""));
    write(4);
    wait_until("the standby", || reader.text("GET {b}count") == "200");
    write(5);
    drop(import);
    write(6);
    let import = Running::start(&line).in_sync();
    assert_eq!(assert_equal(from, to), 295);

    standby.operate("config set standby no");
    reader.expect(&[("SET own 1", "OK")]);
    let (is_done, log) = import.end();
    assert!(!is_done && log.contains("promoted"), "{log}");
    assert!(Running::start(&line).end().1.contains("has been promoted"));

    // That was a rehearsal. The router stands for its nodes.
    standby.operate("config set standby yes");
    Running::start(&line).in_sync().finish();
    assert_eq!(assert_equal(source.router_port(), standby.router_port()), 295);
    standby.operate("config set standby no");
    reader.expect(&[("SET own 1", "OK")]);

    source.operate("config set standby yes");
    Running::start(&following(standby.router_port(), source.router_port(), "")).in_sync().finish();
    assert_eq!(assert_equal(from, to), 296);
}

#[test]
fn a_killed_import_goes_on_without_a_snapshot_and_applies_nothing_twice() {
    let (source, target) = (Node::start(""), Node::start(""));
    let (line, mut writer) = (following(source.port, target.port, ""), source.client());
    fill(source.port, 100);
    for round in 1..=3 {
        let import = Running::start(&line).in_sync();
        (0..100).for_each(|_| drop(writer.text("INCR count")));
        wait_until("the count", || {
            target.client().text("GET count") == (round * 101 - 1).to_string()
        });
        drop(import);
        writer.expect(&[
            (&format!("DEL key:{round}"), "1"),
            ("INCR count", &(round * 101).to_string()),
        ]);
    }
    let import = Running::start(&line).in_sync();
    writer.expect(&[
        ("CLIENT KILL TYPE replica", "*"),
        ("MOVE key:9 2", "1"),
        ("COPY key:10 c DB 3", "1"),
    ]);
    import.finish();
    assert_eq!(assert_equal(source.port, target.port), 99);
    assert!(writer.figure("sync_partial_ok") >= 2);

    // Applications may have used the target since, so only --replace goes on.
    writer.expect(&[("DEL key:20", "1")]);
    assert!(Running::start(&line).end().1.contains("--replace"));
}

#[test]
fn what_the_target_lost_while_the_import_was_down_is_copied_again() {
    let (source, target) = (Node::start(""), Node::start("--maxmemory-policy allkeys-random"));
    fill(source.port, 50);
    source.client().expect(&[("SELECT 1", "OK"), ("SET a 1", "OK")]);
    let (line, mut admin) = (following(source.port, target.port, ""), target.client());
    drop(Running::start(&line).in_sync());
    admin.expect(&[("FLUSHDB", "OK")]);
    drop(Running::start(&line).in_sync());
    assert_eq!(assert_equal(source.port, target.port), 51);
    admin.expect(&[
        ("EXPIRE key:7 999", "1"),
        ("CONFIG SET maxmemory-policy volatile-ttl maxmemory 1", "OK"),
    ]);
    wait_until("evictions", || admin.text("EXISTS key:7") == "0");
    admin.expect(&[("CONFIG SET maxmemory 0", "OK")]);
    Running::start(&line).in_sync().finish();
    assert_eq!(assert_equal(source.port, target.port), 51);
}

#[test]
fn one_database_is_compared_and_a_target_that_changes_its_layout_stops_the_import() {
    let (source, cluster) = (Node::start(""), Cluster::up("--shards 2 --replicas 0"));
    source.client().expect(&[("SET a 1", "OK"), ("SELECT 3", "OK"), ("MSET b 1 rq:c 1", "OK")]);
    let import = Running::start(&following(source.port, cluster.ports.first, "--db 3")).in_sync();
    let compare = format!("compare redis://{}/3 --settle 0s", source.address());
    assert_eq!(cluster.operate(&compare)["keys"], 2);
    cluster.operate("colocate rq:,job:");
    let (is_done, log) = import.end();
    assert!(!is_done && log.contains("the target has changed"), "{log}");
    source.client().expect(&[("SELECT 3", "OK"), ("SET {rq:}rq:c 2", "OK")]);
    assert_eq!(cluster.attempt(&compare).status.code(), Some(3));
}

#[test]
fn flushes_and_swaps_are_followed_but_a_targets_own_keys_need_consent() {
    let (source, target) = (Node::start(""), Node::start(""));
    let (line, mut writer) = (following(source.port, target.port, ""), source.client());
    fill(source.port, 50);
    let import = Running::start(&line).in_sync();
    writer.expect(&[
        ("SWAPDB 0 1", "OK"),
        ("SET a 1", "OK"),
        ("FLUSHDB", "OK"),
        ("MSET b 1 c 1", "OK"),
    ]);
    import.finish();
    assert_eq!(assert_equal(source.port, target.port), 52);
    writer.expect(&[("DEL c", "1")]);
    Running::start(&format!("{line} --replace")).in_sync().finish();
    assert_eq!(assert_equal(source.port, target.port), 51);

    let other = Node::start("");
    other.client().expect(&[("SET own 1", "OK")]);
    let import = Running::start(&following(source.port, other.port, "--replace")).in_sync();
    writer.expect(&[("FLUSHALL", "OK"), ("SET d 1", "OK")]);
    let (is_done, log) = import.end();
    assert!(!is_done && log.contains("--mirror"), "{log}");
    other.client().expect(&[("GET own", "1")]);
    Running::start(&following(source.port, other.port, "--mirror")).in_sync().finish();
    assert_eq!(assert_equal(source.port, other.port), 1);
    assert!(
        failure_of(source.port, &format!("import --follow {}", source.address()))
            .contains("itself")
    );
}

#[test]
fn a_target_with_keys_of_its_own_that_loses_the_copy_fails_the_import() {
    let (source, target) = (Node::start(""), Node::start(""));
    fill(source.port, 50);
    target.client().expect(&[("SET own 1", "OK")]);
    let import = Running::start(&following(source.port, target.port, "")).in_sync();
    target.client().expect(&[("FLUSHALL", "OK")]);
    let (is_done, log) = import.end();
    assert!(!is_done && log.contains("may have lost keys") && log.contains("--mirror"), "{log}");
}

#[test]
fn a_flush_of_the_target_is_neither_hidden_by_resetstat_nor_feigned_by_an_error() {
    let (source, target, shared) = (Node::start(""), Node::start(""), Node::start(""));
    fill(source.port, 500);
    let import = Running::start(&following(source.port, target.port, "")).in_sync();
    target.client().expect(&[("FLUSHALL", "OK"), ("CONFIG RESETSTAT", "OK")]);
    import.finish();
    assert_eq!(assert_equal(source.port, target.port), 500);

    shared.client().expect(&[("SET own 1", "OK")]);
    let import = Running::start(&following(source.port, shared.port, "")).in_sync();
    shared.client().expect(&[("FLUSHALL bogus", "ERR*")]);
    import.finish();
}

#[test]
fn a_replica_is_followed_in_the_database_that_its_stream_has_selected() {
    let (primary, target) = (Node::start(""), Node::start(""));
    let (replica, mut writer) = (primary.replica(""), primary.client());
    writer.expect(&[("SELECT 3", "OK"), ("SET a 1", "OK"), ("WAIT 1 0", "1")]);
    let line =
        format!("import --follow redis://{}/3 --cluster {}", replica.address(), target.address());
    let import = Running::start(&line).in_sync();
    writer.expect(&[("SET b 2", "OK"), ("WAIT 1 0", "1")]);
    import.finish();
    target.client().expect(&[("MGET a b", "1 2")]);
}

#[test]
fn a_user_who_may_only_replicate_is_enough() {
    let (source, target) = (Node::start(""), Node::start(""));
    let mut writer = source.client();
    writer.expect(&[("ACL SETUSER copy on >p@ss +psync +replconf +ping", "OK"), ("SET a 1", "OK")]);
    let line = format!(
        "import --follow redis://copy:p%40ss@{} --cluster {}",
        source.address(),
        target.address()
    );
    let import = Running::start(&line).in_sync();
    writer.expect(&[("MSET b 1 c 2", "OK"), ("SUNIONSTORE d e f", "0"), ("BITOP OR g b c", "1")]);
    import.finish();
    assert_eq!(assert_equal(source.port, target.port), 4);
}

#[test]
fn a_source_may_want_a_client_certificate() {
    let (certificates, ports) = (Certificates::generate(), Ports::claim());
    let source = Node::start(&format!("--tls-port {} {}", ports.first, certificates.options()));
    let (target, at) = (Node::start(""), certificates.path(""));
    source.client().expect(&[("SET a 1", "OK")]);
    let trust = format!("--source-ca-cert-file {}ca", at.display());
    let line = following(ports.first, target.port, &trust);
    assert!(!Running::start(&line).end().0);
    let identity = format!("--source-cert-file {0}cert --source-key-file {0}key", at.display());
    Running::start(&format!("{line} {identity}")).in_sync().finish();
    target.client().expect(&[("GET a", "1")]);
}

#[test]
fn a_source_that_refuses_psync_is_scanned_and_its_users_come_along() {
    let (source, cluster) =
        (Node::start("--notify-keyspace-events EA"), Cluster::up("--shards 2 --replicas 0"));
    let (mut writer, mut reader) = (source.client(), Client::connect(cluster.router_port()));
    fill(source.port, 300);
    writer.expect(&[
        ("ACL SETUSER default -psync -sync", "OK"),
        ("ACL SETUSER shop on >pw ~* +get", "OK"),
    ]);
    let import = Running::start(&following(source.port, cluster.ports.first, "")).in_sync();
    writer.expect(&[("RENAME key:7 moved", "OK")]);
    wait_until("the change", || reader.text("MGET key:7 moved") == "nil 7");
    writer.expect(&[("FLUSHALL", "OK"), ("SET a 1", "OK")]);
    assert!(import.finish().contains("leave out flushes"));
    assert_eq!(assert_equal(source.port, cluster.ports.first), 1);
    reader.expect(&[("AUTH shop pw", "OK")]);
}

#[test]
fn append_only_files_are_imported_and_left_as_they_were() {
    let (source, target) = (Node::start("--appendonly yes --appendfsync always"), Node::start(""));
    fill(source.port, 100);
    source.client().expect(&[("DEL key:1", "1"), ("SELECT 2", "OK"), ("INCR a", "1")]);
    let directory = source.path("appendonlydir");
    let sizes = || {
        Vec::from_iter(
            directory.read_dir().unwrap().map(|it| it.unwrap().metadata().unwrap().len()),
        )
    };
    let before = sizes();
    operate(target.port, &format!("import {}", directory.display()));
    assert_eq!((assert_equal(source.port, target.port), sizes()), (100, before));

    let cut = source.path("cut.aof");
    std::fs::write(&cut, "*3\r\n$3\r\nSET\r\n$1\r\nx\r\n$1\r\n1\r\n*3\r\n$3\r\nSET").unwrap();
    assert!(
        failure_of(target.port, &format!("import {}", cut.display()))
            .contains("unfinished command")
    );
}

#[test]
fn an_import_that_makes_the_target_evict_fails() {
    let (source, target) = (Node::start(""), Node::start(""));
    source.client().expect(&[("DEBUG POPULATE 5000 key 1000", "OK"), ("SAVE", "OK")]);
    target.client().leave_room(3 << 20, "allkeys-lru");
    let error = failure_of(target.port, &format!("import {}", source.path("dump.rdb").display()));
    assert!(error.contains("has evicted"), "{error}");
    target.client().expect(&[("FLUSHALL", "OK")]);
    let (is_done, log) = Running::start(&following(source.port, target.port, "")).end();
    assert!(!is_done && log.contains("has evicted"), "{log}");
}

#[test]
fn arrays_and_what_a_stream_remembers_are_followed_and_compared() {
    let (source, target) = (Node::start(""), Node::start(""));
    let mut writer = source.client();
    writer.expect(&[("ARSET a 18446744073709551614 x", "1"), ("XADD s 4000000000000 f v", "*")]);
    let import = Running::start(&following(source.port, target.port, "")).in_sync();
    writer.expect(&[
        ("ARINSERT a y", "0"),
        ("XADD s IDMP p m MAXLEN 0 * f v", "4000000000000-1"),
        ("XADD s IDMP p m * f v", "4000000000000-1"),
        ("XADD s IDMPAUTO p * f v", "4000000000000-2"),
        ("XGROUP CREATE s g 0", "OK"),
        ("XNACK s g FAIL IDS 1 4000000000000-2 FORCE", "1"),
    ]);
    import.finish();
    assert_eq!(assert_equal(source.port, target.port), 2);
    target.client().expect(&[
        ("XADD s IDMP p m * f v", "4000000000000-1"),
        ("XADD s IDMPAUTO p * f v", "4000000000000-2"),
        ("ARSEEK a 5", "1"),
    ]);
    let compared = super::run(source.port, &format!("compare {} --settle 0s", target.address()));
    assert_eq!(compared.status.code(), Some(3));
}
