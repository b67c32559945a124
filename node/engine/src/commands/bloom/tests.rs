use slotwise_wire::resp::{Frame, encode_command};

use crate::codec::seal;
use crate::rdb::{Version, payload};
use crate::testing::Fixture;
use crate::value::bloom::Design;
use crate::value::{Bloom, DataType, Value};

/// Of `BF.RESERVE k 0.01 100`, and then the items from `item0` to `item999`.
const FROM_REDIS: &[u8] = include_bytes!("../../../tests/fixtures/redis-8.8-bloom.dump");
/// Those of the next thousand that Redis took it to have.
const FALSE_POSITIVES: [usize; 10] = [1055, 1063, 1130, 1211, 1547, 1649, 1742, 1795, 1905, 1968];

fn item(number: usize) -> Vec<u8> {
    format!("item{number}").into()
}

fn filled(design: Design, count: usize) -> Bloom {
    let mut filter = Bloom::new(design).unwrap();
    (0..count).for_each(|number| _ = filter.insert(&item(number)).unwrap());
    filter
}

fn stored_form(filter: &Bloom) -> Vec<u8> {
    let mut out = Vec::new();
    filter.write_rdb(&mut out, false);
    out
}

fn restored(payload: &[u8]) -> Option<Bloom> {
    match payload::restore(payload, &Default::default()) {
        Ok(Value::Bloom(filter)) => Some(filter),
        _ => None,
    }
}

#[test]
fn a_filter_from_redis_answers_as_it_did_there_and_equals_one_made_here() {
    let filter = restored(FROM_REDIS).unwrap();
    let found: Vec<_> = (0..2000).filter(|&number| filter.contains(&item(number))).collect();
    assert_eq!(found, Vec::from_iter((0..1000).chain(FALSE_POSITIVES)));
    assert_eq!(stored_form(&filter), stored_form(&filled(Design::default(), 1000)));
}

#[test]
fn false_positives_stay_within_the_rate_as_a_filter_grows() {
    const PROBES: usize = 100_000;
    for (error_rate, count) in [(0.1, 15_000), (0.01, 1000), (0.01, 7000), (0.001, 3000)] {
        let filter = filled(Design { error_rate, capacity: 1000, ..Design::default() }, count);
        assert!((0..count).all(|number| filter.contains(&item(number))));
        let wrong = (count..count + PROBES).filter(|&n| filter.contains(&item(n))).count();
        assert!(wrong > 0 && wrong as f64 <= error_rate * PROBES as f64, "{error_rate}: {wrong}");
    }
}

#[test]
fn a_damaged_filter_is_refused_or_fit_for_use() {
    let filter = filled(Design { capacity: 2, ..Design::default() }, 5);
    let (body, header) =
        ([vec![filter.rdb_kind()], stored_form(&filter)].concat(), filter.header());
    let damaged = |bytes: &[u8]| {
        let changes = (0..bytes.len()).flat_map(|at| [0, 1, 0x3f, 0x81, 0xff].map(|to| (at, to)));
        let changed = changes.map(|(at, to)| [&bytes[..at], &[to], &bytes[at + 1..]].concat());
        Vec::from_iter(changed.chain((0..bytes.len()).map(|len| bytes[..len].to_vec())))
    };
    let payloads = damaged(&body).into_iter().map(|mut body| {
        seal(&mut body, Version::Plain);
        restored(&body)
    });
    let headers = damaged(&header).into_iter().map(|header| Bloom::from_header(&header));
    let outcomes: Vec<_> = payloads.chain(headers).collect();
    assert!(outcomes.iter().any(Option::is_none));
    for mut filter in outcomes.into_iter().flatten() {
        for item in (0..20).map(item) {
            assert!(filter.insert(&item).is_err() || filter.contains(&item));
        }
    }
}

