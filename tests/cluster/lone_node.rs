use std::process::Stdio;

use nix::sys::signal::Signal::SIGKILL;

use crate::support::{Cluster, Node, Ports, slotwise, wait_until};

#[test]
fn a_node_on_its_own_takes_slots_and_keeps_them_across_a_restart() {
    let data = tempfile::tempdir().unwrap();
    let mut node = Node::start(&format!("--cluster-enabled yes --dir {}", data.path().display()));
    assert!(data.path().join("nodes.conf").exists());
    node.client().expect(&[
        ("CLUSTER INFO", "cluster_state:fail*"),
        ("SET b 1", "CLUSTERDOWN Hash slot not served"),
        ("CLUSTER ADDSLOTS 16384", "ERR Invalid or out of range slot"),
        ("CLUSTER ADDSLOTS 1 1", "ERR Slot 1 specified multiple times"),
        ("CLUSTER ADDSLOTSRANGE 9 3", "ERR start slot number 9 is greater than end slot number 3"),
        ("CLUSTER ADDSLOTSRANGE 0 16383", "OK"),
        ("CLUSTER ADDSLOTS 7", "ERR Slot 7 is already busy"),
        ("CLUSTER DELSLOTS 15495", "OK"),
        ("CLUSTER DELSLOTS 15495", "ERR Slot 15495 is already unassigned"),
        ("SET a 1", "CLUSTERDOWN Hash slot not served"),
        ("MULTI", "OK"),
        ("SET b 1", "QUEUED"),
        ("SET c 1", "QUEUED"),
        ("EXEC", "CROSSSLOT*"),
    ]);
    let slots = node.client().text("CLUSTER SLOTS");
    node.stop(SIGKILL);
    node.resume();
    node.client().expect(&[("CLUSTER SLOTS", &slots), ("SET b 1", "OK")]);
}

#[test]
fn migrate_moves_keys_between_standalone_nodes() {
    let (source, target, nobody) =
        (Node::start(""), Node::start("--requirepass secret"), Ports::claim());
    let migrate = |rest: &str| format!("MIGRATE 127.0.0.1 {} {rest}", target.port);
    source.client().expect(&[
        ("CLUSTER INFO", "ERR This instance has cluster support disabled"),
        ("SET a 1 EX 1000", "OK"),
        ("RPUSH b x y", "2"),
        (&format!("MIGRATE 127.0.0.1 {} a 0 1000", nobody.first), "IOERR*"),
        (&migrate("a 2 9000"), "ERR Target instance replied with error: NOAUTH*"),
        (&migrate("a 2 9000 COPY AUTH secret"), "OK"),
        (
            &migrate("'' 2 9000 AUTH secret KEYS a b c"),
            "ERR Target instance replied with error: BUSYKEY*",
        ),
        ("KEYS *", "a"),
        (&migrate("a 2 9000 REPLACE AUTH secret"), "OK"),
        (&migrate("a 2 9000"), "NOKEY"),
    ]);
    let mut target = target.client();
    target.expect(&[
        ("AUTH secret", "OK"),
        ("SELECT 2", "OK"),
        ("LRANGE b 0 -1", "x y"),
        ("PERSIST a", "1"),
    ]);
}

#[test]
fn create_joins_empty_nodes_and_never_those_of_another_cluster() {
    let ports = Ports::claim();
    let (peer, home) = (format!("127.0.0.1:{}", ports.first), tempfile::tempdir().unwrap());
    let mut coordinator = slotwise();
    coordinator.args(["coordinator", "--member", "1", "--peers", &peer]).current_dir(&home);
    // It stops when this pipe closes, also if the test fails.
    let coordinator = coordinator.env("SLOTWISE_SUPERVISED", "1").stdin(Stdio::piped());
    let mut coordinator = coordinator.stdout(Stdio::null()).spawn().unwrap();
    let nodes =
        [(); 2].map(|()| Node::start(&format!("--cluster-enabled yes --coordinators {peer}")));
    let create = |ports: [u16; 2]| {
        let output = slotwise()
            .arg("create")
            .args(ports.map(|port| format!("127.0.0.1:{port}")))
            .output()
            .unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    wait_until("the coordinator", || {
        !create([nodes[0].port, nodes[1].port]).contains("no coordinator")
    });
    nodes[0].client().expect(&[("SET a 1", "OK"), ("WAIT 1 0", "1")]);

    let other = Cluster::up("--shards 1");
    assert!(create([nodes[0].port, other.ports.first]).contains("belongs to another cluster"));
    drop(coordinator.stdin.take());
    assert!(coordinator.wait().unwrap().success());
}
