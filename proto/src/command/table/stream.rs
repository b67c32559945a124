//! Stream commands.

commands! {
    group Stream;

    Xack "xack" -4 "5.0.0" [WRITE FAST] acl[STREAM] keys[at(1) => RW UPDATE];
    Xackdel "xackdel" -6 "8.2.0" [WRITE FAST] acl[STREAM] keys[at(1) => RW UPDATE DELETE];
    Xadd "xadd" -5 "5.0.0" [WRITE DENYOOM FAST] acl[STREAM] keys[at(1) => RW UPDATE] tips[RANDOM];
    Xautoclaim "xautoclaim" -6 "6.2.0" [WRITE FAST] acl[STREAM] keys[at(1) => RW DELETE] tips[RANDOM];
    Xclaim "xclaim" -6 "5.0.0" [WRITE FAST] acl[STREAM] keys[at(1) => RW UPDATE] tips[RANDOM];
    Xdel "xdel" -3 "5.0.0" [WRITE FAST] acl[STREAM] keys[at(1) => RW DELETE];
    Xdelex "xdelex" -5 "8.2.0" [WRITE FAST] acl[STREAM] keys[at(1) => RW DELETE];
    Xgroup "xgroup" -2 "5.0.0" [];
    XgroupCreate "xgroup|create" -5 "5.0.0" [WRITE DENYOOM] acl[STREAM] keys[at(2) => RW INSERT];
    XgroupCreateconsumer "xgroup|createconsumer" 5 "6.2.0" [WRITE DENYOOM] acl[STREAM] keys[at(2) => RW INSERT];
    XgroupDelconsumer "xgroup|delconsumer" 5 "5.0.0" [WRITE] acl[STREAM] keys[at(2) => RW DELETE];
    XgroupDestroy "xgroup|destroy" 4 "5.0.0" [WRITE] acl[STREAM] keys[at(2) => RW DELETE];
    XgroupHelp "xgroup|help" 2 "5.0.0" [LOADING STALE] acl[STREAM];
    XgroupSetid "xgroup|setid" -5 "5.0.0" [WRITE] acl[STREAM] keys[at(2) => RW UPDATE];
    Xinfo "xinfo" -2 "5.0.0" [];
    XinfoConsumers "xinfo|consumers" 4 "5.0.0" [READONLY] acl[STREAM] keys[at(2) => RO ACCESS] tips[RANDOM];
    XinfoGroups "xinfo|groups" 3 "5.0.0" [READONLY] acl[STREAM] keys[at(2) => RO ACCESS];
    XinfoHelp "xinfo|help" 2 "5.0.0" [LOADING STALE] acl[STREAM];
    XinfoStream "xinfo|stream" -3 "5.0.0" [READONLY] acl[STREAM] keys[at(2) => RO ACCESS];
    Xlen "xlen" 2 "5.0.0" [READONLY FAST] acl[STREAM] keys[at(1) => RO];
    Xpending "xpending" -3 "5.0.0" [READONLY] acl[STREAM] keys[at(1) => RO ACCESS] tips[RANDOM];
    Xrange "xrange" -4 "5.0.0" [READONLY] acl[STREAM] keys[at(1) => RO ACCESS];
    Xread "xread" -4 "5.0.0" [READONLY BLOCKING] acl[STREAM]
        keys[after("STREAMS", 1).until(-1).first_half() => RO ACCESS];
    Xreadgroup "xreadgroup" -7 "5.0.0" [WRITE BLOCKING] acl[STREAM]
        keys[after("STREAMS", 4).until(-1).first_half() => RO ACCESS];
    Xrevrange "xrevrange" -4 "5.0.0" [READONLY] acl[STREAM] keys[at(1) => RO ACCESS];
    Xsetid "xsetid" -3 "5.0.0" [WRITE DENYOOM FAST] acl[STREAM] keys[at(1) => RW UPDATE];
    Xtrim "xtrim" -4 "5.0.0" [WRITE] acl[STREAM] keys[at(1) => RW DELETE] tips[RANDOM];
}
