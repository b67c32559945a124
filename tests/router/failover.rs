use nix::sys::signal::Signal::{SIGCONT, SIGKILL, SIGSTOP};
use rand::{Rng, SeedableRng};

use super::load::Load;
use crate::support::{Client, Cluster, wait_until};

#[test]
fn switchovers_are_invisible() {
    let cluster = Cluster::up("");
    let load = Load::start(cluster.router_port(), 8);
    for shard in [1, 2, 3, 1] {
        cluster.operate(&format!("failover --shard {shard}"));
        load.await_progress();
        cluster.settle();
    }
    assert_eq!(load.finish(), 0);
}

#[test]
fn a_crash_fails_only_the_writes_in_flight() {
    let cluster = Cluster::up("--shards 2 --restart-after never --failure-timeout 30s");
    let [mut writer, mut reader, mut other] = [(); 3].map(|()| cluster.plain());
    writer.expect(&[("SET b 1", "OK"), ("WAIT 1 0", "1")]);
    reader.expect(&[("WATCH b", "OK"), ("GET b", "1")]);
    let primary = cluster.ports.first;
    cluster.signal_node(primary, SIGSTOP);
    writer.send("SET b 0");
    wait_until("the write to be taken", || other.text("CLIENT LIST").contains("cmd=set "));
    reader.send("GET b");
    cluster.signal_node(primary, SIGKILL);

    assert!(writer.read_text().contains("the outcome is unknown"));
    assert_eq!(reader.read_text(), "1");
    reader.expect(&[("MULTI", "OK"), ("INCR b", "QUEUED"), ("EXEC", "nil")]);
    writer.expect(&[("WAIT 0 0", "0"), ("INCR b", "2")]);
    assert_eq!(other.figure("router_unknown_outcomes"), 1);
}

#[test]
fn wait_does_not_vouch_for_writes_from_before_a_failover() {
    let cluster = Cluster::up("--shards 1 --replicas 2 --restart-after never");
    let [mut writer, mut other] = [(); 2].map(|()| cluster.plain());
    writer.expect(&[("SET b 1", "OK"), ("WAIT 2 0", "2")]);
    cluster.signal_node(cluster.ports.first, SIGKILL);
    wait_until("the failover", || cluster.shard(1).primary != cluster.ports.first);
    other.expect(&[("EXISTS b", "1"), ("INCR b", "2"), ("WAIT 1 0", "1")]);
    writer.expect(&[("WAIT 1 0", "0"), ("INCR b", "3"), ("WAIT 1 0", "1")]);
}

#[test]
fn subscriptions_and_blocked_commands_carry_on() {
    let cluster = Cluster::up("--shards 2");
    let [mut client, mut popper, mut reader, mut subscriber] = [(); 4].map(|()| cluster.plain());
    subscriber
        .expect(&[("SUBSCRIBE news", "subscribe news 1"), ("SSUBSCRIBE b", "ssubscribe b 1")]);
    for (round, fault) in (1..).zip([None, Some(SIGKILL), Some(SIGSTOP)]) {
        popper.send("BLPOP b 0");
        reader.send("XREAD BLOCK 60000 STREAMS {b}log $");
        client.await_figure("blocked_clients", 2);
        let primary = cluster.shard(1).primary;
        match fault {
            Some(signal) => cluster.signal_node(primary, signal),
            None => drop(cluster.operate("failover --shard 1")),
        }
        client.expect(&[
            ("EXISTS b", "0"),
            (&format!("XADD {{b}}log {round}-0 f v"), &format!("{round}-0")),
            ("RPUSH b x", "1"),
        ]);
        assert_eq!(
            [popper.read_text(), reader.read_text()],
            ["b x", &format!("{{b}}log {round}-0 f v")]
        );
        if fault == Some(SIGSTOP) {
            cluster.signal_node(primary, SIGCONT);
        }
        cluster.settle();
        wait_until("the subscription to move", || client.text("SPUBLISH b hello") == "1");
        assert_eq!(subscriber.read_text(), "smessage b hello");
        wait_until("the subscription to move", || client.text("PUBLISH news hello") == "1");
        assert_eq!(subscriber.read_text(), "message news hello");
    }
}

