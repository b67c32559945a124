use nix::sys::signal::Signal::{SIGCONT, SIGSTOP, SIGTERM};

use super::load::Load;
use crate::support::{Client, Cluster, wait_until};

#[test]
fn switchovers_lose_nothing_show_no_error_and_need_no_full_sync() {
    let cluster = Cluster::up("--shards 1 --replicas 2 --failure-timeout 5s");
    let full_syncs = || {
        let count = |port| Client::connect(port).info("sync_full");
        (0..3).map(|index| count(cluster.ports.first + index)).collect::<Vec<_>>()
    };
    let (load, before) = (Load::start(&cluster), full_syncs());
    for _ in 0..4 {
        let successor = cluster.shard(1).replicas[1];
        let command = format!("failover --to 127.0.0.1:{successor}");
        let epoch = cluster.operate(&command)["epoch"].clone();
        assert_eq!(cluster.shard(1).primary, successor);
        assert_eq!(cluster.operate(&command)["epoch"], epoch, "repeating it changes nothing");
        load.await_progress();
    }
    assert_eq!(load.verify(&cluster), [""; 0]);
    assert_eq!(full_syncs(), before);
}

#[test]
fn cluster_failover_promotes_the_replica_and_redirects_those_who_wait() {
    let cluster = Cluster::up("--shards 1");
    let (shard, mut primary) = (cluster.shard(1), cluster.primary(1));
    let (mut waiter, mut subscriber) = (cluster.primary(1), cluster.primary(1));
    waiter.send("BZPOPMIN b 0");
    assert_eq!(subscriber.text("SSUBSCRIBE b"), "ssubscribe b 1");
    wait_until("the client to block", || primary.info("blocked_clients") == "1");

    let mut replica = Client::connect(shard.replicas[0]);
    assert_eq!(replica.text("CLUSTER FAILOVER"), "OK");
    assert_eq!(replica.text("ZADD b 1 first"), "1");
    assert_eq!(waiter.read_text(), format!("MOVED 3300 127.0.0.1:{}", shard.replicas[0]));
    assert_eq!(waiter.text("PING"), "PONG");
    assert_eq!(subscriber.read_text(), "sunsubscribe b 0");
}

#[test]
fn a_switchover_to_a_replica_that_does_not_answer_is_called_off() {
    let cluster = Cluster::up("--shards 1 --failure-timeout 20s");
    let (load, shard) = (Load::start(&cluster), cluster.shard(1));
    cluster.signal_node(shard.replicas[0], SIGSTOP);
    let refusal = Client::connect(shard.primary).text("CLUSTER FAILOVER");
    assert!(refusal.contains("called off"), "{refusal}");
    cluster.signal_node(shard.replicas[0], SIGCONT);
    assert_eq!(load.verify(&cluster), [""; 0]);
    assert_eq!(cluster.shard(1).epoch, shard.epoch);
}

#[test]
fn sigterm_hands_the_shard_over_first() {
    let cluster = Cluster::up("--shards 1");
    let (load, shard) = (Load::start(&cluster), cluster.shard(1));
    cluster.signal_node(shard.primary, SIGTERM);
    load.verify(&cluster);
    cluster.settle();
    let events = cluster.events();
    assert!(events.contains("nothing was lost") && !events.contains("failing-over"), "{events}");
}
