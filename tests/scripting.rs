//! Scripts, functions and streams on real nodes. The engine's own tests cover the Lua sandbox.

#[path = "../examples/waiting_room/room.rs"]
mod room;

use std::io::Write;
use std::net::Shutdown;

use nix::sys::signal::Signal::{SIGKILL, SIGTERM};

use crate::support::{Client, Cluster, Node, wait_until};

const LIBRARY: &str = r##"FUNCTION LOAD "#!lua name=lib\nredis.register_function('eight', function() return 8 end)""##;

fn await_busy(client: &mut Client) {
    wait_until("BUSY", || client.text("PING").starts_with("BUSY"));
}

#[test]
fn the_waiting_room_example_admits_everybody_once_and_in_order() {
    let cluster = Cluster::up("--shards 2 --replicas 0");
    // This node does not hold the room, so the client has to find it.
    let elsewhere = (1..=2)
        .map(|shard| cluster.shard(shard).primary)
        .find(|&port| Client::connect(port).text("EXISTS {film}").starts_with("MOVED"));
    let admitted = room::run(&format!("127.0.0.1:{}", elsewhere.unwrap()), 500).unwrap();
    assert_eq!(admitted, Vec::from_iter((0..500).map(room::name)));
}

#[test]
fn what_a_script_publishes_reaches_the_other_shards() {
    let cluster = Cluster::up("--shards 2 --replicas 0");
    let mut listener = cluster.primary(2);
    listener.expect(&[("SUBSCRIBE news", "subscribe news 1")]);
    cluster.primary(1).text("EVAL \"redis.call('PUBLISH', 'news', 'hello')\" 1 b");
    assert_eq!(listener.read_text(), "message news hello");
}

