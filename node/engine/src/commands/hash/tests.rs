use slotwise_wire::resp::encode_command;

use crate::db::Expiry;
use crate::testing::{Fixture, every_encoding, in_every_encoding};

#[test]
fn fields_are_set_incremented_and_deleted() {
    in_every_encoding(&[
        ("HSET h a 1 b x a 2", "2"),
        ("HSETNX h a 3", "0"),
        ("HINCRBY h a 9223372036854775807", "ERR increment or decrement would overflow"),
        ("HINCRBY h b 1", "ERR hash value is not an integer"),
        ("HINCRBYFLOAT h a 0.25", "2.25"),
        ("HMGET h a c", "[2.25 nil]"),
        ("HSCAN h 0 MATCH b", "[0 [b x]]"),
        ("HGETDEL h FIELDS 2 b b", "[x nil]"),
        ("HGETALL h", "[a 2.25]"),
        ("HDEL h a", "1"),
        ("EXISTS h", "0"),
    ]);
}

#[test]
fn a_deadline_survives_an_increment_but_not_a_new_value() {
    in_every_encoding(&[
        ("HSET h a 1 b 2 c 3", "3"),
        ("HPEXPIRE h 1500 FIELDS 3 a b d", "[1 1 -2]"),
        ("HEXPIRE h 9 GT FIELDS 2 a c", "[1 0]"),
        ("HINCRBY h a 1", "2"),
        ("HTTL h FIELDS 3 a b c", "[9 2 -1]"),
        ("HSET h a 5", "0"),
        ("HPERSIST h FIELDS 2 a b", "[-1 1]"),
        ("HEXPIRE h 0 FIELDS 1 a", "[2]"),
        ("HSETEX h FNX FIELDS 2 a 1 b 1", "0"),
        ("HLEN h", "2"),
    ]);
}

#[test]
fn fields_expire_when_met_and_by_themselves() {
    for mut fixture in every_encoding() {
        fixture.expect(&[
            ("HSETEX h PX 10 FIELDS 2 a 1 b 2", "1"),
            ("HGETEX h PX 20 FIELDS 2 b c", "[2 nil]"),
        ]);
        fixture.db.now += 11;
        fixture.expect(&[("HKEYS h", "[b]")]);
        fixture.db.now += 10;
        assert!(fixture.db.expire_next(10));
        assert_eq!(fixture.db.key_count(), 0);
        let set = "HSETEX h PXAT 1000010 FIELDS 2 a 1 b 2";
        assert_eq!(
            fixture.journal(),
            [set, "HPEXPIREAT h 1000020 FIELDS 1 b", "HDEL h a", "HDEL h b"]
        );
    }
}

#[test]
fn a_replica_hides_expired_fields_and_keeps_them() {
    let mut fixture = Fixture::new();
    fixture.expect(&[("HSET h a 1 b 2", "2"), ("HPEXPIRE h 10 FIELDS 1 a", "[1]")]);
    (fixture.db.now, fixture.db.expiry) = (2_000_000, Expiry::Hide);
    fixture.expect(&[
        ("HGET h a", "nil"),
        ("HGETALL h", "[b 2]"),
        ("HRANDFIELD h -3", "[b b b]"),
        ("HSCAN h 0 NOVALUES", "[0 [b]]"),
    ]);
    fixture.db.expiry = Expiry::Ignore;
    fixture.expect(&[("HINCRBY h a 1", "2")]);
}

#[test]
fn what_only_valkey_accepts_is_replayed() {
    let (mut fixture, mut logged) = (Fixture::new(), Vec::new());
    fixture.expect(&[("HSET h a 1 b 2 c 3", "3")]);
    for line in
        ["HPEXPIREAT h 9223372036854775807 FIELDS 2 a b", "HPERSIST h any 1 b", "HGETDEL h any 1 c"]
    {
        encode_command(&mut logged, &Vec::from_iter(line.split(' ')));
    }
    fixture.replay(&logged);
    fixture.expect(&[("HPEXPIRETIME h FIELDS 3 a b c", "[70368744177663 -1 -2]")]);
}
