use std::collections::BTreeMap;

use super::{Array, MAX_INDEX};
use crate::Limits;
use crate::rdb::{Version, payload};
use crate::testing::Fixture;
use crate::value::{DataType, Value, Variant};

fn elements(array: &Array) -> Vec<(u64, Vec<u8>)> {
    array.range(0, MAX_INDEX).map(|(index, value)| (index, value.to_vec())).collect()
}

#[test]
fn an_array_behaves_as_a_sorted_map() {
    let mut random = fastrand::Rng::with_seed(1);
    for (base, spread) in [(0, 600), (MAX_INDEX - 2000, 2000), (0, MAX_INDEX)] {
        let (mut array, mut model) = (Array::default(), BTreeMap::new());
        for step in 0..6000 {
            let index = base + random.u64(..=spread);
            let high = index.saturating_add(random.u64(..spread / 4) >> random.u32(..8));
            let within: Vec<_> = model.range(index..=high).map(|(&index, _)| index).collect();
            if random.u8(..30) == 0 {
                assert_eq!(array.remove(index, high), within.len());
                model.retain(|index, _| !within.contains(index));
            } else {
                let found = array.range(index, high).rev().map(|(index, _)| index);
                assert!(found.eq(within.into_iter().rev()));
                let longest = if random.u8(..50) == 0 { 70_000 } else { 20 };
                let value = vec![step as u8; random.usize(..longest)];
                assert_eq!(array.set(index, &value), model.insert(index, value).is_none());
            }
            assert_eq!(array.get(index), model.get(&index).map(Vec::as_slice));
            assert_eq!(array.count(), model.len());
            assert_eq!(array.length(), model.keys().next_back().map_or(0, |last| last + 1));
        }
        assert_eq!(elements(&array), Vec::from_iter(model));
    }
}

#[test]
fn slices_stay_well_filled_in_any_order_and_after_deletions() {
    let orders: [fn(u64) -> u64; 3] = [|n| n, |n| 10_000 - n, |n| n.reverse_bits() >> 1];
    for order in orders {
        let mut array = Array::default();
        assert!((0..10_000).all(|n| array.set(order(n), b"12345678")));
        assert!(array.slices().len() < 150, "{}", array.slices().len());
        assert!((100..10_000).all(|n| array.remove(order(n), order(n)) == 1));
        assert!(array.slices().len() < 5, "{}", array.slices().len());
    }
}

fn large() -> Array {
    let mut array = Array { cursor: 77, ..Array::default() };
    for number in 0..3000u64 {
        array.set(if number < 1500 { number } else { number << 40 }, number.to_string().as_bytes());
    }
    array
}

#[test]
fn a_large_array_is_saved_and_moved_as_it_was_at_the_start() {
    let (mut value, mut saved, mut moved) = (Value::from(large()), vec![28], Vec::new());
    let mut snapshot = value.freeze_for_snapshot(&mut saved, true).unwrap();
    let mut commands = value.freeze_for_move(b"a").unwrap();
    let array = Array::of_mut(&mut value).unwrap();
    array.set(5, b"changed");
    array.remove(1000, MAX_INDEX);
    while !snapshot.next(&value, &mut saved) {}
    while !commands.next(&value, &mut moved) {}

    payload::seal(&mut saved, Version::Arrays);
    assert_eq!(saved, payload::dump(&large().into(), true));
    let mut target = Fixture::new();
    target.replay(&moved);
    let arrived = target.db.read::<Array>(b"a").unwrap().unwrap();
    assert_eq!((elements(&arrived), arrived.cursor), (elements(&large()), 77));
}

/// Dumped by Redis 8.8, with an element in each of its forms.
const RECORDED: &str = "\
        1c0801060001fbffffffffffffff0102000000000000f83f0202000000000000f03f03020000000000000080\
        0403036162630500086162636465666768060303302e3181fffffffffffffffe03046c6173740e0043c3d40d\
        d8e04df3";

#[test]
fn every_form_of_redis_reads_as_the_string_that_it_was_given() {
    let mut fixture = Fixture::new();
    fixture.call(&[b"RESTORE", b"a", b"0", &hex::decode(RECORDED).unwrap()]);
    fixture.expect(&[
        ("ARGETRANGE a 0 6", "[-5 1.5 1.0 -0.0 abc abcdefgh 0.1]"),
        ("ARGET a 18446744073709551614", "last"),
        ("ARNEXT a", "7"),
    ]);
}

#[test]
fn a_damaged_array_is_refused_or_usable() {
    let sound = hex::decode(RECORDED).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let mut damaged = sound[..sound.len() - 10].to_vec();
        damaged[random.usize(1..sound.len() - 10)] = random.u8(..);
        payload::seal(&mut damaged, Version::Arrays);
        if let Ok(Value::Array(mut array)) = payload::restore(&damaged, &Limits::default()) {
            assert_eq!(elements(&array).len(), array.element_count());
            array.fit_ring(3);
            assert!(array.length() <= 3);
        }
    }
}
