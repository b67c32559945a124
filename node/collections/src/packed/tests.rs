use fastrand::Rng;

use super::*;
use crate::Element;

/// Integers of every width, and strings of up to `longest` bytes.
fn text(rng: &mut Rng, longest: usize) -> Vec<u8> {
    match rng.bool() {
        true => (rng.i64(..) >> rng.u32(..64)).to_string().into_bytes(),
        false => vec![rng.u8(..); rng.usize(..=longest)],
    }
}

#[test]
fn a_map_follows_a_list_of_pairs() {
    let mut rng = Rng::with_seed(5);
    for longest in [8, 100, 130, 400] {
        let (mut map, mut model) = (PackedMap::default(), Vec::<(Vec<u8>, Vec<u8>)>::new());
        for step in 0..700 {
            let known = rng.choice(&model).filter(|_| rng.u8(..10) < [3, 9][step / 450]);
            let key = known.map_or_else(|| text(&mut rng, longest), |(key, _)| key.clone());
            let (value, found) = (text(&mut rng, longest), map.find(&key));
            let index = model.iter().position(|(other, _)| *other == key);
            assert_eq!(
                found.map(|(at, value)| (at.index, value)),
                index.map(|at| (at, model[at].1[..].into()))
            );
            match found.map(|(at, _)| at) {
                None => {
                    let index = rng.usize(..=model.len());
                    map.insert(map.rows().seek(index), &key, value[..].into());
                    model.insert(index, (key, value));
                }
                Some(at) if rng.bool() => {
                    map.set_value(at, value[..].into());
                    model[at.index].1 = value;
                }
                Some(at) => {
                    let count = rng.usize(1..3).min(model.len() - at.index);
                    map.remove(at, count);
                    model.drain(at.index..at.index + count);
                }
            }
            if step % 20 == 0 {
                let pairs = || model.iter().map(|(key, value)| (key[..].into(), value[..].into()));
                assert_eq!(PackedMap::from_bytes(map.rows().as_bytes()), map);
                assert!(map.iter().eq(pairs()));
                let skipped = rng.usize(..=model.len());
                assert!(map.range(skipped..map.len()).rev().eq(pairs().skip(skipped).rev()));
            }
        }
    }
}

#[test]
fn bisection_finds_every_place() {
    let mut map = PackedMap::default();
    (0..150)
        .for_each(|number| map.push(format!("key:{number}").as_bytes(), Element::Int(number * 99)));
    for index in 0..=150 {
        let at = map.partition_point(|_, value| value.as_int() < Some(index as i64 * 99));
        assert_eq!(at, map.rows().seek(index));
    }
}

#[test]
fn a_set_tells_apart_members_with_one_fingerprint() {
    let names = (0..).map(|number| format!("member:{number}").into_bytes());
    let alike: Vec<_> = names.filter(|name| fingerprint(name) == 0).take(11).collect();
    let mut set: PackedSet = alike[1..].iter().collect();
    assert!(!set.contains(&alike[0]));
    assert!(alike[1..].iter().rev().all(|member| set.remove(member) && !set.contains(member)));
    assert!(set.is_empty());
}

#[test]
fn integers_of_every_width_read_back() {
    for edge in (0..63).map(|bit| 1i64 << bit).chain([i64::MAX]) {
        for value in [edge, edge - 1, -edge, -edge - 1] {
            assert_eq!(scalar::read_integer(&value.to_le_bytes()[..scalar::width(value)]), value);
        }
    }
}
