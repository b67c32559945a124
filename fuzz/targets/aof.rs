//! An append-only file, and through it every command that writes.
#![no_main]

use libfuzzer_sys::fuzz_target;

fuzz_target!(|input: &[u8]| {
    // A script may rightly run for ever.
    let names = |name: &[u8]| input.windows(name.len()).any(|word| word.eq_ignore_ascii_case(name));
    if !names(b"eval") && !names(b"function") {
        slotwise_server::fuzzing::load_append_only_file(input);
    }
});
