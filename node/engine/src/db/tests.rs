use super::*;
use crate::testing::Fixture;

/// Every reply, journal record and snapshot byte of a run that depends on order and chance.
fn transcript(seed: u64) -> Vec<String> {
    crate::make_repeatable(seed);
    let mut fixture = Fixture::new();
    let mut lines = Vec::new();
    for number in 0..1500 {
        fixture.run(&format!("SET key{number} v PX {}", 1000 + number % 7));
        fixture.run(&format!("SADD set member{number}"));
        fixture.run(&format!("HSET hash field{number} v"));
        fixture.run(&format!("ZADD sorted {} other{number}", number % 3));
    }
    for command in [
        "KEYS *",
        "RANDOMKEY",
        "SMEMBERS set",
        "SPOP set 20",
        "SRANDMEMBER set -20",
        "HRANDFIELD hash 20",
        "ZUNIONSTORE union 2 set sorted",
        "ZSCAN union 0 COUNT 3000",
        "ZRANDMEMBER union 20",
        "SUNIONSTORE copy set set",
        "SPOP copy 20",
    ] {
        lines.push(fixture.run(command));
    }
    let snapshot = fixture.db.begin_snapshot(SnapshotOptions::default()).unwrap();
    for victim in [Victim::Random, Victim::LeastRecent, Victim::SoonestToExpire].repeat(20) {
        assert!(fixture.db.evict(Eviction(Candidates::Volatile, victim), 5));
    }
    loop {
        match fixture.db.advance_snapshot(&snapshot) {
            Progress::Chunk(bytes) => lines.push(hex::encode(bytes)),
            Progress::Working => {}
            Progress::Finished => break,
        }
    }
    lines.extend(fixture.journal());
    lines
}

#[test]
fn a_seed_repeats_a_run_whatever_else_the_thread_has_done() {
    let elsewhere = std::thread::spawn(|| transcript(1)).join().unwrap();
    assert!(transcript(2) != elsewhere);
    assert!(transcript(1) == elsewhere);
}

#[test]
fn a_nearly_empty_keyspace_has_few_tables_and_leaves_nothing_behind() {
    let before = slotwise_collections::slab::used_bytes();
    let mut fixture = Fixture { db: Db::clustered(Default::default()) };
    assert_eq!(fixture.db.overhead(0), (0, 0));
    fixture.expect(&[("MSET a 1 b 2", "OK"), ("KEYS *", "[b a]")]);
    assert!(fixture.db.overhead(0).0 < 8 << 10);
    let mut compaction = Compaction::default();
    assert!(
        std::iter::repeat_with(|| fixture.db.compact(&mut compaction)).take(9).any(|more| !more)
    );
    fixture.db.flush_all();
    assert!(std::iter::repeat_with(|| fixture.db.reclaim()).take(9).any(|more| !more));
    assert_eq!(slotwise_collections::slab::used_bytes(), before);
}

#[test]
fn a_hash_is_missing_once_all_its_fields_have_expired_even_where_nothing_may_be_deleted() {
    let mut fixture = Fixture { db: Db::standalone(1) };
    fixture.expect(&[
        ("HSET h a 1 b 2", "2"),
        ("HPEXPIRE h 10 FIELDS 1 a", "[1]"),
        ("HPEXPIRE h 20 FIELDS 1 b", "[1]"),
    ]);
    fixture.db.expiry = super::Expiry::Hide;
    fixture.db.now += 15;
    fixture.expect(&[("EXISTS h", "1")]);
    fixture.db.now += 15;
    fixture.expect(&[("EXISTS h", "0"), ("TTL h", "-2"), ("KEYS *", "[]")]);
}

#[test]
fn keys_expire_exactly_when_due_however_their_deadlines_have_changed() {
    let (mut fixture, mut random) = (Fixture::new(), fastrand::Rng::with_seed(3));
    let mut model = std::collections::BTreeMap::new();
    for _ in 0..3000 {
        let key = random.u8(..60);
        let longest = [100, 5000, 3_000_000][random.usize(..3)];
        let lifetime = random.i64(1..longest);
        let (value, now) = ("v".repeat(random.usize(1..3)), fixture.db.now);
        match random.u8(..10) {
            0 => drop((fixture.run(&format!("DEL {key}")), model.remove(&key))),
            1..4 => {
                fixture.run(&format!("SET {key} {value} PX {lifetime}"));
                model.insert(key, now + lifetime);
            }
            4 if model.contains_key(&key) => {
                drop(fixture.run(&format!("SET {key} {value} KEEPTTL")))
            }
            _ => {
                fixture.run(&format!("PEXPIRE {key} {lifetime}"));
                model.entry(key).and_modify(|deadline| *deadline = now + lifetime);
            }
        }
        fixture.db.now += random.i64(0..40);
        while fixture.db.expire_next(4) {}
        model.retain(|_, deadline| *deadline >= fixture.db.now);
        let mean = model.values().sum::<i64>().checked_div(model.len() as i64);
        let summary = fixture.db.summaries().next().map(|it| (it.keys, it.expiring, it.mean_ttl));
        assert_eq!(summary, mean.map(|mean| (model.len(), model.len(), mean - fixture.db.now)));
    }
}

#[test]
fn a_key_whose_deadline_was_put_off_is_not_the_soonest_to_expire() {
    let mut fixture = Fixture::new();
    fixture.expect(&[("SET a 1 EX 10", "OK"), ("SET b 1 EX 20", "OK"), ("EXPIRE a 30", "1")]);
    assert!(fixture.db.evict(Eviction(Candidates::Volatile, Victim::SoonestToExpire), 5));
    fixture.expect(&[("KEYS *", "[a]")]);
}

#[test]
fn a_snapshot_and_a_payload_have_the_lowest_version_that_holds_them() {
    let mut fixture = Fixture::new();
    for (command, key, version) in [
        ("XADD s 1 f v", "s", 11),
        ("XGROUP CREATE s g 0", "s", 11),
        ("XNACK s g FAIL IDS 1 1 FORCE", "s", 14),
        ("XCLAIM s g ann 0 1", "s", 11),
        ("HSETEX h EX 100 FIELDS 1 f v", "h", 12),
        ("XADD s IDMP p m * f v", "s", 13),
        ("ARSET a 0 x", "a", 14),
        ("COPY a b", "b", 14),
        ("ARDEL a 0", "b", 14),
        ("MOVE h 1", "b", 14),
        ("RENAME s b", "b", 13),
    ] {
        fixture.run(command);
        let payload = fixture.call(&[b"DUMP", key.as_bytes()]);
        let payload = payload.as_bytes().unwrap();
        let versions = (fixture.db.rdb_version() as u8, payload[payload.len() - 10]);
        assert_eq!(versions, (version, version), "{command}");
    }
    fixture.run("SET b plain");
    assert_eq!(fixture.db.rdb_version() as u8, 12);
    fixture.db.flush(1);
    assert_eq!(fixture.db.rdb_version() as u8, 11);
}
