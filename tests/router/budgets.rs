use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use super::Router;
use crate::support::{Cluster, memory_figure, wait_until};

const MB: usize = 1 << 20;

impl Router {
    pub(super) fn socket(&self) -> TcpStream {
        TcpStream::connect(("127.0.0.1", self.port)).unwrap()
    }

    fn peak_memory(&self) -> usize {
        memory_figure(self.process.id(), "VmHWM")
    }
}

/// Sends `request` until the router takes no more, and returns how many it took whole.
fn flood(socket: &mut TcpStream, request: &str) -> usize {
    let (batch, mut sent) = (request.repeat(1000), 0);
    socket.set_write_timeout(Some(Duration::from_millis(500))).unwrap();
    loop {
        match socket.write(&batch.as_bytes()[sent % batch.len()..]) {
            Ok(len) => sent += len,
            Err(error) if error.kind() == ErrorKind::WouldBlock => return sent / request.len(),
            Err(error) => panic!("{error}"),
        }
        assert!(sent < 200 * MB, "the router never stopped reading");
    }
}

#[test]
fn a_client_that_never_reads_is_slowed_down_and_loses_nothing() {
    let cluster = Cluster::up("--shards 2 --replicas 0");
    let router = cluster.another_router("--client-buffer 8mb");
    let (mut other, mut socket) = (router.client(), router.socket());
    other.text(&format!("SET a {}", "x".repeat(100_000)));
    let before = router.peak_memory();
    let requests = flood(&mut socket, "GET a\r\n");
    assert!(requests * 100_000 > 10_000 * MB);
    assert_eq!(other.text("STRLEN a"), "100000");
    assert!(router.peak_memory() < before + 24 * MB);

    let (mut reply, expected) =
        (vec![0; 100_011], format!("$100000\r\n{}\r\n", "x".repeat(100_000)));
    for _ in 0..500 {
        socket.read_exact(&mut reply).unwrap();
        assert!(reply == expected.as_bytes());
    }
    drop(socket);
    other.await_figure("router_buffered_bytes", 0);
    assert_eq!(other.figure("router_budget_disconnections"), 0);
}

#[test]
fn requests_for_a_frozen_shard_do_not_pile_up() {
    let cluster = Cluster::up("--shards 2 --replicas 0");
    let router = cluster.another_router("--client-buffer 64mb --node-buffer 1mb --hold-timeout 1m");
    let (mut other, mut socket) = (router.client(), router.socket());
    assert_eq!(other.text("MSET a 1 b 2"), "OK");
    let before = router.peak_memory();
    cluster.signal_node(cluster.ports.first, nix::sys::signal::Signal::SIGSTOP);
    flood(&mut socket, &format!("SET b {}\r\n", "x".repeat(10_000)));
    assert_eq!(other.text("INCR a"), "2");
    assert!(router.peak_memory() < before + 24 * MB);
}

#[test]
fn what_cannot_be_slowed_down_is_closed() {
    let cluster = Cluster::up("--shards 1 --replicas 0");
    let router = cluster.another_router("--client-buffer 4mb --total-buffer 6mb --maxclients 4");
    let (mut client, mut subscriber) = (router.client(), router.client());
    subscriber.text("SUBSCRIBE news");
    let publish = format!("PUBLISH news {}", "x".repeat(100_000));
    wait_until("the subscriber to be closed", || client.text(&publish) == "0");
    assert_eq!(client.figure("router_budget_disconnections"), 1);

    let mut unfinished = [(); 3].map(|()| router.socket());
    client.await_figure("connected_clients", 4);
    assert_eq!(router.client().read_text(), "ERR max number of clients reached");
    let start = format!("*3\r\n$3\r\nSET\r\n$1\r\na\r\n$9000000\r\n{}", "x".repeat(5 * MB / 2));
    unfinished.iter_mut().for_each(|socket| drop(socket.write_all(start.as_bytes())));
    client.await_figure("router_budget_disconnections", 2);
    unfinished.iter_mut().for_each(|socket| drop(socket.write_all(&vec![b'x'; 2 * MB])));
    client.await_figure("connected_clients", 1);
}

#[test]
fn a_clients_names_count_towards_the_total() {
    let cluster = Cluster::up("--shards 1 --replicas 0");
    let (mut named, mut other) = (cluster.plain(), cluster.plain());
    for setting in ["SETNAME", "SETINFO LIB-NAME", "SETINFO LIB-VER"] {
        assert_eq!(named.text(&format!("CLIENT {setting} {}", "x".repeat(100_000))), "OK");
    }
    other.await_figure("router_buffered_bytes", 300_000);
    drop(named);
    other.await_figure("router_buffered_bytes", 0);
}
