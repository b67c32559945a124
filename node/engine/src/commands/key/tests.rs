use crate::db::{Candidates, Eviction, Expiry, Victim};
use crate::testing::Fixture;

#[test]
fn a_key_found_expired_is_deleted_before_the_command_replicates() {
    let mut fixture = Fixture::new();
    fixture.expect(&[("SET k 1 PX 10", "OK")]);
    fixture.journal();
    fixture.db.now += 11;
    fixture.expect(&[("INCR k", "1"), ("TTL k", "-1")]);
    assert_eq!(fixture.journal(), ["MULTI", "DEL k", "INCR k", "EXEC"]);
}

#[test]
fn a_replica_hides_an_expired_key_and_keeps_it_for_its_primary() {
    let mut fixture = Fixture::new();
    fixture.expect(&[("SET k 1 PX 10", "OK")]);
    fixture.db.now += 11;
    fixture.db.expiry = Expiry::Hide;
    fixture.expect(&[("GET k", "nil"), ("KEYS *", "[]"), ("DBSIZE", "1")]);
    fixture.db.expiry = Expiry::Ignore;
    fixture.expect(&[("INCR k", "2")]);
}

#[test]
fn active_expiry_follows_deadlines_through_every_change() {
    let mut fixture = Fixture::new();
    for command in [
        "SET gone 1 PX 10",
        "SET extended 1 PX 10",
        "PEXPIRE extended 500",
        "SET persisted 1 PX 10",
        "PERSIST persisted",
        "SET overwritten 1 PX 10",
        "SET overwritten 2",
        "SET old 1 PX 10",
        "RENAME old renamed",
        "COPY renamed copied DB 3",
    ] {
        fixture.run(command);
    }
    fixture.db.now += 11;
    while fixture.db.expire_next(10) {}
    assert_eq!(fixture.db.stats.expired_keys, 3);
    assert_eq!(fixture.db.next_deadline(), Some(fixture.db.now + 489));
    fixture.expect(&[("DBSIZE", "3")]);
}

#[test]
fn eviction_prefers_idle_keys_and_respects_volatility() {
    let mut fixture = Fixture::new();
    (0..1000).for_each(|n| drop(fixture.run(&format!("SET {n} x"))));
    fixture.db.now += 60_000;
    let hot = format!("TOUCH {}", (0..100).map(|n| n.to_string()).collect::<Vec<_>>().join(" "));
    fixture.expect(&[(&hot, "100")]);
    assert!(!fixture.db.evict(Eviction(Candidates::Volatile, Victim::LeastRecent), 5));
    for _ in 0..500 {
        assert!(fixture.db.evict(Eviction(Candidates::AllKeys, Victim::LeastRecent), 5));
    }
    fixture.expect(&[(&hot, "100"), ("DBSIZE", "500")]);
}

#[test]
fn where_only_changes_count_reads_and_idle_writes_leave_a_key_cold() {
    let mut fixture = Fixture::new();
    (fixture.db.access.by_modification, fixture.db.access.touching) = (true, false);
    fixture.expect(&[("MSET read 1 changed 1", "OK"), ("SADD set a", "1")]);
    fixture.db.now += 5000;
    fixture.expect(&[("GET read", "1"), ("SET read 2 NX", "nil"), ("SADD set a", "0")]);
    fixture.expect(&[("INCR changed", "2"), ("OBJECT IDLETIME changed", "0")]);
    fixture.expect(&[("OBJECT IDLETIME read", "5"), ("OBJECT IDLETIME set", "5")]);
}
