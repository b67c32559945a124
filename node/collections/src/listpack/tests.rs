use fastrand::Rng;

use super::*;

fn random_text(rng: &mut Rng) -> Vec<u8> {
    match rng.u8(..8) {
        0..3 => (rng.i64(..) >> rng.u32(..64)).to_string().into_bytes(),
        3 => rng.choice(["-0", "+1", "01", "", "9223372036854775808", "1 "]).unwrap().into(),
        4 => vec![rng.u8(..); rng.choice([63, 64, 125, 126, 4095, 4096, 16377, 16378]).unwrap()],
        _ => (0..rng.usize(..20)).map(|_| rng.u8(..)).collect(),
    }
}

fn serialized(listpack: &Listpack) -> Vec<u8> {
    let mut bytes = Vec::new();
    listpack.serialize(&mut bytes);
    bytes
}

#[test]
fn behaves_like_a_vector() {
    for seed in 0..20 {
        let mut rng = Rng::with_seed(seed);
        let (mut listpack, mut model) = (Listpack::new(), Vec::<Vec<u8>>::new());
        for _ in 0..200 {
            let (index, text) = (rng.usize(..=model.len()), random_text(&mut rng));
            let offset = listpack.seek(index);
            match rng.u8(..6) {
                0 if index < model.len() => {
                    listpack.replace(offset, &text[..]);
                    model[index] = text.clone();
                }
                1 => {
                    let count = rng.usize(..4);
                    listpack.remove(offset, count);
                    model.drain(index..model.len().min(index + count));
                }
                2 => {
                    let tail = listpack.split_off(offset);
                    assert_eq!(listpack.len(), index);
                    listpack.append(&tail);
                }
                _ => {
                    listpack.insert(offset, &text[..]);
                    model.insert(index, text.clone());
                }
            }
            let expected = || model.iter().map(|text| Element::from(&text[..]));
            assert_eq!(listpack.len(), model.len());
            assert!(listpack.iter().eq(expected()));
            assert!(listpack.iter().rev().eq(expected().rev()));
            let position = model.iter().position(|other| *other == text);
            assert_eq!(listpack.find(&text[..], 1), position.map(|index| listpack.seek(index)));
        }
        assert!(listpack.iter().map(|element| element.text().to_vec()).eq(model));
        assert_eq!(Listpack::deserialize(&serialized(&listpack)).as_ref(), Some(&listpack));
        assert_eq!(Listpack::from_elements(listpack.elements()), listpack);
    }
}

#[test]
fn serializes_as_redis_does() {
    let listpack: Listpack = [&b"a"[..], b"7", b"-1", b"5000"].into_iter().collect();
    let expected = b"\x13\0\0\0\x04\0\x81a\x02\x07\x01\xdf\xff\x02\xf1\x88\x13\x03\xff";
    assert_eq!(serialized(&listpack), expected);
}

#[test]
fn damaged_bytes_are_refused_or_read_consistently() {
    let listpack: Listpack = [&b"abc"[..], b"70000", &[7; 130], b"-3"].into_iter().collect();
    let bytes = serialized(&listpack);
    for position in 0..bytes.len() {
        assert_eq!(Listpack::deserialize(&bytes[..position]), None);
        for byte in 0..=255 {
            let mut damaged = bytes.clone();
            damaged[position] = byte;
            if let Some(loaded) = Listpack::deserialize(&damaged) {
                assert_eq!(loaded.iter().count(), loaded.len());
                assert_eq!(loaded.iter().rev().count(), loaded.len());
            }
        }
    }
}

#[test]
fn removing_ranges_keeps_what_lies_between_them() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..100 {
        let texts: Vec<_> = (0..8).map(|_| random_text(&mut rng)).collect();
        let mut listpack: Listpack = texts.iter().map(Vec::as_slice).collect();
        let (gone, kept): (Vec<usize>, Vec<usize>) = (0..texts.len()).partition(|_| rng.bool());
        let ranges: Vec<_> =
            gone.iter().map(|&index| listpack.seek(index)..listpack.seek(index + 1)).collect();
        listpack.remove_ranges(&ranges);
        let expected: Listpack = kept.iter().map(|&index| texts[index].as_slice()).collect();
        assert_eq!(listpack, expected);
    }
}
