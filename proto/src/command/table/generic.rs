//! Commands on keys of any type.

commands! {
    group Generic;

    Copy "copy" -3 "6.2.0" [WRITE DENYOOM] acl[KEYSPACE] keys[at(1) => RO ACCESS, at(2) => OW UPDATE];
    Del "del" -2 "1.0.0" [WRITE] acl[KEYSPACE] keys[at(1).until(-1) => RM DELETE] tips[MULTI_SHARD AGG_SUM];
    Dump "dump" 2 "2.6.0" [READONLY] acl[KEYSPACE] keys[at(1) => RO ACCESS] tips[RANDOM];
    Exists "exists" -2 "1.0.0" [READONLY FAST] acl[KEYSPACE] keys[at(1).until(-1) => RO] tips[MULTI_SHARD AGG_SUM];
    Expire "expire" -3 "1.0.0" [WRITE FAST] acl[KEYSPACE] keys[at(1) => RW UPDATE];
    Expireat "expireat" -3 "1.2.0" [WRITE FAST] acl[KEYSPACE] keys[at(1) => RW UPDATE];
    Expiretime "expiretime" 2 "7.0.0" [READONLY FAST] acl[KEYSPACE] keys[at(1) => RO ACCESS];
    Keys "keys" 2 "1.0.0" [READONLY] acl[KEYSPACE DANGEROUS] tips[ALL_SHARDS UNORDERED];
    Migrate "migrate" -6 "2.6.0" [WRITE] acl[KEYSPACE DANGEROUS]
        keys[at(3) => RW ACCESS DELETE, after("KEYS", -2).until(-1) => RW ACCESS DELETE INCOMPLETE] tips[RANDOM];
    Move "move" 3 "1.0.0" [WRITE FAST] acl[KEYSPACE] keys[at(1) => RW ACCESS UPDATE];
    Object "object" -2 "2.2.3" [];
    ObjectEncoding "object|encoding" 3 "2.2.3" [READONLY] acl[KEYSPACE] keys[at(2) => RO] tips[RANDOM];
    ObjectFreq "object|freq" 3 "4.0.0" [READONLY] acl[KEYSPACE] keys[at(2) => RO] tips[RANDOM];
    ObjectHelp "object|help" 2 "6.2.0" [LOADING STALE] acl[KEYSPACE];
    ObjectIdletime "object|idletime" 3 "2.2.3" [READONLY] acl[KEYSPACE] keys[at(2) => RO] tips[RANDOM];
    ObjectRefcount "object|refcount" 3 "2.2.3" [READONLY] acl[KEYSPACE] keys[at(2) => RO] tips[RANDOM];
    Persist "persist" 2 "2.2.0" [WRITE FAST] acl[KEYSPACE] keys[at(1) => RW UPDATE];
    Pexpire "pexpire" -3 "2.6.0" [WRITE FAST] acl[KEYSPACE] keys[at(1) => RW UPDATE];
    Pexpireat "pexpireat" -3 "2.6.0" [WRITE FAST] acl[KEYSPACE] keys[at(1) => RW UPDATE];
    Pexpiretime "pexpiretime" 2 "7.0.0" [READONLY FAST] acl[KEYSPACE] keys[at(1) => RO ACCESS];
    Pttl "pttl" 2 "2.6.0" [READONLY FAST] acl[KEYSPACE] keys[at(1) => RO ACCESS] tips[RANDOM];
    Randomkey "randomkey" 1 "1.0.0" [READONLY] acl[KEYSPACE] tips[ALL_SHARDS SPECIAL_RESPONSE RANDOM];
    Rename "rename" 3 "1.0.0" [WRITE] acl[KEYSPACE] keys[at(1) => RW ACCESS DELETE, at(2) => OW UPDATE];
    Renamenx "renamenx" 3 "1.0.0" [WRITE FAST] acl[KEYSPACE] keys[at(1) => RW ACCESS DELETE, at(2) => OW INSERT];
    Restore "restore" -4 "2.6.0" [WRITE DENYOOM] acl[KEYSPACE DANGEROUS] keys[at(1) => OW UPDATE];
    Scan "scan" -2 "2.8.0" [READONLY] acl[KEYSPACE] tips[RANDOM SPECIAL_REQUEST SPECIAL_RESPONSE];
    Sort "sort" -2 "1.0.0" [WRITE DENYOOM] acl[SET SORTEDSET LIST DANGEROUS]
        keys[at(1) => RO ACCESS, unknown() => RO ACCESS, unknown() => OW UPDATE];
    SortRo "sort_ro" -2 "7.0.0" [READONLY] acl[SET SORTEDSET LIST DANGEROUS]
        keys[at(1) => RO ACCESS, unknown() => RO ACCESS];
    Touch "touch" -2 "3.2.1" [READONLY FAST] acl[KEYSPACE] keys[at(1).until(-1) => RO] tips[MULTI_SHARD AGG_SUM];
    Ttl "ttl" 2 "1.0.0" [READONLY FAST] acl[KEYSPACE] keys[at(1) => RO ACCESS] tips[RANDOM];
    Type "type" 2 "1.0.0" [READONLY FAST] acl[KEYSPACE] keys[at(1) => RO];
    Unlink "unlink" -2 "4.0.0" [WRITE FAST] acl[KEYSPACE] keys[at(1).until(-1) => RM DELETE] tips[MULTI_SHARD AGG_SUM];
    Wait "wait" 3 "3.0.0" [BLOCKING] acl[CONNECTION] tips[ALL_SHARDS AGG_MIN];
    Waitaof "waitaof" 4 "7.2.0" [BLOCKING] acl[CONNECTION] tips[ALL_SHARDS AGG_MIN];
}