#[test]
fn a_script_keeps_to_the_slots_that_it_may_use() {
    // The slots of b and c are the first shard's, and that of a is the second's.
    let cluster = Cluster::up("--shards 2 --replicas 0");
    let mut node = cluster.primary(1);
    let mut eval = |shebang: &str, command: &str| {
        node.text(&format!(r#"EVAL "{shebang}\nreturn redis.call({command})" 1 b"#))
    };
    assert_eq!(eval("#!lua", "'INCR', '{b}undeclared'"), "1");
    assert_eq!(eval("", "'INCR', 'c'"), "1");
    assert_eq!(eval("#!lua flags=allow-cross-slot-keys", "'INCR', 'c'"), "2");
    assert!(eval("#!lua", "'INCR', 'c'").contains("do not hash to the same slot"));
    assert!(eval("", "'MGET', 'b', 'c'").contains("don't hash to the same slot"));
    assert!(eval("", "'INCR', 'a'").contains("non local key"));
    assert!(eval("#!lua flags=no-cluster", "'PING'").contains("'no-cluster' flag is set"));

    node.text("SET b here");
    let target = cluster.primary(2).text("CLUSTER MYID");
    assert_eq!(node.text(&format!("CLUSTER SETSLOT 3300 MIGRATING {target}")), "OK");
    // In a migrating slot, a script runs on the target once all of the slot's keys are there.
    let script = r#"EVAL "return redis.call('MGET', 'b', '{b}undeclared')" 1 b"#;
    node.expect(&[(script, "ASK 3300*"), ("CLUSTER COUNTKEYSINSLOT 3300", "0")]);
    cluster.primary(2).expect(&[("ASKING", "OK"), (script, "here 1")]);
}

#[test]
fn a_runaway_script_gives_busy_until_it_is_killed_even_from_a_new_connection() {
    let cluster = Cluster::up("--shards 1 --replicas 0");
    let port = cluster.shard(1).primary;
    let (mut runner, mut other) = (Client::connect(port), Client::connect(port));
    other.text("CONFIG SET busy-reply-threshold 10");
    runner.send(r#"EVAL "while true do pcall(function() while true do end end) end" 0"#);
    runner.send("ECHO next");
    await_busy(&mut other);
    assert!(other.text("FUNCTION KILL").starts_with("BUSY"));
    assert_eq!(Client::connect(port).text("SCRIPT KILL"), "OK");
    assert!(runner.read_text().starts_with("ERR Script killed by user"));
    assert_eq!(runner.read_text(), "next");
    assert!(other.text("SCRIPT KILL").starts_with("NOTBUSY"));
}

#[test]
fn clients_that_come_and_go_beside_a_busy_script_leave_room_for_its_killer() {
    for threads in [1, 2] {
        let options = format!("--io-threads {threads} --maxclients 5 --busy-reply-threshold 10");
        let node = Node::start(&options);
        let mut runner = node.client();
        runner.send("EVAL 'while true do end' 0");
        await_busy(&mut node.client());
        for visit in 0..20 {
            let mut socket = node.socket();
            socket.write_all([b"PING\r\n", b"QUIT\r\n"][visit % 2]).unwrap();
            if visit % 2 == 0 {
                socket.shutdown(Shutdown::Write).unwrap();
            }
            let reply = std::io::read_to_string(socket).unwrap();
            assert!(reply.starts_with(["-BUSY", "+OK"][visit % 2]), "{reply}");
        }
        assert_eq!(node.client().text("SCRIPT KILL"), "OK");
        assert!(runner.read_text().contains("killed"));
    }
}

#[test]
fn half_of_a_script_never_reaches_a_replica() {
    let cluster = Cluster::up("--shards 1 --restart-after never");
    let shard = cluster.shard(1);
    let (mut runner, mut other) = (Client::connect(shard.primary), Client::connect(shard.primary));
    other.text("CONFIG SET busy-reply-threshold 10");
    other.text("SET k before");
    runner.send(r#"EVAL "redis.call('SET', KEYS[1], 'half') while true do end" 1 k"#);
    await_busy(&mut other);
    assert!(other.text("SCRIPT KILL").starts_with("UNKILLABLE"));
    assert!(other.text("SHUTDOWN").starts_with("BUSY"));
    other.send("SHUTDOWN NOSAVE");
    let mut replica = Client::connect(shard.replicas[0]);
    wait_until("the promotion", || !replica.text("GET k").starts_with("MOVED"));
    assert_eq!(replica.text("GET k"), "before");
}

#[test]
fn scripts_functions_and_consumer_groups_survive_a_crash_and_a_restart() {
    let mut cluster = Cluster::up("--shards 1");
    let (shard, mut primary) = (cluster.shard(1), cluster.primary(1));
    let sha = primary.text(r#"SCRIPT LOAD "return redis.call('XADD', KEYS[1], '*', 'f', 'v')""#);
    assert_eq!(primary.text(LIBRARY), "lib");
    let id = primary.text(&format!("EVALSHA {sha} 1 s"));
    primary.text("XGROUP CREATE s g 0");
    primary.text("XREADGROUP GROUP g ann STREAMS s >");
    let check = |node: &mut Client| {
        assert_eq!(node.text(&format!("SCRIPT EXISTS {sha}")), "1");
        assert_eq!(node.text("FCALL eight 1 s"), "8");
        assert_eq!(node.text("XPENDING s g"), format!("1 {id} {id} ann 1"));
    };

    cluster.signal_node(shard.primary, SIGKILL);
    let mut replica = Client::connect(shard.replicas[0]);
    wait_until("the promotion", || replica.text("ROLE").starts_with("master"));
    check(&mut replica);
    cluster.settle();
    assert!(cluster.stop(SIGTERM));
    cluster.resume();
    check(&mut cluster.primary(1));
}

#[test]
fn a_blocked_reader_gets_what_a_script_adds_once_the_script_is_over() {
    let cluster = Cluster::up("--shards 1 --replicas 0");
    let (mut reader, mut writer) = (cluster.primary(1), cluster.primary(1));
    writer.text("XADD s 1 f old");
    reader.send("XREAD BLOCK 0 STREAMS s $");
    wait_until("the reader to block", || writer.info("blocked_clients") == "1");
    writer.text(r#"EVAL "for id = 2, 3 do redis.call('XADD', KEYS[1], id, 'f', 'new') end" 1 s"#);
    assert_eq!(reader.read_text(), "s 2-0 f new 3-0 f new");
}

#[test]
fn time_moves_on_in_a_busy_script() {
    let node = Node::start("--busy-reply-threshold 1");
    let script =
        "local start = redis.call('TIME')[2] while redis.call('TIME')[2] == start do end return 1";
    node.client().expect(&[(&format!("EVAL \"{script}\" 0"), "1")]);
}
