use crate::db::Expiry;
use crate::testing::Fixture;

#[test]
fn set_honours_its_conditions() {
    Fixture::new().expect(&[
        ("SET k a XX", "nil"),
        ("SET k a NX", "OK"),
        ("SET k b NX GET", "a"),
        ("SET k b IFEQ x", "nil"),
        ("SET k 10 IFEQ a", "OK"),
        ("DIGEST k", "d0698444ed39c832"),
        ("DELEX k IFDNE D0698444ED39C832", "0"),
        ("DELEX k IFEQ 10", "1"),
        ("SET k a NX XX", "ERR syntax error"),
        ("SET k a EX 0", "ERR invalid expire time in 'set' command"),
    ]);
}

#[test]
fn relative_times_and_floats_replicate_as_their_results() {
    let mut fixture = Fixture::new();
    fixture.expect(&[
        ("SET k 1 PX 500 NX", "OK"),
        ("INCRBYFLOAT k 0.5", "1.5"),
        ("SETNX k 2", "0"),
    ]);
    assert_eq!(fixture.journal(), ["SET k 1 PXAT 1000500", "SET k 1.5 KEEPTTL"]);
}

#[test]
fn counters_stay_within_their_bounds() {
    Fixture::new().expect(&[
        ("INCRBY k 9223372036854775807", "9223372036854775807"),
        ("INCR k", "ERR increment or decrement would overflow"),
        ("INCREX k UBOUND 5 SATURATE", "[5 -9223372036854775802]"),
        ("INCREX k BYINT 3 UBOUND 7", "[5 0]"),
        ("INCREX k BYFLOAT 1.5 EX 100", "[6.5 1.5]"),
        ("TTL k", "100"),
    ]);
}

#[test]
fn ranges_pad_and_clamp() {
    Fixture::new().expect(&[
        ("SETRANGE k 2 ab", "4"),
        ("APPEND k cd", "6"),
        ("GETRANGE k -4 100", "abcd"),
        ("GETRANGE k -1 -5", ""),
        ("SETRANGE none 9 \"\"", "0"),
        ("EXISTS none", "0"),
        ("MSET a ohmytext b mynewtext", "OK"),
        ("LCS a b", "mytext"),
        ("LCS a b IDX MINMATCHLEN 4 WITHMATCHLEN", "[matches [[[4 7] [5 8] 4]] len 6]"),
    ]);
}

#[test]
fn a_replayed_command_is_bound_only_by_the_largest_limit_that_can_be_set() {
    let growing = [
        ("SETRANGE k 2000000 x", "2000001"),
        ("APPEND k y", "2000002"),
        ("SETBIT k 17000000 1", "0"),
        ("BITFIELD k SET u8 18000000 1", "[0]"),
    ];
    let mut fixture = Fixture::new();
    (fixture.db.limits.proto_max_bulk_len, fixture.db.expiry) = (1 << 20, Expiry::Ignore);
    fixture.expect(&growing);
    assert!(fixture.run("SETRANGE k 4294967231 x").contains("proto-max-bulk-len"));

    // A client's command, and a fuzz target's.
    for setting in [(1 << 20, Expiry::Delete), (1 << 16, Expiry::Ignore)] {
        (fixture.db.limits.proto_max_bulk_len, fixture.db.expiry) = setting;
        for (command, _) in growing {
            assert!(fixture.run(command).starts_with("ERR"), "{command}");
        }
    }
}
