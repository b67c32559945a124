//! Options of Redis and Valkey: they are accepted, and work or say that they do not.

use std::fs;
use std::net::{TcpListener, TcpStream};

use crate::support::{Client, Node, wait_until};

/// Written by `scripts/options.py`.
const RECORDED: &str = include_str!("../fixtures/peer-options.txt");

fn recorded(kind: &str) -> impl Iterator<Item = &'static str> {
    RECORDED.lines().filter_map(move |line| line.strip_prefix(kind)?.strip_prefix(' '))
}

#[test]
fn every_line_and_config_set_that_a_peer_takes_is_taken() {
    let mut node = Node::prepare("");
    let lines: Vec<_> = recorded("start").chain(recorded("live")).collect();
    // Each option ends at its default.
    fs::write(node.path("peer.conf"), lines.join("\n")).unwrap();
    (node.file, node.options) = (Some("peer.conf"), "--bind 127.0.0.1".into());
    node.resume();
    let mut client = node.client();
    let replies = recorded("live").map(|line| (line, client.text(&format!("CONFIG SET {line}"))));
    let refused: Vec<_> = replies.filter(|(_, reply)| reply != "OK").collect();
    assert!(recorded("live").count() > 500 && refused.is_empty(), "{refused:#?}");
}

#[test]
fn a_value_that_does_not_hold_is_reported_and_never_read_back() {
    let node = Node::start("--daemonize no --hz 50 --log-format logfmt");
    let mut client = node.client();
    client.expect(&[
        ("CONFIG SET syslog-ident mine notify-keyspace-events KAo primaryauth x", "OK"),
        ("CONFIG GET hz syslog-ident", "hz 10 syslog-ident "),
        ("CONFIG GET log-format masterauth", "log-format text masterauth x"),
        ("CONFIG GET notify-keyspace-events", "notify-keyspace-events AoK"),
    ]);
    let ignored = "hz log-format syslog-ident";
    assert_eq!(client.info("options_without_effect"), ignored);
    client.expect(&[("CONFIG SET hz 10 log-format text notify-keyspace-events K", "OK")]);
    assert_eq!(client.info("options_without_effect"), "syslog-ident");
    assert!(node.log().contains("no effect in Slotwise: hz, log-format"));
}

#[test]
fn a_running_node_moves_to_another_port_or_address_or_stays_where_it_was() {
    let node = Node::prepare("");
    let (port, next, http, taken) = (node.port, node.port + 1, node.port + 2, node.port + 3);
    let (mut node, _taken) = (node, TcpListener::bind(("127.0.0.1", taken)).unwrap());
    node.options = format!("--http-port {http}");
    node.resume();
    let (mut client, is_open) =
        (node.client(), |host, port| TcpStream::connect((host, port)).is_ok());
    client.expect(&[(&format!("CONFIG SET port {taken} timeout 99"), "ERR CONFIG SET failed*")]);
    node.client().expect(&[("CONFIG GET timeout", "timeout 0")]);
    client.expect(&[(&format!("CONFIG SET port {next}"), "OK")]);
    Client::connect(next).expect(&[("CONFIG SET bind '127.0.0.1 127.0.0.2'", "OK")]);
    assert!(
        !is_open("127.0.0.1", port) && is_open("127.0.0.2", next) && is_open("127.0.0.2", http)
    );
    client.expect(&[("CONFIG SET bind 127.0.0.2", "OK"), ("CONFIG SET port 0", "ERR CONFIG*")]);
    assert!(!is_open("127.0.0.1", next) && is_open("127.0.0.2", next));
}

#[test]
fn a_replica_shows_its_priority_and_the_address_that_it_was_given() {
    let primary = Node::start("");
    let options = "--slave-priority 0 --replica-announced no --bind-source-addr 127.0.0.9";
    let replica = primary.replica(options);
    let mut client = replica.client();
    assert_eq!([client.info("slave_priority"), client.info("replica_announced")], ["0", "0"]);
    assert!(primary.client().info("slave0").starts_with("ip=127.0.0.9,"));
    let _other = primary.replica("--replica-announce-ip far.example --replica-announce-port 7");
    assert!(primary.client().info("slave1").starts_with("ip=far.example,port=7,"));
}

#[test]
fn a_renamed_command_answers_to_its_new_name_alone_and_replicates_by_its_old_one() {
    let renames = "--rename-command FLUSHALL '' --rename-command set put --rename-command CONFIG c";
    let primary = Node::start(renames);
    let replica = primary.replica(renames);
    primary.client().expect(&[
        ("flushall", "ERR unknown command*"),
        ("SET a 1", "ERR unknown command*"),
        ("PUT a 1", "OK"),
        ("PUT a", "ERR wrong number*"),
        ("C GET timeout", "timeout 0"),
        ("EVAL \"return redis.call('FLUSHALL')\" 0", "ERR Unknown Redis command*"),
        ("EVAL \"return redis.call('put', 'b', 2)\" 0", "OK"),
        ("MULTI", "OK"),
        ("PUT c 3", "QUEUED"),
        ("EXEC", "OK"),
        ("MULTI", "OK"),
        ("FLUSHALL", "ERR unknown command*"),
        ("EXEC", "EXECABORT*"),
        ("WAIT 1 0", "1"),
    ]);
    replica.client().expect(&[("MGET a b c", "1 2 3")]);
}

#[test]
fn maxmemory_clients_closes_the_largest_client_before_keys_are_evicted() {
    let node =
        Node::start("--maxmemory 40mb --maxmemory-policy allkeys-lru --maxmemory-clients 10%");
    let (mut publisher, mut slow, mut spared) = (node.client(), node.client(), node.client());
    publisher.expect(&[
        ("DEBUG POPULATE 1000", "OK"),
        ("CONFIG GET maxmemory-c*", "maxmemory-clients 10%"),
    ]);
    publisher.expect(&[("CONFIG SET client-output-buffer-limit 'pubsub 0 0 0'", "OK")]);
    slow.expect(&[("SUBSCRIBE news", "subscribe news 1")]);
    spared.expect(&[("CLIENT NO-EVICT on", "OK"), ("MULTI", "OK")]);
    let text = "x".repeat(100_000);
    (0..60).for_each(|_| spared.expect(&[(&format!("ECHO {text}"), "QUEUED")]));
    wait_until("the subscriber to go", || publisher.text(&format!("PUBLISH news {text}")) == "0");
    assert_eq!([publisher.figure("evicted_clients"), publisher.figure("evicted_keys")], [1, 0]);
    spared.expect(&[("DISCARD", "OK")]);
}
