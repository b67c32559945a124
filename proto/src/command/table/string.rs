//! String commands.

commands! {
    group String;

    Append "append" 3 "2.0.0" [WRITE DENYOOM FAST] acl[STRING] keys[at(1) => RW INSERT];
    Decr "decr" 2 "1.0.0" [WRITE DENYOOM FAST] acl[STRING] keys[at(1) => RW ACCESS UPDATE];
    Decrby "decrby" 3 "1.0.0" [WRITE DENYOOM FAST] acl[STRING] keys[at(1) => RW ACCESS UPDATE];
    Delex "delex" -2 "8.4.0" [WRITE FAST] acl[STRING] keys[at(1) => RW DELETE VARIABLE_FLAGS];
    Digest "digest" 2 "8.4.0" [READONLY FAST] acl[STRING] keys[at(1) => RO ACCESS];
    Get "get" 2 "1.0.0" [READONLY FAST] acl[STRING] keys[at(1) => RO ACCESS];
    Getdel "getdel" 2 "6.2.0" [WRITE FAST] acl[STRING] keys[at(1) => RW ACCESS DELETE];
    Getex "getex" -2 "6.2.0" [WRITE FAST] acl[STRING] keys[at(1) => RW ACCESS UPDATE];
    Getrange "getrange" 4 "2.4.0" [READONLY] acl[STRING] keys[at(1) => RO ACCESS];
    Getset "getset" 3 "1.0.0" [WRITE DENYOOM FAST] acl[STRING] keys[at(1) => RW ACCESS UPDATE];
    Incr "incr" 2 "1.0.0" [WRITE DENYOOM FAST] acl[STRING] keys[at(1) => RW ACCESS UPDATE];
    Incrby "incrby" 3 "1.0.0" [WRITE DENYOOM FAST] acl[STRING] keys[at(1) => RW ACCESS UPDATE];
    Incrbyfloat "incrbyfloat" 3 "2.6.0" [WRITE DENYOOM FAST] acl[STRING] keys[at(1) => RW ACCESS UPDATE];
    Increx "increx" -2 "8.8.0" [WRITE DENYOOM FAST] acl[STRING] keys[at(1) => RW ACCESS UPDATE];
    Lcs "lcs" -3 "7.0.0" [READONLY] acl[STRING] keys[at(1).until(1) => RO ACCESS];
    Mget "mget" -2 "1.0.0" [READONLY FAST] acl[STRING] keys[at(1).until(-1) => RO ACCESS] tips[MULTI_SHARD];
    Mset "mset" -3 "1.0.1" [WRITE DENYOOM] acl[STRING] keys[at(1).until(-1).step(2) => OW UPDATE]
        tips[MULTI_SHARD ALL_SUCCEEDED];
    Msetex "msetex" -4 "8.4.0" [WRITE DENYOOM] acl[STRING] keys[counted(1).step(2) => OW UPDATE]
        tips[MULTI_SHARD ALL_SUCCEEDED];
    Msetnx "msetnx" -3 "1.0.1" [WRITE DENYOOM] acl[STRING] keys[at(1).until(-1).step(2) => OW INSERT];
    Psetex "psetex" 4 "2.6.0" [WRITE DENYOOM] acl[STRING] keys[at(1) => OW UPDATE];
    Set "set" -3 "1.0.0" [WRITE DENYOOM] acl[STRING] keys[at(1) => RW ACCESS UPDATE VARIABLE_FLAGS];
    Setex "setex" 4 "2.0.0" [WRITE DENYOOM] acl[STRING] keys[at(1) => OW UPDATE];
    Setnx "setnx" 3 "1.0.0" [WRITE DENYOOM FAST] acl[STRING] keys[at(1) => OW INSERT];
    Setrange "setrange" 4 "2.2.0" [WRITE DENYOOM] acl[STRING] keys[at(1) => RW UPDATE];
    Strlen "strlen" 2 "2.2.0" [READONLY FAST] acl[STRING] keys[at(1) => RO];
    Substr "substr" 4 "1.0.0" [READONLY] acl[STRING] keys[at(1) => RO ACCESS];
}
