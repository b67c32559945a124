//! What the surviving nodes tell each kind of client of a failover or a move.

use std::io::{self, Write};
use std::net::{Shutdown, TcpStream};
use std::thread;

use nix::sys::signal::Signal::{self, SIGCONT, SIGKILL, SIGSTOP, SIGTERM};

use crate::support::{Client, Cluster, wait_until};

/// The key `b` is on the first shard, and `a` on the second.
const TWO_SHARDS: &str = "--shards 2 --restart-after never";
const ASKS: (&str, &str) = ("CLIENT MAINT_NOTIFICATIONS ON moving-endpoint-type internal-ip", "OK");

fn introduce(port: u16, library: &str, more: &[(&str, &str)]) -> Client {
    let mut client = Client::connect(port);
    client.expect(&[("HELLO 3", "server*")]);
    if let Some((name, version)) = library.split_once(' ') {
        let steps = [
            format!("CLIENT SETINFO LIB-NAME {name}"),
            format!("CLIENT SETINFO LIB-VER {version}"),
        ];
        steps.iter().for_each(|step| client.expect(&[(step, "OK")]));
    }
    client.expect(more);
    client
}

/// Returns the old primary of the second shard and the new one, once the first shard knows.
fn fail_over(cluster: &Cluster, signal: Signal) -> (u16, u16) {
    let (shard, mut survivor) = (cluster.shard(2), cluster.primary(1));
    cluster.signal_node(shard.primary, signal);
    let redirection = format!("MOVED 15495 127.0.0.1:{}", shard.replicas[0]);
    wait_until("the failover", || survivor.text("GET a") == redirection);
    (shard.primary, shard.replicas[0])
}

/// The number and the rest of the push that comes next.
#[track_caller]
fn notification(client: &mut Client) -> (u64, String) {
    let text = client.read_text();
    let rest = text.strip_prefix("SMIGRATED ").unwrap_or_else(|| panic!("no push: {text}"));
    let (number, transfers) = rest.split_once(' ').unwrap();
    (number.parse().unwrap(), transfers.into())
}

fn transfer(from: u16, to: u16, slots: &str) -> String {
    format!("127.0.0.1:{from} 127.0.0.1:{to} {slots}")
}

#[test]
fn survivors_tell_each_library_of_a_frozen_primary_in_its_own_way() {
    let cluster = Cluster::up(TWO_SHARDS);
    let (first, port) = (cluster.shard(1), cluster.shard(1).primary);
    let [mut unnamed, mut node, mut python, mut go] =
        ["", "node-redis 6.4.0", "redis-py(celery_v5) 8.2.1", "go-redis(,go1.25) 9.22.0"]
            .map(|library| introduce(port, library, &[ASKS]));
    let mut at_replica = introduce(first.replicas[0], "", &[ASKS]);
    let left_alone = [
        introduce(port, "", &[("READONLY", "OK"), ASKS, ("RESET", "RESET")]),
        Client::connect(port),
        introduce(port, "", &[]),
        introduce(port, "redis-py 8.2.1", &[]),
        introduce(port, "redis-py 7.0.0", &[ASKS]),
        introduce(port, "ioredis 5.8.0", &[]),
        introduce(port, "ioredis 6.2.0", &[ASKS]),
        introduce(port, "", &[ASKS, ("CLIENT MAINT_NOTIFICATIONS OFF", "OK")]),
    ];
    let (old, new) = fail_over(&cluster, SIGSTOP);

    let told = notification(&mut unnamed);
    assert_eq!(told.1, transfer(old, new, "8192-16383"));
    assert_eq!(
        [notification(&mut node), notification(&mut at_replica)],
        [told.clone(), told.clone()]
    );
    assert!(python.is_silent() && go.is_silent());
    python.send("GET b");
    assert_eq!((notification(&mut python), python.read_text()), (told.clone(), "nil".into()));
    python.expect(&[("GET b", "nil")]);
    go.send_together(&["GET b", "GET b"]);
    let transfers = format!("{} {}", told.1, transfer(port, port, "0-8191"));
    assert_eq!(notification(&mut go), (told.0, transfers));
    left_alone.into_iter().for_each(|mut client| client.expect(&[("GET b", "nil")]));
}

