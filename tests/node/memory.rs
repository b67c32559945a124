//! `maxmemory`, and the limits on buffers.

use std::io::Write;

use crate::support::{Client, Node, wait_until};

fn used(client: &mut Client) -> usize {
    client.info("used_memory").parse().unwrap()
}

/// Allows about 20 of the values that `fill` writes.
fn limit_memory(client: &mut Client, policy: &str) {
    client.leave_room(4 << 20, policy);
}

fn fill(client: &mut Client, key: &str) -> String {
    client.text(&format!("SETRANGE {key} 99999 x"))
}

#[test]
fn without_eviction_a_full_node_refuses_writes_and_serves_the_rest() {
    let node = Node::start("");
    let mut client = node.client();
    limit_memory(&mut client, "noeviction");
    let stored =
        (0..100).take_while(|n| !fill(&mut client, &n.to_string()).starts_with("OOM")).count();
    assert!((5..50).contains(&stored), "{stored}");
    client.expect(&[
        ("DBSIZE", &stored.to_string()),
        ("STRLEN 0", "100000"),
        ("DEL 0 1 2 3 4", "5"),
        ("SET a 1", "OK"),
    ]);
}

#[test]
fn every_policy_keeps_the_limit_and_volatile_ones_spare_lasting_keys() {
    let allkeys = ["allkeys-lru", "allkeys-lfu", "allkeys-random"];
    for policy in allkeys.into_iter().chain([
        "volatile-lru",
        "volatile-lfu",
        "volatile-random",
        "volatile-ttl",
    ]) {
        let node = Node::start("");
        let mut client = node.client();
        limit_memory(&mut client, policy);
        client.expect(&[("MSET a 1 b 1 c 1", "OK")]);
        for n in 0..200 {
            assert_eq!(fill(&mut client, &n.to_string()), "100000", "{policy}");
            client.text(&format!("EXPIRE {n} {}", 1000 + n));
        }
        let left: usize = client.text("DBSIZE").parse().unwrap();
        assert!((4..50).contains(&left), "{policy} left {left} keys");
        if policy.starts_with("volatile") {
            client.expect(&[("EXISTS a b c", "3")]);
        }
        if policy == "volatile-ttl" {
            client.expect(&[("EXISTS 0 100 150", "0"), ("EXISTS 198 199", "2")]);
        }
    }
}

#[test]
fn flushed_memory_is_reclaimed_in_the_background() {
    let node = Node::start("");
    let mut client = node.client();
    let before = used(&mut client);
    client.expect(&[("DEBUG POPULATE 50000 key 400", "OK")]);
    assert!(used(&mut client) > before + (20 << 20));
    client.expect(&[("FLUSHALL", "OK"), ("DBSIZE", "0")]);
    wait_until("the memory to come back", || used(&mut client) < before + (4 << 20));
}

#[test]
fn keys_survive_being_moved_off_the_pages_that_deletions_left_sparse() {
    let node = Node::start("");
    let mut client = node.client();
    let resident = |client: &mut Client| client.info("used_memory_rss").parse::<usize>().unwrap();
    let thin = "for n = 0, 39999 do if n % 8 > 0 then redis.call('DEL', 'key:' .. n) end end";
    client.expect(&[("DEBUG POPULATE 40000 key 800", "OK")]);
    let (full, last) = (resident(&mut client), client.text("GET key:39992"));
    client.text(&format!("EVAL \"{thin}\" 0"));
    wait_until("the pages to go back", || resident(&mut client) < full - (16 << 20));
    client.expect(&[("DBSIZE", "5000"), ("GET key:39992", &last)]);
    assert_eq!(client.text("KEYS *").split(' ').count(), 5000);
}

#[test]
fn a_subscriber_that_never_reads_is_dropped() {
    let node = Node::start("--client-output-buffer-limit pubsub 1mb 0 0");
    let (mut subscriber, mut publisher) = (node.client(), node.client());
    subscriber.text("SUBSCRIBE news");
    let publish = format!("PUBLISH news {}", "x".repeat(200_000));
    assert!((0..500).any(|_| publisher.text(&publish) == "0"));
    assert_eq!(publisher.info("client_output_buffer_limit_disconnections"), "1");
}

#[test]
fn a_request_past_the_query_buffer_limit_closes_its_connection() {
    let node = Node::start("--client-query-buffer-limit 1mb");
    let request = [b"*2\r\n$4\r\nECHO\r\n$9000000\r\n", &[b'x'; 2_000_000][..]].concat();
    let mut socket = node.socket();
    // The node may close it before the end.
    socket.write_all(&request).ok();
    node.await_info("client_query_buffer_limit_disconnections", "1");
}

#[test]
fn a_client_that_stays_busy_keeps_no_room_for_its_largest_request() {
    let node = Node::start("");
    let (mut client, large) = (node.client(), "x".repeat(600_000));
    assert_eq!(client.text(&format!("ECHO {large}")).len(), large.len());
    let (list, mut observer) =
        (format!("CLIENT LIST ID {}", client.text("CLIENT ID")), node.client());
    wait_until("its buffers to be freed", || {
        client.expect(&[("PING", "PONG")]);
        let line = observer.text(&list);
        let bytes = line.split(' ').find_map(|field| field.strip_prefix("tot-mem=")).unwrap();
        bytes.parse::<usize>().unwrap() < 100_000
    });
}

#[test]
fn under_an_lrm_policy_only_a_change_makes_a_key_recent() {
    let node = Node::start("--maxmemory-policy allkeys-lrm");
    let mut client = node.client();
    let restore =
        "local dump = redis.call('DUMP', 'a') redis.call('RESTORE', 'b', 0, dump, 'IDLETIME', 900)";
    client.expect(&[("SET a 1", "OK"), (&format!("EVAL \"{restore}\" 0"), "nil"), ("GET b", "1")]);
    let mut idle_after = |command| {
        client.text(command);
        client.text("OBJECT IDLETIME b").parse::<u32>().unwrap()
    };
    assert!(idle_after("SET b 2 NX") >= 900 && idle_after("INCR b") < 900);
}

#[test]
fn info_counts_keys_by_type_and_size() {
    let node = Node::start("");
    let mut client = node.client();
    client.expect(&[("MSET a '' b 12345 c 1234", "OK"), ("SETRANGE d 2000000 x", "2000001")]);
    client.expect(&[("RPUSH list 1 2 3", "3"), ("DEL c", "1")]);
    assert_eq!(client.info("db0_distrib_strings_sizes"), "0=1,4=1,1M=1");
    assert_eq!(client.info("db0_distrib_lists_items"), "2=1");
}
