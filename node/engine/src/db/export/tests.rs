//! An export, applied to a second keyspace, against the first.

use std::collections::BTreeMap;

use slotwise_wire::database::Databases;
use slotwise_wire::resp::{Argv, Parsed, RequestParser};
use slotwise_wire::slot::{Slot, SlotSet};

use crate::Db;
use crate::db::{Candidates, Eviction, Expiry, Victim};
use crate::testing::Fixture;

fn clustered() -> Fixture {
    let mut db = Db::clustered(Databases::with_spread(2));
    db.now = 1_000_000;
    Fixture { db }
}

fn slots_of(tags: &[&str]) -> SlotSet {
    let mut slots = SlotSet::default();
    tags.iter().map(|tag| Slot::of(tag.as_bytes())).for_each(|slot| slots.insert(slot, slot));
    slots
}

fn contents(fixture: &mut Fixture) -> BTreeMap<String, Vec<String>> {
    fixture.db.assert_sizes_add_up();
    fixture.db.expiry = Expiry::Ignore;
    let keys = fixture.run("KEYS {[abc]}*");
    let describe = |key: &str| {
        let reads: &[&str] = match fixture.run(&format!("TYPE {key}")).as_str() {
            "string" => &["GET _"],
            "list" => &["LRANGE _ 0 -1"],
            "set" => &["SORT_RO _ ALPHA"],
            "zset" => &["ZRANGE _ 0 -1 WITHSCORES"],
            "hash" => &["HLEN _", "HMGET _ m1 m2 m3 m699", "HPEXPIRETIME _ FIELDS 3 m1 m2 m3"],
            _ => &["XRANGE _ - +", "XINFO GROUPS _", "XPENDING _ readers"],
        };
        let reads = reads.iter().chain(&["PEXPIRETIME _"]);
        (
            key.into(),
            reads.map(|read| fixture.run(&read.replace(" _", &format!(" {key}")))).collect(),
        )
    };
    keys.trim_matches(['[', ']']).split_whitespace().map(describe).collect()
}

fn fill(fixture: &mut Fixture, tag: &str) {
    let many = |form: &str| (0..700).map(|n| form.replace('#', &n.to_string())).collect::<String>();
    fixture.run(&format!("SADD {{{tag}}}set{}", many(" m#")));
    fixture.run(&format!("ZADD {{{tag}}}zset{}", many(" #.1 m#")));
    fixture.run(&format!("HSET {{{tag}}}hash{}", many(" m# #")));
    fixture.run(&format!("HPEXPIRE {{{tag}}}hash 90000 FIELDS 2 m1 m2"));
    fixture.run(&format!("RPUSH {{{tag}}}list{}", many(&format!(" #{:080}", 0))));
    fixture.run(&format!("SET {{{tag}}}text {:x<60000} PX 90000", 0));
    fixture.run(&format!("SETRANGE {{{tag}}}text 200000 end"));
    (1..700).for_each(|n| drop(fixture.run(&format!("XADD {{{tag}}}stream {n}-1 n {n}"))));
    fixture.run(&format!("XGROUP CREATE {{{tag}}}stream readers 0"));
    fixture.run(&format!("XREADGROUP GROUP readers ann COUNT 9 STREAMS {{{tag}}}stream >"));
    fixture.run(&format!("XDEL {{{tag}}}stream 2-1 699-1"));
    (0..300).for_each(|n| drop(fixture.run(&format!("SET {{{tag}}}{n} {n}"))));
}

