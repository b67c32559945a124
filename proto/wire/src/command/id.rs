//! The name by which Rust code refers to a command.

use super::{Spec, table};

/// One command or subcommand. Its number indexes arrays of [`CommandId::COUNT`] entries, and is
/// never stored or sent. Subcommands directly follow their container.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u16)]
#[rustfmt::skip]
pub enum CommandId {
    Arcount, Ardel, Ardelrange, Arget, Argetrange, Argrep, Arinfo, Arinsert, Arlastitems, Arlen,
    Armget, Armset, Arnext, Arop, Arring, Arscan, Arseek, Arset,

    Bitcount, Bitfield, BitfieldRo, Bitop, Bitpos, Getbit, Setbit,

    BfAdd, BfCard, BfDebug, BfExists, BfInfo, BfInsert, BfLoadchunk, BfMadd, BfMexists, BfReserve,
    BfScandump,

    Asking, Cluster, ClusterAddslots, ClusterAddslotsrange, ClusterBumpepoch, ClusterCancelslotmigrations,
    ClusterCountFailureReports, ClusterCountkeysinslot, ClusterDelslots, ClusterDelslotsrange,
    ClusterFailover, ClusterFlushslot, ClusterFlushslots, ClusterForget, ClusterGetkeysinslot,
    ClusterGetslotmigrations, ClusterHelp,
    ClusterInfo, ClusterKeyslot, ClusterLayout, ClusterLinks, ClusterMeet,
    ClusterMigrateslots, ClusterMigration, ClusterMyid, ClusterMyshardid,
    ClusterNodes, ClusterReplicas, ClusterReplicate, ClusterReset, ClusterSaveconfig,
    ClusterSecret, ClusterSetConfigEpoch, ClusterSetslot, ClusterShards, ClusterSlaves,
    ClusterSlotStats, ClusterSlots, ClusterSyncslots, Clusterscan, Readonly,
    Readwrite, Trimslots,

    Auth, Client, ClientActivity, ClientCaching, ClientCapa, ClientGetname, ClientGetredir, ClientHelp, ClientId, ClientInfo,
    ClientKill, ClientList, ClientMaintNotifications, ClientNoEvict, ClientNoTouch, ClientPause, ClientReply, ClientSetinfo,
    ClientSetname, ClientTracking, ClientTrackinginfo, ClientUnblock, ClientUnpause, Echo, Hello,
    Ping, Quit, Reset, Select,

    Copy, Del, Dump, Exists, Expire, Expireat, Expiretime, Keys, Migrate, Move, Object,
    ObjectEncoding, ObjectFreq, ObjectHelp, ObjectIdletime, ObjectRefcount, Persist, Pexpire,
    Pexpireat, Pexpiretime, Pttl, Randomkey, Rename, Renamenx, Restore, Scan, Sort, SortRo, Touch,
    Ttl, Type, Unlink, Wait, Waitaof,

    Geoadd, Geodist, Geohash, Geopos, Georadius, GeoradiusRo, Georadiusbymember,
    GeoradiusbymemberRo, Geosearch, Geosearchstore,

    Hdel, Hexists, Hexpire, Hexpireat, Hexpiretime, Hget, Hgetall, Hgetdel, Hgetex, Hincrby,
    Hincrbyfloat, Hkeys, Hlen, Hmget, Hmset, Hpersist, Hpexpire, Hpexpireat, Hpexpiretime, Hpttl,
    Hrandfield, Hscan, Hset, Hsetex, Hsetnx, Hstrlen, Httl, Hvals,

    Pfadd, Pfcount, Pfdebug, Pfmerge, Pfselftest,

    JsonArrappend, JsonArrindex, JsonArrinsert, JsonArrlen, JsonArrpop, JsonArrtrim, JsonClear,
    JsonDebug, JsonDebugHelp, JsonDebugMemory, JsonDel, JsonForget, JsonGet, JsonMerge, JsonMget,
    JsonMset, JsonNumincrby, JsonNummultby, JsonNumpowby, JsonObjkeys, JsonObjlen, JsonResp, JsonSet,
    JsonStrappend, JsonStrlen, JsonToggle, JsonType,

    Blmove, Blmpop, Blpop, Brpop, Brpoplpush, Lindex, Linsert, Llen, Lmove, Lmpop, Lpop, Lpos,
    Lpush, Lpushx, Lrange, Lrem, Lset, Ltrim, Rpop, Rpoplpush, Rpush, Rpushx,

