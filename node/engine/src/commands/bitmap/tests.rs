use crate::testing::Fixture;

#[test]
fn bits_are_set_counted_and_found() {
    Fixture::new().expect(&[
        ("SETBIT b 100 1", "0"),
        ("SETBIT b 7 1", "0"),
        ("STRLEN b", "13"),
        ("BITCOUNT b", "2"),
        ("BITCOUNT b 8 -4 BIT", "1"),
        ("BITPOS b 1 1", "100"),
        ("BITOP NOT n b", "13"),
        ("BITPOS n 0 1 5", "-1"),
        ("BITOP OR all n b", "13"),
        ("BITPOS all 0", "104"),
        ("BITOP AND all missing", "0"),
        ("EXISTS all", "0"),
        ("SETBIT b 4294967296 1", "ERR bit offset is not an integer or out of range"),
    ]);
}

#[test]
fn fields_overflow_as_told_and_only_changes_replicate() {
    let mut fixture = Fixture::new();
    fixture.expect(&[
        ("BITFIELD f SET u8 #1 250 INCRBY u8 8 10 OVERFLOW SAT INCRBY i8 8 200", "[0 4 127]"),
        ("BITFIELD f OVERFLOW FAIL INCRBY i8 8 1 SET u8 8 127", "[nil 127]"),
        ("BITFIELD_RO f GET u4 12 GET i64 99", "[15 0]"),
        ("BITFIELD_RO f SET u4 0 1", "ERR BITFIELD_RO only supports the GET subcommand"),
        ("SETBIT f 15 1", "1"),
    ]);
    assert_eq!(fixture.journal().len(), 1);
}
