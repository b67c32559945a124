//! The coordinators as Sentinels, and a cluster of one shard as their clients use it.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::TcpStream;

use nix::sys::signal::Signal::{SIGKILL, SIGTERM};
use slotwise_wire::resp::Frame;

use crate::support::{Client, Cluster, PATIENCE, slotwise, wait_until};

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
        ("HELLO 3 SETNAME app", "server redis version 8.8.0 proto 3 id*"),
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

#[test]
fn a_name_stands_beside_the_shards_own_and_lasts_until_it_is_changed() {
    let mut cluster = Cluster::up("--sentinel-name mymaster");
    let (old, new) = (cluster.ports.first, cluster.ports.first + 1);
    let mut subscriber = sentinel(&cluster, 3);
    subscriber.text("PSUBSCRIBE +switch-master");
    let mut client = sentinel(&cluster, 1);
    let names: Vec<_> = records(&mut client, "SENTINEL PRIMARIES")
        .iter()
        .map(|it| values(it, "name port"))
        .collect();
    assert_eq!(names, [format!("shard-1 {old}"), format!("mymaster {old}")]);
    assert!(client.text("INFO sentinel").contains("master1:name=mymaster,status=ok"));
    client.expect(&[("ROLE", "sentinel shard-1 mymaster"), ("SENTINEL FAILOVER mymaster", "OK")]);
    for name in ["shard-1", "mymaster"] {
        let event = format!("{name} 127.0.0.1 {old} 127.0.0.1 {new}");
        assert_eq!(
            subscriber.read_text(),
            format!("pmessage +switch-master +switch-master {event}")
        );
    }

    assert!(cluster.stop(SIGTERM));
    cluster.options.clear();
    cluster.resume();
    assert_eq!(cluster.operate("status")["sentinel_name"], "mymaster");
    let address = format!("127.0.0.1 {}", cluster.shard(1).primary);
    let mut client = sentinel(&cluster, 2);
    let mut ask = |name| client.text(&format!("SENTINEL GET-PRIMARY-ADDR-BY-NAME {name}"));
    wait_until("the name", || ask("mymaster") == address);

    let create = |options: &[&str]| {
        let nodes = [old, new].map(|port| format!("127.0.0.1:{port}"));
        let output = slotwise().arg("create").args(nodes).args(options).output().unwrap();
        (output.status.success(), String::from_utf8(output.stderr).unwrap())
    };
    for (options, complaint) in [
        (&["--sentinel-name", "my master"][..], "letters, digits"),
        (&["--sentinel-name", "shard-2"], "has such a name already"),
        (&["--sentinel-name", "jobs", "--replicas", "0"], "needs one shard, not 2"),
    ] {
        let (has_succeeded, error) = create(options);
        assert!(!has_succeeded && error.contains(complaint), "{error}");
    }
    assert!(create(&["--sentinel-name", "jobs"]).0);
    wait_until("the new name", || ask("jobs") == address && ask("mymaster") == "nil");
    assert!(create(&["--sentinel-name", ""]).0);
    wait_until("the name to go", || ask("jobs") == "nil" && ask("shard-1") == address);
    assert_eq!(cluster.primary(1).info("redis_mode"), "cluster");
}

#[test]
fn under_a_name_a_replica_answers_as_one_of_redis_does() {
    let cluster = Cluster::up("--sentinel-name mymaster");
    let (primary, replica) = (cluster.ports.first, cluster.ports.first + 1);
    Client::connect(primary).expect(&[("MSET a 1 b 2", "OK"), ("WAIT 1 0", "1")]);
    Client::connect(replica).expect(&[
        ("MGET a b", "1 2"),
        ("EVAL \"return redis.call('GET', KEYS[1])\" 1 b", "2"),
        ("EVAL \"return redis.call('DEL', KEYS[1])\" 1 b", "READONLY*"),
        ("MULTI", "OK"),
        ("GET a", "QUEUED"),
        ("GET b", "QUEUED"),
        ("EXEC", "1 2"),
        ("READWRITE", "OK"),
        ("GET a", "MOVED*"),
        ("SET a 3", "MOVED*"),
        ("RESET", "RESET"),
        ("GET a", "1"),
    ]);
    let misled = TcpStream::connect(("127.0.0.1", replica)).unwrap();
    assert!(last_words(misled, "SET a 3\r\n").starts_with("-READONLY You can't write"));

    // StackExchange.Redis minds slots if either mode is "cluster", or if there is one database.
    for mut node in [primary, replica].map(Client::connect) {
        assert_eq!(node.info("redis_mode"), "standalone");
        assert!(node.text("HELLO 2").contains("mode standalone"));
        assert_eq!(node.text("CONFIG GET databases"), "databases 16");
    }
    // Lettuce skips a replica whose line has any other character.
    let line = Client::connect(primary).info("slave0");
    assert!(line.chars().all(|it| it.is_ascii_alphanumeric() || ",=.:-".contains(it)), "{line}");

    // The router's reads stay with the primary, whichever that is.
    let mut routed = Client::connect(cluster.router_port());
    cluster.operate("failover --shard 1");
    routed.expect(&[("INCR a", "2"), ("GET a", "2")]);
}

