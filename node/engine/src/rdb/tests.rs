use std::io::BufReader;

use fastrand::Rng;
use slotwise_collections::Score;

use super::*;
use crate::testing::{Fixture, every_encoding};
use crate::value::list::End;
use crate::value::{Hash, List, RawString, Set, SortedSet, Value};
use crate::{Db, Limits};

/// Each file, and whether it holds the keys of `field-expiry.txt` too.
const FILES: &[(&str, bool)] = &[
    ("redis-6.2.rdb", false),
    ("redis-7.0.rdb", false),
    ("redis-7.4.rdb", true),
    ("redis-8.8.rdb", true),
    ("valkey-9.1.rdb", true),
    ("slotwise-0.1.rdb", true),
];

fn fixture_file(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn populated(mut fixture: Fixture, field_expiry: bool) -> Fixture {
    for name in &["common.txt", "field-expiry.txt"][..1 + usize::from(field_expiry)] {
        for line in str::from_utf8(&fixture_file(name)).unwrap().lines() {
            assert!(!fixture.run(line).starts_with("ERR"), "{line}");
        }
    }
    fixture
}

fn load(file: &[u8]) -> Result<Fixture, Error> {
    let (mut reader, mut fixture) = (Reader::new(file)?, Fixture::new());
    while let Some(item) = reader.next(&Limits::default())? {
        if let Item::Key(key) = item {
            fixture.db.restore(&key.name, key.value, key.deadline, key.access);
        }
    }
    Ok(fixture)
}

fn seal(mut file: Vec<u8>) -> Vec<u8> {
    write::end(&mut file);
    file.extend(Checksum::of(&file));
    file
}

fn save(db: &Db, compress: bool) -> Vec<u8> {
    let mut file = Vec::new();
    write::header(&mut file, super::Version::FieldExpiry);
    db.for_each(|stored| {
        encode::metadata(&mut file, stored.deadline(), Some(db.history(stored)));
        encode::stored(&mut file, stored, compress);
    });
    seal(file)
}

/// All the data, as replies in a fixed order.
fn contents(fixture: &mut Fixture) -> Vec<String> {
    let mut keys = Vec::new();
    fixture.db.for_each(|stored| keys.push(stored.key().to_vec()));
    keys.sort();
    let mut lines = Vec::new();
    for key in keys {
        // A damaged file may hold a key that cannot be typed.
        fixture.call(&[b"COPY", &key, b"k", b"REPLACE"]);
        let commands: &[&str] = match &*fixture.run("TYPE k") {
            "string" => &["GET k"],
            "list" => &["LRANGE k 0 -1"],
            "set" => &["SORT k ALPHA"],
            "zset" => &["ZRANGE k 0 -1 WITHSCORES"],
            "hash" => &["HLEN k", "HMGET k a b c 2", "HPEXPIRETIME k FIELDS 3 a b c"],
            "stream" => &["XRANGE k - +", "XPENDING k workers"],
            _ => &[],
        };
        lines.push(format!("{} until {}", key.escape_ascii(), fixture.run("PEXPIRETIME k")));
        lines.extend(commands.iter().map(|command| fixture.run(command)));
    }
    fixture.run("DEL k");
    lines
}

#[test]
fn files_of_other_servers_and_earlier_releases_load_whole() {
    for &(name, field_expiry) in FILES {
        let expected = contents(&mut populated(Fixture::new(), field_expiry));
        assert_eq!(contents(&mut load(&fixture_file(name)).unwrap()), expected, "{name}");
    }
}

#[test]
fn every_encoding_survives_a_file_and_a_payload() {
    for (fixture, compress) in every_encoding().into_iter().zip([true, false]) {
        let mut fixture = populated(fixture, true);
        let mut restored = Fixture::new();
        fixture.db.for_each(|stored| {
            let value =
                payload::restore(&payload::dump(&stored.value(), compress), &Limits::default());
            restored.db.restore(stored.key(), value.unwrap(), stored.deadline(), None);
        });
        let mut loaded = load(&save(&fixture.db, compress)).unwrap();
        assert_eq!(contents(&mut loaded), contents(&mut fixture));
        assert_eq!(contents(&mut restored), contents(&mut fixture));
    }
}

#[test]
fn encodings_from_before_redis_5_load() {
    let values: [(&[u8], &str, &str); 4] = [
        (b"\x01\x01k\x02\x01a\xc0\x07", "LRANGE k 0 -1", "[a 7]"),
        (b"\x03\x01k\x02\x01a\x031.5\x01b\xff", "ZRANGE k 0 -1 WITHSCORES", "[b -inf a 1.5]"),
        (b"\x09\x01k\x09\x01\x01a\x02\x01xy.\xff", "HGETALL k", "[a xy]"),
        (b"\x0a\x01k\x10\x10\0\0\0\x0d\0\0\0\x02\0\0\x01a\x03\xf8\xff", "LRANGE k 0 -1", "[a 7]"),
    ];
    for (record, command, expected) in values {
        load(&[b"REDIS0004", record, b"\xff"].concat()).unwrap().expect(&[(command, expected)]);
    }
}

#[test]
fn a_file_of_redis_8_10_loads_if_it_has_only_our_types() {
    let file = b"REDIS0015\x00\x01k\x01v\xff\0\0\0\0\0\0\0\0";
    load(file).unwrap().expect(&[("GET k", "v")]);
}

#[test]
fn a_type_that_we_lack_is_refused_by_key_and_type() {
    let refusal = |record: &[u8]| load(&[b"REDIS0014", record].concat()).err().unwrap().to_string();
    let mut series = b"\x07\x03cpu".to_vec();
    crate::codec::module::TypeId::new(b"TSDB-TYPE", 8).write(&mut series);
    assert_eq!(
        refusal(&series),
        "key \"cpu\": it holds a time series of the module type TSDB-TYPE, version 8, which \
         Slotwise does not support"
    );
    assert!(refusal(b"\x1d\x04list").starts_with("key \"list\": it holds a value of RDB type 29"));
}

#[test]
fn a_string_may_be_as_long_as_a_client_can_make_one() {
    let failure = |len: u32| {
        let declared = [&[0x80_u8][..], &len.to_be_bytes()[..]].concat();
        Source::new(&declared[..]).string().unwrap_err()
    };
    assert!(matches!(failure(u32::MAX - 56), Error::Truncated { .. }));
    assert!(matches!(failure(u32::MAX - 55), Error::Corrupt { .. }));
}

#[test]
fn the_reader_stops_exactly_at_the_end_however_the_bytes_arrive() {
    let file = [&fixture_file("redis-8.8.rdb")[..], b"rest"].concat();
    for capacity in [1, 7, 4096] {
        let mut reader = Reader::new(BufReader::with_capacity(capacity, &file[..])).unwrap();
        while reader.next(&Limits::default()).unwrap().is_some() {}
        assert_eq!(std::io::read_to_string(reader.into_inner()).unwrap(), "rest");
    }
}

/// Every other byte under `cargo test --release`; a few telling ones in a slow build.
fn changes_of(byte: u8) -> impl Iterator<Item = u8> {
    let telling = [0, 0x81, 0xff, byte.wrapping_add(1), byte.wrapping_sub(1)];
    let is_tried = move |other: &u8| !cfg!(debug_assertions) || telling.contains(other);
    (0..=u8::MAX).filter(move |&other| other != byte).filter(is_tried)
}

#[test]
fn a_cut_or_changed_file_is_refused() {
    for name in ["redis-6.2.rdb", "redis-8.8.rdb"] {
        let file = fixture_file(name);
        for position in 0..file.len() {
            assert!(load(&file[..position]).is_err());
            // A lower version is the one change that can go unseen: it may be one without checksum.
            for byte in changes_of(file[position]).filter(|_| !(5..9).contains(&position)) {
                let mut changed = file.clone();
                changed[position] = byte;
                assert!(load(&changed).is_err(), "{name}: {byte} at {position}");
            }
        }
    }
}

/// The checksum is made to match, so that the damage reaches the decoders.
#[test]
fn a_cut_or_changed_payload_is_refused_or_gives_a_usable_value() {
    let attempt = |mut body: Vec<u8>| {
        payload::seal(&mut body, super::Version::FieldExpiry);
        let Ok(value) = payload::restore(&body, &Limits::default()) else { return false };
        let again = payload::restore(&payload::dump(&value, false), &Limits::default());
        let mut fixture = Fixture::new();
        fixture.db.restore(b"key", again.unwrap(), None, None);
        !contents(&mut fixture).is_empty()
    };
    for fixture in every_encoding() {
        populated(fixture, true).db.for_each(|stored| {
            let whole = payload::dump(&stored.value(), true);
            let body = payload::open(&whole).unwrap().0;
            assert!(attempt(body.to_vec()));
            for position in 0..body.len() {
                assert!(!attempt(body[..position].to_vec()));
                for byte in changes_of(body[position]) {
                    attempt([&body[..position], &[byte], &body[position + 1..]].concat());
                }
            }
        });
    }
}

fn change(value: &mut Value, rng: &mut Rng) {
    let (name, limits) = (format!("{:030}", rng.u32(..4000)).into_bytes(), Limits::default());
    match (value, rng.u8(..3)) {
        (Value::String(string), _) => string.append(&name.repeat(2)),
        (Value::List(list), 0) if !list.is_empty() => list.pop(End::Front, 1, &limits, |_| ()),
        (Value::List(list), _) => list.push(End::Back, &name, &limits),
        (Value::Set(set), 0) => _ = set.remove(&name),
        (Value::Set(set), _) => _ = set.insert(&name, &limits),
        (Value::SortedSet(set), 0) => _ = set.remove(&name),
        (Value::SortedSet(set), _) => {
            _ = set.insert(&name, Score::new(rng.f64()).unwrap(), &limits)
        }
        (Value::Hash(hash), 0) => _ = hash.remove(&name),
        (Value::Hash(hash), choice) => {
            hash.insert(&name, b"value", (choice == 1).then(|| rng.i64(1 << 40..1 << 41)), &limits);
        }
        _ => unreachable!(),
    }
}

#[test]
fn pieces_hold_the_value_as_it_was_at_the_start() {
    let mut rng = Rng::with_seed(1);
    let empty: [Value; 5] = [
        RawString::default().into(),
        List::default().into(),
        Set::default().into(),
        SortedSet::default().into(),
        Hash::default().into(),
    ];
    let everything = |file| {
        let mut fixture = load(&seal(file)).unwrap();
        let mut fields = Vec::new();
        if let Ok(Some(hash)) = fixture.db.read::<Hash>(b"key") {
            fields.extend(hash.iter().map(|field| (field.name.to_vec(), field.deadline)));
        }
        fields.sort();
        (contents(&mut fixture), fields)
    };
    for mut value in empty {
        (0..6000).for_each(|_| change(&mut value, &mut rng));
        let (mut whole, mut pieced) = (b"REDIS0012".to_vec(), b"REDIS0012".to_vec());
        encode::keyed(&mut whole, b"key", &value, true);
        let mut pieces = encode::begin(&mut pieced, b"key", &mut value, true).unwrap();
        let mut count = 1;
        while !pieces.next(&value, &mut pieced) {
            (0..200).for_each(|_| change(&mut value, &mut rng));
            count += 1;
        }
        assert!(count > 1);
        assert!(everything(pieced) == everything(whole));
    }
}