fn change(rng: &mut fastrand::Rng, fixture: &mut Fixture) {
    fixture.db.now += 1;
    let (key, other, n) = (rng.u32(..400), rng.u32(..400), rng.u32(..900));
    let command = match rng.u32(..18) {
        0 => {
            fixture.db.expire_next(3);
            return;
        }
        1 => format!("SREM @set m{n}"),
        2 => format!("ZINCRBY @zset 1 m{n}"),
        3 => format!("HINCRBY @hash m{} 1", n % 5),
        4 => "LMOVE @list @taken LEFT RIGHT".into(),
        5 => format!("COPY @{key} @{other} REPLACE"),
        6 => format!("RENAME @{key} @{other}"),
        7 => format!("PEXPIRE @{key} {n}"),
        8 => format!("DEL @{key}"),
        9 => format!("XADD @stream * n {n}"),
        10 => format!("SETRANGE @text {} x", n * 200),
        11 => format!("ZRANGESTORE @{key} @zset 0 2"),
        12 => format!("MSET @{key} {n} %{other} {n}"),
        13 => format!("RENAME @{key} %{other}"),
        14 => "LMOVE @list %taken LEFT RIGHT".into(),
        15 => "SUNIONSTORE @set @set %set".into(),
        _ => format!("INCR @{key}"),
    };
    let mut tag = || ["{a}", "{b}", "{c}", "{stays}"][rng.usize(..4)];
    fixture.run(&command.replace('@', tag()).replace('%', tag()));
}

fn apply(fixture: &mut Fixture, mut commands: &[u8]) {
    let (mut parser, mut argv) = (RequestParser::new(usize::MAX), Argv::new());
    fixture.db.select(0);
    while let Ok(Parsed::Request { len }) = parser.parse(commands, &mut argv) {
        if let [b"SELECT", number] = argv[..] {
            fixture.db.select(str::from_utf8(number).unwrap().parse().unwrap());
        } else {
            let reply = fixture.call(&argv);
            assert!(!matches!(reply, slotwise_wire::resp::Frame::Error(_)), "{reply:?}");
        }
        commands = &commands[len..];
        argv.clear();
    }
    assert!(commands.is_empty());
}

#[test]
fn slots_that_change_while_they_are_exported_arrive_as_they_end_up() {
    for seed in 0..4 {
        let (mut rng, mut source, mut target) =
            (fastrand::Rng::with_seed(seed), clustered(), clustered());
        ["a", "b", "c", "stays"].into_iter().for_each(|tag| fill(&mut source, tag));

        source.db.begin_export(&slots_of(&["a", "b", "c"]));
        target.db.expiry = Expiry::Ignore;
        let mut is_copying = true;
        while is_copying || source.db.export_backlog() > 0 {
            (0..rng.usize(..20)).for_each(|_| change(&mut rng, &mut source));

            is_copying = source.db.advance_export().is_some();
            apply(&mut target, &source.db.take_exported(1 << 20));
        }
        assert!(contents(&mut source) == contents(&mut target), "seed {seed}");
        assert_eq!(target.run("KEYS {stays}*"), "[]");
    }
}

#[test]
fn a_slot_takes_its_keys_of_every_database_along() {
    let (mut rng, mut source, mut target) = (fastrand::Rng::with_seed(1), clustered(), clustered());
    let mut slots = slots_of(&["a", "b", "c"]);
    // Two spread databases, and two whole ones of which one is still empty.
    for home in [2, 3].map(|number| source.db.home(number).unwrap()) {
        slots.insert(home, home);
    }
    for number in 0..3 {
        source.db.select(number);
        fill(&mut source, "a");
    }
    source.db.begin_export(&slots);
    target.db.expiry = Expiry::Ignore;
    let mut is_copying = true;
    while is_copying || source.db.export_backlog() > 0 {
        for _ in 0..rng.usize(..20) {
            source.db.select(rng.usize(..4));
            let (key, other) = (rng.u32(..300), rng.usize(..4));
            match rng.u8(..4) {
                0 => drop(source.run(&format!("MOVE {{a}}{key} {other}"))),
                1 => drop(source.run(&format!("COPY {{a}}{key} {{b}}{key} DB {other} REPLACE"))),
                _ => change(&mut rng, &mut source),
            }
        }
        is_copying = source.db.advance_export().is_some();
        apply(&mut target, &source.db.take_exported(1 << 20));
    }
    for number in 0..4 {
        source.db.select(number);
        target.db.select(number);
        assert!(contents(&mut source) == contents(&mut target), "database {number}");
    }
}

#[test]
fn only_a_flush_of_keys_that_may_be_moving_ends_an_export() {
    let mut fixture = clustered();
    for (number, is_sound) in [(2, true), (1, false)] {
        fixture.db.select(number);
        fixture.run("SET a 1");
        fixture.db.begin_export(&slots_of(&["a"]));
        fixture.db.flush(number);
        assert_eq!(fixture.db.export_is_sound(), is_sound);
    }
}

