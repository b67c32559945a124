use std::io::{Read, Write};
use std::net::Shutdown;

use nix::sys::signal::Signal::SIGKILL;

use crate::support::{Client, Node, wait_until};

const THREADS: &str = "--io-threads 3";

#[test]
fn pipelines_of_every_size_keep_their_order_on_many_connections() {
    let node = Node::start(THREADS);
    let work = |mut client: Client, name: usize| {
        for size in (0..22).map(|power| 1 << power) {
            let value = "v".repeat(size);
            client.send_together(&[format!("SET {name} {value}"), format!("STRLEN {name}")]);
            client.send_together(&[format!("GET {name}"), format!("ECHO {size}")]);
            let expected = ["OK".into(), size.to_string(), value, size.to_string()];
            assert!(expected.iter().all(|expected| client.read_text() == *expected), "{size}");
        }
    };
    std::thread::scope(|scope| {
        for (name, client) in (0..6).map(|name| (name, node.client())) {
            scope.spawn(move || work(client, name));
        }
    });
    assert_eq!(node.client().info("io_threads_active"), "1");
}

#[test]
fn the_last_replies_arrive_before_a_connection_closes() {
    let node = Node::start(THREADS);
    let (mut client, value) = (node.client(), "v".repeat(8 << 20));
    client.expect(&[(&format!("SET large {value}"), "OK")]);
    client.send_together(&["GET large", "QUIT"]);
    assert!(client.read_text() == value && client.read_text() == "OK" && client.is_closed());

    let mut socket = node.socket();
    socket.write_all(b"STRLEN large\r\n").unwrap();
    socket.shutdown(Shutdown::Write).unwrap();
    assert_eq!(std::io::read_to_string(socket).unwrap(), format!(":{}\r\n", value.len()));
    node.await_info("connected_clients", "1");
}

#[test]
fn a_subscriber_that_does_not_read_meets_its_limit() {
    let node = Node::start(&format!("{THREADS} --client-output-buffer-limit 'pubsub 1mb 0 0'"));
    let (mut subscriber, mut publisher) = (node.client(), node.client());
    subscriber.text("SUBSCRIBE news");
    let publish = format!("PUBLISH news {}", "m".repeat(100_000));
    assert!((0..500).any(|_| publisher.text(&publish) == "0"));
    assert_eq!(publisher.figure("client_output_buffer_limit_disconnections"), 1);
}

#[test]
fn a_socket_that_is_kept_for_its_last_replies_counts_as_a_client() {
    let node = Node::start(&format!("{THREADS} --maxclients 3"));
    let mut admin = node.client();
    admin.expect(&[(&format!("SET large {}", "v".repeat(32 << 20)), "OK")]);
    let mut readers = Vec::new();
    // Whether the thread holds any output at the moment of the kill is a matter of chance.
    wait_until("a refusal", || {
        let mut reader = node.socket();
        reader.write_all(b"GET large\r\n").unwrap();
        let mut first = [0];
        let is_served = reader.read(&mut first).is_ok() && first == *b"$";
        readers.push(reader);
        wait_until("a full socket", || !is_served || has_stalled(&mut admin));
        admin.text("CLIENT KILL TYPE normal");
        !is_served
    });
    assert_eq!(admin.info("connected_clients"), "1");
    drop(readers);
    wait_until("room", || {
        let (mut socket, mut first) = (node.socket(), [0]);
        socket.write_all(b"PING\r\n").and_then(|()| socket.read(&mut first)).is_ok()
            && first == *b"+"
    });
}

/// Whether no output but its own has left between two looks.
fn has_stalled(admin: &mut Client) -> bool {
    let before = admin.figure("total_net_output_bytes");
    admin.figure("total_net_output_bytes") - before < 64 << 10
}

#[test]
fn what_was_acknowledged_is_on_the_replica_after_a_kill() {
    let mut primary = Node::start(THREADS);
    let (replica, mut client) = (primary.replica(""), primary.client());
    client.expect(&[("INCR count", "1"), ("WAIT 1 0", "1")]);
    (2..=500).for_each(|count| assert_eq!(client.text("INCR count"), count.to_string()));
    primary.stop(SIGKILL);
    wait_until("the last write", || replica.client().text("GET count") == "500");
}

#[test]
fn a_busy_script_can_be_killed_and_a_waiter_that_leaves_is_noticed() {
    let node = Node::start(&format!("{THREADS} --busy-reply-threshold 10"));
    let (mut runner, mut bystander, mut waiter) = (node.client(), node.client(), node.client());
    waiter.send("BLPOP jobs 0");
    node.await_info("blocked_clients", "1");
    runner.send("EVAL 'while true do end' 0");
    wait_until("BUSY", || bystander.text("GET key").starts_with("BUSY"));
    drop(waiter);
    assert_eq!(node.client().text("SCRIPT KILL"), "OK");
    assert!(runner.read_text().contains("killed"));
    node.await_info("blocked_clients", "0");
}

#[test]
fn their_number_can_change_under_open_connections() {
    let node = Node::start("");
    let mut clients = vec![node.client()];
    for count in [4, 2, 1] {
        clients[0].expect(&[(&format!("CONFIG SET io-threads {count}"), "OK")]);
        clients.extend((0..3).map(|_| node.client()));
        clients.iter_mut().for_each(|client| client.expect(&[("PING", "PONG")]));
    }
    let counts = [0, 1, 2, 3].map(|number| clients[0].info(&format!("io_thread_{number}")));
    assert_eq!(counts, ["clients=4", "clients=4", "clients=1", "clients=1"]);
    assert!(clients[4].text("CLIENT INFO").contains(" io-thread=1"));
    #[cfg(target_os = "linux")]
    {
        let threads = std::fs::read_dir(format!("/proc/{}/task", node.pid())).unwrap().flatten();
        let names = threads.filter_map(|it| std::fs::read_to_string(it.path().join("comm")).ok());
        assert_eq!(names.filter(|name| name.starts_with("io-")).count(), 3);
    }
}
