//! The sizes at which values change their encoding, named as in the configuration.

use std::ops::RangeInclusive;

use crate::value::bloom::Design;

/// For how long, and how many of, each producer's messages a stream remembers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub seconds: u64,
    pub messages: u64,
}

impl Window {
    pub const DEFAULT: Window = Window { seconds: 100, messages: 100 };
    pub const SECONDS: RangeInclusive<u64> = 1..=86_400;
    pub const MESSAGES: RangeInclusive<u64> = 1..=10_000;
}

/// What `proto-max-bulk-len` can be set to. A record counts its value and a deadline together in
/// 32 bits.
pub const BULK_LIMITS: RangeInclusive<usize> = (1 << 20)..=(u32::MAX as usize - 64);

/// Keeps a packed value far from its format's 4 GB, whatever the settings say. Unit tests have a
/// size that is quick to reach.
pub const MAX_PACKED_BYTES: usize = if cfg!(test) { 1 << 20 } else { 1 << 30 };

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub hash_max_listpack_entries: usize,
    pub hash_max_listpack_value: usize,
    pub set_max_intset_entries: usize,
    pub set_max_listpack_entries: usize,
    pub set_max_listpack_value: usize,
    pub zset_max_listpack_entries: usize,
    pub zset_max_listpack_value: usize,
    pub list_max_listpack_size: i64,
    pub list_compress_depth: usize,
    pub stream_node_max_entries: usize,
    pub stream_node_max_bytes: usize,
    /// For a stream that has none of its own yet.
    pub stream_idmp_window: Window,
    pub hll_sparse_max_bytes: usize,
    /// For a filter whose command does not say.
    pub bloom: Design,
    /// `maxmemory`, if there is one. No larger filter is made.
    pub memory: Option<usize>,
    /// The longest string.
    pub proto_max_bulk_len: usize,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits {
            hash_max_listpack_entries: 512,
            hash_max_listpack_value: 64,
            set_max_intset_entries: 512,
            set_max_listpack_entries: 128,
            set_max_listpack_value: 64,
            zset_max_listpack_entries: 128,
            zset_max_listpack_value: 64,
            list_max_listpack_size: -2,
            list_compress_depth: 0,
            stream_node_max_entries: 100,
            stream_node_max_bytes: 4096,
            stream_idmp_window: Window::DEFAULT,
            hll_sparse_max_bytes: 3000,
            bloom: Design::default(),
            memory: None,
            proto_max_bulk_len: 512 << 20,
        }
    }
}
