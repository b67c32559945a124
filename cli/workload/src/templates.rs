//! The commands that the workload sends. None has a result that depends on chance, on the clock or
//! on how a value is encoded.
//!
//! `$a` and `$b` are keys of the family, `$n` is the counter, `$t` the text, and `$*` a pattern that
//! matches the last two. The generator explains the values, which begin with `%`.

use crate::keys::Family;

/// Members and fields. The first two also name the keys that `$*` finds.
pub const MEMBERS: [&str; 6] = ["n", "t", "u", "v", "1", "2"];

pub struct Templates {
    /// Make a key exist. They are sent as often as all others together.
    pub fill: &'static [&'static str],
    pub other: &'static [&'static str],
    pub large: &'static [&'static str],
    /// What to send first, a command that then waits, and one that ends its wait.
    pub blocking: &'static [[&'static str; 3]],
    /// What sets a near deadline, and a read that finds it passed.
    pub expiring: &'static [[&'static str; 2]],
}

pub const ANY_FAMILY: Templates = Templates {
    fill: &["INCR $n", "INCRBY $n %int", "SET $t %value", "APPEND $t %member"],
    other: &[
        "DEL $a",
        "DEL $a $b",
        "UNLINK $a $t",
        "EXISTS $a $b $n",
        "TOUCH $a $b",
        "TYPE $a",
        "RENAME $a $b",
        "RENAMENX $a $b",
        "COPY $a $b",
        "COPY $a $b REPLACE",
        "EXPIRE $a %seconds",
        "EXPIRE $a %seconds NX",
        "PEXPIREAT $a %deadline",
        "PEXPIREAT $a %deadline GT",
        "PEXPIREAT $a 1",
        "PERSIST $a",
        "PEXPIRETIME $a",
        "MSET $n %int $t %value",
        "MGET $n $t",
        "GETDEL $t",
    ],
    large: &[],
    blocking: &[],
    expiring: &[["PEXPIRE $a %lapse", "EXISTS $a"], ["SET $t %value PX %lapse", "GET $t"]],
};

const STRING: Templates = Templates {
    fill: &["SET $a %value", "APPEND $a %value", "INCR $a", "MSET $a %int $b %value"],
    other: &[
        "GET $a",
        "MGET $a $b",
        "MSETNX $a %int $b %int",
        "MSETEX 2 $a %int $b %value EX %seconds",
        "SET $a %int NX GET",
        "SET $a %value XX KEEPTTL",
        "SET $a %int PXAT %deadline",
        "SETEX $a %seconds %value",
        "GETEX $a EX %seconds",
        "GETEX $a PERSIST",
        "GETSET $a %int",
        "GETDEL $a",
        "DELIFEQ $a %int",
        "DECRBY $a %int",
        "INCRBYFLOAT $a %float",
        "SETRANGE $a %int %value",
        "GETRANGE $a 1 %int",
        "STRLEN $a",
        "SETBIT $a %int 1",
        "BITCOUNT $a",
        "BITPOS $a 1",
        "BITOP XOR $a $a $b",
        "BITFIELD $a INCRBY u8 8 %int GET i5 0",
    ],
    large: &["SET $a %large", "APPEND $a %large"],
    blocking: &[],
    expiring: &[["PSETEX $a %lapse %int", "GET $a"]],
};

const LIST: Templates = Templates {
    fill: &["RPUSH $a %member %value", "LPUSH $a %member"],
    other: &[
        "LPOP $a",
        "RPOP $a 2",
        "RPUSHX $a %value",
        "LMOVE $a $b LEFT RIGHT",
        "RPOPLPUSH $a $b",
        "LMPOP 2 $a $b RIGHT COUNT 2",
        "LINSERT $a BEFORE %member %value",
        "LSET $a 0 %member",
        "LREM $a 1 %member",
        "LTRIM $a 1 -1",
        "LRANGE $a 0 %int",
        "LINDEX $a -1",
        "LPOS $a %member",
        "LLEN $a",
        "SORT $a ALPHA STORE $b",
        "SORT $a BY nosort LIMIT 0 8 GET $* STORE $b",
        "SORT $a BY nosort LIMIT 0 8 GET $* GET #",
        "SORT_RO $a BY nosort LIMIT 0 8 GET $*",
    ],
    large: &["RPUSH $a %many", "LPUSH $a %large"],
    blocking: &[
        ["DEL $a", "BLPOP $a %timeout", "RPUSH $a %value"],
        ["DEL $a $b", "BRPOP $a $b %timeout", "RPUSH $b %value %value"],
        ["DEL $a", "BLMOVE $a $b LEFT RIGHT %timeout", "RPUSH $a %value"],
        ["DEL $a", "BRPOPLPUSH $a $b %timeout", "LPUSH $a %value %member"],
        ["DEL $a $b", "BLMPOP %timeout 2 $a $b LEFT COUNT 2", "RPUSH $a %value"],
    ],
    expiring: &[],
};

