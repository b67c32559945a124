//! Requests, replies and glob patterns. A request must parse the same however it is cut up.
#![no_main]

use libfuzzer_sys::fuzz_target;
use slotwise_wire::resp::{Argv, Frame, Parsed, RequestParser};
use slotwise_wire::{command, glob};

fuzz_target!(|input: &[u8]| {
    let (mut whole, mut pieces) = (Argv::new(), Argv::new());
    let at_once = RequestParser::new(1 << 20).parse(input, &mut whole);
    let mut parser = RequestParser::new(1 << 20);
    let in_pieces = (0..=input.len())
        .map(|len| parser.parse(&input[..len], &mut pieces))
        .find(|outcome| *outcome != Ok(Parsed::Incomplete));
    assert_eq!(at_once, in_pieces.unwrap_or(Ok(Parsed::Incomplete)));
    assert_eq!(whole, pieces);
    if let Ok(spec) = command::resolve(&whole) {
        assert!(spec.key_positions(&whole).all(|at| at < whole.len()));
    }
    if let [pattern, text, ..] = whole[..] {
        glob::matches(pattern, text);
    }
    if let Ok(Some((_, len))) = Frame::parse(input) {
        assert!(len <= input.len());
    }
});
