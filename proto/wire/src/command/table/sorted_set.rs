//! Sorted-set commands.

commands! {
    group SortedSet;

    Bzmpop "bzmpop" -5 "7.0.0" [WRITE BLOCKING] acl[SORTEDSET] keys[counted(2) => RW ACCESS DELETE]
        : "timeout numkeys key... <MIN | MAX> [COUNT count]" "ZMPOP that waits for a member.";
    Bzpopmax "bzpopmax" -3 "5.0.0" [WRITE BLOCKING FAST] acl[SORTEDSET] keys[at(1).until(-2) => RW ACCESS DELETE]
        : "key... timeout" "Takes the top member of the first non-empty sorted set, waiting for one.";
    Bzpopmin "bzpopmin" -3 "5.0.0" [WRITE BLOCKING FAST] acl[SORTEDSET] keys[at(1).until(-2) => RW ACCESS DELETE]
        : "key... timeout" "Takes the bottom member of the first non-empty sorted set, waiting for one.";
    Zadd "zadd" -4 "1.2.0" [WRITE DENYOOM FAST] acl[SORTEDSET] keys[at(1) => RW UPDATE]
        : "key [NX | XX] [GT | LT] [CH] [INCR] <score member>..."
          "Puts members in a sorted set, or changes their scores.";
    Zcard "zcard" 2 "1.2.0" [READONLY FAST] acl[SORTEDSET] keys[at(1) => RO]
        : "key" "Counts a sorted set's members.";
    Zcount "zcount" 4 "2.0.0" [READONLY FAST] acl[SORTEDSET] keys[at(1) => RO ACCESS]
        : "key min max" "Counts the members between two scores.";
    Zdiff "zdiff" -3 "6.2.0" [READONLY] acl[SORTEDSET] keys[counted(1) => RO ACCESS]
        : "numkeys key... [WITHSCORES]" "Lists the first sorted set's members that are in none of the others.";
    Zdiffstore "zdiffstore" -4 "6.2.0" [WRITE DENYOOM] acl[SORTEDSET]
        keys[at(1) => OW UPDATE, counted(2) => RO ACCESS]
        : "destination numkeys key..." "Stores the result of ZDIFF.";
    Zincrby "zincrby" 4 "1.2.0" [WRITE DENYOOM FAST] acl[SORTEDSET] keys[at(1) => RW ACCESS UPDATE]
        : "key increment member" "Adds to a member's score.";
    Zinter "zinter" -3 "6.2.0" [READONLY] acl[SORTEDSET] keys[counted(1) => RO ACCESS]
        : "numkeys key... [WEIGHTS weight...] [AGGREGATE <SUM | MIN | MAX | COUNT>] [WITHSCORES]"
          "Lists the members that all the sorted sets share, with combined scores.";
    Zintercard "zintercard" -3 "7.0.0" [READONLY] acl[SORTEDSET] keys[counted(1) => RO ACCESS]
        : "numkeys key... [LIMIT limit]" "Counts the members that all the sorted sets share.";
    Zinterstore "zinterstore" -4 "2.0.0" [WRITE DENYOOM] acl[SORTEDSET]
        keys[at(1) => OW UPDATE, counted(2) => RO ACCESS]
        : "destination numkeys key... [WEIGHTS weight...] [AGGREGATE <SUM | MIN | MAX | COUNT>]"
          "Stores the result of ZINTER.";
    Zlexcount "zlexcount" 4 "2.8.9" [READONLY FAST] acl[SORTEDSET] keys[at(1) => RO ACCESS]
        : "key min max" "Counts the members between two names.";
    Zmpop "zmpop" -4 "7.0.0" [WRITE] acl[SORTEDSET] keys[counted(1) => RW ACCESS DELETE]
        : "numkeys key... <MIN | MAX> [COUNT count]" "Takes members from an end of the first non-empty sorted set.";
    Zmscore "zmscore" -3 "6.2.0" [READONLY FAST] acl[SORTEDSET] keys[at(1) => RO ACCESS]
        : "key member..." "Reads the scores of several members.";
    Zpopmax "zpopmax" -2 "5.0.0" [WRITE FAST] acl[SORTEDSET] keys[at(1) => RW ACCESS DELETE]
        : "key [count]" "Takes the members with the highest scores.";
    Zpopmin "zpopmin" -2 "5.0.0" [WRITE FAST] acl[SORTEDSET] keys[at(1) => RW ACCESS DELETE]
        : "key [count]" "Takes the members with the lowest scores.";
    Zrandmember "zrandmember" -2 "6.2.0" [READONLY] acl[SORTEDSET] keys[at(1) => RO ACCESS] tips[RANDOM]
        : "key [count [WITHSCORES]]" "Picks members at random.";
    Zrange "zrange" -4 "1.2.0" [READONLY] acl[SORTEDSET] keys[at(1) => RO ACCESS]
        : "key start stop [BYSCORE | BYLEX] [REV] [LIMIT offset count] [WITHSCORES]"
          "Reads the members between two ranks, scores or names.";
    Zrangebylex "zrangebylex" -4 "2.8.9" [READONLY] acl[SORTEDSET] keys[at(1) => RO ACCESS]
        : "key min max [LIMIT offset count]" "Reads the members between two names.";
    Zrangebyscore "zrangebyscore" -4 "1.0.5" [READONLY] acl[SORTEDSET] keys[at(1) => RO ACCESS]
        : "key min max [WITHSCORES] [LIMIT offset count]" "Reads the members between two scores.";
    Zrangestore "zrangestore" -5 "6.2.0" [WRITE DENYOOM] acl[SORTEDSET] keys[at(1) => OW UPDATE, at(2) => RO ACCESS]
        : "dst src min max [BYSCORE | BYLEX] [REV] [LIMIT offset count]" "Stores the result of ZRANGE.";
    Zrank "zrank" -3 "2.0.0" [READONLY FAST] acl[SORTEDSET] keys[at(1) => RO ACCESS]
        : "key member [WITHSCORE]" "Tells how many members come before this one.";
    Zrem "zrem" -3 "1.2.0" [WRITE FAST] acl[SORTEDSET] keys[at(1) => RW DELETE]
        : "key member..." "Removes members from a sorted set.";
    Zremrangebylex "zremrangebylex" 4 "2.8.9" [WRITE] acl[SORTEDSET] keys[at(1) => RW DELETE]
        : "key min max" "Removes the members between two names.";
    Zremrangebyrank "zremrangebyrank" 4 "2.0.0" [WRITE] acl[SORTEDSET] keys[at(1) => RW DELETE]
        : "key start stop" "Removes the members between two ranks.";
    Zremrangebyscore "zremrangebyscore" 4 "1.2.0" [WRITE] acl[SORTEDSET] keys[at(1) => RW DELETE]
        : "key min max" "Removes the members between two scores.";
    Zrevrange "zrevrange" -4 "1.2.0" [READONLY] acl[SORTEDSET] keys[at(1) => RO ACCESS]
        : "key start stop [WITHSCORES]" "Reads the members between two ranks, from the top.";
    Zrevrangebylex "zrevrangebylex" -4 "2.8.9" [READONLY] acl[SORTEDSET] keys[at(1) => RO ACCESS]
        : "key max min [LIMIT offset count]" "Reads the members between two names, from the top.";
    Zrevrangebyscore "zrevrangebyscore" -4 "2.2.0" [READONLY] acl[SORTEDSET] keys[at(1) => RO ACCESS]
        : "key max min [WITHSCORES] [LIMIT offset count]" "Reads the members between two scores, from the top.";
    Zrevrank "zrevrank" -3 "2.0.0" [READONLY FAST] acl[SORTEDSET] keys[at(1) => RO ACCESS]
        : "key member [WITHSCORE]" "Tells how many members come after this one.";
    Zscan "zscan" -3 "2.8.0" [READONLY] acl[SORTEDSET] keys[at(1) => RO ACCESS] tips[RANDOM]
        : "key cursor [MATCH pattern] [COUNT count] [NOSCORES]" "Walks a sorted set, a few members per call.";
    Zscore "zscore" 3 "1.2.0" [READONLY FAST] acl[SORTEDSET] keys[at(1) => RO ACCESS]
        : "key member" "Reads a member's score.";
    Zunion "zunion" -3 "6.2.0" [READONLY] acl[SORTEDSET] keys[counted(1) => RO ACCESS]
        : "numkeys key... [WEIGHTS weight...] [AGGREGATE <SUM | MIN | MAX | COUNT>] [WITHSCORES]"
          "Lists the members of any of the sorted sets, with combined scores.";
    Zunionstore "zunionstore" -4 "2.0.0" [WRITE DENYOOM] acl[SORTEDSET]
        keys[at(1) => OW UPDATE, counted(2) => RO ACCESS]
        : "destination numkeys key... [WEIGHTS weight...] [AGGREGATE <SUM | MIN | MAX | COUNT>]"
          "Stores the result of ZUNION.";
}
