//! A cluster that forms and mends itself.

use std::fs;
use std::net::TcpStream;

use redis::Commands;
use serde_json::json;

use crate::support::Member::{Coordinator, Node};
use crate::support::{COORDINATORS, Client, Fleet, slotwise, wait_until};

const KEYS: u32 = 300;

fn fill(fleet: &Fleet) {
    let mut client = fleet.client();
    (0..KEYS).for_each(|key| client.set::<_, _, ()>(key, key).unwrap());
}

#[track_caller]
fn assert_full(fleet: &Fleet) {
    let mut client = fleet.client();
    (0..KEYS).for_each(|key| assert_eq!(client.get(key), Ok(key)));
}

fn members(fleet: &Fleet) -> Vec<u16> {
    let mut numbers = fleet.shards().concat();
    numbers.sort_unstable();
    numbers
}

fn await_votes(fleet: &Fleet, count: usize) {
    wait_until("votes", || fleet.events().matches("caught up and votes").count() == count);
}

#[test]
fn a_shape_forms_across_hosts_and_any_member_may_lose_its_directory() {
    let mut fleet = Fleet::prepare("--shards 2 --durability replicated");
    fleet.node_options = (0..4).map(|it| (it, format!("--cluster-host h{}", it / 2))).collect();
    fleet.form(4);
    assert_eq!(fleet.shards(), [[0, 3], [2, 1]]);
    assert_eq!(fleet.status()["durability"], "replicated");
    assert!(!fleet.events().contains("no vote yet"), "a slow founder had to join");
    fill(&fleet);
    for (round, node) in [(1, 0), (2, 1)] {
        fleet.wipe(&[Node(node), Coordinator(node)]);
        await_votes(&fleet, round);
        wait_until("a release", || fleet.events().matches("was released").count() == round);
        fleet.await_whole(4);
    }
    assert_eq!(fleet.shards(), [[3, 0], [2, 1]]);
    assert_full(&fleet);
    let extra = format!("add-node {}", fleet.address(Node(0)));
    assert!(fleet.failure_of(&extra).contains("has a shape"));
    assert!(fleet.failure_of("scale --replicas 0").contains("needs a replica"));
}

#[test]
fn scaling_keeps_the_keys_and_the_first_nodes_and_the_rest_become_spares() {
    let mut fleet = Fleet::prepare("--shards 1");
    fleet.form(2);
    fill(&fleet);
    assert_eq!(fleet.operate("scale --shards 3")["lacking_nodes"], 4);
    fleet.start((2..6).map(Node));
    fleet.await_whole(6);
    assert_full(&fleet);

    assert_eq!(fleet.operate("scale --shards 2")["is_met"], true);
    assert_eq!((fleet.shards().len(), members(&fleet)), (2, vec![0, 1, 2, 3]));
    assert_full(&fleet);

    // A spare must not bring its old keys back.
    wait_until("spares", || [4, 5].iter().all(|&it| fleet.log(Node(it)).contains("on its own")));
    let spares = json!([4, 5].map(|it| fleet.address(Node(it))));
    wait_until("status to list them", || fleet.status()["spares"] == spares);
    fleet.kill([Node(4), Node(5)]);
    fleet.start([Node(4), Node(5)]);
    fleet.operate("scale --replicas 2");
    fleet.await_whole(6);
    assert_eq!(fleet.status()["spares"], json!([]));
    let output = fleet.attempt("scale --shards 3 --replicas 1");
    assert!(output.status.success(), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stderr).contains("from 2 replicas to 1"));
    fleet.await_whole(6);
    assert_eq!(fleet.shards().len(), 3);
    assert_full(&fleet);
}

#[test]
fn shrinking_into_too_little_memory_fails_and_keeps_every_key() {
    let mut fleet = Fleet::prepare("--shards 2 --replicas 0");
    fleet.form(2);
    let mut client = fleet.client();
    (0..KEYS).for_each(|key| client.set::<_, _, ()>(key, vec![b'x'; 40_000]).unwrap());
    Client::connect(fleet.port(Node(0))).leave_room(2 << 20, "allkeys-lru");
    assert!(fleet.failure_of("scale --shards 1").contains("No data is lost"));
    (0..KEYS).for_each(|key| assert_eq!(client.strlen(key), Ok(40_000)));
    assert_eq!(members(&fleet), [0, 1]);
}

#[test]
fn a_spare_replaces_a_member_that_stays_down_and_that_returns_as_a_spare() {
    let mut fleet = Fleet::prepare("--shards 1");
    fleet.form(2);
    fill(&fleet);
    fleet.start([Node(2)]);
    fleet.operate("scale --replace-after 100ms");
    fleet.kill([Node(0)]);
    wait_until("a replacement", || fleet.shards() == [[1, 2]]);
    fleet.start([Node(0)]);
    wait_until("it to be a spare", || fleet.log(Node(0)).contains("on its own"));
    assert_eq!(Client::connect(fleet.port(Node(0))).text("DBSIZE"), "0");
    assert_full(&fleet);
}

