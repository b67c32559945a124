use crate::support::{Client, Node};

fn block(node: &Node, command: &str, count: usize) -> Client {
    let mut client = node.client();
    client.send(command);
    node.await_info("blocked_clients", &count.to_string());
    client
}

#[test]
fn waiters_are_served_in_arrival_order() {
    let node = Node::start("");
    let mut waiters: Vec<_> =
        (1..=3).map(|count| block(&node, "BLPOP other jobs 0", count)).collect();
    node.client().expect(&[
        ("SET jobs wrong-type", "OK"),
        ("DEL jobs", "1"),
        ("RPUSH jobs a b", "2"),
    ]);
    assert_eq!([waiters[0].read_text(), waiters[1].read_text()], ["jobs a", "jobs b"]);
    node.client().expect(&[("RPUSH other c", "1")]);
    assert_eq!(waiters[2].read_text(), "other c");
}

#[test]
fn one_waiter_can_wake_the_next_and_its_pipeline_goes_on() {
    let node = Node::start("");
    let mut last = block(&node, "BLPOP b 0", 1);
    let mut first = block(&node, "BLMOVE a b LEFT LEFT 0", 2);
    first.send("ECHO later");
    node.client().expect(&[("RPUSH a x", "1"), ("EXISTS a b", "0")]);
    assert_eq!([first.read_text(), first.read_text(), last.read_text()], ["x", "later", "b x"]);
}

#[test]
fn a_waiter_that_has_gone_takes_nothing() {
    let node = Node::start("");
    drop(block(&node, "BLPOP jobs 0", 1));
    node.await_info("total_blocking_keys", "0");
    node.client().expect(&[
        ("RPUSH jobs a", "1"),
        ("LLEN jobs", "1"),
        ("BZPOPMIN none 0.01", "nil"),
    ]);
}

#[test]
fn a_waiter_gets_one_reply_when_its_node_becomes_a_replica() {
    let node = Node::start("");
    let mut waiter = block(&node, "BLPOP jobs 0", 1);
    node.client().expect(&[(&format!("REPLICAOF 127.0.0.1 {}", node.port + 1), "OK")]);
    assert!(waiter.read_text().starts_with("UNBLOCKED"));
    waiter.expect(&[("PING", "PONG")]);
}

#[test]
fn the_time_that_a_client_has_waited_is_not_idle_time() {
    let node = Node::start("");
    let mut waiter = node.client();
    let id = waiter.text("CLIENT ID");
    waiter.expect(&[("BLPOP jobs 2", "nil")]);
    let line = node.client().text(&format!("CLIENT LIST ID {id}"));
    let seconds = |name: &str| -> u64 {
        line.split(' ').find_map(|field| field.strip_prefix(name)).unwrap().parse().unwrap()
    };
    assert!(seconds("idle=") < seconds("age="), "{line}");
}

#[test]
fn a_silenced_command_stays_silent_however_its_wait_ends() {
    let node = Node::start("");
    let (mut waiter, mut other) = (node.client(), node.client());
    let unblock = format!("CLIENT UNBLOCK {}", waiter.text("CLIENT ID"));
    for silence in ["CLIENT REPLY OFF", "CLIENT REPLY SKIP"] {
        for ending in ["RPUSH jobs a", unblock.as_str(), format!("{unblock} ERROR").as_str()] {
            waiter.send_together(&[silence, "BLPOP jobs 0"]);
            node.await_info("blocked_clients", "1");
            other.expect(&[(ending, "1")]);
            waiter.expect(&[("CLIENT REPLY ON", "OK")]);
        }
        waiter.send_together(&[silence, "WAIT 1 1"]);
        waiter.expect(&[("CLIENT REPLY ON", "OK"), ("BLPOP jobs 0.001", "nil")]);
    }
}
