//! Another server at a dead primary's address gets nothing from routers and backups.

use nix::sys::signal::Signal::SIGKILL;

use crate::support::{Client, Cluster, Node, wait_until};

/// A node of its own that would serve any key, where `node-1` was.
fn usurp(cluster: &Cluster, options: &str) -> (Node, Client) {
    cluster.signal("node-1", SIGKILL);
    let node = Node::start(&format!("--port {} {options}", cluster.ports.first));
    let mut client = Client::connect(cluster.ports.first);
    client.text("CLUSTER ADDSLOTSRANGE 0 16383");
    (node, client)
}

#[test]
fn a_router_holds_requests_until_the_member_is_back() {
    for (options, login) in [
        ("--cluster-enabled yes", "PING"),
        ("--cluster-enabled yes", "AUTH ann pw"),
        ("--cluster-enabled no", "PING"),
    ] {
        let cluster = Cluster::up("--shards 1 --replicas 0 --restart-after never");
        let mut client = Client::connect(cluster.router_port());
        client.expect(&[("ACL SETUSER ann on >pw ~* +@all", "OK")]);
        client.text(login);
        cluster.primary(1).expect(&[("CLUSTER SAVECONFIG", "OK")]);
        let (node, mut stranger) = usurp(&cluster, options);
        client.send("GET a");
        wait_until("the router to call again and again", || {
            stranger.figure("total_connections_received") > 3
        });
        assert!(client.is_silent(), "{options}, {login}");

        drop(node);
        let (directory, port) = (cluster.directory.path().join("node-1"), cluster.ports.first);
        let _member = cluster.spare_node(&format!("--port {port} --dir {}", directory.display()));
        assert_eq!(client.read_text(), "nil");
    }
}

#[test]
fn a_backup_fails_rather_than_save_a_stranger() {
    let cluster = Cluster::up("--shards 2 --replicas 0 --restart-after never");
    let _stranger = usurp(&cluster, "--cluster-enabled yes");
    let (backup, seed) = (cluster.directory.path().join("backup"), cluster.ports.first + 1);
    let mut command = crate::support::slotwise();
    command.args(["backup", "--cluster", &format!("127.0.0.1:{seed}")]).arg(&backup);
    let output = command.output().unwrap();
    assert!(String::from_utf8(output.stderr).unwrap().contains("no primary answers for"));
    assert!(!output.status.success() && !backup.join("backup.json").exists());
}
