//! The classes of keyspace events.

use bitflags::bitflags;

bitflags! {
    /// The classes of `notify-keyspace-events`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct EventClass: u32 {
        const GENERIC = 1;
        const STRING = 1 << 1;
        const LIST = 1 << 2;
        const SET = 1 << 3;
        const HASH = 1 << 4;
        const ZSET = 1 << 5;
        const EXPIRED = 1 << 6;
        const EVICTED = 1 << 7;
        const STREAM = 1 << 8;
        const KEY_MISS = 1 << 9;
        const NEW = 1 << 10;
        /// JSON documents and Bloom filters, which Redis has as modules.
        const MODULE = 1 << 11;
        const ARRAY = 1 << 12;
        const OVERWRITTEN = 1 << 13;
        const TYPE_CHANGED = 1 << 14;
        /// Not a class to subscribe to: wanted if events are to name the hash fields they concern.
        const SUBKEYS = 1 << 29;
        /// Not a class to subscribe to: set on a change that WATCH and tracking pass over.
        const BOOKKEEPING = 1 << 30;
        /// Not a class to subscribe to: set on the one event that stands for a change.
        const CHANGE = 1 << 31;
    }
}