#[test]
fn a_shard_that_lost_its_only_copy_waits_for_an_operator() {
    let mut fleet = Fleet::prepare("--shards 1 --replicas 0");
    fleet.form(1);
    fleet.wipe(&[Node(0)]);
    wait_until("the empty node to join", || fleet.shards() == [[0, 0]]);
    assert!(!fleet.events().contains("promoted"));
    wait_until("the reason", || fleet.status().to_string().contains("with an empty directory"));
    fleet.operate("failover --shard 1 --force");
    fleet.await_whole(1);
    fill(&fleet);
}

#[test]
fn coordinators_that_lost_their_directories_found_nothing_and_one_command_recovers_them() {
    let mut fleet = Fleet::prepare("--shards 1");
    fleet.form(2);
    fill(&fleet);
    let cluster_id = fleet.status()["cluster_id"].clone();
    for (lost, reason) in [(2, "cannot take this one in"), (3, "which no coordinator knows")] {
        fleet.wipe(&COORDINATORS[..lost]);
        wait_until("its complaint", || fleet.log(Coordinator(0)).contains(reason));
        assert!(!fleet.status().to_string().contains("leading"));
        fleet.operate(&format!("recover-coordinators --address {}", fleet.address(Coordinator(1))));
        await_votes(&fleet, 2);
        assert_eq!(fleet.status()["cluster_id"], cluster_id);
        fleet.operate("failover --shard 1");
        fleet.await_whole(2);
    }
    fleet.kill(COORDINATORS);
    fleet.start(COORDINATORS);
    fleet.await_whole(2);
    assert_full(&fleet);
}

#[test]
fn a_crash_of_everything_right_after_a_move_loses_no_key_and_one_of_two_recoveries_wins() {
    let mut fleet = Fleet::prepare("--shards 1 --replicas 0");
    fleet.node_options =
        (0..2).map(|it| (it, "--appendonly yes --appendfsync always".into())).collect();
    fleet.form(1);
    fill(&fleet);
    fleet.start([Node(1)]);
    wait_until("a spare", || fleet.status()["spares"] != json!([]));
    fleet.operate("scale --shards 2");
    fleet.kill([Node(0), Node(1)].into_iter().chain(COORDINATORS));
    COORDINATORS.iter().for_each(|&it| fs::remove_dir_all(fleet.path(it, "")).unwrap());
    fleet.start([Node(0), Node(1)]);
    let is_up = |it| TcpStream::connect(("127.0.0.1", fleet.port(it))).is_ok();
    wait_until("the nodes", || is_up(Node(0)) && is_up(Node(1)));
    fleet.start(COORDINATORS);
    let complains = |it| fleet.log(it).contains("this coordinator waits");
    wait_until("their complaints", || COORDINATORS.into_iter().all(complains));
    let recover = |it| {
        let line = format!("recover-coordinators --address {}", fleet.address(Coordinator(it)));
        fleet.attempt(&line).status.success()
    };
    let (one, other) = std::thread::scope(|scope| {
        let other = scope.spawn(|| recover(1));
        (recover(0), other.join().unwrap())
    });
    assert_ne!(one, other);
    fleet.await_whole(2);
    assert_full(&fleet);
}

#[test]
fn a_shard_goes_on_when_its_directory_is_back_after_a_start_without_it() {
    let mut fleet = Fleet::prepare("--shards 1 --replicas 0");
    fleet.node_options.insert(0, "--appendonly yes --appendfsync always".into());
    fleet.form(1);
    fill(&fleet);
    let (home, aside) = (fleet.path(Node(0), ""), fleet.path(Node(0), ".aside"));
    fleet.kill([Node(0)]);
    fs::rename(&home, &aside).unwrap();
    fleet.start([Node(0)]);
    wait_until("the empty node to join", || fleet.shards() == [[0, 0]]);
    fleet.kill([Node(0)]);
    fs::remove_dir_all(&home).unwrap();
    fs::rename(&aside, &home).unwrap();
    fleet.start([Node(0)]);
    fleet.await_whole(1);
    assert_full(&fleet);
}

