use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener};

use crate::support::{Node, wait_until};

fn exchange(node: &Node, request: &[u8]) -> Vec<u8> {
    let (mut socket, mut reply) = (node.socket(), Vec::new());
    socket.write_all(request).unwrap();
    socket.shutdown(Shutdown::Write).unwrap();
    socket.read_to_end(&mut reply).unwrap();
    reply
}

#[test]
fn inline_and_binary_requests_mix_in_one_pipeline() {
    let node = Node::start("");
    let request = b"set \"a b\" 'c'\r\n\r\n*0\r\n*3\r\n$3\r\nsEt\r\n$2\r\n\0\xff\r\n$2\r\n\r\n\r\n\
        MGET \"\\x00\\xff\" \"a b\"\n";
    assert_eq!(exchange(&node, request), b"+OK\r\n+OK\r\n*2\r\n$2\r\n\r\n\r\n$1\r\nc\r\n");
}

#[test]
fn a_malformed_frame_closes_its_own_connection_alone() {
    let node = Node::start("");
    let mut bystander = node.client();
    for (frame, complaint) in [
        ("*x\r\n", "invalid multibulk length"),
        ("*1\r\n$-5\r\n", "invalid bulk length"),
        ("*1\r\n$536870913\r\n", "invalid bulk length"),
        ("*1\r\n:1\r\n", "expected '$', got ':'"),
        ("get \"a\r\n", "unbalanced quotes in request"),
    ] {
        let (mut socket, mut reply) = (node.socket(), String::new());
        socket.write_all(format!("PING\r\n{frame}SET after 1\r\n").as_bytes()).unwrap();
        socket.read_to_string(&mut reply).unwrap();
        assert_eq!(reply, format!("+PONG\r\n-ERR Protocol error: {complaint}\r\n"));
        bystander.expect(&[("EXISTS after", "0")]);
    }
}

#[test]
fn memory_follows_the_bytes_received_not_the_lengths_declared() {
    let node = Node::start("");
    let mut observer = node.client();
    let before: usize = observer.info("used_memory").parse().unwrap();
    let frame = b"*2000000000\r\n$500000000\r\nabc";
    let _sockets: Vec<_> = (0..20)
        .map(|_| node.socket())
        .inspect(|mut socket| socket.write_all(frame).unwrap())
        .collect();
    let pending = format!("qbuf={} ", frame.len());
    wait_until("the frames to arrive", || {
        observer.text("CLIENT LIST").matches(&pending).count() == 20
    });
    assert!(observer.info("used_memory").parse::<usize>().unwrap() < before + (2 << 20));
}

#[test]
fn a_client_may_write_a_long_pipeline_before_reading_anything() {
    let node = Node::start("");
    node.client().expect(&[("SETRANGE big 99999 x", "100000")]);
    let mut socket = node.socket();
    socket.write_all(&b"*2\r\n$3\r\nGET\r\n$3\r\nbig\r\n".repeat(1000)).unwrap();
    socket.write_all(b"QUIT\r\n").unwrap();
    let received = std::io::copy(&mut socket, &mut std::io::sink()).unwrap();
    assert_eq!(received, 1000 * (100_000 + 11) + 5);
}

#[test]
fn the_handshakes_of_stock_clients_are_answered() {
    let node = Node::start("--requirepass secret");
    node.client().expect(&[
        ("GET a", "NOAUTH Authentication required."),
        ("HELLO 4", "NOPROTO*"),
        ("HELLO 3 AUTH default wrong", "WRONGPASS*"),
        ("HELLO 3 AUTH default secret SETNAME me", "server redis version 8.8.0 proto 3 id*"),
        (
            "CLIENT MAINT_NOTIFICATIONS ON",
            "ERR unknown subcommand 'MAINT_NOTIFICATIONS'. Try CLIENT HELP.",
        ),
        ("client SetInfo LIB-NAME redis-py", "OK"),
        ("CLIENT GETNAME", "me"),
        ("COMMAND GETKEYS ZUNIONSTORE a 2 b c", "a b c"),
        ("RESET", "RESET"),
        ("PING", "NOAUTH*"),
    ]);
}

#[test]
fn a_taken_port_or_missing_directory_is_named() {
    let mut node = Node::prepare("--dir missing");
    assert!(!node.try_resume() && node.log().contains("cannot use the directory missing"));
    node.options.clear();
    let _squatter = TcpListener::bind(("127.0.0.1", node.port)).unwrap();
    assert!(
        !node.try_resume()
            && node.log().contains(&format!("cannot listen on 127.0.0.1:{}", node.port))
    );
}
