use super::*;

type Model = BTreeMap<StreamId, Vec<Vec<u8>>>;

const ALL: RangeInclusive<StreamId> = StreamId::MIN..=StreamId::MAX;

fn owned<'a>(entries: impl Iterator<Item = Entry<'a>>) -> Vec<(StreamId, Vec<Vec<u8>>)> {
    let elements = |entry: Entry| {
        entry
            .pairs()
            .flat_map(|(field, value)| [field.text().to_vec(), value.text().to_vec()])
            .collect()
    };
    entries.map(|entry| (entry.id, elements(entry))).collect()
}

fn exact(threshold: Threshold) -> Trim {
    Trim { threshold, approximate: false, limit: usize::MAX, references: References::Keep }
}

fn numbered(count: u64) -> Stream {
    let mut stream = Stream::default();
    for ms in 1..=count {
        stream.append(
            StreamId { ms, sequence: 0 },
            &[b"f", b"v"],
            NodeLimits { entries: 10, bytes: 0 },
        );
    }
    stream
}

#[test]
fn a_stream_behaves_as_an_ordered_map_and_its_clones_stay_as_they_were() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut stream, mut model) = (Stream::default(), Model::new());
    for _ in 0..1500 {
        let (clone, cloned_model) = (stream.clone(), model.clone());
        let mut any_id = || StreamId {
            ms: stream.last_id.ms.saturating_sub(random.u64(..40)),
            sequence: random.u64(..2),
        };
        let (a, b) = (any_id(), any_id());
        match random.u8(..20) {
            0 => {
                stream.trim(exact(Threshold::MinId(a)));
                model.retain(|&id, _| id >= a);
            }
            1 => {
                stream.trim(exact(Threshold::MaxLen(15)));
                model = model.into_iter().rev().take(15).collect();
            }
            2..10 => assert_eq!(stream.delete(a), model.remove(&a).is_some()),
            _ => {
                let id = StreamId { ms: stream.last_id.ms + 1, sequence: random.u64(..2) };
                let words: [&[u8]; 3] = [b"a", b"7", b""];
                let pairs: Vec<_> =
                    (0..random.usize(1..3) * 2).map(|_| words[random.usize(..3)]).collect();
                stream.append(id, &pairs, NodeLimits { entries: 4, bytes: 60 });
                model.insert(id, pairs.iter().map(|word| word.to_vec()).collect());
            }
        }
        let ids = a.min(b)..=a.max(b);
        let mut expected: Vec<_> =
            model.range(ids.clone()).map(|(id, e)| (*id, e.clone())).collect();
        assert_eq!(owned(stream.range(ids.clone())), expected);
        expected.reverse();
        assert_eq!(owned(stream.range_backwards(ids)), expected);
        assert_eq!(stream.len(), model.len());
        assert_eq!(owned(clone.range(ALL)), Vec::from_iter(cloned_model));
    }
}

#[test]
fn an_approximate_trim_removes_whole_nodes_within_its_limit() {
    let trim = Trim { approximate: true, ..exact(Threshold::MaxLen(55)) };
    assert_eq!(numbered(100).trim(trim), 40);
    assert_eq!(numbered(100).trim(Trim { limit: 25, ..trim }), 20);
}

#[test]
fn a_respectful_trim_keeps_what_a_group_still_needs() {
    let mut stream = numbered(30);
    let mut group = Group::new(StreamId { ms: 25, sequence: 0 }, None);
    group.add_consumer(b"c", 0);
    group.assign(StreamId { ms: 3, sequence: 0 }, b"c", 0, 1);
    stream.add_group(b"g", group);
    stream.trim(Trim { references: References::Respect, ..exact(Threshold::MaxLen(0)) });
    assert_eq!(Vec::from_iter(stream.range(ALL).map(|entry| entry.id.ms)), [3, 26, 27, 28, 29, 30]);
}

#[test]
fn a_damaged_node_is_refused_or_reads_the_same_both_ways() {
    let stream = numbered(5);
    let node = &stream.nodes()[0];
    let mut random = fastrand::Rng::with_seed(1);
    assert!(Node::from_stored(node.base, node.to_stored()).is_some());
    for _ in 0..2000 {
        let mut pack = node.to_stored();
        let offset = pack.seek(random.usize(..pack.len()));
        pack.replace(offset, *random.choice(&[-1, 0, 1, 2, 3, 5, i64::MAX]).unwrap());
        if let Some(node) = Node::from_stored(node.base, pack) {
            let mut backwards = owned(node.entries().rev());
            backwards.reverse();
            assert_eq!((owned(node.entries()), node.len()), (backwards.clone(), backwards.len()));
        }
    }
}

#[test]
fn a_node_knows_its_size_in_a_file() {
    let mut stream = numbered(3);
    let pairs: [&[u8]; 4] = [b"other", &[b'v'; 300], b"f", b"-70000"];
    stream.append(StreamId { ms: 9000, sequence: 5 }, &pairs, NodeLimits { entries: 0, bytes: 0 });
    let (node, counts) = (&stream.nodes()[0], 4);
    assert_eq!(node.bytes + counts, node.to_stored().serialized_len());
}

#[test]
fn entries_that_a_file_marks_as_deleted_are_cut_out() {
    let stream = numbered(6);
    let node = &stream.nodes()[0];
    let mut pack = node.to_stored();
    // The two counts, and the flags of three entries: each has five elements, from the sixth on.
    for (index, value) in [(0, 3_i64), (1, 3), (5, 3), (15, 3), (20, 3)] {
        pack.replace(pack.seek(index), value);
    }
    let loaded = Node::from_stored(node.base, pack).unwrap();
    assert_eq!(Vec::from_iter(loaded.entries().map(|entry| entry.id.ms)), [2, 5, 6]);
}
