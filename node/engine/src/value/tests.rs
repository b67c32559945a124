use slotwise_collections::{Listpack, Score};

use super::list::End;
use super::*;
use crate::Limits;
use crate::limits::MAX_PACKED_BYTES;

#[test]
fn a_packed_value_has_a_largest_size_whatever_the_settings_allow() {
    let limits = Limits {
        hash_max_listpack_value: usize::MAX,
        set_max_listpack_value: usize::MAX,
        zset_max_listpack_value: usize::MAX,
        ..Limits::default()
    };
    let members = [b'a', b'b'].map(|byte| vec![byte; MAX_PACKED_BYTES / 2 + 1]);
    let expected = [["listpack"; 3], ["hashtable", "hashtable", "skiplist"]];
    let (mut hash, mut set, mut sorted) = (Hash::default(), Set::default(), SortedSet::default());
    for (member, encodings) in members.iter().zip(expected) {
        hash.insert(member, b"v", None, &limits);
        set.insert(member, &limits);
        sorted.insert(member, Score::default(), &limits);
        assert_eq!([hash.encoding(), set.encoding(), sorted.encoding()], encodings);
    }
    assert_eq!([hash.len(), set.len(), sorted.len()], [2; 3]);

    let listpack: Listpack = members.iter().map(Vec::as_slice).collect();
    let hash = Hash::from_listpack(listpack.clone(), &limits);
    let set = Set::from_listpack(listpack, &limits);
    let entries = members.iter().map(|member| (member.as_slice(), Score::default())).collect();
    let sorted = SortedSet::from_entries(entries, &limits).unwrap();
    assert_eq!([hash.encoding(), set.encoding(), sorted.encoding()], expected[1]);
}

#[test]
fn every_tag_unpacks_as_the_type_that_packs_it() {
    let limits = Limits::default();
    let (mut list, mut hash, mut sorted) = (List::default(), Hash::default(), SortedSet::default());
    let (mut integers, mut words) = (Set::default(), Set::default());
    list.push(End::Back, b"a", &limits);
    hash.insert(b"a", b"b", None, &limits);
    sorted.insert(b"a", Score::default(), &limits);
    integers.insert(b"1", &limits);
    words.insert(b"a", &limits);
    let string = RawString::from(b"a".to_vec());
    let json = json::Parsed::new("[1]", None).unwrap().into_document().unwrap();
    let values: [Value; PACKED_TAGS as usize] = [
        string.into(),
        list.into(),
        integers.into(),
        words.into(),
        sorted.into(),
        hash.into(),
        json.into(),
    ];
    for (value, expected_tag) in values.iter().zip(0..) {
        let (tag, bytes) = value.pack().unwrap();
        assert_eq!((tag, Type::of_tag(tag)), (expected_tag, Some(value.value_type())));
        assert_eq!(dump(&Value::unpack(tag, bytes).unwrap(), false), dump(value, false));
        assert_eq!(Set::unpack_tagged(tag, bytes).is_some(), value.value_type() == Type::Set);
    }
    assert!(Value::unpack(PACKED_TAGS, b"").is_none());
}
