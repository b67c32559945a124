use std::collections::{HashMap, HashSet};

use crate::{Dict, Record};

fn record(key: u32, value: u32) -> Record {
    Record::new(&key.to_le_bytes(), &value.to_le_bytes())
}

fn pair(record: &Record) -> (u32, u32) {
    let number = |bytes: &[u8]| u32::from_le_bytes(bytes.try_into().unwrap());
    (number(record.key()), number(record.value()))
}

/// Makes one random change to both, mostly insertions if `growing`.
fn churn(rng: &mut fastrand::Rng, dict: &mut Dict, model: &mut HashMap<u32, u32>, growing: bool) {
    let (key, value) = (rng.u32(..8000), rng.u32(..));
    let bytes = key.to_le_bytes();
    assert_eq!(dict.get(&bytes).map(|found| pair(found).1), model.get(&key).copied());
    if rng.u8(..20) == 0
        && let Some(found) = dict.get_mut(&bytes)
    {
        found.value_mut().copy_from_slice(&value.to_le_bytes());
        model.insert(key, value);
    } else if (rng.u8(..30) != 0) == growing {
        assert_eq!(
            dict.insert(record(key, value)).map(|old| pair(&old).1),
            model.insert(key, value)
        );
    } else {
        assert_eq!(dict.remove(&bytes).map(|old| pair(&old).1), model.remove(&key));
    }
    assert_eq!(dict.len(), model.len());
}

#[test]
fn follows_a_map_through_growth_and_shrinkage() {
    let mut rng = fastrand::Rng::with_seed(5);
    let (mut dict, mut model) = (Dict::default(), HashMap::new());
    for phase in 0..5 {
        for _ in 0..30_000 {
            churn(&mut rng, &mut dict, &mut model, phase % 2 == 0);
        }
        assert_eq!(dict.iter().map(pair).collect::<HashMap<_, _>>(), model);
    }
    while !dict.free_step() {}
    assert_eq!(crate::slab::used_bytes(), 0);
}

#[test]
fn a_scan_sees_each_lasting_key_once_whatever_the_resizing() {
    let mut rng = fastrand::Rng::with_seed(6);
    let (mut dict, mut model) = (Dict::default(), HashMap::new());
    for key in 10_000..10_200 {
        dict.insert(record(key, 0));
        model.insert(key, 0);
    }
    let (mut seen, mut cursor, mut step) = (HashSet::new(), 0, 0);
    loop {
        cursor = dict.scan(cursor, 40, |found| assert!(seen.insert(pair(found).0)));
        if cursor == 0 {
            break;
        }
        step += 1;
        for _ in 0..3000 {
            churn(&mut rng, &mut dict, &mut model, step / 10 % 2 == 0);
        }
    }
    assert!(step > 20 && (10_000..10_200).all(|key| seen.contains(&key)));
}

#[test]
fn a_view_shows_the_moment_at_which_it_was_taken() {
    let mut rng = fastrand::Rng::with_seed(7);
    let (mut dict, mut model) = (Dict::default(), HashMap::new());
    for round in 0..4 {
        for _ in 0..8000 {
            churn(&mut rng, &mut dict, &mut model, true);
        }
        let (mut view, expected, mut seen) = (dict.freeze(), model.clone(), Vec::new());
        while !view.read(&dict, 100, |found| seen.push(pair(found))) {
            for _ in 0..rng.usize(..400) {
                churn(&mut rng, &mut dict, &mut model, round % 2 == 0);
            }
        }
        assert_eq!(seen.len(), expected.len());
        assert_eq!(seen.into_iter().collect::<HashMap<_, _>>(), expected);
    }
}

#[test]
fn sampling_reaches_every_key() {
    let mut dict = Dict::default();
    assert!(dict.random().is_none());
    for key in 0..1500 {
        dict.insert(record(key, 0));
    }
    let seen: HashSet<_> = (0..60_000).map(|_| pair(dict.random().unwrap()).0).collect();
    assert_eq!(seen.len(), 1500);
}
