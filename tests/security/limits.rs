//! Each limit gives a clear refusal, takes little memory and leaves other clients alone.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::support::{Client, Cluster, Http, Node, PATIENCE, wait_until};

/// The first error that `input` draws, even if the node hangs up before it has all been sent.
fn refusal(port: u16, input: &[u8]) -> String {
    let socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| (&socket).write_all(input).ok());
        let mut lines = BufReader::new(&socket).lines().map_while(Result::ok);
        lines.find(|line| line.starts_with('-')).unwrap_or_default()
    })
}

#[test]
fn input_past_a_limit_is_refused() {
    let node =
        Node::start("--requirepass pw --proto-max-bulk-len 2mb --client-query-buffer-limit 1mb");
    let mut bystander = node.client();
    bystander.expect(&[("AUTH pw", "OK")]);
    let signed = |input: &str| format!("AUTH pw\r\n{input}");
    let queued = format!("SET k {}\r\n", "v".repeat(60_000));
    for (input, complaint) in [
        ("*11\r\n".into(), "unauthenticated multibulk length"),
        ("*1\r\n$16385\r\n".into(), "unauthenticated bulk length"),
        (signed("*1\r\n$2097153\r\n"), "invalid bulk length"),
        (signed("*2147483648\r\n"), "invalid multibulk length"),
        (signed(&"a".repeat(65_537)), "too big inline request"),
        (
            signed(&format!("*1\r\n$2000000\r\n{}", "a".repeat(1 << 20))),
            "client-query-buffer-limit",
        ),
        (signed(&format!("MULTI\r\n{}", queued.repeat(18))), "client-query-buffer-limit"),
        (signed("EVAL 'local function f() return 1 + f() end f()' 0\r\n"), "stack overflow"),
        (signed("EVAL 'return cjson.decode(string.rep(\"[\", 1e5))' 0\r\n"), "nested"),
    ] {
        let reply = refusal(node.port, input.as_bytes());
        assert!(reply.contains(complaint), "{complaint}: {reply}");
        bystander.expect(&[("EXISTS k", "0")]);
    }
    assert!(bystander.info("used_memory_peak").parse::<usize>().unwrap() < 32 << 20);
}

#[test]
fn the_router_and_the_sentinel_port_have_limits_too() {
    let cluster = Cluster::up("--shards 1 --replicas 0 -- --requirepass pw");
    let (router, sentinel) = (cluster.ports.first + 99, cluster.ports.first + 100);
    let mut bystanders = [router, sentinel].map(Client::connect);
    bystanders[0].expect(&[("AUTH pw", "OK")]);
    let long = format!("*2\r\n$4\r\nECHO\r\n$9000000\r\n{}", "a".repeat(1 << 20));
    let many = format!("*9000000\r\n{}", "$1\r\na\r\n".repeat(100_000));
    let signed = |input: &str| format!("AUTH pw\r\n{input}");
    for (port, input, complaint) in [
        (router, long.clone(), "unauthenticated"),
        (router, many.clone(), "unauthenticated"),
        (router, signed("*1\r\n$99999999999\r\n"), "invalid bulk length"),
        (router, signed("*2147483648\r\n"), "invalid multibulk length"),
        (router, signed(&"a".repeat(65_537)), "too big inline request"),
        (sentinel, long, "invalid bulk length"),
        (sentinel, many, "too"),
        (sentinel, "a".repeat(65_537), "too"),
    ] {
        let reply = refusal(port, input.as_bytes());
        assert!(reply.contains(complaint), "{port}, {complaint}: {reply}");
        bystanders.iter_mut().for_each(|client| client.expect(&[("PING", "PONG")]));
    }
}

#[test]
fn long_or_idle_http_requests_do_not_keep_a_probe_out() {
    let mut node = Node::prepare("");
    node.options = format!("--http-port {}", node.port + 1);
    node.resume();
    let http = Http::to(node.port + 1);
    // The refusal may be lost when the connection is reset over the unread rest.
    let long = http.with(&format!("Filler: {}", "x".repeat(100_000)));
    assert!(matches!(long.status("/healthz"), 431 | 0));
    let mut idle = [(); 100].map(|()| TcpStream::connect(("127.0.0.1", http.port)).unwrap());
    assert_eq!(http.status("/healthz"), 200);
    assert_eq!(idle[0].read(&mut [0]).unwrap(), 0);
    idle[99].write_all(b"GET /healthz HTTP/1.0\r\n\r\n").unwrap();
    assert!(std::io::read_to_string(&idle[99]).unwrap().ends_with("ok\n"));
}

