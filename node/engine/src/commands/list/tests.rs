use crate::testing::{Fixture, in_every_encoding};

#[test]
fn elements_are_edited_in_place() {
    in_every_encoding(&[
        ("LPUSHX l a", "0"),
        ("RPUSH l a 1 b 1 c 1", "6"),
        ("LINSERT l AFTER b x", "7"),
        ("LINSERT l BEFORE nothing x", "-1"),
        ("LSET l -1 y", "OK"),
        ("LSET l 7 y", "ERR index out of range"),
        ("LPOS l 1 RANK -1 COUNT 0", "[4 1]"),
        ("LPOS l 1 RANK 2 MAXLEN 4", "nil"),
        ("LREM l -1 1", "1"),
        ("LRANGE l 0 -1", "[a 1 b x c y]"),
        ("LTRIM l 1 -2", "OK"),
        ("LINDEX l -1", "c"),
        ("RPOP l 3", "[c x b]"),
        ("LTRIM l 1 0", "OK"),
        ("EXISTS l", "0"),
    ]);
}

#[test]
fn a_move_loses_nothing() {
    in_every_encoding(&[
        ("RPUSH l a", "1"),
        ("PEXPIRE l 500", "1"),
        ("LMOVE l l LEFT RIGHT", "a"),
        ("PTTL l", "500"),
        ("SET text x", "OK"),
        ("RPOPLPUSH l text", "WRONGTYPE Operation against a key holding the wrong kind of value"),
        ("RPUSH l b c", "3"),
        ("LMOVE l l RIGHT LEFT", "c"),
        ("LMOVE l l LEFT LEFT", "c"),
        ("LRANGE l 0 -1", "[c a b]"),
    ]);
}

#[test]
fn the_encoding_goes_back_only_at_half_the_limit() {
    let mut fixture = Fixture::new();
    fixture.db.limits.list_max_listpack_size = 4;
    fixture.expect(&[
        ("RPUSH l a b c d", "4"),
        ("OBJECT ENCODING l", "listpack"),
        ("RPUSH l e", "5"),
        ("RPOP l 2", "[e d]"),
        ("OBJECT ENCODING l", "quicklist"),
        ("RPOP l", "c"),
        ("OBJECT ENCODING l", "listpack"),
    ]);
}

#[test]
fn blocking_pops_replicate_as_plain_ones() {
    let mut fixture = Fixture::new();
    fixture.expect(&[
        ("RPUSH l a b c", "3"),
        ("BRPOP missing l 0", "[l c]"),
        ("BLMOVE l m LEFT RIGHT 0", "a"),
        ("BLMPOP 0 1 l LEFT COUNT 5", "[l [b]]"),
        ("BLPOP l 0", "nil"),
    ]);
    assert_eq!(fixture.journal()[1..], ["rpop l", "LMOVE l m LEFT RIGHT", "lpop l 1"]);
}