#[test]
fn keys_follow_a_database_that_changes_its_kind() {
    let mut fixture = clustered();
    fixture.db.select(1);
    fill(&mut fixture, "a");
    let before = contents(&mut fixture);
    for layout in [Databases::default(), Databases::with_spread(2)] {
        fixture.db.lay_out(layout);
        assert!(contents(&mut fixture) == before);
        assert_eq!(fixture.db.total_in_slot(layout.slot_of(1, b"a")), before.len());
    }
    (fixture.db.expiry, fixture.db.now) = (Expiry::Delete, 9_000_000);
    while fixture.db.expire_next(8) {}
    assert_eq!(fixture.db.key_count(), before.len() - 1);
}

#[test]
fn hidden_keys_are_not_counted_listed_expired_or_evicted() {
    let mut fixture = clustered();
    fixture.expect(&[("SET a 1 PX 10", "OK"), ("SET b 1 PX 20", "OK"), ("SET c 1 PX 900", "OK")]);
    fixture.db.hide(slots_of(&["a"]));
    fixture.db.now += 100;
    while fixture.db.expire_next(8) {}
    fixture.expect(&[("DBSIZE", "1"), ("KEYS *", "[c]"), ("RANDOMKEY", "c")]);
    fixture.db.hide(slots_of(&["a", "c"]));
    for victim in [Victim::Random, Victim::LeastRecent, Victim::SoonestToExpire] {
        assert!(!fixture.db.evict(Eviction(Candidates::Volatile, victim), 5));
    }
    assert!(!fixture.db.evict(Eviction(Candidates::AllKeys, Victim::LeastRecent), 5));
    assert_eq!(fixture.db.hidden_count(0), 2);

    fixture.db.hide(SlotSet::default());
    while fixture.db.expire_next(8) {}
    fixture.expect(&[("DBSIZE", "1"), ("GET c", "1")]);
}

#[test]
fn keys_deleted_while_hidden_do_not_hold_up_expiry() {
    let mut fixture = clustered();
    (0..12_000).for_each(|n| drop(fixture.run(&format!("SET {{a}}{n} 1 PX 10"))));
    fixture.db.hide(slots_of(&["a"]));
    fixture.db.now += 100;
    while fixture.db.expire_next(32) {}
    fixture.db.expiry = Expiry::Ignore;
    (0..6000).for_each(|n| drop(fixture.run(&format!("DEL {{a}}{n}"))));

    fixture.db.expiry = Expiry::Delete;
    fixture.db.hide(SlotSet::default());
    while fixture.db.expire_next(32) {}
    assert_eq!((fixture.db.key_count(), fixture.db.next_deadline()), (0, None));
}

#[test]
fn a_parked_field_deadline_still_calls_for_the_later_rdb_version() {
    let mut fixture = clustered();
    fixture.expect(&[("HSET a f 1", "1"), ("HPEXPIRE a 10 FIELDS 1 f", "[1]")]);
    fixture.db.hide(slots_of(&["a"]));
    fixture.db.now += 100;
    while fixture.db.expire_next(8) {}
    assert_eq!(fixture.db.rdb_version(), crate::rdb::Version::FieldExpiry);

    fixture.db.hide(SlotSet::default());
    while fixture.db.expire_next(8) {}
    assert_eq!(fixture.db.rdb_version(), crate::rdb::Version::Plain);
}

#[test]
fn a_field_that_expired_while_hidden_is_gone_for_the_first_command_after() {
    let mut fixture = clustered();
    fixture.expect(&[("HSET a f 1 g 1", "2"), ("HPEXPIRE a 10 FIELDS 1 f", "[1]")]);
    fixture.db.hide(slots_of(&["a"]));
    fixture.db.now += 100;
    while fixture.db.expire_next(8) {}
    fixture.db.hide(SlotSet::default());
    fixture.expect(&[("HSET a f 2", "1")]);
    while fixture.db.expire_next(8) {}
    fixture.expect(&[("HGET a f", "2")]);
    assert_eq!(fixture.db.next_deadline(), None);
}