#[test]
fn a_second_cluster_that_was_founded_from_spares_is_reported() {
    let mut fleet = Fleet::prepare("--shards 1");
    fleet.form(2);
    fleet.kill([Node(0), Node(1)]);
    fleet.wipe(&COORDINATORS);
    fleet.start([Node(2), Node(3)]);
    wait_until("the spares to serve", || fleet.attempt("status --check").status.success());
    fleet.start([Node(0), Node(1)]);
    wait_until("the finding", || fleet.status().to_string().contains("Nodes of another cluster"));
    assert_eq!(fleet.attempt("status --check").status.code(), Some(3));
}

#[test]
fn the_doctor_finds_a_shard_on_one_host_and_a_node_with_another_password() {
    let mut fleet = Fleet::prepare("--shards 2");
    let hosts = ["a", "a", "a", "b"].map(|host| format!("--cluster-host {host}"));
    fleet.node_options = (0..).zip(hosts).collect();
    fleet.form(4);
    Client::connect(fleet.port(Node(3))).expect(&[("CONFIG SET requirepass other", "OK")]);
    let line = format!("doctor --json --window 100ms --cluster {}", fleet.coordinators());
    let report = slotwise().args(line.split(' ')).env("REDISCLI_AUTH", "usual").output().unwrap();
    let report = String::from_utf8(report.stdout).unwrap();
    for code in ["one-place", "password-refused"] {
        assert_eq!(report.matches(code).count(), 1, "{report}");
    }
}

#[test]
fn a_cluster_that_shrinks_stays_spread_over_its_hosts() {
    let mut fleet = Fleet::prepare("--shards 3");
    fleet.node_options = (0..6).map(|it| (it, format!("--bind 127.0.0.{}", 1 + it / 2))).collect();
    fleet.form(6);
    for shards in [2, 1] {
        let output = fleet.attempt(&format!("scale --shards {shards}"));
        assert!(output.status.success(), "{output:?}");
        assert!(fleet.shards().iter().all(|members| members[0] / 2 != members[1] / 2));
    }
}

#[test]
fn a_group_is_not_founded_while_a_member_is_missing_or_at_anothers_address() {
    let mut fleet = Fleet::prepare("--shards 1");
    fleet.misplaced.insert(Coordinator(1), Coordinator(2));
    fleet.start([Coordinator(0), Coordinator(1)]);
    let silent = [1, 2].map(|number| fleet.address(Coordinator(number))).join(", ");
    wait_until("its complaint", || {
        fleet.log(Coordinator(0)).contains(&format!("not yet: {silent}"))
    });
}

#[test]
fn a_drain_keeps_primaries_out_and_undoing_it_puts_them_back() {
    let mut fleet = Fleet::prepare("--shards 2");
    fleet.node_options =
        (0..4).map(|it| (it, format!("--availability-zone z{}", it / 2))).collect();
    fleet.form(4);
    fill(&fleet);
    let before = fleet.shards();
    assert!(fleet.failure_of("drain --zone z7").contains("no node is in zone z7"));
    assert!(fleet.failure_of("drain --host 127.0.0.1").contains("no replica in sync outside"));
    let output = fleet.attempt("drain --zone z0");
    assert!(output.status.success(), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot fail over: 1, 2"));
    assert_eq!(fleet.shards(), [[3, 0], [2, 1]]);
    assert!(fleet.failure_of("drain --zone z1").contains("no replica in sync outside"));
    for command in ["failover --shard 1", "scale --replicas 0"] {
        assert!(fleet.failure_of(command).contains("drain --undo"));
    }

    // A failover may have no choice, but the shard leaves again.
    fleet.await_whole(4);
    fleet.kill([Node(3)]);
    wait_until("a failover", || fleet.shards()[0][0] == 0);
    fleet.start([Node(3)]);
    wait_until("the shard to leave", || fleet.shards()[0][0] == 3);

    fleet.kill([Node(0), Node(1)]);
    fleet.start([Node(0), Node(1)]);
    fleet.operate("drain --zone Z0 --undo");
    assert_eq!(fleet.shards(), before);
    fleet.await_whole(4);
    assert_full(&fleet);
}

#[test]
fn a_replica_of_priority_zero_is_promoted_only_by_force() {
    let mut fleet = Fleet::prepare("--shards 1 --replicas 3");
    let options = ["--replica-priority 0", "--replica-priority 50", "--replica-priority 10"];
    fleet.node_options = (1..).zip(options.map(String::from)).collect();
    fleet.form(4);
    fill(&fleet);
    assert_eq!(fleet.operate("failover --shard 1")["to"], fleet.address(Node(3)));
    fleet.await_whole(4);
    fleet.kill([0, 2, 3].map(Node));
    wait_until("it to be the only one", || fleet.events().matches("is unreachable").count() == 3);
    assert_ne!(fleet.shards()[0][0], 1);
    fleet.operate("failover --shard 1 --force");
    assert_eq!(fleet.shards()[0][0], 1);
    assert_full(&fleet);
}
