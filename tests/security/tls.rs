use std::io::{Read, Write};

use nix::sys::signal::Signal;
use slotwise_transport::net::{Blocking, Tls};

use crate::support::{Certificates, Client, Cluster, Node, PATIENCE, slotwise, wait_until};

fn secure_node(certificates: &Certificates, options: &str) -> Node {
    let mut node = Node::prepare("");
    node.options =
        format!("--port 0 --tls-port {} {} {options}", node.port, certificates.options());
    node.resume();
    node
}

pub fn answers(port: u16, tls: Option<&Tls>) -> bool {
    let (mut socket, mut reply) =
        (Blocking::connect("127.0.0.1", port, tls, PATIENCE).unwrap(), [0]);
    let exchange = socket.write_all(b"PING\r\n").and_then(|()| socket.read_exact(&mut reply));
    exchange.is_ok() && b"+-".contains(&reply[0])
}

#[test]
fn a_tls_port_takes_only_clients_of_its_own_authority() {
    let (ours, theirs) = (Certificates::generate(), Certificates::generate());
    let strict = secure_node(&ours, "");
    assert!(!answers(strict.port, None));
    assert!(!answers(strict.port, Some(&ours.client(None))));
    assert!(!answers(strict.port, Some(&ours.client(Some(&theirs)))));
    assert!(!answers(strict.port, Some(&theirs.client(Some(&ours)))));
    assert!(answers(strict.port, Some(&ours.client(Some(&ours)))));
    assert!(answers(secure_node(&ours, "--tls-auth-clients no").port, Some(&ours.client(None))));
}

#[test]
fn large_values_replication_and_script_kill_work_over_tls() {
    work_over_tls("");
}

#[test]
fn io_threads_take_tls_too() {
    work_over_tls("--io-threads 2");
}

fn work_over_tls(options: &str) {
    let certificates = Certificates::generate();
    let tls = certificates.client(Some(&certificates));
    let connect = |node: &Node| Client::connect_with(node.port, Some(&tls));
    let primary = secure_node(&certificates, &format!("--busy-reply-threshold 10 {options}"));
    let (mut writer, value) = (connect(&primary), "v".repeat(3 << 20));
    writer.expect(&[(&format!("SET before {value}"), "OK")]);
    let replica = secure_node(
        &certificates,
        &format!("--tls-replication yes --replicaof 127.0.0.1 {}", primary.port),
    );
    let mut reader = connect(&replica);
    wait_until("the link", || reader.info("master_link_status") == "up");
    writer.expect(&[(&format!("SET after {value}"), "OK"), ("WAIT 1 0", "1")]);
    assert!(reader.text("MGET before after") == format!("{value} {value}"));

    writer.send("EVAL 'while true do end' 0");
    wait_until("a new client to end the script", || connect(&primary).text("SCRIPT KILL") == "OK");
    assert!(writer.read_text().contains("killed"));
}

#[test]
fn a_missing_or_mismatched_file_is_named() {
    let (ours, theirs) = (Certificates::generate().options(), Certificates::generate());
    let mut node = Node::prepare("");
    let mut complaint = |options: &str| {
        node.options = format!("--tls-port {} {options}", node.port + 1);
        assert!(!node.try_resume());
        node.log()
    };
    assert!(complaint("").contains("tls-port needs tls-cert-file"));
    assert!(complaint(&ours).contains("cannot read certificates from"));
    let other = Certificates::generate();
    let foreign_key = other.options().rsplit(' ').next().unwrap().to_owned();
    assert!(
        complaint(&format!("{} --tls-key-file {foreign_key}", theirs.options()))
            .contains(&foreign_key)
    );
}

#[test]
fn a_cluster_fails_over_and_moves_a_slot_with_tls_and_passwords() {
    let certificates = Certificates::generate();
    let tls = certificates.client(Some(&certificates));
    let mut cluster = Cluster::prepare("--shards 2 --durability replicated -- --requirepass pw");
    cluster.credentials = certificates.options();
    cluster.resume();
    let connect = |port| {
        let mut client = Client::connect_with(port, Some(&tls));
        client.expect(&[("GET {b}", "NOAUTH*"), ("AUTH pw", "OK")]);
        client
    };
    let old = cluster.shard(1).primary;
    assert!(!answers(old, None));
    connect(old).expect(&[("SET {b} kept", "OK")]);
    cluster.signal_node(old, Signal::SIGKILL);
    wait_until("a successor", || cluster.shard(1).primary != old);
    cluster.settle();

    let [source, target] = [1, 2].map(|shard| cluster.shard(shard).primary);
    let [from, to] = [source, target].map(|port| connect(port).text("CLUSTER MYID"));
    connect(target).expect(&[(&format!("CLUSTER SETSLOT 3300 IMPORTING {from}"), "OK")]);
    connect(source).expect(&[
        (&format!("CLUSTER SETSLOT 3300 MIGRATING {to}"), "OK"),
        (&format!("MIGRATE 127.0.0.1 {target} {{b}} 0 {}", PATIENCE.as_millis()), "OK"),
    ]);
    connect(target)
        .expect(&[(&format!("CLUSTER SETSLOT 3300 NODE {to}"), "OK"), ("GET {b}", "kept")]);
    let backup = cluster.directory.path().join("backup");
    assert_eq!(cluster.operate(&format!("backup {}", backup.display()))["keys"], 1);
}

#[test]
fn a_primary_is_isolated_and_a_router_drains_with_tls() {
    let certificates = Certificates::generate();
    let tls = certificates.client(Some(&certificates));
    let mut cluster = Cluster::prepare("--shards 1 --failure-timeout 500ms");
    cluster.credentials = certificates.options();
    cluster.resume();
    let connect = |port| Client::connect_with(port, Some(&tls));
    let mut successor = connect(cluster.ports.first + 1);
    let mut isolate = slotwise();
    isolate.args(["fault", "isolate", "node-1", "--dir"]).arg(cluster.directory.path());
    assert!(isolate.output().unwrap().status.success());
    wait_until("a successor", || successor.text("SET promoted yes") == "OK");

    let mut blocked = connect(cluster.router_port());
    blocked.send("BLPOP jobs 600");
    wait_until("the client to block", || successor.figure("blocked_clients") == 1);
    assert!(cluster.stop(Signal::SIGINT));
    assert_eq!(blocked.read_text(), "nil");
    assert!(blocked.is_closed());
}
