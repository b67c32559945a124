//! The sets of properties that describe a command and its keys.

use bitflags::bitflags;

bitflags! {
    /// How a command behaves. `COMMAND` lists them in this order.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Flags: u32 {
        /// May change data.
        const WRITE = 1;
        /// Reads keys and changes none.
        const READONLY = 1 << 1;
        /// May use more memory, so it is refused above `maxmemory`.
        const DENYOOM = 1 << 2;
        /// For operators; hidden from `MONITOR`.
        const ADMIN = 1 << 3;
        const PUBSUB = 1 << 4;
        /// Refused inside scripts.
        const NOSCRIPT = 1 << 5;
        /// May make its client wait.
        const BLOCKING = 1 << 6;
        /// Allowed while data is loading.
        const LOADING = 1 << 7;
        /// Allowed on a replica that has lost its primary and serves no stale data.
        const STALE = 1 << 8;
        const SKIP_MONITOR = 1 << 9;
        const SKIP_SLOWLOG = 1 << 10;
        /// Acts as if `ASKING` came first.
        const ASKING = 1 << 11;
        /// Takes constant or logarithmic time.
        const FAST = 1 << 12;
        /// Allowed before authentication.
        const NO_AUTH = 1 << 13;
        /// Not a write, but may reach replicas. `COMMAND` does not list this one.
        const MAY_REPLICATE = 1 << 14;
        /// Takes keys, possibly none.
        const NO_MANDATORY_KEYS = 1 << 15;
        const NO_ASYNC_LOADING = 1 << 16;
        /// Refused inside a transaction.
        const NO_MULTI = 1 << 17;
        /// The positions of its keys depend on its other arguments.
        const MOVABLE_KEYS = 1 << 18;
        /// Allowed while a script runs past its time limit.
        const ALLOW_BUSY = 1 << 19;
    }

    /// ACL categories, in the order that `COMMAND` lists them.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Categories: u32 {
        const KEYSPACE = 1;
        const READ = 1 << 1;
        const WRITE = 1 << 2;
        const SET = 1 << 3;
        const SORTEDSET = 1 << 4;
        const LIST = 1 << 5;
        const HASH = 1 << 6;
        const STRING = 1 << 7;
        const ARRAY = 1 << 8;
        const BITMAP = 1 << 9;
        const HYPERLOGLOG = 1 << 10;
        const GEO = 1 << 11;
        const STREAM = 1 << 12;
        const PUBSUB = 1 << 13;
        const ADMIN = 1 << 14;
        const FAST = 1 << 15;
        const SLOW = 1 << 16;
        const BLOCKING = 1 << 17;
        const DANGEROUS = 1 << 18;
        const CONNECTION = 1 << 19;
        const TRANSACTION = 1 << 20;
        const SCRIPTING = 1 << 21;
        const JSON = 1 << 22;
        const BLOOM = 1 << 23;
    }

    /// What a command does to one of its keys.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct KeyFlags: u16 {
        /// Reads only.
        const RO = 1;
        /// Reads and changes.
        const RW = 1 << 1;
        /// Overwrites.
        const OW = 1 << 2;
        /// Removes.
        const RM = 1 << 3;
        /// Reveals or copies what the key holds.
        const ACCESS = 1 << 4;
        const UPDATE = 1 << 5;
        const INSERT = 1 << 6;
        const DELETE = 1 << 7;
        /// A shard channel: it has a slot, but is no key.
        const NOT_KEY = 1 << 8;
        /// The spec alone may miss some keys.
        const INCOMPLETE = 1 << 9;
        /// The other flags depend on the arguments.
        const VARIABLE_FLAGS = 1 << 10;
    }
}

impl Categories {
    /// These categories, with those that follow from a command's flags.
    pub(super) const fn with_implied(self, flags: Flags) -> Self {
        let implications = [
            (Flags::WRITE, Self::WRITE),
            (Flags::READONLY, if self.contains(Self::SCRIPTING) { self } else { Self::READ }),
            (Flags::ADMIN, Self::ADMIN.union(Self::DANGEROUS)),
            (Flags::PUBSUB, Self::PUBSUB),
            (Flags::BLOCKING, Self::BLOCKING),
        ];
        let speed = if flags.contains(Flags::FAST) { Self::FAST } else { Self::SLOW };
        // RedisJSON's commands are in neither, so `+@slow` grants none of them.
        let mut all = if self.contains(Self::JSON) { self } else { self.union(speed) };
        let mut index = 0;
        while index < implications.len() {
            if flags.contains(implications[index].0) {
                all = all.union(implications[index].1);
            }
            index += 1;
        }
        all
    }
}

/// Hints for cluster clients: where to send a command, and how to merge the replies.
pub mod tip {
    pub const RANDOM: &str = "nondeterministic_output";
    pub const UNORDERED: &str = "nondeterministic_output_order";
    pub const ALL_NODES: &str = "request_policy:all_nodes";
    pub const ALL_SHARDS: &str = "request_policy:all_shards";
    pub const MULTI_SHARD: &str = "request_policy:multi_shard";
    pub const SPECIAL_REQUEST: &str = "request_policy:special";
    pub const ALL_SUCCEEDED: &str = "response_policy:all_succeeded";
    pub const ONE_SUCCEEDED: &str = "response_policy:one_succeeded";
    pub const AGG_LOGICAL_AND: &str = "response_policy:agg_logical_and";
    pub const AGG_MIN: &str = "response_policy:agg_min";
    pub const AGG_SUM: &str = "response_policy:agg_sum";
    pub const SPECIAL_RESPONSE: &str = "response_policy:special";
}
