//! Sorted-set commands.

commands! {
    group SortedSet;

    Bzmpop "bzmpop" -5 "7.0.0" [WRITE BLOCKING] acl[SORTEDSET] keys[counted(2) => RW ACCESS DELETE];
    Bzpopmax "bzpopmax" -3 "5.0.0" [WRITE BLOCKING FAST] acl[SORTEDSET] keys[at(1).until(-2) => RW ACCESS DELETE];
    Bzpopmin "bzpopmin" -3 "5.0.0" [WRITE BLOCKING FAST] acl[SORTEDSET] keys[at(1).until(-2) => RW ACCESS DELETE];
    Zadd "zadd" -4 "1.2.0" [WRITE DENYOOM FAST] acl[SORTEDSET] keys[at(1) => RW UPDATE];
    Zcard "zcard" 2 "1.2.0" [READONLY FAST] acl[SORTEDSET] keys[at(1) => RO];
    Zcount "zcount" 4 "2.0.0" [READONLY FAST] acl[SORTEDSET] keys[at(1) => RO ACCESS];
    Zdiff "zdiff" -3 "6.2.0" [READONLY] acl[SORTEDSET] keys[counted(1) => RO ACCESS];
    Zdiffstore "zdiffstore" -4 "6.2.0" [WRITE DENYOOM] acl[SORTEDSET]
        keys[at(1) => OW UPDATE, counted(2) => RO ACCESS];
    Zincrby "zincrby" 4 "1.2.0" [WRITE DENYOOM FAST] acl[SORTEDSET] keys[at(1) => RW ACCESS UPDATE];
    Zinter "zinter" -3 "6.2.0" [READONLY] acl[SORTEDSET] keys[counted(1) => RO ACCESS];
    Zintercard "zintercard" -3 "7.0.0" [READONLY] acl[SORTEDSET] keys[counted(1) => RO ACCESS];
    Zinterstore "zinterstore" -4 "2.0.0" [WRITE DENYOOM] acl[SORTEDSET]
        keys[at(1) => OW UPDATE, counted(2) => RO ACCESS];
    Zlexcount "zlexcount" 4 "2.8.9" [READONLY FAST] acl[SORTEDSET] keys[at(1) => RO ACCESS];
    Zmpop "zmpop" -4 "7.0.0" [WRITE] acl[SORTEDSET] keys[counted(1) => RW ACCESS DELETE];
    Zmscore "zmscore" -3 "6.2.0" [READONLY FAST] acl[SORTEDSET] keys[at(1) => RO ACCESS];
    Zpopmax "zpopmax" -2 "5.0.0" [WRITE FAST] acl[SORTEDSET] keys[at(1) => RW ACCESS DELETE];
    Zpopmin "zpopmin" -2 "5.0.0" [WRITE FAST] acl[SORTEDSET] keys[at(1) => RW ACCESS DELETE];
    Zrandmember "zrandmember" -2 "6.2.0" [READONLY] acl[SORTEDSET] keys[at(1) => RO ACCESS] tips[RANDOM];
    Zrange "zrange" -4 "1.2.0" [READONLY] acl[SORTEDSET] keys[at(1) => RO ACCESS];
    Zrangebylex "zrangebylex" -4 "2.8.9" [READONLY] acl[SORTEDSET] keys[at(1) => RO ACCESS];
    Zrangebyscore "zrangebyscore" -4 "1.0.5" [READONLY] acl[SORTEDSET] keys[at(1) => RO ACCESS];
    Zrangestore "zrangestore" -5 "6.2.0" [WRITE DENYOOM] acl[SORTEDSET] keys[at(1) => OW UPDATE, at(2) => RO ACCESS];
    Zrank "zrank" -3 "2.0.0" [READONLY FAST] acl[SORTEDSET] keys[at(1) => RO ACCESS];
    Zrem "zrem" -3 "1.2.0" [WRITE FAST] acl[SORTEDSET] keys[at(1) => RW DELETE];
    Zremrangebylex "zremrangebylex" 4 "2.8.9" [WRITE] acl[SORTEDSET] keys[at(1) => RW DELETE];
    Zremrangebyrank "zremrangebyrank" 4 "2.0.0" [WRITE] acl[SORTEDSET] keys[at(1) => RW DELETE];
    Zremrangebyscore "zremrangebyscore" 4 "1.2.0" [WRITE] acl[SORTEDSET] keys[at(1) => RW DELETE];
    Zrevrange "zrevrange" -4 "1.2.0" [READONLY] acl[SORTEDSET] keys[at(1) => RO ACCESS];
    Zrevrangebylex "zrevrangebylex" -4 "2.8.9" [READONLY] acl[SORTEDSET] keys[at(1) => RO ACCESS];
    Zrevrangebyscore "zrevrangebyscore" -4 "2.2.0" [READONLY] acl[SORTEDSET] keys[at(1) => RO ACCESS];
    Zrevrank "zrevrank" -3 "2.0.0" [READONLY FAST] acl[SORTEDSET] keys[at(1) => RO ACCESS];
    Zscan "zscan" -3 "2.8.0" [READONLY] acl[SORTEDSET] keys[at(1) => RO ACCESS] tips[RANDOM];
    Zscore "zscore" 3 "1.2.0" [READONLY FAST] acl[SORTEDSET] keys[at(1) => RO ACCESS];
    Zunion "zunion" -3 "6.2.0" [READONLY] acl[SORTEDSET] keys[counted(1) => RO ACCESS];
    Zunionstore "zunionstore" -4 "2.0.0" [WRITE DENYOOM] acl[SORTEDSET]
        keys[at(1) => OW UPDATE, counted(2) => RO ACCESS];
}
