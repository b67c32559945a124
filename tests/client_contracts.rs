//! What go-redis, Jedis, Lettuce and StackExchange.Redis require of a node's replies.

use slotwise_wire::resp::Frame;

use crate::support::{Client, Cluster};

fn ask(client: &mut Client, command: &str) -> Frame {
    client.send(command);
    client.read()
}

fn is_node_id(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// The primary's port for each range of `CLUSTER SLOTS`, whose form is checked.
fn primaries(client: &mut Client) -> Vec<i64> {
    let (mut next, mut ports) = (0, Vec::new());
    for entry in ask(client, "CLUSTER SLOTS").as_array().unwrap() {
        let [first, last, nodes @ ..] = entry.as_array().unwrap() else { panic!("{entry:?}") };
        // Jedis wants every slot, and go-redis two to four elements for a node.
        assert_eq!(first.as_integer(), Some(next));
        next = last.as_integer().unwrap() + 1;
        for node in nodes {
            let [host, Frame::Integer(_), id, _] = node.as_array().unwrap() else {
                panic!("{node:?}")
            };
            assert!(host.as_str() == Some("127.0.0.1") && is_node_id(id.as_str().unwrap()));
        }
        ports.push(nodes[0].as_array().unwrap()[1].as_integer().unwrap());
    }
    assert_eq!(next, 16_384);
    ports
}

#[test]
fn handshakes_and_discovery_have_the_forms_that_clients_parse() {
    let cluster = Cluster::up("--shards 2");
    let first = cluster.ports.first;
    for (port, role) in [(first, "master"), (first + 2, "replica")] {
        let mut node = Client::connect(port);
        assert!(node.text("HELLO 4").starts_with("NOPROTO"));
        let Frame::Map(hello) = ask(&mut node, "hello 3 AUTH default any SETNAME app") else {
            panic!()
        };
        let field = |name| &hello.iter().find(|(key, _)| key.as_str() == Some(name)).unwrap().1;
        assert_eq!(field("proto"), &Frame::Integer(3));
        assert_eq!(field("modules"), &ask(&mut node, "MODULE LIST"));
        assert_eq!([field("mode").as_str(), field("role").as_str()], [Some("cluster"), Some(role)]);
        let version: Vec<u32> =
            field("version").as_str().unwrap().split('.').map(|it| it.parse().unwrap()).collect();
        assert!(version.len() == 3 && version >= vec![7, 0, 8]);
        node.expect(&[
            ("CLIENT ID", &field("id").as_integer().unwrap().to_string()),
            ("client setinfo lib-name go-redis(,go1.25)", "OK"),
            ("CLIENT SETINFO LIB-VER 7.8.0.RELEASE/abc", "OK"),
            ("CLIENT MAINT_NOTIFICATIONS ON moving-endpoint-type internal-ip", "OK"),
            ("CLIENT GETNAME", "app"),
            ("READONLY", "OK"),
            ("ECHO \"\\x00tracer\"", "\0tracer"),
            ("CONFIG GET timeout", "timeout 0"),
            ("CONFIG GET replica-read-only", "replica-read-only yes"),
            ("CONFIG GET databases", "databases *"),
            ("SENTINEL MASTERS", "ERR unknown command*"),
            ("SUBSCRIBE __Booksleeve_MasterChanged", "subscribe __Booksleeve_MasterChanged 1"),
        ]);
        assert!(is_node_id(&node.info("run_id")) && node.info("redis_mode") == "cluster");
        assert!(
            ["connected_clients", "master_repl_offset"]
                .iter()
                .all(|it| node.info(it).parse::<u64>().is_ok())
        );

        // go-redis refuses an entry of any length but 6, 7 or 10.
        let commands = ask(&mut node, "COMMAND");
        assert!(commands.as_array().unwrap().iter().all(|it| it.as_array().unwrap().len() == 10));
        assert_eq!(primaries(&mut node), [first, first + 1].map(i64::from));
        let nodes = node.text("CLUSTER NODES");
        assert!(nodes.ends_with('\n') && nodes.matches("myself").count() == 1);
        for line in nodes.lines() {
            let words: Vec<_> = line.split(' ').collect();
            let (address, bus) = words[1].split_once('@').unwrap();
            assert!(is_node_id(words[0]) && address.parse::<std::net::SocketAddr>().is_ok());
            assert!([bus, words[4], words[5], words[6]].iter().all(|it| it.parse::<u64>().is_ok()));
            match words[2].trim_start_matches("myself,") {
                "master" => assert!(words[3] == "-" && words[8].contains('-')),
                flag => assert!(flag == "slave" && is_node_id(words[3]) && words.len() == 8),
            }
            assert_eq!(words[7], "connected");
        }
    }
    let mut replica = Client::connect(first + 2);
    let fields = ["role", "master_host", "master_port"].map(|name| replica.info(name));
    assert_eq!(fields, ["slave", "127.0.0.1", &first.to_string()]);
}

/// StackExchange.Redis follows one redirection, and neither it, Jedis nor Lettuce tries again
/// after `CLUSTERDOWN`, `TRYAGAIN`, `LOADING` or `READONLY`.
#[test]
fn one_redirection_is_enough_throughout_switchovers() {
    let cluster = Cluster::up("--shards 2");
    std::thread::scope(|scope| {
        let operator = scope.spawn(|| {
            for _ in 0..4 {
                cluster.operate("failover --shard 1");
                cluster.settle();
            }
        });
        let (mut node, mut count, mut redirections) = (Client::connect(cluster.ports.first), 0, 0);
        while !operator.is_finished() {
            let mut reply = node.text("INCR b");
            let owner = primaries(&mut node)[0];
            if let Some(port) = reply.strip_prefix("MOVED 3300 127.0.0.1:") {
                assert_eq!(port, owner.to_string(), "MOVED and CLUSTER SLOTS disagree");
                node = Client::connect(port.parse().unwrap());
                (reply, redirections) = (node.text("INCR b"), redirections + 1);
            }
            count += 1;
            assert_eq!(reply, count.to_string());
            assert!(node.text("CLUSTER INFO").starts_with("cluster_state:ok"));
        }
        assert!(redirections > 0);
    });
}