#[test]
fn a_failed_shard_delays_only_its_own_clients_and_not_for_ever() {
    let cluster = Cluster::up("--shards 2 --replicas 0");
    let impatient = cluster.another_router("--hold-timeout 1s");
    let [mut stuck, mut refused] = [cluster.plain(), impatient.client()];
    assert_eq!([stuck.text("MSET a 1 b 2"), refused.text("MGET a b")], ["OK", "1 2"]);
    cluster.signal_node(cluster.ports.first, SIGSTOP);
    stuck.send("GET b");
    let mut newcomer = cluster.plain();
    newcomer.expect(&[("PING", "PONG"), ("INCR a", "2")]);
    assert_eq!(newcomer.figure("router_shards_reporting"), 1);
    assert!(stuck.is_silent());

    refused.expect(&[
        ("GET b", "CLUSTERDOWN Slot 3300 *"),
        ("INCR b", "CLUSTERDOWN*"),
        ("GET a", "2"),
    ]);
    cluster.signal_node(cluster.ports.first, SIGCONT);
    assert_eq!(stuck.read_text(), "2");
    wait_until("the shard to be back", || refused.text("GET b") == "2");
}

#[test]
fn info_answers_a_clients_handshake_even_if_no_shard_does() {
    let cluster = Cluster::up("--shards 1 --replicas 0");
    let mut client = cluster.plain();
    client.expect(&[("PING", "PONG")]);
    cluster.signal_node(cluster.ports.first, SIGSTOP);
    assert_eq!(client.figure("router_shards_reporting"), 0);
    cluster.signal_node(cluster.ports.first, SIGCONT);
}

#[test]
fn a_router_starts_and_serves_without_coordinators() {
    let cluster = Cluster::up("--shards 2 --restart-after never");
    cluster.operate("failover --shard 2");
    cluster.settle();
    let (revision, mut client) = (cluster.operate("status")["revision"].clone(), cluster.plain());
    wait_until("the nodes to know", || {
        Client::connect(cluster.ports.first)
            .text("GET a")
            .ends_with(&(cluster.ports.first + 3).to_string())
    });
    cluster.signal_coordinators(SIGKILL);
    client.await_figure("router_coordinators_attached", 0);
    assert_eq!(client.text("MSET a 1 b 2"), "OK");
    assert_eq!(cluster.another_router("").client().text("MGET a b"), "1 2");
    assert!(Some(client.figure("router_topology_revision")) >= revision.as_u64());
}

/// With `replicated`, no acknowledged write may be lost, whatever happens.
#[test]
fn two_hundred_clients_get_their_own_replies_in_order_through_random_faults() {
    let seed = std::env::var("SLOTWISE_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (cluster, mut rng) = (
        Cluster::up("--replicas 2 --durability replicated"),
        rand::rngs::StdRng::seed_from_u64(seed),
    );
    let load = Load::start(cluster.router_port(), 200);
    let mut faults = ["kill", "freeze", "switch", "cut", "atomic", "keys"];
    rand::seq::SliceRandom::shuffle(&mut faults[..], &mut rng);
    for fault in faults {
        let shard = rng.gen_range(1..=3);
        let before = cluster.shard(shard);
        match fault {
            "kill" => cluster.signal_node(before.primary, SIGKILL),
            "freeze" => {
                cluster.signal_node(before.primary, SIGSTOP);
                load.await_progress();
                cluster.signal_node(before.primary, SIGCONT);
            }
            "switch" => drop(cluster.attempt(&format!("failover --shard {shard}"))),
            "cut" => drop(cluster.primary(shard).text("CLIENT KILL TYPE normal")),
            mode => {
                let first = rng.gen_range(0..16_300);
                cluster.reshard(&format!("{first}-{}", first + 60), shard, mode);
            }
        }
        load.await_progress();
        cluster.settle();
    }
    load.finish();
}