#[test]
fn a_large_filter_is_saved_and_moved_in_pieces_as_it_was_when_frozen() {
    let mut filter = filled(Design { capacity: 1000, expansion: 200, ..Design::default() }, 1010);
    let (before, mut saved, mut moved) = (stored_form(&filter), Vec::new(), Vec::new());
    let saving = filter.freeze_for_snapshot(&mut saved, false).unwrap();
    let moving = filter.freeze_for_move(b"k").unwrap();
    (2000..3000).for_each(|number| _ = filter.insert(&item(number)));
    let value = Value::from(filter);
    for (mut pieces, out) in [(saving, &mut saved), (moving, &mut moved)] {
        assert!((1..).find(|_| pieces.next(&value, out)).unwrap() > 8);
    }
    assert!(saved == before);

    let mut target = Fixture::new();
    target.replay(&moved);
    assert!(stored_form(&target.db.read::<Bloom>(b"k").unwrap().unwrap()) == before);
}

#[test]
fn a_filter_takes_all_its_memory_at_once_and_has_a_largest_size() {
    let grown = filled(Design { capacity: 10, expansion: 30_000, ..Design::default() }, 20);
    let dump = payload::dump(&Value::from(grown.clone()), false);
    let copies = [grown.duplicate(), Bloom::from_header(&grown.header()).unwrap()];
    for filter in copies.into_iter().chain([restored(&dump).unwrap(), grown]) {
        assert!(
            filter.byte_count() > 400_000 && filter.memory_usage() as u64 > filter.byte_count()
        );
    }
    let mut limited = Fixture::new();
    limited.db.limits.memory = Some(1 << 20);
    limited.expect(&[
        ("BF.RESERVE k 0.01 1000000", "OOM the filter would be larger than 'maxmemory'"),
        ("BF.RESERVE k 0.01 1000", "OK"),
    ]);

    let huge = Design { capacity: 1 << 30, ..Design::default() };
    assert!(Bloom::new(Design { error_rate: 1e-9, ..huge }).is_none());
    Fixture::new().expect(&[
        ("BF.INSERT k CAPACITY 1073741824 ERROR 1e-9 ITEMS a", "ERR could not create filter"),
        ("EXISTS k", "0"),
    ]);
}

#[test]
fn a_header_makes_a_filter_larger_than_maxmemory_only_when_it_is_replayed() {
    let header = filled(Design { capacity: 1_000_000, ..Design::default() }, 0).header();
    let load: [&[u8]; 4] = [b"BF.LOADCHUNK", b"k", b"1", &header];
    let (mut fixture, mut logged) = (Fixture::new(), Vec::new());
    fixture.db.limits.memory = Some(1 << 20);
    assert!(matches!(fixture.call(&load), Frame::Error(text) if text.starts_with("OOM ")));
    fixture.expect(&[("EXISTS k", "0")]);
    encode_command(&mut logged, &load);
    fixture.replay(&logged);
    fixture.expect(&[("BF.INFO k CAPACITY", "[1000000]")]);
}

#[test]
fn replicas_get_a_new_filters_header_and_only_what_changed_it() {
    let mut fixture = Fixture::new();
    fixture.db.limits.bloom.capacity = 7;
    fixture.expect(&[("BF.ADD k a", "1"), ("BF.ADD k a", "0"), ("BF.MADD k a b", "[0 1]")]);
    fixture
        .expect(&[("BF.INFO k CAPACITY", "[7]"), ("BF.LOADCHUNK k 0 x", "ERR received bad data")]);
    let journal = fixture.journal();
    assert!(journal[1].starts_with("BF.LOADCHUNK k 1 "), "{journal:?}");
    assert_eq!(journal[2..], ["BF.MADD k a", "EXEC", "BF.MADD k a b"]);
}

#[test]
fn an_item_that_redis_refused_and_replicated_is_passed_over() {
    let (mut fixture, mut logged) = (Fixture::new(), Vec::new());
    fixture.expect(&[("BF.RESERVE k 0.0001 1 NONSCALING", "OK"), ("BF.ADD k a", "1")]);
    encode_command(&mut logged, &["BF.ADD", "k", "b"]);
    fixture.replay(&logged);
    fixture.expect(&[("BF.EXISTS k b", "0"), ("BF.ADD k b", "ERR non scaling filter is full")]);
}
