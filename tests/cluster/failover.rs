use std::io::Write;
use std::net::TcpStream;

use nix::sys::signal::Signal::{SIGCONT, SIGKILL, SIGSTOP};

use super::load::{KEY, Load};
use crate::support::{Client, Cluster, wait_for, wait_until};

fn await_promotion(cluster: &Cluster, replica: u16) {
    let mut replica = Client::connect(replica);
    wait_until("the promotion", || replica.text("ROLE").starts_with("master"));
    wait_until("the event", || cluster.events().contains("promoted"));
}

#[test]
fn a_killed_primary_is_replaced_without_waiting_and_rejoins_as_a_replica() {
    // With so long a timeout, only the crash shortcut can pass this test.
    let cluster = Cluster::up("--shards 1 --replicas 2 --failure-timeout 10m");
    let load = Load::start(&cluster);
    for _ in 0..3 {
        let before = cluster.shard(1);
        cluster.signal_node(before.primary, SIGKILL);
        load.await_progress();
        cluster.settle();
        assert!(cluster.shard(1).replicas.contains(&before.primary));
    }
    load.verify(&cluster);
    let size = cluster.primary(1).text(&format!("SCARD {KEY}"));
    for port in cluster.shard(1).replicas {
        let mut replica = Client::connect(port);
        replica.text("READONLY");
        wait_until("the replica's data", || replica.text(&format!("SCARD {KEY}")) == size);
    }
}

#[test]
fn the_crash_shortcut_works_when_the_leading_coordinator_dies_too() {
    let cluster = Cluster::up("--shards 1 --failure-timeout 10m --restart-after never");
    let (load, shard) = (Load::start(&cluster), cluster.shard(1));
    let leader = wait_for("a leader", || {
        let status = cluster.operate("status");
        status["coordinators"].as_array().unwrap().iter().position(|it| it["state"] == "leading")
    });
    cluster.signal(&format!("coordinator-{}", leader + 1), SIGKILL);
    cluster.signal_node(shard.primary, SIGKILL);
    load.verify(&cluster);
    assert!(cluster.events().contains("refuses new ones"));
}

#[test]
fn a_frozen_primary_is_replaced_and_accepts_no_write_when_it_thaws() {
    let cluster = Cluster::up("--shards 1");
    let shard = cluster.shard(1);
    let (mut writer, mut waiter) = (Client::connect(shard.primary), Client::connect(shard.primary));
    waiter.send("BLPOP b 0");
    wait_until("the client to block", || writer.text("INFO clients").contains("blocked_clients:1"));
    cluster.signal_node(shard.primary, SIGSTOP);
    writer.send("SET b late");
    await_promotion(&cluster, shard.replicas[0]);
    cluster.signal_node(shard.primary, SIGCONT);

    let moved = format!("MOVED 3300 127.0.0.1:{}", shard.replicas[0]);
    assert_eq!(writer.read_text(), moved);
    assert_eq!(waiter.read_text(), moved);
    assert_eq!(waiter.text("PING"), "PONG", "the blocked client gets one reply only");
    cluster.settle();
    assert_eq!(cluster.primary(1).text("EXISTS b"), "0");
}

#[test]
fn a_primary_that_restarts_empty_does_not_wipe_its_replica() {
    let cluster = Cluster::up("--shards 1 --restart-after 0ms --fast-failover no");
    let shard = cluster.shard(1);
    assert_eq!(cluster.primary(1).text("SET b precious"), "OK");
    cluster.signal_node(shard.primary, SIGKILL);
    await_promotion(&cluster, shard.replicas[0]);
    cluster.settle();
    assert_eq!(cluster.primary(1).text("GET b"), "precious");
}

#[test]
fn shards_serve_with_every_coordinator_dead() {
    let cluster = Cluster::up("--restart-after never");
    let load = Load::start(&cluster);
    cluster.signal_coordinators(SIGKILL);
    let start = std::time::Instant::now();
    while start.elapsed().as_millis() < 2500 {
        load.await_progress();
    }
    assert!(cluster.operate("status")["problems"][0].to_string().contains("No coordinator leads"));
    assert_eq!(load.verify(&cluster), [""; 0]);
}

#[test]
fn a_primary_cut_off_from_everyone_stops_acknowledging() {
    let cluster = Cluster::up("--shards 1");
    let (shard, mut primary) = (cluster.shard(1), cluster.primary(1));
    cluster.signal_coordinators(SIGSTOP);
    cluster.signal_node(shard.replicas[0], SIGSTOP);
    wait_until("the lease to end", || primary.text("CLUSTER INFO").contains("cluster_state:fail"));
    assert!(primary.text("SET b 1").starts_with("CLUSTERDOWN"));

    primary.send("INCR b");
    cluster.signal_coordinators(SIGCONT);
    assert_eq!(primary.read_text(), "1", "it goes on once the replica is out of the set");
}

#[test]
fn the_shards_of_one_host_fail_over_together() {
    let cluster = Cluster::up("--restart-after never");
    let shards = [1, 2, 3].map(|id| cluster.shard(id));
    shards.iter().for_each(|shard| cluster.signal_node(shard.primary, SIGKILL));
    for (shard, key) in shards.iter().zip(["b", "c", "a"]) {
        let mut replica = Client::connect(shard.replicas[0]);
        wait_until("the promotion", || replica.text(&format!("SET {key} 1")) == "OK");
    }
}

