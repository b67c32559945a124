//! Stream commands.

commands! {
    group Stream;

    Xack "xack" -4 "5.0.0" [WRITE FAST] acl[STREAM] keys[at(1) => RW UPDATE]
        : "key group id..." "Marks entries as handled by a group.";
    Xackdel "xackdel" -6 "8.2.0" [WRITE FAST] acl[STREAM] keys[at(1) => RW UPDATE DELETE]
        : "key group [KEEPREF | DELREF | ACKED] IDS numids id..."
          "Marks entries as handled by a group, and removes them.";
    Xadd "xadd" -5 "5.0.0" [WRITE DENYOOM FAST] acl[STREAM] keys[at(1) => RW UPDATE] tips[RANDOM]
        : "key [NOMKSTREAM] [KEEPREF | DELREF | ACKED] [IDMPAUTO producer | IDMP producer message] \
           [<MAXLEN | MINID> [= | ~] threshold [LIMIT count]] <* | id> <field value>..."
          "Writes an entry at the end of a stream.";
    Xautoclaim "xautoclaim" -6 "6.2.0" [WRITE FAST] acl[STREAM] keys[at(1) => RW DELETE] tips[RANDOM]
        : "key group consumer min-idle-time start [COUNT count] [JUSTID]"
          "Takes over the entries that have been pending for too long.";
    Xcfgset "xcfgset" -2 "8.6.0" [WRITE FAST] acl[STREAM] keys[at(1) => RW UPDATE]
        : "key [IDMP-DURATION seconds] [IDMP-MAXSIZE count]"
          "Sets for how long, and how many of, each producer's messages are remembered.";
    Xclaim "xclaim" -6 "5.0.0" [WRITE FAST] acl[STREAM] keys[at(1) => RW UPDATE] tips[RANDOM]
        : "key group consumer min-idle-time id... [IDLE ms] [TIME unix-time-milliseconds] [RETRYCOUNT count] \
           [FORCE] [JUSTID] [LASTID lastid]"
          "Takes over pending entries by their ids.";
    Xdel "xdel" -3 "5.0.0" [WRITE FAST] acl[STREAM] keys[at(1) => RW DELETE]
        : "key id..." "Removes entries from a stream.";
    Xdelex "xdelex" -5 "8.2.0" [WRITE FAST] acl[STREAM] keys[at(1) => RW DELETE]
        : "key [KEEPREF | DELREF | ACKED] IDS numids id..."
          "Removes entries, with a say in what happens to pending ones.";
    Xgroup "xgroup" -2 "5.0.0" []
        : "" "Groups the commands that manage consumer groups.";
    XgroupCreate "xgroup|create" -5 "5.0.0" [WRITE DENYOOM] acl[STREAM] keys[at(2) => RW INSERT]
        : "key group <id | $> [MKSTREAM] [ENTRIESREAD entries-read]" "Adds a consumer group to a stream.";
    XgroupCreateconsumer "xgroup|createconsumer" 5 "6.2.0" [WRITE DENYOOM] acl[STREAM] keys[at(2) => RW INSERT]
        : "key group consumer" "Adds a consumer to a group.";
    XgroupDelconsumer "xgroup|delconsumer" 5 "5.0.0" [WRITE] acl[STREAM] keys[at(2) => RW DELETE]
        : "key group consumer" "Removes a consumer along with its pending entries.";
    XgroupDestroy "xgroup|destroy" 4 "5.0.0" [WRITE] acl[STREAM] keys[at(2) => RW DELETE]
        : "key group" "Removes a consumer group.";
    XgroupHelp "xgroup|help" 2 "5.0.0" [LOADING STALE] acl[STREAM]
        : "" "Explains the subcommands.";
    XgroupSetid "xgroup|setid" -5 "5.0.0" [WRITE] acl[STREAM] keys[at(2) => RW UPDATE]
        : "key group <id | $> [ENTRIESREAD entries-read]" "Moves the position from which a group reads.";
    Xidmprecord "xidmprecord" 5 "8.6.2" [WRITE DENYOOM FAST] acl[STREAM] keys[at(1) => RW UPDATE]
        : "key producer message id" "Remembers which entry a producer's message became.";
    Xinfo "xinfo" -2 "5.0.0" []
        : "" "Groups the commands that describe streams.";
    XinfoConsumers "xinfo|consumers" 4 "5.0.0" [READONLY] acl[STREAM] keys[at(2) => RO ACCESS] tips[RANDOM]
        : "key group" "Describes a group's consumers.";
    XinfoGroups "xinfo|groups" 3 "5.0.0" [READONLY] acl[STREAM] keys[at(2) => RO ACCESS]
        : "key" "Describes a stream's groups.";
    XinfoHelp "xinfo|help" 2 "5.0.0" [LOADING STALE] acl[STREAM]
        : "" "Explains the subcommands.";
    XinfoStream "xinfo|stream" -3 "5.0.0" [READONLY] acl[STREAM] keys[at(2) => RO ACCESS]
        : "key [FULL [COUNT count]]" "Describes a stream.";
    Xlen "xlen" 2 "5.0.0" [READONLY FAST] acl[STREAM] keys[at(1) => RO]
        : "key" "Counts a stream's entries.";
    Xnack "xnack" -7 "8.8.0" [WRITE FAST] acl[STREAM] keys[at(1) => RW UPDATE]
        : "key group <SILENT | FAIL | FATAL> IDS numids id... [RETRYCOUNT count] [FORCE]"
          "Gives pending entries back, for any consumer to claim at once.";
    Xpending "xpending" -3 "5.0.0" [READONLY] acl[STREAM] keys[at(1) => RO ACCESS] tips[RANDOM]
        : "key group [[IDLE min-idle-time] start end count [consumer]]"
          "Shows what a group has received but not acknowledged.";
    Xrange "xrange" -4 "5.0.0" [READONLY] acl[STREAM] keys[at(1) => RO ACCESS]
        : "key start end [COUNT count]" "Reads the entries between two ids.";
    Xread "xread" -4 "5.0.0" [READONLY BLOCKING] acl[STREAM]
        keys[after("STREAMS", 1).until(-1).first_half() => RO ACCESS]
        : "[COUNT count] [BLOCK milliseconds] STREAMS key... id..."
          "Reads what follows given ids in streams, and can wait for it.";
    Xreadgroup "xreadgroup" -7 "5.0.0" [WRITE BLOCKING] acl[STREAM]
        keys[after("STREAMS", 4).until(-1).first_half() => RO ACCESS]
        : "GROUP group consumer [COUNT count] [BLOCK milliseconds] [CLAIM min-idle-time] [NOACK] STREAMS key... id..."
          "Reads entries as one of a group's consumers, and can wait for them.";
    Xrevrange "xrevrange" -4 "5.0.0" [READONLY] acl[STREAM] keys[at(1) => RO ACCESS]
        : "key end start [COUNT count]" "Reads the entries between two ids, newest first.";
    Xsetid "xsetid" -3 "5.0.0" [WRITE DENYOOM FAST] acl[STREAM] keys[at(1) => RW UPDATE]
        : "key last-id [ENTRIESADDED entries-added] [MAXDELETEDID max-deleted-id]"
          "Overrides a stream's last id and counters.";
    Xtrim "xtrim" -4 "5.0.0" [WRITE] acl[STREAM] keys[at(1) => RW DELETE] tips[RANDOM]
        : "key <MAXLEN | MINID> [= | ~] threshold [LIMIT count] [KEEPREF | DELREF | ACKED]"
          "Drops a stream's oldest entries.";
}
