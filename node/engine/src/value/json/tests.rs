use serde_json::Value as Model;
use slotwise_wire::resp::Frame;

use super::*;
use crate::rdb::payload;
use crate::testing::Fixture;
use crate::value::{DataType, Pieces, Value, dump};
use crate::{Limits, codec};

fn parsed(text: &str) -> Parsed {
    Parsed::new(text, None).unwrap()
}

fn document(text: &str) -> Json {
    parsed(text).into_document().unwrap()
}

/// Also checks the length that the document has kept.
fn text_of(json: &Json) -> String {
    let mut bytes = Vec::new();
    text::write(&mut bytes, json.root());
    assert_eq!(text::len(json.root()), bytes.len());
    String::from_utf8(bytes).unwrap()
}

/// A plain tree that keeps the order of its members.
#[derive(Clone)]
enum Plain {
    Scalar(Model),
    Container { is_object: bool, children: Vec<(String, Plain)> },
}

impl Plain {
    fn random(random: &mut fastrand::Rng, depth: usize) -> Plain {
        let (is_object, count) = match random.u8(..if depth == 0 { 12 } else { 24 }) {
            0 => return Plain::Scalar(Model::Null),
            1 => return Plain::Scalar(random.bool().into()),
            2..5 => return Plain::Scalar((random.i64(..) >> random.u8(..64)).into()),
            5 => return Plain::Scalar((f64::from(random.i32(..)) / 1000.0).into()),
            6 => return Plain::Scalar(f64::from_bits(random.u64(..1 << 62)).into()),
            7..12 => return Plain::Scalar(some_text(random).into()),
            12 => (random.bool(), random.usize(100..400)),
            _ => (random.bool(), random.usize(..5)),
        };
        let depth = if count > 5 { 0 } else { depth - 1 };
        let child =
            |at| (format!("k{at}{}", ["", "é\"'\\\n"][at % 7 / 6]), Plain::random(random, depth));
        Plain::Container { is_object, children: (0..count).map(child).collect() }
    }

    fn text(&self) -> String {
        match self {
            Plain::Scalar(scalar) => scalar.to_string().replace("e+", "e"),
            Plain::Container { is_object: false, children } => {
                format!("[{}]", Vec::from_iter(children.iter().map(|it| it.1.text())).join(","))
            }
            Plain::Container { children, .. } => {
                let member = |(name, value): &(String, Plain)| {
                    format!("{}:{}", Model::from(&name[..]), value.text())
                };
                format!("{{{}}}", Vec::from_iter(children.iter().map(member)).join(","))
            }
        }
    }
}

fn some_text(random: &mut fastrand::Rng) -> String {
    let longest = if random.u8(..30) == 0 { 3000 } else { 30 };
    ["ab", "é\"\u{1}"][random.usize(..2)].repeat(random.usize(..longest))
}

/// Makes the same random change to both.
fn change(random: &mut fastrand::Rng, json: &mut Json, mut plain: &mut Plain, serial: usize) {
    let mut location = Location::new();
    while matches!(plain, Plain::Container { children, .. } if !children.is_empty())
        && (location.is_empty() || random.bool())
        && let Plain::Container { is_object, children } = plain
    {
        let at = random.usize(..children.len());
        if *is_object {
            assert_eq!(json.at(&location).member(children[at].0.as_bytes()).unwrap().0, at);
        }
        location.push(at as u32);
        plain = &mut children[at].1;
    }
    let value = Plain::random(random, 2);
    match (plain, random.u8(..8)) {
        (Plain::Scalar(Model::String(text)), ..6) => {
            let more = some_text(random);
            json.append_text(&location, more.as_bytes());
            *text += &more;
        }
        (Plain::Container { is_object: true, children }, ..3) if !children.is_empty() => {
            let at = random.usize(..children.len());
            json.remove_member(&location, at);
            assert!(json.at(&location).member(children.swap_remove(at).0.as_bytes()).is_none());
        }
        (Plain::Container { is_object: true, children }, ..7) => {
            let name = format!("new{serial}");
            json.add_member(&location, name.as_bytes(), &parsed(&value.text())).unwrap();
            children.push((name, value));
        }
        (Plain::Container { is_object: false, children }, ..3) => {
            let start = random.usize(..=children.len());
            let range = start..children.len().min(start + random.usize(..150));
            json.remove_elements(&location, range.clone());
            children.drain(range);
        }
        (Plain::Container { is_object: false, children }, ..7) => {
            let at = random.usize(..=children.len());
            json.insert(&location, at, &[parsed(&value.text())]).unwrap();
            children.insert(at, (String::new(), value));
        }
        (plain, _) => {
            json.replace(&location, &parsed(&value.text())).unwrap();
            *plain = value;
        }
    }
}

