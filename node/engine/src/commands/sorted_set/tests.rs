use crate::testing::{Fixture, in_every_encoding};

#[test]
fn zadd_honours_its_conditions() {
    in_every_encoding(&[
        ("ZADD z XX 1 a", "0"),
        ("EXISTS z", "0"),
        ("ZADD z 1 a 2 b 2.5 c", "3"),
        ("ZADD z NX 9 a 4 d", "1"),
        ("ZADD z GT CH 0 a 3 b", "1"),
        ("ZADD z LT INCR 1 a", "nil"),
        ("ZINCRBY z inf a", "inf"),
        ("ZINCRBY z -inf a", "ERR resulting score is not a number (NaN)"),
        ("ZADD z 1 e x f", "ERR value is not a valid float"),
        ("ZRANGE z 0 -1 WITHSCORES", "[c 2.5 b 3 d 4 a inf]"),
        ("ZREVRANK z b WITHSCORE", "[2 3]"),
        ("ZMSCORE z c e", "[2.5 nil]"),
        ("ZREM z a b c d e", "4"),
        ("EXISTS z", "0"),
    ]);
}

#[test]
fn ranges_by_rank_score_and_member() {
    in_every_encoding(&[
        ("ZADD z 1 a 2 b 2 c 3 d 5 e", "5"),
        ("ZRANGE z -2 100 REV", "[b a]"),
        ("ZRANGE z 3 1", "[]"),
        ("ZRANGE z (1 +inf BYSCORE LIMIT 1 2", "[c d]"),
        ("ZREVRANGEBYSCORE z (5 2 LIMIT 1 -1", "[c b]"),
        ("ZRANGEBYSCORE z -inf +inf LIMIT -1 2", "[]"),
        ("ZCOUNT z 2 (3", "2"),
        ("ZRANGESTORE top z 0 1 REV", "2"),
        ("ZRANGE top 0 -1", "[d e]"),
        ("ZREMRANGEBYSCORE z 2 3", "3"),
        ("ZREMRANGEBYRANK z -1 -1", "1"),
        ("ZRANGE z 0 -1", "[a]"),
        ("ZADD words 0 10 0 9 0 b 0 c", "4"),
        ("ZRANGEBYLEX words - (b", "[10 9]"),
        ("ZREVRANGEBYLEX words + [b", "[c b]"),
        ("ZLEXCOUNT words + -", "0"),
    ]);
}

#[test]
fn sets_combine_with_weights() {
    in_every_encoding(&[
        ("ZADD z 1 a 2 b inf c", "3"),
        ("SADD s b c d", "3"),
        ("ZUNION 2 z s WEIGHTS 0 2 WITHSCORES", "[a 0 b 2 c 2 d 2]"),
        ("ZINTER 2 z s AGGREGATE MAX WITHSCORES", "[b 2 c inf]"),
        ("ZINTERCARD 2 z s LIMIT 1", "1"),
        ("ZDIFFSTORE z 3 z s missing", "1"),
        ("ZRANGE z 0 -1", "[a]"),
        ("ZINTERSTORE z 2 z s", "0"),
        ("EXISTS z", "0"),
    ]);
}

#[test]
fn blocking_pops_replicate_as_plain_ones() {
    let mut fixture = Fixture::new();
    fixture.expect(&[
        ("ZADD z 1 a 2 b 3 c", "3"),
        ("BZPOPMAX missing z 0", "[z c 3]"),
        ("BZMPOP 0 1 z MIN COUNT 9", "[z [[a 1] [b 2]]]"),
        ("BZPOPMIN z 0", "nil"),
    ]);
    assert_eq!(fixture.journal()[1..], ["zpopmax z", "zpopmin z 2"]);
}

#[test]
fn a_range_of_members_among_unequal_scores_replicates_as_ranks() {
    let mut fixture = Fixture::new();
    fixture.expect(&[
        ("ZADD z 1 c 2 a 3 b", "3"),
        ("ZRANGESTORE d z - [c BYLEX", "3"),
        ("ZRANGESTORE d z - [a BYLEX", "0"),
        ("ZREMRANGEBYLEX z [c +", "3"),
    ]);
    let by_rank = ["ZRANGESTORE d z 0 2", "ZRANGESTORE d z 1 0", "ZREMRANGEBYRANK z 0 2"];
    assert_eq!(fixture.journal()[1..], by_rank);

    fixture.expect(&[("ZADD z 0 a 0 b", "2"), ("ZREMRANGEBYLEX z - [a", "1")]);
    assert_eq!(fixture.journal()[1..], ["ZREMRANGEBYLEX z - [a"]);
}
