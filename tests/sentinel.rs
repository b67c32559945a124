//! The coordinators as Sentinels, and a cluster of one shard as their clients use it.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::TcpStream;

use nix::sys::signal::Signal::SIGKILL;
use slotwise_wire::resp::Frame;

use crate::support::{Client, Cluster, PATIENCE, wait_until};

type Record = HashMap<String, String>;

fn sentinel(cluster: &Cluster, member: u16) -> Client {
    Client::connect(cluster.ports.first + 99 + member)
}

fn record(frame: &Frame) -> Record {
    let words: Vec<_> = frame.as_array().unwrap().iter().map(|it| it.as_str().unwrap()).collect();
    words.chunks(2).map(|pair| (pair[0].into(), pair[1].into())).collect()
}

fn records(client: &mut Client, command: &str) -> Vec<Record> {
    client.send(command);
    client.read().as_array().unwrap().iter().map(record).collect()
}

/// The values of the fields that `names` lists, joined by spaces.
fn values(record: &Record, names: &str) -> String {
    names.split(' ').map(|name| record[name].as_str()).collect::<Vec<_>>().join(" ")
}

fn await_event(subscriber: &mut Client, event: &str) {
    while subscriber.read_text() != format!("pmessage * {event}") {}
}

/// All that a node says to `commands` until it closes the connection.
fn last_words(mut socket: TcpStream, commands: &str) -> String {
    let mut words = Vec::new();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.write_all(commands.as_bytes()).ok();
    let error = socket.read_to_end(&mut words).err().map(|error| error.kind());
    assert_ne!(error, Some(std::io::ErrorKind::WouldBlock), "the connection stayed open");
    String::from_utf8(words).unwrap()
}

#[test]
fn each_shard_is_a_service_with_the_fields_that_clients_read() {
    let cluster = Cluster::up("--shards 2");
    let (first, mut client) = (cluster.ports.first, sentinel(&cluster, 2));
    wait_until("the whole group", || {
        client.text("SENTINEL CKQUORUM shard-1").starts_with("OK 3 usable")
    });
    let masters = records(&mut client, "sentinel masters");
    assert_eq!(masters.len(), 2);
    assert_eq!(
        values(
            &masters[1],
            "name ip port flags num-slaves num-other-sentinels quorum config-epoch"
        ),
        format!("shard-2 127.0.0.1 {} master 1 2 2 2", first + 1)
    );
    assert_eq!(
        values(
            &masters[1],
            "runid role-reported down-after-milliseconds failover-timeout parallel-syncs"
        ),
        format!("{} master 1000 30000 1", cluster.primary(2).text("CLUSTER MYID"))
    );
    cluster.primary(1).expect(&[("SET b 1", "OK"), ("WAIT 1 0", "1")]);
    wait_until("the replica's offset", || {
        records(&mut client, "SENTINEL SLAVES shard-1")[0]["slave-repl-offset"] != "0"
    });
    assert_eq!(
        values(
            &records(&mut client, "SENTINEL REPLICAS shard-1")[0],
            "port flags master-host master-port master-link-status slave-priority"
        ),
        format!("{} slave 127.0.0.1 {first} ok 100", first + 2)
    );
    let peers = records(&mut client, "SENTINEL SENTINELS shard-1");
    assert_eq!(
        values(&peers[1], "port flags runid"),
        format!("{} sentinel {}", first + 102, sentinel(&cluster, 3).text("SENTINEL MYID"))
    );
    assert!(client.text("INFO sentinel").contains(&format!(
        "master0:name=shard-1,status=ok,address=127.0.0.1:{first},slaves=1,sentinels=3"
    )));
    client.expect(&[
        ("SENTINEL GET-MASTER-ADDR-BY-NAME shard-1", &format!("127.0.0.1 {first}")),
        ("SENTINEL GET-MASTER-ADDR-BY-NAME mymaster", "nil"),
        ("SENTINEL MASTER mymaster", "ERR No such master with that name"),
        ("SENTINEL REMOVE shard-1", "ERR 'sentinel|remove' is not available*"),
        ("ROLE", "sentinel shard-1 shard-2"),
        ("GET b", "ERR unknown command 'GET'*"),
        ("HELLO 3 SETNAME app", "server redis version 7.4.0 proto 3 id*"),
        ("CLIENT SETINFO LIB-NAME x", "OK"),
        ("CLIENT MAINT_NOTIFICATIONS ON", "ERR unknown subcommand*"),
        ("CLIENT GETNAME", "app"),
    ]);
    client.send("SENTINEL MASTER shard-1");
    assert!(matches!(client.read(), Frame::Map(_)));

    let socket = TcpStream::connect(("127.0.0.1", first + 100)).unwrap();
    assert!(last_words(socket, "*1\r\n$999999\r\n").contains("invalid bulk length"));
}

