//! Commands on keys of any type.

commands! {
    group Generic;

    Copy "copy" -3 "6.2.0" [WRITE DENYOOM] acl[KEYSPACE] keys[at(1) => RO ACCESS, at(2) => OW UPDATE]
        : "source destination [DB destination-db] [REPLACE]" "Duplicates a key under another name.";
    Del "del" -2 "1.0.0" [WRITE] acl[KEYSPACE] keys[at(1).until(-1) => RM DELETE] tips[MULTI_SHARD AGG_SUM]
        : "key..." "Removes keys.";
    Dump "dump" 2 "2.6.0" [READONLY] acl[KEYSPACE] keys[at(1) => RO ACCESS] tips[RANDOM]
        : "key" "Serializes a value for RESTORE.";
    Exists "exists" -2 "1.0.0" [READONLY FAST] acl[KEYSPACE] keys[at(1).until(-1) => RO] tips[MULTI_SHARD AGG_SUM]
        : "key..." "Counts how many of the keys are there.";
    Expire "expire" -3 "1.0.0" [WRITE FAST] acl[KEYSPACE] keys[at(1) => RW UPDATE]
        : "key seconds [NX | XX | GT | LT]" "Gives a key a lifetime in seconds.";
    Expireat "expireat" -3 "1.2.0" [WRITE FAST] acl[KEYSPACE] keys[at(1) => RW UPDATE]
        : "key unix-time-seconds [NX | XX | GT | LT]" "Gives a key a deadline in Unix seconds.";
    Expiretime "expiretime" 2 "7.0.0" [READONLY FAST] acl[KEYSPACE] keys[at(1) => RO ACCESS]
        : "key" "Tells a key's deadline in Unix seconds.";
    Keys "keys" 2 "1.0.0" [READONLY] acl[KEYSPACE DANGEROUS] tips[ALL_SHARDS UNORDERED]
        : "pattern" "Lists every key that fits a glob pattern.";
    Migrate "migrate" -6 "2.6.0" [WRITE] acl[KEYSPACE DANGEROUS]
        keys[at(3) => RW ACCESS DELETE, after("KEYS", -2).until(-1) => RW ACCESS DELETE INCOMPLETE] tips[RANDOM]
        : "host port <key | \"\"> destination-db timeout [COPY] [REPLACE] [AUTH password | AUTH2 username password] \
           [KEYS key...]"
          "Hands keys over to another server.";
    Move "move" 3 "1.0.0" [WRITE FAST] acl[KEYSPACE] keys[at(1) => RW ACCESS UPDATE]
        : "key db" "Transfers a key to another database.";
    Object "object" -2 "2.2.3" []
        : "" "Groups the commands that show how a value is held.";
    ObjectEncoding "object|encoding" 3 "2.2.3" [READONLY] acl[KEYSPACE] keys[at(2) => RO] tips[RANDOM]
        : "key" "Tells which representation a value uses.";
    ObjectFreq "object|freq" 3 "4.0.0" [READONLY] acl[KEYSPACE] keys[at(2) => RO] tips[RANDOM]
        : "key" "Tells a key's LFU counter.";
    ObjectHelp "object|help" 2 "6.2.0" [LOADING STALE] acl[KEYSPACE]
        : "" "Explains the subcommands.";
    ObjectIdletime "object|idletime" 3 "2.2.3" [READONLY] acl[KEYSPACE] keys[at(2) => RO] tips[RANDOM]
        : "key" "Tells how many seconds ago a key was last used.";
    ObjectRefcount "object|refcount" 3 "2.2.3" [READONLY] acl[KEYSPACE] keys[at(2) => RO] tips[RANDOM]
        : "key" "Tells how many references a value has.";
    Persist "persist" 2 "2.2.0" [WRITE FAST] acl[KEYSPACE] keys[at(1) => RW UPDATE]
        : "key" "Takes away a key's deadline.";
    Pexpire "pexpire" -3 "2.6.0" [WRITE FAST] acl[KEYSPACE] keys[at(1) => RW UPDATE]
        : "key milliseconds [NX | XX | GT | LT]" "Gives a key a lifetime in milliseconds.";
    Pexpireat "pexpireat" -3 "2.6.0" [WRITE FAST] acl[KEYSPACE] keys[at(1) => RW UPDATE]
        : "key unix-time-milliseconds [NX | XX | GT | LT]" "Gives a key a deadline in Unix milliseconds.";
    Pexpiretime "pexpiretime" 2 "7.0.0" [READONLY FAST] acl[KEYSPACE] keys[at(1) => RO ACCESS]
        : "key" "Tells a key's deadline in Unix milliseconds.";
    Pttl "pttl" 2 "2.6.0" [READONLY FAST] acl[KEYSPACE] keys[at(1) => RO ACCESS] tips[RANDOM]
        : "key" "Tells how many milliseconds a key has left.";
    Randomkey "randomkey" 1 "1.0.0" [READONLY] acl[KEYSPACE] tips[ALL_SHARDS SPECIAL_RESPONSE RANDOM]
        : "" "Picks any one key.";
    Rename "rename" 3 "1.0.0" [WRITE] acl[KEYSPACE] keys[at(1) => RW ACCESS DELETE, at(2) => OW UPDATE]
        : "key newkey" "Gives a key a new name, replacing what had that name.";
    Renamenx "renamenx" 3 "1.0.0" [WRITE FAST] acl[KEYSPACE] keys[at(1) => RW ACCESS DELETE, at(2) => OW INSERT]
        : "key newkey" "Gives a key a new name if that name is free.";
    Restore "restore" -4 "2.6.0" [WRITE DENYOOM] acl[KEYSPACE DANGEROUS] keys[at(1) => OW UPDATE]
        : "key ttl serialized-value [REPLACE] [ABSTTL] [IDLETIME seconds] [FREQ frequency]"
          "Builds a key from the output of DUMP.";
    Scan "scan" -2 "2.8.0" [READONLY] acl[KEYSPACE] tips[RANDOM SPECIAL_REQUEST SPECIAL_RESPONSE]
        : "cursor [MATCH pattern] [COUNT count] [TYPE type]" "Walks the keys, a few per call.";
    Sort "sort" -2 "1.0.0" [WRITE DENYOOM] acl[SET SORTEDSET LIST DANGEROUS]
        keys[at(1) => RO ACCESS, unknown() => RO ACCESS, unknown() => OW UPDATE]
        : "key [BY pattern] [LIMIT offset count] [GET pattern]... [ASC | DESC] [ALPHA] [STORE destination]"
          "Orders the elements of a list, set or sorted set, and can store them.";
    SortRo "sort_ro" -2 "7.0.0" [READONLY] acl[SET SORTEDSET LIST DANGEROUS]
        keys[at(1) => RO ACCESS, unknown() => RO ACCESS]
        : "key [BY pattern] [LIMIT offset count] [GET pattern]... [ASC | DESC] [ALPHA]"
          "SORT without STORE, so that replicas can run it.";
    Touch "touch" -2 "3.2.1" [READONLY FAST] acl[KEYSPACE] keys[at(1).until(-1) => RO] tips[MULTI_SHARD AGG_SUM]
        : "key..." "Marks keys as just used.";
    Ttl "ttl" 2 "1.0.0" [READONLY FAST] acl[KEYSPACE] keys[at(1) => RO ACCESS] tips[RANDOM]
        : "key" "Tells how many seconds a key has left.";
    Type "type" 2 "1.0.0" [READONLY FAST] acl[KEYSPACE] keys[at(1) => RO]
        : "key" "Tells what kind of value a key holds.";
    Unlink "unlink" -2 "4.0.0" [WRITE FAST] acl[KEYSPACE] keys[at(1).until(-1) => RM DELETE] tips[MULTI_SHARD AGG_SUM]
        : "key..." "Removes keys and frees their memory later.";
    Wait "wait" 3 "3.0.0" [BLOCKING] acl[CONNECTION] tips[ALL_SHARDS AGG_MIN]
        : "numreplicas timeout" "Waits for replicas to confirm this connection's writes.";
    Waitaof "waitaof" 4 "7.2.0" [BLOCKING] acl[CONNECTION] tips[ALL_SHARDS AGG_MIN]
        : "numlocal numreplicas timeout" "Waits for this connection's writes to reach append-only files.";
}