#[test]
fn without_a_name_a_replica_redirects_reads_even_after_sentinel_clients_have_come() {
    let cluster = Cluster::up("--shards 1");
    sentinel(&cluster, 1).text("SENTINEL MASTERS");
    let mut replica = Client::connect(cluster.ports.first + 1);
    assert_eq!(replica.info("redis_mode"), "cluster");
    replica.expect(&[("GET b", "MOVED 3300*")]);
}

#[test]
fn a_second_shard_with_slots_makes_a_named_cluster_a_cluster_again() {
    let cluster = Cluster::up("--sentinel-name mymaster");
    let node = cluster.spare_node("");
    cluster.operate(&format!("add-node {}", node.address()));
    cluster.operate(&format!("reshard --slots 16000-16383 --to {}", node.address()));
    let mut replica = Client::connect(cluster.ports.first + 1);
    wait_until("the replica to hear", || replica.info("redis_mode") == "cluster");
    replica.expect(&[("GET b", "MOVED 3300*")]);

    cluster.operate(&format!("reshard --slots 0-16383 --to {}", node.address()));
    let mut client = sentinel(&cluster, 1);
    wait_until("the name to follow the slots", || {
        client.text("SENTINEL GET-MASTER-ADDR-BY-NAME mymaster")
            == format!("127.0.0.1 {}", node.port)
    });
}

#[test]
fn clients_are_sent_to_host_names_where_nodes_prefer_them() {
    let names = "--cluster-announce-hostname db.invalid --cluster-preferred-endpoint-type hostname";
    let cluster = Cluster::up(&format!("--shards 1 -- {names}"));
    let (old, new) = (cluster.ports.first, cluster.ports.first + 1);
    let (mut client, mut subscriber) = (sentinel(&cluster, 1), sentinel(&cluster, 2));
    subscriber.text("PSUBSCRIBE *");
    client.expect(&[("SENTINEL GET-MASTER-ADDR-BY-NAME shard-1", &format!("db.invalid {old}"))]);
    assert_eq!(records(&mut client, "SENTINEL MASTERS")[0]["ip"], "db.invalid");
    assert_eq!(
        values(&records(&mut client, "SENTINEL REPLICAS shard-1")[0], "name ip master-host"),
        format!("db.invalid:{new} db.invalid db.invalid")
    );
    cluster.operate("failover --shard 1");
    await_event(
        &mut subscriber,
        &format!("+switch-master shard-1 db.invalid {old} db.invalid {new}"),
    );
}

#[test]
fn a_sentinel_port_knows_its_clients() {
    let cluster = Cluster::up("--shards 1 --replicas 0");
    let (mut client, mut subscriber) = (sentinel(&cluster, 1), sentinel(&cluster, 1));
    subscriber.expect(&[("CLIENT SETNAME listener", "OK"), ("SUBSCRIBE +sdown", "subscribe*")]);
    let prefixes: String = (100..356).map(|number| format!("PREFIX {number} ")).collect();
    client.expect(&[
        ("ACL WHOAMI", "default"),
        ("ACL SETUSER app on", "ERR unknown subcommand*"),
        ("CLIENT SETINFO LIB-NAME tool", "OK"),
        ("CLIENT SETINFO LIB-NAME \"two words\"", "ERR LIB-NAME cannot contain spaces*"),
        ("CLIENT SETINFO colour red", "ERR Unrecognized option 'colour'"),
        ("CLIENT TRACKING ON BCAST PREFIX a NOLOOP", "OK"),
        ("CLIENT TRACKINGINFO", "flags on bcast noloop redirect 0 prefixes a"),
        ("CLIENT GETREDIR", "0"),
        ("CLIENT CACHING YES", "ERR CLIENT CACHING YES is only valid*"),
        (&format!("CLIENT TRACKING ON BCAST {prefixes}"), "ERR A Sentinel client may track 256*"),
        ("CLIENT TRACKING ON PREFIX", "ERR syntax error"),
        ("CLIENT TRACKING SOMETIMES", "ERR syntax error"),
        ("CLIENT NO-EVICT ON", "OK"),
        ("CLIENT LIST ID x", "ERR Invalid client ID"),
        ("CLIENT LIST TYPE other", "ERR Unknown client type 'other'"),
        ("SENTINEL PENDING-SCRIPTS", ""),
    ]);
    let id = client.text("CLIENT ID");
    for own in [client.text("CLIENT INFO"), client.text(&format!("CLIENT LIST ID {id}"))] {
        assert!(own.starts_with(&format!("id={id} addr=127.0.0.1:")) && own.lines().count() == 1);
        assert!(own.contains(" flags=te ") && own.contains(" lib-name=tool "), "{own}");
    }
    let listening = client.text("CLIENT LIST TYPE pubsub");
    assert!(listening.contains(" name=listener ") && listening.contains(" flags=P db=0 sub=1 "));
    assert!(!client.text("CLIENT LIST TYPE normal").contains("listener"));
    drop(subscriber);
    wait_until("the subscriber to go", || !client.text("CLIENT LIST").contains("listener"));
}