    Psubscribe, Publish, Pubsub, PubsubChannels, PubsubHelp, PubsubNumpat, PubsubNumsub,
    PubsubShardchannels, PubsubShardnumsub, Punsubscribe, Spublish, Ssubscribe, Subscribe,
    Sunsubscribe, Unsubscribe,

    Eval, EvalRo, Evalsha, EvalshaRo, Fcall, FcallRo, Function, FunctionDelete, FunctionDump,
    FunctionFlush, FunctionHelp, FunctionKill, FunctionList, FunctionLoad, FunctionRestore,
    FunctionStats, Script, ScriptDebug, ScriptExists, ScriptFlush, ScriptHelp, ScriptKill,
    ScriptLoad, ScriptShow,

    Acl, AclCat, AclDeluser, AclDryrun, AclGenpass, AclGetuser, AclHelp, AclList, AclLoad, AclLog,
    AclSave, AclSetuser, AclUsers, AclWhoami, Bgrewriteaof, Bgsave, Command, CommandCount,
    CommandDocs, CommandGetkeys, CommandGetkeysandflags, CommandHelp, CommandInfo, CommandList,
    Commandlog, CommandlogGet, CommandlogHelp, CommandlogLen, CommandlogReset,
    Config, ConfigGet, ConfigHelp, ConfigResetstat, ConfigRewrite, ConfigSet, Dbsize, Debug,
    Failover, Flushall, Flushdb, Hotkeys, HotkeysGet, HotkeysHelp, HotkeysReset, HotkeysStart,
    HotkeysStop, Info, Lastsave, Latency, LatencyDoctor, LatencyGraph, LatencyHelp,
    LatencyHistogram, LatencyHistory, LatencyHotkeys, LatencyLatest, LatencyReset, Lolwut, Memory, MemoryDoctor,
    MemoryHelp, MemoryMallocStats, MemoryPurge, MemoryStats, MemorySurvey, MemoryUsage, Module, ModuleHelp, ModuleList, Monitor, Psync, Replconf,
    Replicaof, RestoreAsking, Role, Save, Shutdown, Slaveof, Slowlog, SlowlogGet, SlowlogHelp,
    SlowlogLen, SlowlogReset, Swapdb, Sync, Time,

    Sadd, Scard, Sdiff, Sdiffstore, Sinter, Sintercard, Sinterstore, Sismember, Smembers,
    Smismember, Smove, Spop, Srandmember, Srem, Sscan, Sunion, Sunionstore,

    Bzmpop, Bzpopmax, Bzpopmin, Zadd, Zcard, Zcount, Zdiff, Zdiffstore, Zincrby, Zinter, Zintercard,
    Zinterstore, Zlexcount, Zmpop, Zmscore, Zpopmax, Zpopmin, Zrandmember, Zrange, Zrangebylex,
    Zrangebyscore, Zrangestore, Zrank, Zrem, Zremrangebylex, Zremrangebyrank, Zremrangebyscore,
    Zrevrange, Zrevrangebylex, Zrevrangebyscore, Zrevrank, Zscan, Zscore, Zunion, Zunionstore,

    Xack, Xackdel, Xadd, Xautoclaim, Xcfgset, Xclaim, Xdel, Xdelex, Xgroup, XgroupCreate,
    XgroupCreateconsumer, XgroupDelconsumer, XgroupDestroy, XgroupHelp, XgroupSetid, Xidmprecord, Xinfo,
    XinfoConsumers, XinfoGroups, XinfoHelp, XinfoStream, Xlen, Xnack, Xpending, Xrange, Xread, Xreadgroup,
    Xrevrange, Xsetid, Xtrim,

    Append, Decr, Decrby, Delex, Delifeq, Digest, Get, Getdel, Getex, Getrange, Getset, Incr, Incrby,
    Incrbyfloat, Increx, Lcs, Mget, Mset, Msetex, Msetnx, Psetex, Set, Setex, Setnx, Setrange,
    Strlen, Substr,

    Discard, Exec, Multi, Unwatch, Watch,
}

impl CommandId {
    /// How many commands and subcommands there are.
    pub const COUNT: usize = table::COUNT;

    /// This command's row of the table.
    #[inline]
    pub const fn spec(self) -> &'static Spec {
        &table::SPECS[self as usize]
    }
}