#[test]
fn a_busy_primary_is_not_a_dead_one_but_a_stuck_one_is() {
    let cluster = Cluster::up("--shards 1 -- --enable-debug-command yes --stall-timeout 4");
    let (before, mut primary) = (cluster.shard(1), cluster.primary(1));
    assert_eq!(primary.text("DEBUG SLEEP 2"), "OK");
    assert_eq!(primary.text("SET b 1"), "OK");
    assert_eq!(cluster.shard(1).epoch, before.epoch);

    cluster.settle();
    primary.send("DEBUG SLEEP 7");
    await_promotion(&cluster, before.replicas[0]);
}

#[test]
fn a_shard_waits_for_the_only_node_that_has_its_data_unless_forced() {
    let cluster = Cluster::up("--shards 1 --restart-after never");
    let (shard, mut primary) = (cluster.shard(1), cluster.primary(1));
    cluster.signal_node(shard.replicas[0], SIGSTOP);
    wait_until("the replica to fall out", || cluster.events().contains("fell out of sync"));
    assert_eq!(primary.text("SET b 1"), "OK");
    cluster.signal_node(shard.primary, SIGKILL);
    cluster.signal_node(shard.replicas[0], SIGCONT);

    wait_until("the advice", || {
        cluster.operate("status")["problems"].to_string().contains("--force")
    });
    assert!(!cluster.attempt("failover").status.success());
    cluster.operate("failover --force");
    assert_eq!(Client::connect(shard.replicas[0]).text("SET b 2"), "OK");
}

#[test]
fn cluster_failover_takeover_promotes_a_replica_that_is_not_in_sync() {
    let cluster = Cluster::up("--shards 1 --restart-after never");
    let shard = cluster.shard(1);
    cluster.signal_node(shard.replicas[0], SIGSTOP);
    wait_until("the replica to fall out", || cluster.events().contains("fell out of sync"));
    cluster.signal_node(shard.primary, SIGKILL);
    cluster.signal_node(shard.replicas[0], SIGCONT);
    wait_until("the advice", || {
        cluster.operate("status")["problems"].to_string().contains("--force")
    });

    let mut replica = Client::connect(shard.replicas[0]);
    replica.expect(&[("CLUSTER FAILOVER TAKEOVER", "OK"), ("SET b 1", "OK")]);
}

#[test]
fn replicated_durability_answers_only_for_writes_that_a_replica_has() {
    let cluster = Cluster::up("--shards 1 --durability replicated");
    let load = Load::start(&cluster);
    cluster.signal_node(cluster.shard(1).primary, SIGKILL);
    load.verify(&cluster);
    cluster.settle();

    let shard = cluster.shard(1);
    let (mut writer, mut other) = (cluster.primary(1), cluster.primary(1));
    cluster.signal_node(shard.replicas[0], SIGSTOP);
    writer.send("SET b unsafe");
    wait_until("the replica to fall out", || {
        other.text("CLUSTER SLOTS").matches("127.0.0.1").count() == 1
    });
    assert!(other.text("SET b refused").starts_with("NOREPLICAS"));
    assert!(writer.is_silent(), "the reply must wait for a replica");
    cluster.signal_node(shard.replicas[0], SIGCONT);
    assert_eq!(writer.read_text(), "OK");
}

#[test]
fn after_a_power_cut_the_newest_copy_on_any_disk_wins() {
    let cluster = Cluster::up("--shards 1 --failure-timeout 5s");
    let (shard, mut primary) = (cluster.shard(1), cluster.primary(1));
    primary.expect(&[("SET b old", "OK"), ("SAVE", "OK"), ("SET b new", "OK"), ("WAIT 1 0", "1")]);
    assert_eq!(Client::connect(shard.replicas[0]).text("SAVE"), "OK");
    cluster.signal_node(shard.replicas[0], SIGSTOP);
    cluster.signal_coordinators(SIGKILL);
    cluster.signal_node(shard.primary, SIGKILL);
    cluster.signal_node(shard.replicas[0], SIGKILL);
    wait_until("the nodes to listen", || TcpStream::connect(("127.0.0.1", shard.primary)).is_ok());
    cluster.settle();
    assert_eq!(cluster.shard(1).primary, shard.replicas[0]);
    assert_eq!(cluster.primary(1).text("GET b"), "new");
}

#[test]
fn a_flood_of_messages_for_a_frozen_node_takes_bounded_memory() {
    let cluster = Cluster::up("--shards 2 --replicas 0");
    let mut publisher = cluster.primary(1);
    cluster.signal_node(cluster.shard(2).primary, SIGSTOP);
    let request =
        format!("*3\r\n$7\r\nPUBLISH\r\n$4\r\nnews\r\n$100000\r\n{}\r\n", "x".repeat(100_000));
    let mut flood = TcpStream::connect(("127.0.0.1", cluster.ports.first)).unwrap();
    (0..1500).for_each(|_| flood.write_all(request.as_bytes()).unwrap());
    assert!(publisher.info("used_memory").parse::<u64>().unwrap() < 100 << 20);
    assert_eq!(publisher.text("SET b 1"), "OK");
}
