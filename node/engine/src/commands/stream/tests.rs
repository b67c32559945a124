use crate::testing::Fixture;

fn with_three_entries() -> Fixture {
    let mut fixture = Fixture::new();
    for command in ["XADD s 1 f a", "XADD s 2 f b", "XADD s 3 f c", "XGROUP CREATE s g 0"] {
        fixture.run(command);
    }
    fixture
}

#[test]
fn ids_only_rise_and_ranges_read_both_ways() {
    with_three_entries().expect(&[
        ("XADD s 3-* f d", "3-1"),
        (
            "XADD s 2-* f d",
            "ERR The ID specified in XADD is equal or smaller than the target stream top item",
        ),
        ("XADD s MAXLEN 4 * f e", "1000000-0"),
        ("XRANGE s - 3", "[[2-0 [f b]] [3-0 [f c]] [3-1 [f d]]]"),
        ("XREVRANGE s (3-1 - COUNT 1", "[[3-0 [f c]]]"),
        ("XREAD STREAMS s missing + 0", "[[s [[1000000-0 [f e]]]]]"),
        ("XREAD BLOCK 0 STREAMS s $", "nil"),
        ("XADD missing NOMKSTREAM * f v", "nil"),
        ("EXISTS missing", "0"),
    ]);
}

#[test]
fn a_group_delivers_each_entry_once_until_it_is_claimed() {
    let mut fixture = with_three_entries();
    fixture.expect(&[
        ("XREADGROUP GROUP g ann COUNT 2 STREAMS s >", "[[s [[1-0 [f a]] [2-0 [f b]]]]]"),
        ("XDEL s 1", "1"),
        ("XREADGROUP GROUP g ann STREAMS s 0", "[[s [[1-0 nil] [2-0 [f b]]]]]"),
        ("XCLAIM s g bob 50 2", "[]"),
    ]);
    fixture.db.now += 50;
    fixture.expect(&[
        ("XAUTOCLAIM s g bob 50 -", "[0-0 [[2-0 [f b]]] [1-0]]"),
        ("XPENDING s g - + 9", "[[2-0 bob 0 3]]"),
        (
            "XINFO GROUPS s",
            "[[name g consumers 2 pending 1 last-delivered-id 2-0 entries-read 2 lag 1]]",
        ),
        ("XDELEX s ACKED IDS 2 2 3", "[2 2]"),
        ("XACKDEL s g ACKED IDS 2 2 3", "[1 -1]"),
        ("XPENDING s g", "[0 nil nil nil]"),
    ]);
}

#[test]
fn a_replica_with_other_node_sizes_and_a_later_clock_ends_up_the_same() {
    let (mut primary, mut replica) = (with_three_entries(), Fixture::new());
    primary.db.limits.stream_node_max_entries = 3;
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        primary.db.now += random.i64(0..3);
        let (name, id) = (random.char('a'..='c'), primary.db.now - random.i64(0..30));
        let how = random.choice(["KEEPREF", "DELREF", "ACKED"]).unwrap();
        primary.run(&match random.u8(..12) {
            0 => format!("XADD s {how} MAXLEN ~ 9 LIMIT 4 * f v"),
            1 => format!("XTRIM s MINID ~ {id} {how}"),
            2 => format!("XREADGROUP GROUP g {name} COUNT 3 STREAMS s >"),
            3 => format!("XREADGROUP GROUP g {name} NOACK COUNT 1 STREAMS s >"),
            4 => format!("XREADGROUP GROUP g {name} STREAMS s {id}"),
            5 => format!("XCLAIM s g {name} 5 {id} IDLE 3 FORCE LASTID {id}"),
            6 => format!("XAUTOCLAIM s g {name} 9 {id} COUNT 2"),
            7 => format!("XACKDEL s g {how} IDS 1 {id}"),
            8 => format!("XDELEX s {how} IDS 1 {id}"),
            _ => "XADD s * f v".into(),
        });
        replica.db.now = primary.db.now + 77;
        for command in primary.journal().iter().filter(|command| command.starts_with('X')) {
            replica.run(command);
        }
        replica.db.now = primary.db.now;
        for view in ["XRANGE s - +", "XINFO GROUPS s", "XPENDING s g - + 999"] {
            assert_eq!(replica.run(view), primary.run(view));
        }
    }
}

