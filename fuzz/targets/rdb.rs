//! An RDB file. Whatever loads from it must survive being written and read again.
#![no_main]

use libfuzzer_sys::fuzz_target;
use slotwise_engine::Limits;
use slotwise_engine::rdb::{Item, Reader, payload};

fuzz_target!(|input: &[u8]| {
    let (Ok(mut reader), limits) = (Reader::new(input), Limits::default()) else { return };
    while let Ok(Some(item)) = reader.next(&limits) {
        if let Item::Key(key) = item {
            assert!(payload::restore(&payload::dump(&key.value, true), &limits).is_ok());
        }
    }
});
