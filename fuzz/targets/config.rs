//! A `redis.conf`, with its users.
#![no_main]

use libfuzzer_sys::fuzz_target;

fuzz_target!(|input: &[u8]| {
    // It would read whatever the input names on this machine.
    if !input.windows(7).any(|word| word.eq_ignore_ascii_case(b"include")) {
        slotwise_server::fuzzing::rewrite_config(input);
    }
});