fn with_readers() -> Fixture {
    let mut fixture = Fixture::new();
    for id in 1..=4 {
        fixture.run(&format!("XADD s {id} f v"));
    }
    fixture.run("XGROUP CREATE s g 0");
    fixture.run("XREADGROUP GROUP g ann COUNT 3 STREAMS s >");
    fixture
}

/// Checks that a replica, and a copy by `DUMP`, answer as the original does.
#[track_caller]
fn expect_everywhere(mut original: Fixture, steps: &[(&str, &str)]) {
    let (mut replica, mut copy) = (Fixture::new(), Fixture::new());
    (replica.db.now, copy.db.now) = (original.db.now, original.db.now);
    replica.replay(&original.replicated());
    let payload = original.call(&[b"DUMP", b"s"]);
    copy.call(&[b"RESTORE", b"s", b"0", payload.as_bytes().unwrap()]);
    for mut fixture in [original, replica, copy] {
        fixture.expect(steps);
    }
}

#[test]
fn claiming_takes_what_was_given_back_then_what_has_waited_then_what_is_new() {
    let mut fixture = with_readers();
    fixture.expect(&[("XNACK s g FAIL IDS 1 3", "1"), ("XNACK s g SILENT IDS 2 2 9", "1")]);
    fixture.db.now += 50;
    expect_everywhere(
        fixture,
        &[
            ("XPENDING s g - + 9", "[[1-0 ann 50 1] [2-0  -1 0] [3-0  -1 1]]"),
            (
                "XREADGROUP GROUP g bob COUNT 1 CLAIM 51 STREAMS s >",
                "[[s [[3-0 [f v] 1000050 1]]]]",
            ),
            (
                "XREADGROUP GROUP g bob CLAIM 50 STREAMS s >",
                "[[s [[2-0 [f v] 1000050 0] [1-0 [f v] 50 1] [4-0 [f v] 0 0]]]]",
            ),
            ("XPENDING s g", "[4 1-0 4-0 [[bob 4]]]"),
        ],
    );
}

#[test]
fn a_message_is_a_duplicate_for_as_long_as_the_window_holds_it() {
    let mut fixture = Fixture::new();
    fixture.expect(&[
        ("XADD s 1 f v", "1-0"),
        ("XCFGSET s IDMP-DURATION 5 IDMP-MAXSIZE 2", "OK"),
        ("XADD s IDMP p a * f v", "1000000-0"),
        ("XADD s IDMP p b * f v", "1000000-1"),
        ("XADD s IDMPAUTO p MAXLEN 0 * f v g w", "1000000-2"),
        ("XADD s IDMP p b * f other", "1000000-1"),
    ]);
    fixture.db.now += 4999;
    expect_everywhere(
        fixture,
        &[
            ("XADD s IDMPAUTO p * g w f v", "1000000-2"),
            ("XADD s IDMP p b * f v", "1000000-1"),
            ("XADD s IDMP p a * f v", "1004999-0"),
        ],
    );
}

#[test]
fn old_messages_are_forgotten_and_a_late_replay_adds_no_duplicate() {
    let mut fixture = Fixture::new();
    for producer in 0..50 {
        fixture.run(&format!("XADD s IDMP p{producer} a * f v"));
    }
    fixture.expect(&[("XADD s IDMP p0 a * f v", "1000000-0")]);
    fixture.db.now += 100_000;
    fixture.expect(&[("XADD s IDMP p0 a * f v", "1100000-0")]);
    for message in 0..50 {
        fixture.run(&format!("XADD s IDMP p0 {message} * f v"));
    }
    let stream = fixture.db.read::<crate::value::Stream>(b"s").unwrap().unwrap();
    assert_eq!(stream.producers().unwrap().by_name().len(), 1);
    drop(stream);
    fixture.db.now += 1_000_000;
    expect_everywhere(fixture, &[("XLEN s", "101")]);
}

#[test]
fn an_approximate_trim_is_replayed_as_redis_reports_it() {
    let mut commands = Vec::new();
    for line in ["XADD s MAXLEN = 1 LIMIT 1 5 f v", "XADD s 6 f v", "XTRIM s MINID = 6 LIMIT 1"] {
        slotwise_wire::resp::encode_command(&mut commands, &Vec::from_iter(line.split(' ')));
    }
    let mut replica = with_readers();
    replica.replay(&commands);
    replica.expect(&[("XRANGE s - +", "[[6-0 [f v]]]")]);
}
