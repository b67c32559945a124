//! HyperLogLog commands.

commands! {
    group Hyperloglog;

    Pfadd "pfadd" -2 "2.8.9" [WRITE DENYOOM FAST] acl[HYPERLOGLOG] keys[at(1) => RW INSERT]
        : "key [element]..." "Records elements in a HyperLogLog.";
    Pfcount "pfcount" -2 "2.8.9" [READONLY MAY_REPLICATE] acl[HYPERLOGLOG] keys[at(1).until(-1) => RW ACCESS]
        : "key..." "Estimates how many distinct elements HyperLogLogs have seen together.";
    Pfdebug "pfdebug" 3 "2.8.9" [WRITE DENYOOM ADMIN] acl[HYPERLOGLOG] keys[at(2) => RW ACCESS]
        : "subcommand key" "Shows or converts a HyperLogLog's registers.";
    Pfmerge "pfmerge" -2 "2.8.9" [WRITE DENYOOM] acl[HYPERLOGLOG]
        keys[at(1) => RW ACCESS INSERT, at(2).until(-1) => RO ACCESS]
        : "destkey [sourcekey]..." "Folds HyperLogLogs into one.";
    Pfselftest "pfselftest" 1 "2.8.9" [ADMIN] acl[HYPERLOGLOG]
        : "" "Checks the HyperLogLog implementation.";
}