const HASH: Templates = Templates {
    fill: &["HSET $a %member %value %member %int", "HINCRBY $a %member %int"],
    other: &[
        "HSETNX $a %member %value",
        "HINCRBYFLOAT $a %member %float",
        "HDEL $a %member %member",
        "HGETDEL $a FIELDS 1 %member",
        "HMGET $a %member %member",
        "HGETALL $a",
        "HKEYS $a",
        "HLEN $a",
        "HSCAN $a 0 COUNT 100000",
        "HEXPIRE $a %seconds FIELDS 2 %member %member",
        "HPEXPIREAT $a %deadline FIELDS 1 %member",
        "HPERSIST $a FIELDS 1 %member",
        "HPEXPIRETIME $a FIELDS 1 %member",
        "HSETEX $a XX FIELDS 1 %member %value",
        "HSETEX $a EX %seconds FIELDS 1 %member %value",
        "HGETEX $a PXAT %deadline FIELDS 1 %member",
    ],
    large: &["HSET $a %pairs", "HSET $a %member %large"],
    blocking: &[],
    expiring: &[["HPEXPIRE $a %lapse FIELDS 2 n t", "HMGET $a n t"]],
};

const SET: Templates = Templates {
    fill: &["SADD $a %member %member", "SADD $a %int"],
    other: &[
        "SREM $a %member %int",
        "SMOVE $a $b %member",
        "SPOP $a 100000",
        "SMEMBERS $a",
        "SMISMEMBER $a %member %int",
        "SCARD $a",
        "SSCAN $a 0 COUNT 100000",
        "SUNION $a $b",
        "SDIFF $a $b",
        "SINTERCARD 2 $a $b",
        "SUNIONSTORE $a $a $b",
        "SINTERSTORE $b $a $b",
        "SDIFFSTORE $b $a $b",
        "SORT $a ALPHA DESC LIMIT 0 8 GET $*",
    ],
    large: &["SADD $a %many"],
    blocking: &[],
    expiring: &[],
};

const SORTED_SET: Templates = Templates {
    fill: &["ZADD $a %float %member %int %value", "ZINCRBY $a %float %member"],
    other: &[
        "ZADD $a GT CH %int %member",
        "ZREM $a %member",
        "ZPOPMIN $a",
        "ZPOPMAX $a 2",
        "ZMPOP 2 $a $b MIN",
        "ZREMRANGEBYSCORE $a 0 %int",
        "ZREMRANGEBYRANK $a 0 1",
        "ZRANGE $a 0 %int WITHSCORES",
        "ZRANK $a %member WITHSCORE",
        "ZMSCORE $a %member %member",
        "ZCOUNT $a 1 %int",
        "ZSCAN $a 0 COUNT 100000",
        "ZRANGESTORE $b $a 0 %int",
        "ZUNIONSTORE $a 2 $a $b AGGREGATE MAX",
        "ZUNIONSTORE $b 2 $a $b AGGREGATE COUNT",
        "ZINTERSTORE $b 2 $a $b",
        "ZDIFF 2 $a $b",
        "SORT $a ALPHA LIMIT 0 8 GET $*",
    ],
    large: &["ZADD $a %scored"],
    blocking: &[
        ["DEL $a $b", "BZPOPMIN $a $b %timeout", "ZADD $b %int %member"],
        ["DEL $a", "BZMPOP %timeout 1 $a MAX COUNT 2", "ZADD $a %float %value"],
    ],
    expiring: &[],
};

const STREAM: Templates = Templates {
    fill: &[
        "XADD $a %next-* %member %value",
        "XADD $a MAXLEN 8 %next-1 %member %int",
        "XGROUP CREATE $a readers 0 MKSTREAM",
    ],
    other: &[
        "XLEN $a",
        "XRANGE $a - + COUNT 4",
        "XREAD COUNT 2 STREAMS $a $b 0 0",
        "XDEL $a %recent-0 %recent-1",
        "XTRIM $a MINID %recent",
        "XREADGROUP GROUP readers %member COUNT 2 STREAMS $a >",
        "XREADGROUP GROUP readers %member NOACK STREAMS $a >",
        "XACK $a readers %recent-0 %recent-1",
        "XCLAIM $a readers %member 0 %recent-0 %recent-1",
        "XAUTOCLAIM $a readers %member 0 0 COUNT 2",
        "XNACK $a readers FAIL IDS 2 %recent-0 %recent-1",
        "XNACK $a readers SILENT IDS 2 %recent-1 %recent-0 FORCE",
        // Only what was given back has waited for a year.
        "XREADGROUP GROUP readers %member COUNT 2 CLAIM 31536000000 STREAMS $a >",
        "XPENDING $a readers",
        "XGROUP SETID $a readers $",
        "XGROUP DELCONSUMER $a readers %member",
        "XGROUP DESTROY $a readers",
    ],
    large: &["XADD $a %next-* %member %large", "XADD $a %next-* %pairs"],
    blocking: &[
        [
            "XGROUP CREATE $a readers $ MKSTREAM",
            "XREADGROUP GROUP readers %member BLOCK %milliseconds STREAMS $a >",
            "XADD $a %next-* %member %value",
        ],
        ["DEL $a", "XREAD BLOCK %milliseconds STREAMS $a 0", "XADD $a %next-* %member %value"],
    ],
    expiring: &[],
};