#[test]
fn a_subscriber_that_never_reads_is_closed_and_holds_nobody_up() {
    let node = Node::start("--client-output-buffer-limit 'pubsub 1mb 0 0'");
    let [mut idle, mut publisher] = [node.client(), node.client()];
    idle.expect(&[("SUBSCRIBE news", "subscribe news 1")]);
    let message = format!("PUBLISH news {}", "m".repeat(200_000));
    wait_until("the subscriber to go", || publisher.text(&message) == "0");
    assert_eq!(publisher.info("client_output_buffer_limit_disconnections"), "1");
    assert!(publisher.info("used_memory_peak").parse::<usize>().unwrap() < 32 << 20);
}

#[test]
fn a_node_serves_ten_thousand_connections_and_refuses_the_next() {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, hard.min(20_000), hard).unwrap();
    let node = Node::start("");
    let mut clients = Vec::new();
    while clients.len() < 10_000 {
        // No more at once than the kernel will queue.
        clients.extend((0..100).map(|_| node.client()));
        clients.last_mut().unwrap().expect(&[("PING", "PONG")]);
    }
    clients.iter_mut().for_each(|client| client.send("INCR visits"));
    let counts = clients.iter_mut().map(|client| client.read().as_integer().unwrap());
    assert_eq!(counts.sum::<i64>(), (1..=10_000).sum::<i64>());
    assert_eq!(refusal(node.port, b""), "-ERR max number of clients reached");
    assert_eq!(clients[0].info("connected_clients"), "10000");
    assert!(clients[0].info("used_memory").parse::<usize>().unwrap() < 64 << 20);
}

#[test]
fn a_large_request_may_follow_its_password_in_one_write() {
    let node = Node::start("--requirepass pw");
    let input = format!(
        "*2\r\n$4\r\nAUTH\r\n$2\r\npw\r\n*2\r\n$4\r\nLPOP\r\n$20000\r\n{}\r\nNOPE\r\n",
        "k".repeat(20_000)
    );
    assert!(refusal(node.port, input.as_bytes()).starts_with("-ERR unknown command 'NOPE'"));
}

#[test]
fn a_client_too_many_is_told_so_until_one_leaves() {
    let node = Node::start("--maxclients 2");
    let [mut first, mut second] = [node.client(), node.client()];
    assert_eq!([first.text("PING"), second.text("PING")], ["PONG"; 2]);
    assert_eq!(refusal(node.port, b""), "-ERR max number of clients reached");
    drop(second);
    wait_until("the client to go", || first.info("connected_clients") == "1");
    node.client().expect(&[("PING", "PONG")]);
}

#[test]
fn a_hostile_pattern_ends() {
    let (key, pattern) = ("a".repeat(5000), "a*".repeat(200) + "b");
    Node::start("")
        .client()
        .expect(&[(&format!("SET {key} 1"), "OK"), (&format!("KEYS {pattern}"), "")]);
}

#[test]
fn files_and_debug_are_protected_by_default() {
    Node::start("--enable-debug-command no").client().expect(&[
        ("CONFIG SET dir /", "ERR CONFIG SET failed (possibly related to argument 'dir') - can't set protected config"),
        ("CONFIG SET dbfilename x", "ERR CONFIG SET failed (possibly related to argument 'dbfilename') - can't*"),
        ("DEBUG SLEEP 0", "ERR DEBUG command not allowed*"),
    ]);
}

#[test]
fn a_routers_greeting_needs_the_password_and_has_a_limit() {
    let prefixes: String = (0..256).map(|number| format!(" COLOCATE {number}:")).collect();
    Node::start("--cluster-enabled yes --requirepass pw").client().expect(&[
        ("HELLO 2 ROUTED COLOCATE anonymous:", "NOAUTH*"),
        ("AUTH pw", "OK"),
        (&format!("HELLO 2 ROUTED COLOCATE {}", "p".repeat(1025)), "ERR syntax error"),
        (&format!("HELLO 2 ROUTED{prefixes}"), "server redis*"),
        ("HELLO 2 ROUTED COLOCATE 7:", "server redis*"),
        ("HELLO 2 ROUTED COLOCATE another:", "ERR syntax error"),
    ]);
}

#[test]
fn an_unauthenticated_client_that_never_reads_is_closed() {
    let node = Node::start("--requirepass pw");
    let (mut anonymous, requests) = (node.socket(), "HELLO\r\n".repeat(100_000));
    assert!((0..200).any(|_| anonymous.write_all(requests.as_bytes()).is_err()));
    let mut client = node.client();
    client.expect(&[("AUTH pw", "OK")]);
    assert_eq!(client.info("client_output_buffer_limit_disconnections"), "1");
    assert!(client.info("used_memory_peak").parse::<usize>().unwrap() < 32 << 20);
}