#[test]
fn a_live_source_is_left_to_redirect_node_redis_until_it_is_gone() {
    let cluster = Cluster::up(TWO_SHARDS);
    let (port, second) = (cluster.shard(1).primary, cluster.shard(2));
    let [mut unnamed, mut node, mut python] =
        ["", "node-redis 6.4.0", "redis-py 8.2.1"].map(|it| introduce(port, it, &[ASKS]));
    let mut numbers = Vec::new();
    for (slot, mode) in [("9000", "atomic"), ("9001", "keys")] {
        cluster.operate(&cluster.reshard_command(slot, 1, &format!("--mode {mode}")));
        let (number, transfers) = notification(&mut unnamed);
        assert_eq!(transfers, transfer(second.primary, port, slot));
        numbers.push(number);
    }
    cluster.operate("failover --shard 2");
    let (number, transfers) = notification(&mut unnamed);
    let rest = transfer(second.primary, second.replicas[0], "8192-8999,9002-16383");
    assert_eq!(transfers, rest);
    assert!(numbers[0] != numbers[1] && !numbers.contains(&number));
    // Only the latest waits for an idle connection, and names no node to reconnect to.
    python.send("GET b");
    assert_eq!(
        (notification(&mut python), python.read_text()),
        ((number, "".into()), "nil".into())
    );
    node.expect(&[("GET b", "nil")]);

    cluster.signal_node(second.primary, SIGKILL);
    let moved = transfer(second.primary, port, "9000-9001");
    assert_eq!(notification(&mut node), (number, format!("{moved} {rest}")));
}

#[test]
fn a_replica_uses_up_the_number_that_would_make_node_redis_throw() {
    let cluster = Cluster::up(TWO_SHARDS);
    let mut at_primary = introduce(cluster.shard(1).primary, "node-redis 6.4.0", &[ASKS]);
    let mut at_replica =
        introduce(cluster.shard(2).replicas[0], "node-redis 6.4.0", &[("READONLY", "OK"), ASKS]);
    let used = [notification(&mut at_replica), notification(&mut at_replica)];
    fail_over(&cluster, SIGKILL);
    assert!(used.contains(&(notification(&mut at_primary).0, "".into())));
    let next = notification(&mut at_replica);
    assert!(next.1.is_empty() && !used.contains(&next));
}

#[test]
fn commands_keep_their_order_while_one_of_them_makes_a_detour() {
    let cluster = Cluster::up(TWO_SHARDS);
    let (port, ioredis) = (cluster.shard(1).primary, "ioredis 6.2.0");
    let [mut client, mut unlucky, mut leaver] = [(); 3].map(|()| introduce(port, ioredis, &[]));
    let account = [("ACL SETUSER app on >p ~* +@all -asking", "OK"), ("AUTH app p", "OK")];
    let mut restricted = introduce(port, ioredis, &account);
    let mut scanner = introduce(port, ioredis, &[("CLIENT SETNAME s", "OK"), ("SCAN 0", "0*")]);
    let mut far_end = introduce(cluster.shard(2).replicas[0], ioredis, &[]);
    let (_, new) = fail_over(&cluster, SIGKILL);
    let away = format!("MOVED 8192 127.0.0.1:{new}");

    client.send_together(&["DEL b", "DEL {b}2"]);
    assert_eq!([client.read_text(), client.read_text()], ["0", "0"]);
    client.expect(&[("RPUSH b 1", &away)]);
    let [ask, moved] = ["ASK", "MOVED"].map(|code| format!("{code} 3300 127.0.0.1:{port}"));
    far_end.expect(&[("RPUSH b 1", &ask), ("RPUSH b 1", &moved)]);
    // An identical command comes first, and a blocking one delays the replies.
    client.send_together(&[
        "RPUSH b 1",
        "RPUSH b 2",
        "BLPOP {b}2 0",
        "ASKING",
        "RPUSH b 1",
        "RPUSH b 3",
    ]);
    assert_eq!([client.read_text(), client.read_text()], ["2", "3"]);
    scanner.expect(&[("RPUSH {b}2 go", "1")]);
    assert_eq!([(); 4].map(|()| client.read_text()), ["{b}2 go", "OK", "1", "4"]);
    client.expect(&[("LRANGE b 0 -1", "1 1 2 3")]);

    restricted.expect(&[("LLEN b", "4")]);
    leaver.expect(&[("DEL b", &away)]);
    leaver.send("SET {b}3 left");
    drop(leaver);
    wait_until("the last write of a client", || scanner.text("GET {b}3") == "left");

    // The command never comes back, so it never runs, and the others go on.
    unlucky.expect(&[("DEL b", &away), ("LLEN b", "4")]);
}