#[test]
fn random_changes_give_what_they_do_to_a_plain_tree_and_leave_a_clone_alone() {
    for seed in 0..6 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let children = (0..3).map(|at| (at.to_string(), Plain::random(random, 3))).collect();
        let mut plain = Plain::Container { is_object: seed % 2 == 0, children };
        let mut json = document(&plain.text());
        for round in 0..8 {
            let frozen = (json.clone(), plain.text());
            (0..60).for_each(|step| change(random, &mut json, &mut plain, round * 60 + step));
            assert!(text_of(&json) == plain.text(), "seed {seed}, round {round}");
            assert!(text_of(&frozen.0) == frozen.1, "seed {seed}, round {round}");
        }
    }
}

#[test]
fn an_object_finds_each_member_while_it_grows_and_shrinks() {
    let (mut json, names) = (document("{}"), Vec::from_iter((0..1500).map(|it| format!("n{it}"))));
    names
        .iter()
        .for_each(|name| json.add_member(&[], name.as_bytes(), &parsed(&name[1..])).unwrap());
    for (number, name) in names.iter().enumerate() {
        let (position, value) = json.root().member(name.as_bytes()).unwrap();
        assert_eq!(value.shape(), Shape::Number(Number::Integer(number as i64)));
        json.remove_member(&[], position);
    }
    assert_eq!(text_of(&json), "{}");
}

