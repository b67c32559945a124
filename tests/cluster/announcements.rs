//! What a node's options say about it, to the cluster and to clients.

use std::io::{Read, Write};
use std::net::TcpStream;

use nix::sys::signal::Signal::SIGKILL;

use crate::support::{Client, Cluster, Node, wait_until};

#[track_caller]
fn await_reply(client: &mut Client, command: &str, part: &str) {
    wait_until(&format!("{part} from {command}"), || client.text(command).contains(part));
}

#[test]
fn clients_are_sent_to_the_addresses_for_clients_and_the_cluster_keeps_its_own() {
    let cluster = Cluster::up("--shards 2 --replicas 0 -- --bind 127.0.0.1 -::1");
    let (mut first, mut second) = (cluster.primary(1), cluster.primary(2));
    let announce = "CONFIG SET cluster-announce-client-ipv4 127.0.0.44 \
        cluster-announce-client-ipv6 ::1 cluster-announce-client-port 44";
    second.expect(&[(announce, "OK")]);
    await_reply(&mut first, "GET a", "MOVED 15495 127.0.0.44:44");
    await_reply(&mut first, "CLUSTER SLOTS", "127.0.0.44 44");
    await_reply(&mut first, "CLUSTER SHARDS", "port 44 ip 127.0.0.44 endpoint 127.0.0.44");
    await_reply(&mut first, "CLUSTER NODES", "127.0.0.44:44@");
    if let Ok(mut by_ipv6) = TcpStream::connect(("::1", cluster.shard(1).primary)) {
        let mut replies = String::new();
        by_ipv6.write_all(b"GET a\r\nQUIT\r\n").unwrap();
        by_ipv6.read_to_string(&mut replies).unwrap();
        assert!(replies.starts_with("-MOVED 15495 ::1:44"), "{replies}");
    }
    first.expect(&[
        ("CONFIG SET cluster-preferred-endpoint-type unknown-endpoint", "OK"),
        ("GET a", "MOVED 15495 :44"),
    ]);
    await_reply(&mut first, "CLUSTER SLOTS", "nil 44");

    let mut router = Client::connect(cluster.router_port());
    router.expect(&[("SET a 1", "OK")]);
    cluster.operate(&cluster.reshard_command("15495", 1, "--mode keys"));
    router.expect(&[("GET a", "1")]);
}

#[test]
fn a_node_changes_its_address_unless_replicas_would_take_that_for_its_death() {
    let cluster = Cluster::up("--shards 1 -- --bind 127.0.0.1 127.0.0.2");
    let (mut primary, port) = (cluster.primary(1), cluster.shard(1).replicas[0]);
    let (mut replica, announce) =
        (Client::connect(port), "CONFIG SET cluster-announce-ip 127.0.0.2");
    assert!(primary.text(announce).contains("hand its shard over"));
    assert!(replica.text("CONFIG SET bind 127.0.0.1").contains("gRPC"));
    replica.expect(&[(announce, "OK")]);
    await_reply(&mut primary, "CLUSTER NODES", &format!("127.0.0.2:{port}@"));
    cluster.operate(&format!("failover --to 127.0.0.2:{port}"));
    Client::connect(cluster.router_port()).expect(&[("SET a 1", "OK"), ("WAIT 1 0", "1")]);

    let lone = Node::start("--cluster-enabled yes");
    lone.client().expect(&[(announce, "OK")]);
    await_reply(&mut lone.client(), "CLUSTER NODES", "127.0.0.2:");
}

#[test]
fn a_replica_that_may_not_fail_over_is_passed_over() {
    let cluster = Cluster::up("--shards 1 --replicas 3 --restart-after never");
    let shard = cluster.shard(1);
    let options = ["cluster-replica-no-failover yes", "replica-priority 0"];
    for (&port, option) in shard.replicas.iter().zip(options) {
        let set = format!("CONFIG SET {option} cluster-announce-hostname n{port}");
        Client::connect(port).expect(&[(&set, "OK")]);
        await_reply(&mut cluster.primary(1), "CLUSTER NODES", &format!(",n{port}"));
    }
    cluster.signal_node(shard.primary, SIGKILL);
    wait_until("a failover", || cluster.shard(1).epoch > shard.epoch);
    assert_eq!(cluster.shard(1).primary, shard.replicas[2]);
}

#[test]
fn with_full_coverage_required_no_shard_serves_while_one_is_down() {
    let cluster = Cluster::up("--shards 2 --replicas 0 --restart-after never");
    let mut client = cluster.primary(1);
    cluster.operate("config set cluster-require-full-coverage yes");
    client.expect(&[("SET b 1", "OK")]);
    cluster.signal_node(cluster.shard(2).primary, SIGKILL);
    await_reply(&mut client, "GET b", "CLUSTERDOWN");
    await_reply(&mut client, "CLUSTER INFO", "cluster_state:fail");
    client.expect(&[("CONFIG SET cluster-require-full-coverage no", "OK"), ("GET b", "1")]);
}