#[test]
fn go_redis_is_redirected_in_place_once_and_never_within_a_watch_or_a_pipeline() {
    let cluster = Cluster::up(TWO_SHARDS);
    let (port, go_redis) = (cluster.shard(1).primary, "go-redis(,go1.25) 9.22.0");
    let [mut client, mut watcher] = [(); 2].map(|()| introduce(port, go_redis, &[]));
    watcher.expect(&[("WATCH b", "OK")]);
    // A primary that stops hands over first, and then redirects nobody.
    cluster.signal_node(cluster.shard(2).primary, SIGTERM);
    let in_place = format!("MOVED 3300 127.0.0.1:{port}");
    wait_until("the redirection", || client.text("GET b") == in_place);
    client.expect(&[("GET b", "nil"), ("EXISTS b", "0")]);
    watcher.expect(&[("TTL b", "-2"), ("UNWATCH", "OK"), ("TTL b", "-2")]);
    watcher.send_together(&["STRLEN b", "STRLEN b"]);
    assert_eq!([watcher.read_text(), watcher.read_text()], ["0", "0"]);
}

#[test]
fn a_thawed_primary_gives_clients_that_have_left_no_partial_or_late_answers() {
    let cluster = Cluster::up(TWO_SHARDS);
    let mut socket = TcpStream::connect(("127.0.0.1", cluster.shard(2).primary)).unwrap();
    let mut node = introduce(cluster.shard(2).primary, "node-redis 6.4.0", &[ASKS]);
    let (old, _) = fail_over(&cluster, SIGSTOP);
    node.send("INCR a");
    socket.write_all(b"MULTI\r\nINCR a\r\nEXEC\r\n").unwrap();
    socket.shutdown(Shutdown::Write).unwrap();
    cluster.signal_node(old, SIGCONT);
    // It may hear of its successor first, and then answers all three.
    let replies = io::read_to_string(socket).unwrap_or_default();
    assert!(matches!(replies.lines().count(), 0 | 3), "{replies}");
    assert!(node.is_closed());
}

#[test]
fn each_mechanism_can_be_turned_off() {
    let options = "-- --cluster-client-notifications no --cluster-client-redirections no";
    let cluster = Cluster::up(&format!("{TWO_SHARDS} {options}"));
    let port = cluster.shard(1).primary;
    let refused = [(ASKS.0, "ERR unknown subcommand*")];
    let clients = [introduce(port, "", &refused), introduce(port, "ioredis 6.2.0", &[])];
    let (_, new) = fail_over(&cluster, SIGKILL);
    clients.into_iter().for_each(|mut client| client.expect(&[("GET b", "nil")]));
    introduce(new, "ioredis 6.2.0", &[("GET b", "MOVED*")]);
}

#[test]
fn a_request_for_notifications_is_checked() {
    let cluster = Cluster::up("--shards 1 --replicas 0");
    cluster.primary(1).expect(&[
        ("CLIENT MAINT_NOTIFICATIONS ON", "ERR Maintenance notifications need RESP3*"),
        ("HELLO 3", "server*"),
        ("CLIENT MAINT_NOTIFICATIONS maybe", "ERR syntax error"),
        ("CLIENT MAINT_NOTIFICATIONS ON moving-endpoint-type pigeon", "ERR moving-endpoint-type*"),
        ("client maint_notifications on MOVING-ENDPOINT-TYPE None", "OK"),
    ]);
}

#[test]
fn events_and_the_doctor_name_a_busy_client_that_did_not_follow() {
    let cluster = Cluster::up(TWO_SHARDS);
    let shard = cluster.shard(2);
    let named = |port, name: &str| {
        introduce(port, "jedis 8.0.0", &[(&format!("CLIENT SETNAME {name}"), "OK")])
    };
    let mut stuck = named(shard.primary, "checkout");
    named(shard.primary, "cron").expect(&[("INCR a", "1")]);
    thread::scope(|scope| {
        scope.spawn(|| wait_until("a redirection", || stuck.text("INCR a").starts_with("MOVED")));
        // A client counts as busy after a second, and is reported within another.
        let mut onlooker = Client::connect(shard.primary);
        wait_until("three busy seconds", || {
            let activity = onlooker.text("CLIENT ACTIVITY");
            let words = activity.split_once("checkout").map(|(_, rest)| rest.split(' '));
            let times = Vec::from_iter(words.into_iter().flatten().flat_map(str::parse::<u64>));
            matches!(times[..], [first, last, ..] if last - first > 3_000_000)
        });
        cluster.operate("failover --shard 2");
    });
    wait_until("the event", || cluster.events().contains("slow-clients"));
    let finding = String::from_utf8(cluster.attempt("doctor --window 100ms").stdout).unwrap();
    let text = r#"jedis 8.0.0 "checkout" at 127.0.0.1 had not reached the new primary after 10 s"#;
    assert!(cluster.events().contains("checkout") && !cluster.events().contains("cron"));
    assert!(finding.contains("slow-client") && finding.contains(text), "{finding}");
}