#[test]
fn sentinel_failover_loses_nothing_and_makes_clients_look_again() {
    let cluster = Cluster::up("--shards 1");
    let (old, new) = (cluster.ports.first, cluster.ports.first + 1);
    let (mut client, mut subscriber) = (sentinel(&cluster, 1), sentinel(&cluster, 3));
    subscriber.expect(&[("PSUBSCRIBE *", "psubscribe * 1"), ("PING", "pong ")]);
    let mut ask = || client.text("SENTINEL GET-MASTER-ADDR-BY-NAME shard-1");
    assert_eq!(ask(), format!("127.0.0.1 {old}"));
    let writer = std::thread::spawn(move || {
        let mut connection =
            redis::Client::open(("127.0.0.1", old)).unwrap().get_connection().unwrap();
        let mut acknowledged = 0;
        loop {
            match redis::cmd("INCR").arg("count").query::<u64>(&mut connection) {
                Ok(count) => acknowledged = count,
                Err(error) => return (acknowledged, error),
            }
        }
    });
    wait_until("some writes", || Client::connect(old).text("GET count").len() > 3);
    assert_eq!(sentinel(&cluster, 2).text("SENTINEL FAILOVER shard-1"), "OK");
    let (acknowledged, error) = writer.join().unwrap();
    assert!(error.is_io_error(), "{error}");
    assert_eq!(Client::connect(new).text("GET count"), acknowledged.to_string());
    await_event(
        &mut subscriber,
        &format!("+switch-master shard-1 127.0.0.1 {old} 127.0.0.1 {new}"),
    );
    await_event(
        &mut subscriber,
        &format!("+slave slave 127.0.0.1:{old} 127.0.0.1 {old} @ shard-1 127.0.0.1 {new}"),
    );
    wait_until("the new address", || ask() == format!("127.0.0.1 {new}"));

    let misled = TcpStream::connect(("127.0.0.1", old)).unwrap();
    assert!(last_words(misled, "GET count\r\n").starts_with("-MOVED"));
}

#[test]
fn a_crash_is_announced_and_one_shard_takes_keys_of_any_slots() {
    let cluster = Cluster::up("--shards 1 --restart-after never");
    let (old, new) = (cluster.ports.first, cluster.ports.first + 1);
    cluster.primary(1).expect(&[
        ("MSET a 1 b 2", "OK"),
        ("MULTI", "OK"),
        ("RENAME a c", "QUEUED"),
        ("INCR b", "QUEUED"),
        ("EXEC", "OK 3"),
        ("EVAL \"#!lua\\nreturn redis.call('MGET', 'b', KEYS[1])\" 1 c", "3 1"),
        ("WAIT 1 0", "1"),
    ]);
    let mut subscriber = sentinel(&cluster, 2);
    subscriber.text("PSUBSCRIBE *");
    cluster.signal_node(old, SIGKILL);
    await_event(
        &mut subscriber,
        &format!("+switch-master shard-1 127.0.0.1 {old} 127.0.0.1 {new}"),
    );
    await_event(
        &mut subscriber,
        &format!("+sdown slave 127.0.0.1:{old} 127.0.0.1 {old} @ shard-1 127.0.0.1 {new}"),
    );
    assert_eq!(Client::connect(new).text("MGET a b c"), "nil 3 1");

    let mut client = sentinel(&cluster, 2);
    assert!(records(&mut client, "SENTINEL REPLICAS shard-1")[0]["flags"].contains("s_down"));
    assert!(client.text("SENTINEL FAILOVER shard-1").starts_with("NOGOODSLAVE"));
    ["coordinator-1", "coordinator-3"].iter().for_each(|name| cluster.signal(name, SIGKILL));
    wait_until("the quorum to go", || {
        client.text("SENTINEL CKQUORUM shard-1").starts_with("NOQUORUM 1")
    });
    assert_eq!(client.text("SENTINEL GET-MASTER-ADDR-BY-NAME shard-1"), format!("127.0.0.1 {new}"));
}
