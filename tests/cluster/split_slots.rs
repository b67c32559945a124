//! While a slot moves key by key, a command runs only where all the keys that it touches are.

use std::thread;

use super::model::{Model, is_refusal};
use super::pair::Pair;
use crate::support::{Client, Cluster, tag_of, wait_until};

/// `@` stands for a prefix of the case's own, in slot 3300. Keys whose names start with `moved`
/// are on the target, `new` does not exist, and the rest are on the source.
const KEYS: [&str; 5] =
    ["SET @n 100", "SET @w1 one", "RPUSH @list 1", "SET @moved1 200", "RPUSH @movedlist 1"];

const TRANSACTIONS: &[&[&str]] = &[
    &["MULTI", "SET @new 1", "INCR @n", "EXEC"],
    &["MULTI", "INCR @n", "SET @new 1", "EXEC"],
    &["MULTI", "INCR @moved1", "INCR @n", "EXEC"],
    &["MULTI", "GET @new", "DEL @n", "EXEC"],
    &["MULTI", "RPUSH @new 1", "LMOVE @list @new LEFT LEFT", "EXEC"],
];

const UNDECLARED_KEYS: &[&[&str]] = &[
    &["EVAL \"return redis.call('INCR', ARGV[1])\" 1 @new @n"],
    &["EVAL \"return redis.call('INCR', ARGV[1])\" 1 @moved1 @n"],
    &["EVAL \"redis.call('INCR', KEYS[1]) return redis.call('INCR', ARGV[1])\" 1 @n @moved1"],
    &["EVAL \"redis.call('INCR', KEYS[1]) return redis.call('INCR', ARGV[1])\" 1 @n @new"],
    &["FCALL bump 1 @new @n"],
    &["FCALL bump 1 @n @moved1"],
    &["MULTI", "INCR @n", "FCALL bump 1 @n @moved1", "EXEC"],
    &["SORT @list GET @w* STORE @new"],
    &["SORT @movedlist GET @w* STORE @movedlist"],
    &["SORT @list GET @moved* STORE @list"],
    &["SORT_RO @movedlist GET @w*"],
];

const LIBRARY: &str = "\"#!lua name=lib\\nredis.register_function('bump', function(keys, args) \
    redis.call('INCR', keys[1]) return redis.call('INCR', args[1]) end)\"";

struct Scene {
    cluster: Cluster,
    model: Model,
    requests: Vec<Vec<String>>,
    /// The keys that are to be on the target.
    moved: String,
}

impl Scene {
    fn prepare(cases: &[&[&str]]) -> Scene {
        let (cluster, mut model) =
            (Cluster::up("--shards 2 --replicas 0 -- --enable-debug-command yes"), Model::start());
        let (mut source, mut requests, mut moved) = (cluster.primary(1), Vec::new(), String::new());
        model.prepare(&mut source, &format!("FUNCTION LOAD {LIBRARY}"));
        for (number, case) in cases.iter().enumerate() {
            let name = |text: &&str| text.replace('@', &format!("{{b}}{number}:"));
            KEYS.iter().for_each(|command| model.prepare(&mut source, &name(command)));
            requests.push(case.iter().map(name).collect());
            moved += &name(&" @moved1 @movedlist");
        }
        Scene { cluster, model, requests, moved }
    }

    fn migrate_by_hand(mut self) {
        let mut pair = Pair::of(&self.cluster);
        pair.open(3300);
        assert_eq!(pair.migrate(&self.moved), "OK");
        for commands in &self.requests {
            self.model.observe(commands, &follow_redirections(pair.ports[0], commands));
        }
        pair.finish(3300);
        self.model.assert_matches(&self.cluster);
    }