const GEO: Templates = Templates {
    fill: &["GEOADD $a %float %float %member", "GEOADD $a NX %float %int %value"],
    other: &[
        "GEOPOS $a %member",
        "GEOHASH $a %member",
        "GEODIST $a %member %member km",
        "GEOSEARCH $a FROMLONLAT 5 5 BYRADIUS 900 km ASC WITHDIST",
        "GEOSEARCHSTORE $b $a FROMLONLAT 5 5 BYBOX 2000 2000 km",
        "GEOSEARCHSTORE $b $a BYPOLYGON 3 0 0 9 1 4 30",
        "ZREM $a %member",
    ],
    large: &[],
    blocking: &[],
    expiring: &[],
};

const HYPERLOGLOG: Templates = Templates {
    fill: &["PFADD $a %value %member"],
    other: &["PFCOUNT $a", "PFCOUNT $a $b", "PFMERGE $a $b"],
    large: &["PFADD $a %many"],
    blocking: &[],
    expiring: &[],
};

const ARRAY: Templates = Templates {
    fill: &[
        "ARSET $a %int %value %member",
        "ARINSERT $a %int",
        "ARMSET $a %deadline %value %int %float",
    ],
    other: &[
        "ARRING $a 8 %value %member",
        "ARSEEK $a %int",
        "ARDEL $a %int %int",
        "ARDELRANGE $a %int %int",
        "ARDELRANGE $a 40 %deadline",
        "ARGET $a %int",
        "ARMGET $a %int %int",
        "ARGETRANGE $a %int %int",
        "ARSCAN $a %deadline 0 LIMIT 8",
        "ARGREP $a - + MATCH %member LIMIT 8",
        "ARLASTITEMS $a 4",
        "AROP $a 0 %int SUM",
        "ARCOUNT $a",
        "ARLEN $a",
    ],
    large: &["ARSET $a %int %many", "ARINSERT $a %large"],
    blocking: &[],
    expiring: &[],
};

const PRODUCERS: Templates = Templates {
    fill: &["XADD $a 7258118400000-* %member %value"],
    other: &[
        "XADD $a NOMKSTREAM IDMP %member %member * %member %value",
        "XADD $a NOMKSTREAM IDMP n %member MAXLEN 8 * %member %value",
        "XADD $a NOMKSTREAM IDMPAUTO %member * n %member",
        "XIDMPRECORD $a n %member 7258118400000-0",
        "XCFGSET $a IDMP-MAXSIZE %int",
        "XLEN $a",
    ],
    large: &["XADD $a NOMKSTREAM IDMP %member %value * %member %large"],
    blocking: &[],
    expiring: &[],
};

const BLOOM: Templates = Templates {
    fill: &["BF.ADD $a %value", "BF.INSERT $a CAPACITY 2 ERROR 0.1 ITEMS %member %value %int"],
    other: &[
        "BF.RESERVE $a 0.01 3 NONSCALING",
        "BF.INSERT $a NOCREATE ITEMS %member",
        "BF.EXISTS $a %member",
        "BF.MEXISTS $a %member %int %value",
        "BF.CARD $a",
        "BF.INFO $a",
    ],
    large: &["BF.MADD $a %many", "BF.INSERT $a CAPACITY 50000 ITEMS %many"],
    blocking: &[],
    expiring: &[],
};

const JSON: Templates = Templates {
    fill: &["JSON.SET $a $ %document NX", "JSON.MERGE $a $ %document"],
    other: &[
        "JSON.GET $a $..n $.list[1:]",
        "JSON.MGET $a $b $.n",
        "JSON.MSET $a $ %document $b $ %document",
        "JSON.SET $a $.map.v %float",
        "JSON.SET $a $.list[0] %document XX",
        "JSON.NUMINCRBY $a $..n %float",
        "JSON.TOGGLE $a $.flag",
        "JSON.STRAPPEND $a $.text %string",
        "JSON.ARRAPPEND $a $.list %int %string null",
        "JSON.ARRINSERT $a $.list 0 %float",
        "JSON.ARRPOP $a $.list",
        "JSON.ARRTRIM $a $.list 1 -1",
        "JSON.OBJKEYS $a",
        "JSON.CLEAR $a $.map",
        "JSON.DEL $a $.list[?(@>20)]",
        "JSON.DEL $a $.n",
    ],
    large: &["JSON.STRAPPEND $a $.text %large_string", "JSON.ARRAPPEND $a $.list %strings"],
    blocking: &[],
    expiring: &[],
};

pub fn of(family: Family) -> &'static Templates {
    match family {
        Family::String => &STRING,
        Family::List => &LIST,
        Family::Hash => &HASH,
        Family::Set => &SET,
        Family::SortedSet => &SORTED_SET,
        Family::Stream => &STREAM,
        Family::Array => &ARRAY,
        Family::Producers => &PRODUCERS,
        Family::Geo => &GEO,
        Family::HyperLogLog => &HYPERLOGLOG,
        Family::Json => &JSON,
        Family::Bloom => &BLOOM,
    }
}
