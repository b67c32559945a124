//! Hash commands.

commands! {
    group Hash;

    Hdel "hdel" -3 "2.0.0" [WRITE FAST] acl[HASH] keys[at(1) => RW DELETE];
    Hexists "hexists" 3 "2.0.0" [READONLY FAST] acl[HASH] keys[at(1) => RO];
    Hexpire "hexpire" -6 "7.4.0" [WRITE FAST] acl[HASH] keys[at(1) => RW UPDATE];
    Hexpireat "hexpireat" -6 "7.4.0" [WRITE FAST] acl[HASH] keys[at(1) => RW UPDATE];
    Hexpiretime "hexpiretime" -5 "7.4.0" [READONLY FAST] acl[HASH] keys[at(1) => RO ACCESS];
    Hget "hget" 3 "2.0.0" [READONLY FAST] acl[HASH] keys[at(1) => RO ACCESS];
    Hgetall "hgetall" 2 "2.0.0" [READONLY] acl[HASH] keys[at(1) => RO ACCESS] tips[UNORDERED];
    Hgetdel "hgetdel" -5 "8.0.0" [WRITE FAST] acl[HASH] keys[at(1) => RW ACCESS DELETE];
    Hgetex "hgetex" -5 "8.0.0" [WRITE FAST] acl[HASH] keys[at(1) => RW ACCESS UPDATE];
    Hincrby "hincrby" 4 "2.0.0" [WRITE DENYOOM FAST] acl[HASH] keys[at(1) => RW ACCESS UPDATE];
    Hincrbyfloat "hincrbyfloat" 4 "2.6.0" [WRITE DENYOOM FAST] acl[HASH] keys[at(1) => RW ACCESS UPDATE];
    Hkeys "hkeys" 2 "2.0.0" [READONLY] acl[HASH] keys[at(1) => RO ACCESS] tips[UNORDERED];
    Hlen "hlen" 2 "2.0.0" [READONLY FAST] acl[HASH] keys[at(1) => RO];
    Hmget "hmget" -3 "2.0.0" [READONLY FAST] acl[HASH] keys[at(1) => RO ACCESS];
    Hmset "hmset" -4 "2.0.0" [WRITE DENYOOM FAST] acl[HASH] keys[at(1) => RW UPDATE];
    Hpersist "hpersist" -5 "7.4.0" [WRITE FAST] acl[HASH] keys[at(1) => RW UPDATE];
    Hpexpire "hpexpire" -6 "7.4.0" [WRITE FAST] acl[HASH] keys[at(1) => RW UPDATE];
    Hpexpireat "hpexpireat" -6 "7.4.0" [WRITE FAST] acl[HASH] keys[at(1) => RW UPDATE];
    Hpexpiretime "hpexpiretime" -5 "7.4.0" [READONLY FAST] acl[HASH] keys[at(1) => RO ACCESS];
    Hpttl "hpttl" -5 "7.4.0" [READONLY FAST] acl[HASH] keys[at(1) => RO ACCESS] tips[RANDOM];
    Hrandfield "hrandfield" -2 "6.2.0" [READONLY] acl[HASH] keys[at(1) => RO ACCESS] tips[RANDOM];
    Hscan "hscan" -3 "2.8.0" [READONLY] acl[HASH] keys[at(1) => RO ACCESS] tips[RANDOM];
    Hset "hset" -4 "2.0.0" [WRITE DENYOOM FAST] acl[HASH] keys[at(1) => RW UPDATE];
    Hsetex "hsetex" -6 "8.0.0" [WRITE DENYOOM FAST] acl[HASH] keys[at(1) => RW UPDATE];
    Hsetnx "hsetnx" 4 "2.0.0" [WRITE DENYOOM FAST] acl[HASH] keys[at(1) => RW INSERT];
    Hstrlen "hstrlen" 3 "3.2.0" [READONLY FAST] acl[HASH] keys[at(1) => RO];
    Httl "httl" -5 "7.4.0" [READONLY FAST] acl[HASH] keys[at(1) => RO ACCESS] tips[RANDOM];
    Hvals "hvals" 2 "2.0.0" [READONLY] acl[HASH] keys[at(1) => RO ACCESS] tips[UNORDERED];
}
