//! HyperLogLog commands.

commands! {
    group Hyperloglog;

    Pfadd "pfadd" -2 "2.8.9" [WRITE DENYOOM FAST] acl[HYPERLOGLOG] keys[at(1) => RW INSERT];
    Pfcount "pfcount" -2 "2.8.9" [READONLY MAY_REPLICATE] acl[HYPERLOGLOG] keys[at(1).until(-1) => RW ACCESS];
    Pfdebug "pfdebug" 3 "2.8.9" [WRITE DENYOOM ADMIN] acl[HYPERLOGLOG] keys[at(2) => RW ACCESS];
    Pfmerge "pfmerge" -2 "2.8.9" [WRITE DENYOOM] acl[HYPERLOGLOG]
        keys[at(1) => RW ACCESS INSERT, at(2).until(-1) => RO ACCESS];
    Pfselftest "pfselftest" 1 "2.8.9" [ADMIN] acl[HYPERLOGLOG];
}
