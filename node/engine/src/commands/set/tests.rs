use std::collections::HashSet;

use crate::testing::{Fixture, in_every_encoding};

#[test]
fn sets_combine() {
    in_every_encoding(&[
        ("SADD a 1 2 3 3", "3"),
        ("SADD b 3 x 02", "3"),
        ("SINTER a b", "[3]"),
        ("SINTERCARD 2 a missing", "0"),
        ("SUNIONSTORE c a b", "5"),
        ("SDIFFSTORE c c a missing", "2"),
        ("SMOVE c a x", "1"),
        ("SMEMBERS c", "[02]"),
        ("SMISMEMBER a x 02 2", "[1 0 1]"),
        ("SORT a ALPHA DESC LIMIT 0 2", "[x 3]"),
    ]);
}

#[test]
fn the_encoding_follows_the_limits() {
    let mut fixture = Fixture::new();
    (fixture.db.limits.set_max_intset_entries, fixture.db.limits.set_max_listpack_entries) = (2, 3);
    fixture.expect(&[
        ("SADD s 1 2", "2"),
        ("OBJECT ENCODING s", "intset"),
        ("SADD s a", "1"),
        ("OBJECT ENCODING s", "listpack"),
        ("SADD s b", "1"),
        ("OBJECT ENCODING s", "hashtable"),
        ("SADD numbers 1 2 3", "3"),
        ("OBJECT ENCODING numbers", "hashtable"),
    ]);
}

#[test]
fn spop_replicates_the_members_that_it_chose() {
    let mut fixture = Fixture::new();
    fixture.run("SADD s a b c d");
    let popped = fixture.run("SPOP s 2");
    fixture.run("SPOP s 2");
    let removal = format!("SREM s {}", popped.trim_matches(['[', ']']));
    assert_eq!(fixture.journal()[1..], [&removal, "DEL s"]);
}

#[test]
fn random_members_are_distinct_or_bounded() {
    let mut fixture = Fixture::new();
    for len in [30, 300] {
        (0..len).for_each(|number| drop(fixture.run(&format!("SADD s m{number}"))));
        for count in [5, 29, 1000] {
            let reply = fixture.run(&format!("SRANDMEMBER s {count}"));
            let members: HashSet<_> = reply.trim_matches(['[', ']']).split(' ').collect();
            assert_eq!(members.len(), len.min(count));
        }
        assert_eq!(fixture.run("SRANDMEMBER s -1000").split(' ').count(), 1000);
    }
    fixture.db.limits.proto_max_bulk_len = 1000;
    for count in [150, i64::MAX] {
        assert!(fixture.run(&format!("SRANDMEMBER s -{count}")).contains("proto-max-bulk-len"));
    }
}
