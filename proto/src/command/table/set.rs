//! Set commands.

commands! {
    group Set;

    Sadd "sadd" -3 "1.0.0" [WRITE DENYOOM FAST] acl[SET] keys[at(1) => RW INSERT];
    Scard "scard" 2 "1.0.0" [READONLY FAST] acl[SET] keys[at(1) => RO];
    Sdiff "sdiff" -2 "1.0.0" [READONLY] acl[SET] keys[at(1).until(-1) => RO ACCESS] tips[UNORDERED];
    Sdiffstore "sdiffstore" -3 "1.0.0" [WRITE DENYOOM] acl[SET] keys[at(1) => OW UPDATE, at(2).until(-1) => RO ACCESS];
    Sinter "sinter" -2 "1.0.0" [READONLY] acl[SET] keys[at(1).until(-1) => RO ACCESS] tips[UNORDERED];
    Sintercard "sintercard" -3 "7.0.0" [READONLY] acl[SET] keys[counted(1) => RO ACCESS];
    Sinterstore "sinterstore" -3 "1.0.0" [WRITE DENYOOM] acl[SET]
        keys[at(1) => OW UPDATE, at(2).until(-1) => RO ACCESS];
    Sismember "sismember" 3 "1.0.0" [READONLY FAST] acl[SET] keys[at(1) => RO];
    Smembers "smembers" 2 "1.0.0" [READONLY] acl[SET] keys[at(1) => RO ACCESS] tips[UNORDERED];
    Smismember "smismember" -3 "6.2.0" [READONLY FAST] acl[SET] keys[at(1) => RO ACCESS];
    Smove "smove" 4 "1.0.0" [WRITE FAST] acl[SET] keys[at(1) => RW ACCESS DELETE, at(2) => RW INSERT];
    Spop "spop" -2 "1.0.0" [WRITE FAST] acl[SET] keys[at(1) => RW ACCESS DELETE] tips[RANDOM];
    Srandmember "srandmember" -2 "1.0.0" [READONLY] acl[SET] keys[at(1) => RO ACCESS] tips[RANDOM];
    Srem "srem" -3 "1.0.0" [WRITE FAST] acl[SET] keys[at(1) => RW DELETE];
    Sscan "sscan" -3 "2.8.0" [READONLY] acl[SET] keys[at(1) => RO ACCESS] tips[RANDOM];
    Sunion "sunion" -2 "1.0.0" [READONLY] acl[SET] keys[at(1).until(-1) => RO ACCESS] tips[UNORDERED];
    Sunionstore "sunionstore" -3 "1.0.0" [WRITE DENYOOM] acl[SET]
        keys[at(1) => OW UPDATE, at(2).until(-1) => RO ACCESS];
}
