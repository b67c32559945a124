//! Hash commands.

commands! {
    group Hash;

    Hdel "hdel" -3 "2.0.0" [WRITE FAST] acl[HASH] keys[at(1) => RW DELETE]
        : "key field..." "Removes fields from a hash.";
    Hexists "hexists" 3 "2.0.0" [READONLY FAST] acl[HASH] keys[at(1) => RO]
        : "key field" "Tells whether a hash has a field.";
    Hexpire "hexpire" -6 "7.4.0" [WRITE FAST] acl[HASH] keys[at(1) => RW UPDATE]
        : "key seconds [NX | XX | GT | LT] FIELDS numfields field..." "Gives fields a lifetime in seconds.";
    Hexpireat "hexpireat" -6 "7.4.0" [WRITE FAST] acl[HASH] keys[at(1) => RW UPDATE]
        : "key unix-time-seconds [NX | XX | GT | LT] FIELDS numfields field..."
          "Gives fields a deadline in Unix seconds.";
    Hexpiretime "hexpiretime" -5 "7.4.0" [READONLY FAST] acl[HASH] keys[at(1) => RO ACCESS]
        : "key FIELDS numfields field..." "Tells the deadlines of fields in Unix seconds.";
    Hget "hget" 3 "2.0.0" [READONLY FAST] acl[HASH] keys[at(1) => RO ACCESS]
        : "key field" "Reads one field.";
    Hgetall "hgetall" 2 "2.0.0" [READONLY] acl[HASH] keys[at(1) => RO ACCESS] tips[UNORDERED]
        : "key" "Reads a whole hash.";
    Hgetdel "hgetdel" -5 "8.0.0" [WRITE FAST] acl[HASH] keys[at(1) => RW ACCESS DELETE]
        : "key FIELDS numfields field..." "Reads fields and removes them.";
    Hgetex "hgetex" -5 "8.0.0" [WRITE FAST] acl[HASH] keys[at(1) => RW ACCESS UPDATE]
        : "key [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | PERSIST] \
           FIELDS numfields field..."
          "Reads fields and changes their deadlines.";
    Hincrby "hincrby" 4 "2.0.0" [WRITE DENYOOM FAST] acl[HASH] keys[at(1) => RW ACCESS UPDATE]
        : "key field increment" "Adds an integer to a field.";
    Hincrbyfloat "hincrbyfloat" 4 "2.6.0" [WRITE DENYOOM FAST] acl[HASH] keys[at(1) => RW ACCESS UPDATE]
        : "key field increment" "Adds a decimal number to a field.";
    Hkeys "hkeys" 2 "2.0.0" [READONLY] acl[HASH] keys[at(1) => RO ACCESS] tips[UNORDERED]
        : "key" "Lists a hash's field names.";
    Hlen "hlen" 2 "2.0.0" [READONLY FAST] acl[HASH] keys[at(1) => RO]
        : "key" "Counts a hash's fields.";
    Hmget "hmget" -3 "2.0.0" [READONLY FAST] acl[HASH] keys[at(1) => RO ACCESS]
        : "key field..." "Reads several fields.";
    Hmset "hmset" -4 "2.0.0" [WRITE DENYOOM FAST] acl[HASH] keys[at(1) => RW UPDATE]
        : "key <field value>..." "The older form of HSET, which replies OK.";
    Hpersist "hpersist" -5 "7.4.0" [WRITE FAST] acl[HASH] keys[at(1) => RW UPDATE]
        : "key FIELDS numfields field..." "Takes away the deadlines of fields.";
    Hpexpire "hpexpire" -6 "7.4.0" [WRITE FAST] acl[HASH] keys[at(1) => RW UPDATE]
        : "key milliseconds [NX | XX | GT | LT] FIELDS numfields field..."
          "Gives fields a lifetime in milliseconds.";
    Hpexpireat "hpexpireat" -6 "7.4.0" [WRITE FAST] acl[HASH] keys[at(1) => RW UPDATE]
        : "key unix-time-milliseconds [NX | XX | GT | LT] FIELDS numfields field..."
          "Gives fields a deadline in Unix milliseconds.";
    Hpexpiretime "hpexpiretime" -5 "7.4.0" [READONLY FAST] acl[HASH] keys[at(1) => RO ACCESS]
        : "key FIELDS numfields field..." "Tells the deadlines of fields in Unix milliseconds.";
    Hpttl "hpttl" -5 "7.4.0" [READONLY FAST] acl[HASH] keys[at(1) => RO ACCESS] tips[RANDOM]
        : "key FIELDS numfields field..." "Tells how many milliseconds fields have left.";
    Hrandfield "hrandfield" -2 "6.2.0" [READONLY] acl[HASH] keys[at(1) => RO ACCESS] tips[RANDOM]
        : "key [count [WITHVALUES]]" "Picks fields at random.";
    Hscan "hscan" -3 "2.8.0" [READONLY] acl[HASH] keys[at(1) => RO ACCESS] tips[RANDOM]
        : "key cursor [MATCH pattern] [COUNT count] [NOVALUES]" "Walks a hash, a few fields per call.";
    Hset "hset" -4 "2.0.0" [WRITE DENYOOM FAST] acl[HASH] keys[at(1) => RW UPDATE]
        : "key <field value>..." "Writes fields.";
    Hsetex "hsetex" -6 "8.0.0" [WRITE DENYOOM FAST] acl[HASH] keys[at(1) => RW UPDATE]
        : "key [NX | XX] [FNX | FXX] [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | \
           KEEPTTL] FIELDS numfields <field value>..."
          "Writes fields together with their deadline.";
    Hsetnx "hsetnx" 4 "2.0.0" [WRITE DENYOOM FAST] acl[HASH] keys[at(1) => RW INSERT]
        : "key field value" "Writes a field unless it is there.";
    Hstrlen "hstrlen" 3 "3.2.0" [READONLY FAST] acl[HASH] keys[at(1) => RO]
        : "key field" "Tells how long a field's value is.";
    Httl "httl" -5 "7.4.0" [READONLY FAST] acl[HASH] keys[at(1) => RO ACCESS] tips[RANDOM]
        : "key FIELDS numfields field..." "Tells how many seconds fields have left.";
    Hvals "hvals" 2 "2.0.0" [READONLY] acl[HASH] keys[at(1) => RO ACCESS] tips[UNORDERED]
        : "key" "Lists a hash's values.";
}
