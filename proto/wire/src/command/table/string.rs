//! String commands.

commands! {
    group String;

    Append "append" 3 "2.0.0" [WRITE DENYOOM FAST] acl[STRING] keys[at(1) => RW INSERT]
        : "key value" "Adds bytes at the end of a string.";
    Decr "decr" 2 "1.0.0" [WRITE DENYOOM FAST] acl[STRING] keys[at(1) => RW ACCESS UPDATE]
        : "key" "Subtracts 1 from an integer.";
    Decrby "decrby" 3 "1.0.0" [WRITE DENYOOM FAST] acl[STRING] keys[at(1) => RW ACCESS UPDATE]
        : "key decrement" "Subtracts from an integer.";
    Delex "delex" -2 "8.4.0" [WRITE FAST] acl[STRING] keys[at(1) => RW DELETE VARIABLE_FLAGS]
        : "key [IFEQ ifeq-value | IFNE ifne-value | IFDEQ ifdeq-digest | IFDNE ifdne-digest]"
          "Removes a key if its value passes a test.";
    Delifeq "delifeq" 3 "9.0.0" [WRITE FAST] acl[STRING] keys[at(1) => RM DELETE]
        : "key value" "Removes a key if it holds a given string.";
    Digest "digest" 2 "8.4.0" [READONLY FAST] acl[STRING] keys[at(1) => RO ACCESS]
        : "key" "Gives a short hash of a string.";
    Get "get" 2 "1.0.0" [READONLY FAST] acl[STRING] keys[at(1) => RO ACCESS]
        : "key" "Reads a string.";
    Getdel "getdel" 2 "6.2.0" [WRITE FAST] acl[STRING] keys[at(1) => RW ACCESS DELETE]
        : "key" "Reads a string and removes it.";
    Getex "getex" -2 "6.2.0" [WRITE FAST] acl[STRING] keys[at(1) => RW ACCESS UPDATE]
        : "key [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | PERSIST]"
          "Reads a string and changes its deadline.";
    Getrange "getrange" 4 "2.4.0" [READONLY] acl[STRING] keys[at(1) => RO ACCESS]
        : "key start end" "Reads part of a string.";
    Getset "getset" 3 "1.0.0" [WRITE DENYOOM FAST] acl[STRING] keys[at(1) => RW ACCESS UPDATE]
        : "key value" "Writes a string and gives back the old one.";
    Incr "incr" 2 "1.0.0" [WRITE DENYOOM FAST] acl[STRING] keys[at(1) => RW ACCESS UPDATE]
        : "key" "Adds 1 to an integer.";
    Incrby "incrby" 3 "1.0.0" [WRITE DENYOOM FAST] acl[STRING] keys[at(1) => RW ACCESS UPDATE]
        : "key increment" "Adds to an integer.";
    Incrbyfloat "incrbyfloat" 3 "2.6.0" [WRITE DENYOOM FAST] acl[STRING] keys[at(1) => RW ACCESS UPDATE]
        : "key increment" "Adds to a decimal number.";
    Increx "increx" -2 "8.8.0" [WRITE DENYOOM FAST] acl[STRING] keys[at(1) => RW ACCESS UPDATE]
        : "key [BYFLOAT float | BYINT integer] [SATURATE] [LBOUND lowerbound] [UBOUND upperbound] [EX seconds | PX \
           milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | PERSIST] [ENX]"
          "Adds to a number within bounds, and can set its deadline.";
    Lcs "lcs" -3 "7.0.0" [READONLY] acl[STRING] keys[at(1).until(1) => RO ACCESS]
        : "key1 key2 [LEN] [IDX] [MINMATCHLEN min-match-len] [WITHMATCHLEN]"
          "Finds the longest subsequence that two strings share.";
    Mget "mget" -2 "1.0.0" [READONLY FAST] acl[STRING] keys[at(1).until(-1) => RO ACCESS] tips[MULTI_SHARD]
        : "key..." "Reads several strings.";
    Mset "mset" -3 "1.0.1" [WRITE DENYOOM] acl[STRING] keys[at(1).until(-1).step(2) => OW UPDATE]
        tips[MULTI_SHARD ALL_SUCCEEDED]
        : "<key value>..." "Writes several strings at once.";
    Msetex "msetex" -4 "8.4.0" [WRITE DENYOOM] acl[STRING] keys[counted(1).step(2) => OW UPDATE]
        tips[MULTI_SHARD ALL_SUCCEEDED]
        : "numkeys <key value>... [NX | XX] [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT \
           unix-time-milliseconds | KEEPTTL]"
          "Writes several strings at once, with one deadline.";
    Msetnx "msetnx" -3 "1.0.1" [WRITE DENYOOM] acl[STRING] keys[at(1).until(-1).step(2) => OW INSERT]
        : "<key value>..." "Writes several strings unless any of the keys is there.";
    Psetex "psetex" 4 "2.6.0" [WRITE DENYOOM] acl[STRING] keys[at(1) => OW UPDATE]
        : "key milliseconds value" "Writes a string with a lifetime in milliseconds.";
    Set "set" -3 "1.0.0" [WRITE DENYOOM] acl[STRING] keys[at(1) => RW ACCESS UPDATE VARIABLE_FLAGS]
        : "key value [NX | XX | IFEQ ifeq-value | IFNE ifne-value | IFDEQ ifdeq-digest | IFDNE ifdne-digest] [GET] \
           [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | KEEPTTL]"
          "Writes a string, optionally on a condition or with a deadline.";
    Setex "setex" 4 "2.0.0" [WRITE DENYOOM] acl[STRING] keys[at(1) => OW UPDATE]
        : "key seconds value" "Writes a string with a lifetime in seconds.";
    Setnx "setnx" 3 "1.0.0" [WRITE DENYOOM FAST] acl[STRING] keys[at(1) => OW INSERT]
        : "key value" "Writes a string unless the key is there.";
    Setrange "setrange" 4 "2.2.0" [WRITE DENYOOM] acl[STRING] keys[at(1) => RW UPDATE]
        : "key offset value" "Overwrites part of a string.";
    Strlen "strlen" 2 "2.2.0" [READONLY FAST] acl[STRING] keys[at(1) => RO]
        : "key" "Tells how long a string is.";
    Substr "substr" 4 "1.0.0" [READONLY] acl[STRING] keys[at(1) => RO ACCESS]
        : "key start end" "The older name of GETRANGE.";
}