    /// Sends the requests to `port` while a job has the slot open, and returns the replies.
    fn migrate_by_job(mut self, port: fn(&Cluster) -> u16) -> Vec<String> {
        let (cluster, mut source) = (&self.cluster, self.cluster.primary(1));
        // The job opens both slots at once, and is busy with the first for about two seconds.
        self.model.prepare(&mut source, &format!("DEBUG POPULATE 200 {{{}}} 1000", tag_of(3299)));
        let order = |options| cluster.reshard_command("3299-3300", 2, options);
        cluster.operate(&order("--mode keys --rate 100kb --no-wait"));
        wait_until("the slot to open", || {
            source.text("CLUSTER NODES").contains("[3300->-")
                || source.text("GET b").starts_with("MOVED")
        });
        // A command with keys on both sides has them sent ahead.
        source.text(&format!("EXISTS {{b}}absent {}", self.moved));

        let port = port(cluster);
        let replies: Vec<_> = thread::scope(|scope| {
            let start = |commands| scope.spawn(move || follow_redirections(port, commands));
            let clients: Vec<_> = self.requests.iter().map(Vec::as_slice).map(start).collect();
            clients.into_iter().map(|client| client.join().unwrap()).collect()
        });
        cluster.operate(&order("--mode keys --rate 1gb"));
        for (commands, reply) in self.requests.iter().zip(&replies) {
            self.model.observe(commands, reply);
        }
        self.model.assert_matches(cluster);
        replies
    }
}

/// Sends all of `commands` to wherever the first redirection among their replies points, as ioredis
/// does. Returns the last reply.
fn follow_redirections(mut port: u16, commands: &[String]) -> String {
    let (mut is_asking, mut hops) = (false, 0..16);
    loop {
        let mut client = Client::connect(port);
        if is_asking {
            client.expect(&[("ASKING", "OK")]);
        }
        client.send_together(commands);
        let mut replies: Vec<_> = commands.iter().map(|_| client.read_text()).collect();
        let redirection =
            replies.iter().find(|it| it.starts_with("ASK ") || it.starts_with("MOVED "));
        let Some(redirection) = redirection.filter(|_| hops.next().is_some()) else {
            return replies.pop().unwrap();
        };
        is_asking = redirection.starts_with("ASK ");
        port = redirection.rsplit(':').next().unwrap().parse().unwrap();
    }
}

fn source_port(cluster: &Cluster) -> u16 {
    cluster.ports.first
}

#[test]
fn a_transaction_sees_its_keys_on_both_sides_of_a_job() {
    Scene::prepare(TRANSACTIONS).migrate_by_job(source_port);
}

#[test]
fn a_transaction_with_keys_on_both_sides_of_a_manual_migration_runs_whole_or_not_at_all() {
    Scene::prepare(TRANSACTIONS).migrate_by_hand();
}

#[test]
fn a_transaction_that_follows_its_watched_key_does_not_run_without_its_own() {
    let cluster = Cluster::up("--shards 2 --replicas 0");
    let mut pair = Pair::of(&cluster);
    pair.source.expect(&[("SET {b}n 100", "OK")]);
    pair.open(3300);
    assert_eq!(pair.source.text("WATCH {b}absent"), pair.redirection("ASK", 1));
    pair.target.expect(&[
        ("ASKING", "OK"),
        ("WATCH {b}absent", "OK"),
        ("ASKING", "OK"),
        ("MULTI", "OK"),
        ("INCR {b}n", "QUEUED"),
        ("EXEC", "TRYAGAIN Multiple keys request during rehashing of slot"),
    ]);
}

#[test]
fn scripts_and_sort_patterns_wait_for_a_job_to_bring_their_slot_together() {
    let replies = Scene::prepare(UNDECLARED_KEYS).migrate_by_job(source_port);
    assert!(!replies.iter().any(|reply| is_refusal(reply)), "{replies:?}");
}

#[test]
fn scripts_and_sort_patterns_run_whole_or_not_at_all_during_a_manual_migration() {
    Scene::prepare(UNDECLARED_KEYS).migrate_by_hand();
}

#[test]
fn the_routers_clients_see_no_refusal_while_a_job_splits_their_slot() {
    let scene = Scene::prepare(&[TRANSACTIONS, UNDECLARED_KEYS].concat());
    let replies = scene.migrate_by_job(Cluster::router_port);
    assert!(!replies.iter().any(|reply| is_refusal(reply)), "{replies:?}");
}

fn block(mut waiter: Client, command: &str, node: &mut Client) -> Client {
    let before = node.figure("blocked_clients");
    waiter.send(command);
    wait_until("the client to block", || node.figure("blocked_clients") > before);
    waiter
}