#[test]
fn a_repeated_name_keeps_its_first_place_and_its_last_value() {
    for count in [1, 500] {
        let others: String = (0..count).map(|it| format!(r#""k{it}":0,"#)).collect();
        let json = document(&format!(r#"{{"a":1,{others}"a":2,"z":3}}"#));
        assert_eq!(text_of(&json), format!(r#"{{"a":2,{others}"z":3}}"#));
        assert_eq!(json.root().member(b"z").unwrap().0, count + 1);
    }
}

#[test]
fn numbers_come_back_exactly() {
    let text = "[0,63,64,-1,9223372036854775807,-9223372036854775808,18446744073709551615,0.0,-0.0,\
                2.0,19.99,-2147483.648,1e-11,0.10000000149011612,0.30000000000000004,5e-324,\
                1.7976931348623157e308]";
    assert_eq!(text_of(&document(text)), text);
}

#[test]
fn a_name_that_recurs_is_shared_and_one_that_looks_like_data_is_not() {
    let sizes = |text| [(); 3].map(|()| document(text).root().memory_usage());
    let [first, _, third] = sizes(r#"{"delivery_address":1}"#);
    assert!(third < first / 2);
    let [first, _, third] = sizes(r#"{"order-20240117":1}"#);
    assert_eq!(third, first);
}

/// Has every kind of large value, and nulls, which a merge would lose.
fn large_document() -> String {
    let member =
        |it: usize| format!(r#""m{it}":{}"#, ["null", "0.1", r#"{"a":null}"#, "[null]"][it % 4]);
    let object = Vec::from_iter((0..3000).map(member)).join(",");
    let array = Vec::from_iter((0..5000).map(|it| (it * 7919).to_string())).join(",");
    let string = r#"é\"\u0001"#.repeat(20_000);
    format!(r#"{{"q\"\\'\n":[1,{{{object}}},[{array}],"{string}"],"":"{string}","z":null}}"#)
}

/// Changes the document after each piece.
fn drain(mut pieces: Pieces, mut value: Value, out: &mut Vec<u8>) {
    for count in 1.. {
        let start = out.len();
        let is_done = pieces.next(&value, out);
        assert!(out.len() - start < 128 << 10);
        let Value::Json(json) = &mut value else { unreachable!() };
        json.insert(&[0, 2], 0, &[parsed("1")]).unwrap();
        json.remove_member(&[0, 1], 0);
        json.append_text(&[1], b"more");
        if is_done {
            return assert!(count > 5);
        }
    }
}

#[test]
fn a_snapshot_writes_a_large_document_in_pieces_as_it_was() {
    let mut value = Value::from(document(&large_document()));
    let (whole, mut out) = (dump(&value, false), vec![value.rdb_kind()]);
    let (version, pieces) = (value.rdb_version(), value.freeze_for_snapshot(&mut out, false));
    drain(pieces.unwrap(), value, &mut out);
    codec::seal(&mut out, version);
    assert!(out == whole);
}

#[test]
fn a_move_builds_a_large_document_in_pieces_as_it_was() {
    let (text, mut out, mut target) = (large_document(), Vec::new(), Fixture::new());
    let mut value = Value::from(document(&text));
    drain(value.freeze_for_move(b"k").unwrap(), value, &mut out);
    let mut rest = &out[..];
    while let Some((command, len)) = Frame::parse(rest).unwrap() {
        let argv = Vec::from_iter(command.as_array().unwrap().iter().filter_map(Frame::as_bytes));
        assert!(!matches!(target.call(&argv), Frame::Error(_) | Frame::Null));
        rest = &rest[len..];
    }
    assert!(target.run("JSON.GET k") == text);
}

#[test]
fn a_large_document_is_freed_in_steps_that_spare_a_copy() {
    let text = format!("[[{}0]]", "1,".repeat(100_000));
    let mut json = document(&text);
    let mut copy = json.duplicate();
    copy.insert(&[], 1, &[parsed("1")]).unwrap();
    assert!(copy.free_step());
    drop(copy);
    assert!(text_of(&json) == text);
    assert!(std::iter::repeat_with(|| json.free_step()).take_while(|is_done| !is_done).count() > 1);
}

fn restored(version: u16, body: &[u8]) -> Option<String> {
    let mut bytes = vec![codec::format::kind::MODULE];
    codec::module::TypeId::new(b"ReJSON-RL", version).write(&mut bytes);
    codec::module::write_string(&mut bytes, body, false);
    codec::module::write_end(&mut bytes);
    codec::seal(&mut bytes, Value::from(Json::default()).rdb_version());
    let Value::Json(json) = payload::restore(&bytes, &Limits::default()).ok()? else { return None };
    Some(text_of(&json))
}

#[test]
fn what_redis_stores_is_read_and_any_part_of_it_is_refused() {
    // The bodies of payloads from RedisJSON 8.8.0.
    for (body, text) in [
        ("a161618201f94100", r#"{"a":[1,2.5]}"#),
        ("d84843010203", "[1,2,3]"),
        ("d84041c8", "[200]"),
        ("d84d44ffff2c01", "[-1,300]"),
        ("d84e4470110100", "[70000]"),
        ("d84f5090eefeffffffffff00f2052a01000000", "[-70000,5000000000]"),
        ("d84748ffffffffffffffff", "[18446744073709551615]"),
        ("d85444662e0042", "[0.0999755859375,3.0]"),
        ("da0001000044cd3d4040", "[0.10009765625,3.0]"),
        ("d85544cdcccc3d", "[0.10000000149011612]"),
        ("d856509a9999999999b93f9a9999999999c93f", "[0.1,0.2]"),
        (
            "8af93c00f98000fb7e37e43c8800759cfb3fb999999999999a241bfffffffffffffffff5f66161a0",
            r#"[1.0,-0.0,1e300,0.1,-5,18446744073709551615,true,null,"a",{}]"#,
        ),
    ] {
        let body = hex::decode(body).unwrap();
        assert_eq!(restored(4, &body).as_deref(), Some(text));
        assert_eq!(restored(3, text.as_bytes()).as_deref(), Some(text));
        assert!((0..body.len()).all(|len| restored(4, &body[..len]).is_none()));
    }
}

#[test]
fn a_payload_that_is_too_deep_or_not_json_is_refused() {
    let nested = |depth| [vec![0x81; depth], vec![1]].concat();
    assert!(restored(4, &nested(MAX_DEPTH)).is_some());
    let (infinity, endless) = (vec![0xf9, 0x7c, 0], [[0x9b].as_slice(), &[0xff; 8]].concat());
    for body in [nested(MAX_DEPTH + 1), nested(100_000), infinity, endless, vec![0x61, 0xff]] {
        assert_eq!(restored(4, &body), None);
    }
    assert_eq!(restored(3, "[".repeat(100_000).as_bytes()), None);
}
