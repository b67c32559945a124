//! Snapshots against a model that is taken at their start.

use std::collections::BTreeMap;

use super::{Progress, SnapshotId, SnapshotOptions};
use crate::db::{Candidates, Eviction, Victim};
use crate::rdb::{Item, Reader, write};
use crate::testing::Fixture;

type Contents = BTreeMap<(usize, String), String>;

fn contents(fixture: &mut Fixture) -> Contents {
    fixture.db.assert_sizes_add_up();
    // At the start of time nothing has expired.
    let (now, mut contents) = (std::mem::take(&mut fixture.db.now), Contents::new());
    for database in 0..2 {
        fixture.db.select(database);
        for key in fixture.run("KEYS *").trim_matches(['[', ']']).split_whitespace() {
            let read = match fixture.run(&format!("TYPE {key}")).as_str() {
                "string" => "GET _",
                "list" => "LRANGE _ 0 -1",
                "set" => "SORT_RO _ ALPHA",
                _ => "ZRANGE _ 0 -1 WITHSCORES",
            };
            let [value, deadline] = [read, "PEXPIRETIME _"]
                .map(|read| fixture.run(&read.replace(" _", &format!(" {key}"))));
            contents.insert((database, key.into()), format!("{value} {deadline}"));
        }
    }
    fixture.db.now = now;
    contents
}

fn decode(body: &[u8]) -> Contents {
    let mut file = Vec::new();
    write::header(&mut file, crate::rdb::Version::Plain);
    file.extend(body);
    write::end(&mut file);
    file.extend([0; 8]);
    let (mut reader, mut copy) = (Reader::new(&file[..]).unwrap(), Fixture::new());
    copy.db.now = 0;
    while let Some(item) = reader.next(&copy.db.limits).unwrap() {
        match item {
            Item::SelectDb(number) => copy.db.select(number as usize),
            Item::Key(key) => {
                assert!(copy.db.peek(&key.name).is_none(), "a key was written twice");
                copy.db.restore(&key.name, key.value, key.deadline, None);
            }
            _ => unreachable!(),
        }
    }
    contents(&mut copy)
}

fn change(rng: &mut fastrand::Rng, fixture: &mut Fixture) {
    fixture.db.select(rng.usize(..2));
    fixture.db.now += 1;
    let (key, other, n) = (rng.u32(..400), rng.u32(..400), rng.u32(..1500));
    let many =
        |prefix: &str| (0..700).map(|n| format!("{prefix}member{n}")).collect::<Vec<_>>().join(" ");
    let command = match rng.u32(..2000) {
        0 => return fixture.db.flush(fixture.db.selected()),
        1..4 => return fixture.db.swap(0, 1),
        4..20 => {
            fixture.db.evict(Eviction(Candidates::AllKeys, Victim::Random), 1);
            return;
        }
        20..60 => {
            fixture.db.expire_next(3);
            return;
        }
        60..64 => format!("SADD set {}", many("")),
        64..68 => format!("ZADD zset {}", many("1 ")),
        68..70 => format!("DEL {}", ["set", "zset", "list"][rng.usize(..3)]),
        70..72 => format!("RENAME {} moved", ["set", "zset", "list"][rng.usize(..3)]),
        72..200 => format!("SREM set member{n}"),
        200..300 => format!("SADD set member{n}"),
        300..450 => format!("ZINCRBY zset 1 member{n}"),
        450..500 => format!("ZREM zset member{n}"),
        500..560 => format!("RPUSH list {n:03000}"),
        560..580 => "LPOP list".into(),
        580..700 => format!("DEL {key}"),
        700..800 => format!("RENAME {key} {other}"),
        800..850 => format!("MOVE {key} {}", n % 2),
        850..950 => format!("PEXPIRE {key} {n}"),
        950..1100 => format!("APPEND {key} x"),
        _ => format!("SET {key} {n}"),
    };
    fixture.run(&command);
}

#[test]
fn overlapping_snapshots_each_hold_their_own_moment() {
    let (mut rng, mut fixture) = (fastrand::Rng::with_seed(11), Fixture::new());
    fixture.db.journal.set_has_reader(false);
    let (mut running, mut finished): (Vec<(SnapshotId, Contents, Vec<u8>)>, _) = (Vec::new(), 0);
    while finished < 25 {
        (0..rng.usize(..12)).for_each(|_| change(&mut rng, &mut fixture));
        fixture.db.reclaim();
        if rng.u8(..30) == 0
            && let Some(snapshot) = fixture.db.begin_snapshot(SnapshotOptions::default())
        {
            running.push((snapshot, contents(&mut fixture), Vec::new()));
        }
        let Some(index) = rng.choice(0..running.len()) else { continue };
        if rng.u16(..300) == 0 {
            fixture.db.abandon_snapshot(running.remove(index).0);
            continue;
        }
        match fixture.db.advance_snapshot(&running[index].0) {
            Progress::Working => {}
            Progress::Chunk(bytes) => running[index].2.extend(bytes),
            Progress::Finished => {
                let (_, expected, body) = running.remove(index);
                assert!(decode(&body) == expected, "snapshot {finished} differs");
                finished += 1;
            }
        }
    }
}
