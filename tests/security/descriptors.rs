//! Under a low `ulimit -n`, idle connections on any port leave a process what it needs to work.

use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use crate::support::{Client, Cluster, Http, Node, PATIENCE, Ports, SECRET, slotwise, wait_until};

const LIMIT: usize = 128;

struct Limited(Child);

impl Limited {
    fn start(arguments: &str, port: u16) -> Limited {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("ulimit -n {LIMIT} && exec \"$0\" {arguments}")]);
        shell.arg(slotwise().get_program()).env("SLOTWISE_SECRET", SECRET).stdout(Stdio::null());
        let process = Limited(shell.spawn().unwrap());
        wait_until("the process to listen", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        process
    }
}

impl Drop for Limited {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

/// More connections than the process has descriptors.
fn idle_connections(port: u16) -> Vec<TcpStream> {
    let address = ([127, 0, 0, 1], port).into();
    (0..LIMIT + 10).map(|_| TcpStream::connect_timeout(&address, PATIENCE).unwrap()).collect()
}

#[track_caller]
fn assert_last_is_refused(connections: &[TcpStream]) {
    let last = connections.last().unwrap();
    last.set_read_timeout(Some(PATIENCE)).unwrap();
    let reply = BufReader::new(last).lines().next().unwrap().unwrap();
    assert_eq!(reply, "-ERR max number of clients reached");
}

#[test]
fn idle_connections_do_not_shut_out_a_coordinators_members() {
    let (ports, directory) = (Ports::claim(), tempfile::tempdir().unwrap());
    let (port, http) = (ports.first, Http::to(ports.first + 1));
    let options = format!("--dir {} --http-port {}", directory.path().display(), http.port);
    let command = format!("coordinator --peers 127.0.0.1:{port} --member 1 {options}");
    let _coordinator = Limited::start(&command, port);
    let idle = [port, port + 10_000, http.port].map(idle_connections);
    assert_last_is_refused(&idle[0]);

    let node = Node::start(&format!("--cluster-enabled yes --coordinators 127.0.0.1:{port}"));
    let create = slotwise().args(["create", "--replicas", "0", &node.address()]).output().unwrap();
    assert!(create.status.success(), "{}", String::from_utf8_lossy(&create.stderr));
    node.client().expect(&[("ACL SETUSER ann", "OK")]);
    wait_until("the probe to pass", || http.status("/readyz") == 200);
}

#[test]
fn io_threads_do_not_take_a_nodes_descriptors_for_files() {
    let (ports, directory) = (Ports::claim(), tempfile::tempdir().unwrap());
    let options = format!("--port {} --dir {}", ports.first, directory.path().display());
    let _node = Limited::start(&format!("node {options} --io-threads 15"), ports.first);
    let mut client = Client::connect(ports.first);
    let idle = idle_connections(ports.first);
    assert_last_is_refused(&idle);
    client.expect(&[
        ("CONFIG GET maxclients", "maxclients 8"),
        ("CONFIG SET io-threads 16", "ERR CONFIG SET failed (possibly related to argument 'io-t*"),
        ("SAVE", "OK"),
    ]);
}

#[test]
fn idle_clients_do_not_shut_out_a_routers_links() {
    let cluster = Cluster::up("--shards 2 --replicas 0");
    let (port, entry) = (cluster.ports.first + 98, cluster.ports.first);
    let options = format!("--cluster 127.0.0.1:{entry} --http-port {}", port - 2);
    let _router = Limited::start(&format!("router --port {port} {options}"), port);
    let [mut client, mut waiter] = [port; 2].map(Client::connect);
    let idle = [port, port - 2].map(idle_connections);
    assert_last_is_refused(&idle[0]);

    waiter.send("BLPOP jobs 0");
    client.expect(&[("MSET a 1 b 2", "OK"), ("RPUSH jobs first", "1")]);
    assert_eq!(waiter.read_text(), "jobs first");
    assert!(client.figure("maxclients") < LIMIT as u64 / 2);
}