const READ_GROUP: &str = "XREADGROUP GROUP workers ann BLOCK 0 STREAMS b >";

#[test]
fn a_blocked_command_is_sent_after_a_key_that_migrates() {
    let cluster = Cluster::up("--shards 2 --replicas 0");
    let mut pair = Pair::of(&cluster);
    pair.source.expect(&[
        ("XGROUP CREATE b workers $ MKSTREAM", "OK"),
        ("XADD {b}log 1 event start", "1-0"),
        ("RPUSH {b}done old", "1"),
    ]);
    let commands =
        [READ_GROUP, "XREAD BLOCK 0 STREAMS {b}log $", "BLMOVE {b}jobs {b}done LEFT LEFT 0"];
    let [mut reader, others @ ..] =
        commands.map(|command| block(cluster.primary(1), command, &mut pair.source));
    pair.open(3300);
    assert_eq!(pair.migrate("b {b}log {b}done"), "OK");
    assert_eq!(reader.read_text(), pair.redirection("ASK", 1));
    // These may wait for the slot to change hands, since nothing can wake them here.
    pair.finish(3300);
    for mut waiter in others {
        let reply = waiter.read_text();
        assert!(["ASK", "MOVED"].map(|it| pair.redirection(it, 1)).contains(&reply), "{reply}");
    }
}

#[test]
fn a_command_that_blocked_after_asking_is_served_on_the_target() {
    let cluster = Cluster::up("--shards 2 --replicas 0");
    let (mut pair, mut waiter) = (Pair::of(&cluster), cluster.primary(2));
    pair.source.expect(&[("SET {b}left behind", "OK")]);
    pair.open(3300);
    waiter.expect(&[("ASKING", "OK")]);
    let mut waiter = block(waiter, "BLPOP b 0", &mut pair.target);
    pair.target.expect(&[("ASKING", "OK"), ("RPUSH b job", "1")]);
    assert_eq!(waiter.read_text(), "b job");
}

#[test]
fn a_reader_of_a_group_stays_blocked_in_the_router_while_its_stream_moves() {
    let cluster = Cluster::up("--shards 2 --replicas 0");
    let mut client = Client::connect(cluster.router_port());
    client.expect(&[("XGROUP CREATE b workers $ MKSTREAM", "OK")]);
    for (id, (mode, source, target)) in (1..).zip([("keys", 1, 2), ("atomic", 2, 1)]) {
        let waiter = Client::connect(cluster.router_port());
        let mut waiter = block(waiter, READ_GROUP, &mut cluster.primary(source));
        cluster.operate(&cluster.reshard_command("3300", target, &format!("--mode {mode}")));
        client.expect(&[(&format!("XADD b {id} job {mode}"), &format!("{id}-0"))]);
        assert_eq!(waiter.read_text(), format!("b {id}-0 job {mode}"));
    }
}

#[test]
fn the_router_hides_a_manual_migration_from_scripts_and_blocked_readers() {
    let cluster = Cluster::up("--shards 2 --replicas 0");
    let mut pair = Pair::of(&cluster);
    let [mut client, reader, popper, mut unlucky] = [cluster.router_port(); 4].map(Client::connect);
    client.expect(&[("XGROUP CREATE b workers $ MKSTREAM", "OK"), ("SET {b}n 100", "OK")]);
    let mut reader = block(reader, READ_GROUP, &mut pair.source);
    let mut popper = block(popper, "BLMOVE {b}jobs {b}done LEFT LEFT 0", &mut pair.source);
    pair.open(3300);
    assert_eq!(pair.migrate("b"), "OK");
    // A node answers this with TRYAGAIN until the migration is over.
    unlucky.send("EXISTS b {b}absent");
    client.expect(&[
        ("EVAL \"return redis.call('INCR', ARGV[1])\" 1 {b}absent {b}n", "101"),
        ("XADD b 1 job first", "1-0"),
    ]);
    assert_eq!(reader.read_text(), "b 1-0 job first");
    pair.finish(3300);
    assert_eq!(unlucky.read_text(), "1");
    client.expect(&[("RPUSH {b}jobs second", "1")]);
    assert_eq!(popper.read_text(), "second");
}
