//! `client-output-buffer-limit` stops a reply while it is being built, and not afterwards.

use std::io::{Read, Write};

use crate::support::{Node, memory_figure};

const VALUE_BYTES: usize = 1 << 20;
/// How often each request names the value.
const TIMES: usize = 400;

fn limited_node() -> Node {
    let node = Node::start("--client-output-buffer-limit 'normal 4mb 0 0'");
    let value = "v".repeat(VALUE_BYTES);
    node.client().expect(&[
        (&format!("SET string {value}"), "OK"),
        (&format!("HSET hash field {value}"), "1"),
        (&format!("SADD set {value}"), "1"),
        (&format!("ZADD sorted 1 {value}"), "1"),
        (&format!("RPUSH list{}", " string".repeat(TIMES)), &TIMES.to_string()),
    ]);
    node
}

/// The most memory that the process has ever had, as the system saw it.
fn peak_resident_bytes(node: &Node) -> usize {
    memory_figure(node.pid(), "VmHWM")
}

/// Returns what the node sent before it closed the connection.
#[track_caller]
fn run_in_bounded_memory(node: &Node, requests: &str) -> String {
    let (before, mut socket, mut replies) = (peak_resident_bytes(node), node.socket(), Vec::new());
    socket.write_all(format!("{requests}\r\nQUIT\r\n").as_bytes()).unwrap();
    // The connection may be reset.
    socket.read_to_end(&mut replies).ok();
    node.client().expect(&[("STRLEN string", &VALUE_BYTES.to_string())]);
    // The kernel's count is approximate, so even a peak can read lower than before.
    let growth = peak_resident_bytes(node).saturating_sub(before);
    assert!(growth < TIMES * VALUE_BYTES / 4, "{} MB for {requests:.60}", growth >> 20);
    String::from_utf8_lossy(&replies).into()
}

#[test]
fn a_reply_that_repeats_a_large_value_is_cut_off_at_the_limit() {
    let node = limited_node();
    let requests = [
        format!("MGET{}", " string".repeat(TIMES)),
        format!("HMGET hash{}", " field".repeat(TIMES)),
        format!("HRANDFIELD hash -{TIMES} WITHVALUES"),
        format!("SRANDMEMBER set -{TIMES}"),
        format!("ZRANDMEMBER sorted -{TIMES}"),
        "SORT list BY nosort GET *".into(),
    ];
    for (count, request) in (1..).zip(requests) {
        run_in_bounded_memory(&node, &request);
        assert_eq!(node.client().figure("client_output_buffer_limit_disconnections"), count);
    }
}

#[test]
fn a_transaction_whose_reply_is_cut_off_still_runs_whole() {
    let node = limited_node();
    let reads = "GET string\r\n".repeat(TIMES);
    run_in_bounded_memory(&node, &format!("MULTI\r\nINCR first\r\n{reads}INCR last\r\nEXEC"));
    node.client().expect(&[("MGET first last", "1 1")]);
    assert_eq!(node.client().info("client_output_buffer_limit_disconnections"), "1");
}

#[test]
fn a_scripts_call_cannot_build_a_reply_past_luas_memory() {
    let node = limited_node();
    let names = "local names = {} for n = 1, 3000 do names[n] = 'string' end";
    let script = format!("{names} return #redis.call('MGET', unpack(names))");
    let reply = node.client().text(&format!("EVAL \"{script}\" 0"));
    assert!(reply.contains("not enough memory"), "{reply}");
    assert!(peak_resident_bytes(&node) < 2 << 30);
    node.client().expect(&[("EVAL \"return #redis.call('GET', 'string')\" 0", "1048576")]);
}

#[test]
fn a_scripts_result_is_cut_off_at_the_limit() {
    let node = limited_node();
    let script = format!(
        "local value, all = redis.call('GET', 'string'), {{}} \
         for n = 1, {TIMES} do all[n] = value end return all"
    );
    run_in_bounded_memory(&node, &format!("EVAL \"{script}\" 0"));
}
