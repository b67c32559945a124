//! A cluster of one shard runs commands across slots. None may be lost when some of those slots move.

use super::model::{Model, is_refusal};
use crate::support::{Client, Cluster, Node, tag_of, wait_until};

/// How each case prepares the keys X and Y, and what it then runs.
type Case = (&'static [&'static str], &'static [&'static str]);

const STRINGS: &[&str] = &["SET X 10", "SET Y 20"];
const LISTS: &[&str] = &["RPUSH X 2 1", "RPUSH Y 3"];
const SETS: &[&str] = &["SADD X 1 2", "SADD Y 3"];
const SORTED_SETS: &[&str] = &["ZADD X 1 one", "ZADD Y 2 two"];

/// The slot that stays, one that has been copied, and one that has yet to be.
const SLOTS: [u16; 3] = [15495, 3300, 8000];
/// Its keys take long to copy.
const SLOW_SLOT: u16 = 7000;

fn one_shard_and_an_empty_one() -> (Cluster, Node) {
    let cluster = Cluster::up("--shards 1 --replicas 0 -- --enable-debug-command yes");
    let node = cluster.spare_node("");
    cluster.operate(&format!("add-node --no-rebalance {}", node.address()));
    (cluster, node)
}

/// Runs each case with its keys in each pair of [`SLOTS`], in the middle of an atomic move.
fn assert_survive_a_move(cases: &[Case]) {
    let (cluster, target) = one_shard_and_an_empty_one();
    let (mut source, mut model) = (cluster.primary(1), Model::start());
    let tags = SLOTS.map(tag_of);
    let pairs = tags.iter().flat_map(|x| tags.iter().map(move |y| (x, y))).filter(|(x, y)| x != y);
    let mut requests = Vec::new();
    for (number, ((x, y), (setup, commands))) in
        pairs.flat_map(|pair| cases.iter().map(move |case| (pair, case))).enumerate()
    {
        let name = |word| match word {
            "X" => format!("{{{x}}}{number}"),
            "Y" => format!("{{{y}}}{number}"),
            word => word.into(),
        };
        let fill_in =
            |command: &&'static str| command.split(' ').map(name).collect::<Vec<_>>().join(" ");
        setup.iter().for_each(|command| model.prepare(&mut source, &fill_in(command)));
        requests.push(commands.iter().map(fill_in).collect::<Vec<_>>());
    }
    let slow = tag_of(SLOW_SLOT);
    model.prepare(&mut source, &format!("DEBUG POPULATE 1000 {{{slow}}} 1000"));
    let copied: u64 = source.text("CLUSTER COUNTKEYSINSLOT 3300").parse().unwrap();

    cluster.operate(&cluster.reshard_command("0-8191", 2, "--rate 20kb --no-wait"));
    let mut observer = target.client();
    wait_until("slot 3300 to be copied", || {
        let report = observer.text("CLUSTER INFO");
        let hidden = report.lines().find_map(|line| line.split_once("hidden_keys:"));
        hidden.unwrap().1.parse::<u64>().unwrap() >= copied
    });
    for commands in &requests {
        source.send_together(commands);
        let replies: Vec<_> = commands.iter().map(|_| source.read_text()).collect();
        let reply = replies.last().unwrap();
        assert!(!is_refusal(reply), "{commands:?}: {reply}");
        model.observe(commands, reply);
    }
    cluster.operate(&cluster.reshard_command("0-8191", 2, "--rate 1gb"));
    model.assert_matches(&cluster);
}

#[test]
fn commands_across_slots_survive_an_atomic_move() {
    assert_survive_a_move(&[
        (STRINGS, &["MSET X 1 Y 1"]),
        (&["SET Y 1"], &["MSETNX X 2 Y 2"]),
        (STRINGS, &["RENAME X Y"]),
        (STRINGS, &["DEL X Y"]),
        (STRINGS, &["UNLINK X Y"]),
        (STRINGS, &["COPY X Y REPLACE"]),
        (STRINGS, &["BITOP OR X X Y"]),
        (LISTS, &["LMOVE X Y LEFT LEFT"]),
        (LISTS, &["BLMOVE X Y LEFT LEFT 0"]),
        (&["RPUSH Y 1 2"], &["LMPOP 2 X Y LEFT"]),
        (LISTS, &["SORT X STORE Y"]),
        (SETS, &["SMOVE X Y 1"]),
        (SETS, &["SUNIONSTORE X X Y"]),
        (SORTED_SETS, &["ZUNIONSTORE X 2 X Y"]),
        (SORTED_SETS, &["ZRANGESTORE X Y 0 -1"]),
    ]);
}

#[test]
fn transactions_and_scripts_across_slots_survive_an_atomic_move() {
    assert_survive_a_move(&[
        (STRINGS, &["MULTI", "INCR X", "INCR Y", "EXEC"]),
        (STRINGS, &["MULTI", "INCR X", "RENAME X Y", "INCR Y", "EXEC"]),
        (STRINGS, &["EVAL \"return redis.call('RENAME', KEYS[1], KEYS[2])\" 2 X Y"]),
        (STRINGS, &["EVAL \"return redis.call('MSET', KEYS[1], 1, ARGV[1], 1)\" 1 X Y"]),
        (
            STRINGS,
            &["EVAL \"redis.call('INCR', ARGV[1]) return redis.call('INCR', ARGV[2])\" 0 X Y"],
        ),
        (LISTS, &["EVAL \"return redis.call('RPOPLPUSH', ARGV[1], ARGV[2])\" 0 X Y"]),
    ]);
}

#[test]
fn a_blocked_command_is_turned_away_when_any_of_its_slots_moves() {
    for mode in ["atomic", "keys"] {
        let (cluster, target) = one_shard_and_an_empty_one();
        let mut source = cluster.primary(1);
        let commands = [
            "BLMOVE a b LEFT LEFT 0",
            "BRPOPLPUSH a b 0",
            "BLPOP a b 0",
            "BLMPOP 0 2 a b LEFT",
            "BZPOPMIN {a}sorted {b}sorted 0",
            "XREAD BLOCK 0 STREAMS {a}log {b}log 0 0",
        ];
        let mut waiters = commands.map(|command| {
            let mut waiter = Client::connect(cluster.ports.first);
            waiter.send(command);
            waiter
        });
        wait_until("the clients to block", || source.figure("blocked_clients") == 6);
        cluster.operate(&cluster.reshard_command("3300", 2, &format!("--mode {mode}")));

        source.expect(&[("RPUSH a job", "1"), ("LRANGE a 0 -1", "job"), ("DBSIZE", "1")]);
        target.client().expect(&[("DBSIZE", "0")]);
        for (command, waiter) in commands.iter().zip(&mut waiters) {
            let reply = waiter.read_text();
            let code = reply.split(' ').next().unwrap();
            assert!(["MOVED", "ASK", "CROSSSLOT"].contains(&code), "{mode}, {command}: {reply}");
        }
    }
}
