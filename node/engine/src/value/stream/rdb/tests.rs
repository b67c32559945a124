use super::Writer;
use crate::Limits;
use crate::rdb::{Version, payload};
use crate::testing::Fixture;
use crate::value::Stream;
use crate::value::stream::{NodeLimits, StreamId};

fn restored(payload: &[u8]) -> Fixture {
    let mut fixture = Fixture::new();
    fixture.db.restore(b"s", payload::restore(payload, &Limits::default()).unwrap(), None, None);
    fixture
}

#[test]
fn a_stream_is_written_as_it_was_at_the_start() {
    let mut fixture = Fixture::new();
    for number in 1..250 {
        fixture.run(&format!("XADD s {number} f{} {number}", number % 2));
    }
    for group in ["g", "h"] {
        fixture.run(&format!("XGROUP CREATE s {group} 0"));
        for consumer in ["ann", "bob"] {
            fixture.run(&format!("XREADGROUP GROUP {group} {consumer} COUNT 9 STREAMS s >"));
        }
    }
    let before = fixture.run("XINFO STREAM s FULL COUNT 0");
    let mut writer = Writer::new(&fixture.db.read::<Stream>(b"s").unwrap().unwrap());
    let (mut out, mut full) = (vec![crate::codec::format::kind::STREAM_3], 2);
    while !writer.write(&mut out, full, true) {
        full = out.len() + 1;
        fixture.run("XREADGROUP GROUP h ann COUNT 1 STREAMS s >");
        fixture.run("XADD s MAXLEN 200 DELREF * f v");
    }
    payload::seal(&mut out, Version::Plain);
    assert_eq!(restored(&out).run("XINFO STREAM s FULL COUNT 0"), before);
}

/// Dumped by Redis 8.8 after XADD IDMP, XNACK of 1-1, and XDEL of the pending 2-1.
const LATEST: &str = "\
        1b0110000000000000000100000000000000013e3e0000001600020101010101816102000102010001000101\
        0104010101010100010101816202020106010201f4943c2daea201000009dfff0203010401ff0281000001a2\
        ae2d3c9500010102010301016702010202000000000000000100000000000000010000000000000000010000\
        0000000000020000000000000001953c2daea201000001010163953c2daea2010000953c2daea20100000100\
        0000000000000200000000000000010100000000000000010000000000000001406440640101700101698100\
        0001a2ae2d3c950001000e00323f6556e64bb17d";

#[test]
fn the_latest_encoding_keeps_its_entries_its_producers_and_all_that_is_pending() {
    restored(&hex::decode(LATEST).unwrap()).expect(&[
        ("XLEN s", "2"),
        ("XRANGE s - 9", "[[1-1 [a 1]]]"),
        ("XPENDING s g", "[2 1-1 2-1 [[c 1]]]"),
        ("XPENDING s g IDLE 1 - 1-1 9", "[[1-1  -1 1]]"),
        ("XADD s IDMP p i * a 3", "1798218529941-0"),
        ("XAUTOCLAIM s g d 0 - JUSTID", "[0-0 [1-1] [2-1]]"),
    ]);
}

#[test]
fn a_damaged_stream_is_refused_or_usable() {
    let sound = hex::decode(LATEST).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let mut damaged = sound[..sound.len() - 10].to_vec();
        damaged[random.usize(1..sound.len() - 10)] = random.u8(..);
        payload::seal(&mut damaged, Version::Arrays);
        if payload::restore(&damaged, &Limits::default()).is_ok() {
            let mut fixture = restored(&damaged);
            for command in ["XINFO STREAM s FULL", "XAUTOCLAIM s g d 0 -", "XADD s MAXLEN 1 * f v"]
            {
                fixture.run(command);
            }
            assert_eq!(fixture.run("XLEN s"), "1");
        }
    }
}

fn with_entry(ms: u64, pairs: &[&[u8]]) -> Stream {
    let mut stream = Stream::default();
    stream.append(StreamId { ms, sequence: 0 }, pairs, NodeLimits { entries: 0, bytes: 0 });
    stream
}

#[test]
fn counters_that_xsetid_would_refuse_are_brought_into_range() {
    let mut stream = with_entry(5, &[b"f", b"v"]);
    (stream.max_deleted_id, stream.entries_added) = (StreamId::MAX, 0);
    let fixture = restored(&payload::dump(&stream.into(), false));
    let stream = fixture.db.read::<Stream>(b"s").unwrap().unwrap();
    assert_eq!((stream.max_deleted_id, stream.entries_added), (StreamId { ms: 5, sequence: 0 }, 1));
}

#[test]
fn an_entry_that_xadd_would_refuse_is_refused() {
    for stream in [with_entry(5, &[]), with_entry(0, &[b"f", b"v"])] {
        let dumped = payload::dump(&stream.into(), false);
        assert!(payload::restore(&dumped, &Limits::default()).is_err());
    }
}
