//! The numbers of the RDB format.

/// The versions that are written. A file or payload has the lowest that holds its contents.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    /// What Redis 7.2 and Valkey both load.
    Plain = 11,
    /// Redis 7.4 added deadlines on hash fields.
    FieldExpiry = 12,
    /// Redis 8.6 added what streams remember of their producers.
    Producers = 13,
    /// Redis 8.8 added arrays, and stream entries that were given back.
    Arrays = 14,
}

impl Version {
    /// Those after [`Version::Plain`], in order.
    pub const LATER: [Version; 3] = [Version::FieldExpiry, Version::Producers, Version::Arrays];

    /// The first that has this [`kind`].
    #[inline]
    pub const fn of_kind(kind: u8) -> Version {
        match kind {
            ..=kind::STREAM_3 => Version::Plain,
            kind::EARLY_HASH_EXPIRING..=kind::HASH_LISTPACK_EXPIRING => Version::FieldExpiry,
            kind::STREAM_4 => Version::Producers,
            kind::STREAM_5.. => Version::Arrays,
        }
    }
}

/// Redis 8.8 writes 14. Later ones add types and opcodes, each of which is refused by its number.
const LATEST_REDIS_VERSION: u16 = 15;
/// What Valkey 9 writes.
const VALKEY_VERSION: u16 = 80;

/// Redis and Valkey give different meanings to the numbers that came after version 11.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Redis,
    Valkey,
}

impl Dialect {
    pub fn of_version(version: u16) -> Option<Dialect> {
        match version {
            0..=LATEST_REDIS_VERSION => Some(Dialect::Redis),
            VALKEY_VERSION => Some(Dialect::Valkey),
            _ => None,
        }
    }
}

/// The byte before a key, which says how its value is encoded.
pub mod kind {
    pub const STRING: u8 = 0;
    pub const LIST: u8 = 1;
    pub const SET: u8 = 2;
    pub const ZSET_TEXT_SCORES: u8 = 3;
    pub const HASH: u8 = 4;
    pub const ZSET: u8 = 5;
    pub const EARLY_MODULE: u8 = 6;
    pub const MODULE: u8 = 7;
    pub const HASH_ZIPMAP: u8 = 9;
    pub const LIST_ZIPLIST: u8 = 10;
    pub const SET_INTSET: u8 = 11;
    pub const ZSET_ZIPLIST: u8 = 12;
    pub const HASH_ZIPLIST: u8 = 13;
    pub const LIST_ZIPLISTS: u8 = 14;
    pub const STREAM_1: u8 = 15;
    pub const HASH_LISTPACK: u8 = 16;
    pub const ZSET_LISTPACK: u8 = 17;
    pub const LIST_NODES: u8 = 18;
    pub const STREAM_2: u8 = 19;
    pub const SET_LISTPACK: u8 = 20;
    pub const STREAM_3: u8 = 21;
    pub const VALKEY_HASH_EXPIRING: u8 = 22;
    pub const EARLY_HASH_EXPIRING: u8 = 22;
    pub const EARLY_HASH_LISTPACK_EXPIRING: u8 = 23;
    pub const HASH_EXPIRING: u8 = 24;
    pub const HASH_LISTPACK_EXPIRING: u8 = 25;
    pub const STREAM_4: u8 = 26;
    pub const STREAM_5: u8 = 27;
    pub const ARRAY: u8 = 28;
}

pub mod opcode {
    /// A module's data about a key in Redis; an unfinished slot import in Valkey.
    pub const EXTENSION: u8 = 243;
    pub const SLOT_INFO: u8 = 244;
    pub const FUNCTION: u8 = 245;
    pub const EARLY_FUNCTION: u8 = 246;
    pub const MODULE_AUX: u8 = 247;
    pub const IDLE: u8 = 248;
    pub const FREQUENCY: u8 = 249;
    pub const AUX: u8 = 250;
    pub const RESIZE_DB: u8 = 251;
    pub const EXPIRY_MILLIS: u8 = 252;
    pub const EXPIRY_SECONDS: u8 = 253;
    pub const SELECT_DB: u8 = 254;
    pub const END: u8 = 255;
}

/// The first byte of a length, or of a string that is not stored as it is.
pub mod prefix {
    pub const LENGTH_14: u8 = 0x40;
    pub const LENGTH_32: u8 = 0x80;
    pub const LENGTH_64: u8 = 0x81;
    pub const INT_8: u8 = 0xc0;
    pub const INT_16: u8 = 0xc1;
    pub const INT_32: u8 = 0xc2;
    pub const LZF: u8 = 0xc3;
}

/// What a node of [`kind::LIST_NODES`] holds.
pub mod container {
    pub const ELEMENT: u64 = 1;
    pub const LISTPACK: u64 = 2;
}
