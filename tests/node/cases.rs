//! Replies recorded from Redis, compared byte for byte. Each is stored as one character per byte.

use std::io::{Read, Write};

use serde::Deserialize;
use slotwise_wire::resp::{Frame, encode_command};

use crate::support::Node;

#[derive(Deserialize)]
struct Case {
    name: String,
    resp: u8,
    commands: Vec<Vec<String>>,
    replies: Vec<String>,
}

fn check(cases: &str) {
    for case in serde_json::from_str::<Vec<Case>>(cases).unwrap() {
        let node = Node::start("--cluster-enabled yes");
        node.client().expect(&[("CLUSTER ADDSLOTSRANGE 0 16383", "OK")]);
        let (mut socket, mut received) = (node.socket(), Vec::new());
        let mut exchange = |command: &[String]| -> String {
            let mut request = Vec::new();
            encode_command(&mut request, command);
            socket.write_all(&request).unwrap();
            loop {
                if let Some((_, len)) = Frame::parse(&received).unwrap() {
                    return received.drain(..len).map(char::from).collect();
                }
                let mut buffer = [0; 4096];
                let len = socket.read(&mut buffer).unwrap();
                assert!(len > 0, "{}: the connection closed", case.name);
                received.extend(&buffer[..len]);
            }
        };
        exchange(&["HELLO".into(), case.resp.to_string()]);
        for (command, expected) in case.commands.iter().zip(&case.replies) {
            assert_eq!(exchange(command), *expected, "{}: {command:?}", case.name);
        }
    }
}

#[test]
fn basics_match_redis() {
    check(include_str!("../fixtures/cases/basics.json"));
}

#[test]
fn bloom_filters_match_redis() {
    check(include_str!("../fixtures/cases/bloom.json"));
}

#[test]
fn json_documents_match_redis() {
    check(include_str!("../fixtures/cases/json.json"));
}

#[test]
fn derived_types_match_redis() {
    check(include_str!("../fixtures/cases/derived-types.json"));
}

#[test]
fn edge_cases_match_redis() {
    check(include_str!("../fixtures/cases/edge-cases.json"));
}

#[test]
fn arrays_and_newer_options_match_redis_and_valkey() {
    check(include_str!("../fixtures/cases/arrays-and-options.json"));
}
