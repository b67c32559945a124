//! List commands.

commands! {
    group List;

    Blmove "blmove" 6 "6.2.0" [WRITE DENYOOM BLOCKING] acl[LIST] keys[at(1) => RW ACCESS DELETE, at(2) => RW INSERT];
    Blmpop "blmpop" -5 "7.0.0" [WRITE BLOCKING] acl[LIST] keys[counted(2) => RW ACCESS DELETE];
    Blpop "blpop" -3 "2.0.0" [WRITE BLOCKING] acl[LIST] keys[at(1).until(-2) => RW ACCESS DELETE];
    Brpop "brpop" -3 "2.0.0" [WRITE BLOCKING] acl[LIST] keys[at(1).until(-2) => RW ACCESS DELETE];
    Brpoplpush "brpoplpush" 4 "2.2.0" [WRITE DENYOOM BLOCKING] acl[LIST]
        keys[at(1) => RW ACCESS DELETE, at(2) => RW INSERT];
    Lindex "lindex" 3 "1.0.0" [READONLY] acl[LIST] keys[at(1) => RO ACCESS];
    Linsert "linsert" 5 "2.2.0" [WRITE DENYOOM] acl[LIST] keys[at(1) => RW INSERT];
    Llen "llen" 2 "1.0.0" [READONLY FAST] acl[LIST] keys[at(1) => RO];
    Lmove "lmove" 5 "6.2.0" [WRITE DENYOOM] acl[LIST] keys[at(1) => RW ACCESS DELETE, at(2) => RW INSERT];
    Lmpop "lmpop" -4 "7.0.0" [WRITE] acl[LIST] keys[counted(1) => RW ACCESS DELETE];
    Lpop "lpop" -2 "1.0.0" [WRITE FAST] acl[LIST] keys[at(1) => RW ACCESS DELETE];
    Lpos "lpos" -3 "6.0.6" [READONLY] acl[LIST] keys[at(1) => RO ACCESS];
    Lpush "lpush" -3 "1.0.0" [WRITE DENYOOM FAST] acl[LIST] keys[at(1) => RW INSERT];
    Lpushx "lpushx" -3 "2.2.0" [WRITE DENYOOM FAST] acl[LIST] keys[at(1) => RW INSERT];
    Lrange "lrange" 4 "1.0.0" [READONLY] acl[LIST] keys[at(1) => RO ACCESS];
    Lrem "lrem" 4 "1.0.0" [WRITE] acl[LIST] keys[at(1) => RW DELETE];
    Lset "lset" 4 "1.0.0" [WRITE DENYOOM] acl[LIST] keys[at(1) => RW UPDATE];
    Ltrim "ltrim" 4 "1.0.0" [WRITE] acl[LIST] keys[at(1) => RW DELETE];
    Rpop "rpop" -2 "1.0.0" [WRITE FAST] acl[LIST] keys[at(1) => RW ACCESS DELETE];
    Rpoplpush "rpoplpush" 3 "1.2.0" [WRITE DENYOOM] acl[LIST] keys[at(1) => RW ACCESS DELETE, at(2) => RW INSERT];
    Rpush "rpush" -3 "1.0.0" [WRITE DENYOOM FAST] acl[LIST] keys[at(1) => RW INSERT];
    Rpushx "rpushx" -3 "2.2.0" [WRITE DENYOOM FAST] acl[LIST] keys[at(1) => RW INSERT];
}
