//! A shard is not handed to a replica that could take no writes.

use std::fs::{self, File};

use nix::sys::signal::Signal;
use slotwise_admin::cluster::describe_node;
use slotwise_transport::security::{Secret, Security};

use crate::support::{Client, Cluster, Node, SECRET, wait_until};

/// The cluster hears of a change up to a tenth of a second after `INFO` shows it.
fn await_disk_report(node: &Node, is_failing: bool) {
    Security { secret: Some(Secret::new(SECRET)), ..Security::default() }.install();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    wait_until("the node to report its disk", || {
        let state = runtime.block_on(describe_node(node.address().parse().unwrap()));
        state.is_ok_and(|state| state.disk_is_failing() == is_failing)
    });
}

/// Adds a replica to the first shard, and fills its disk.
fn add_replica_with_full_disk(cluster: &Cluster, persistence: &str) -> Node {
    let (coordinators, primary) = (cluster.coordinators(), cluster.shard(1).primary);
    let options = format!("--cluster-enabled yes --coordinators {coordinators} {persistence}");
    let replica = Node::on_simulated_disk(&options);
    cluster.operate(&format!("add-node --replica-of 127.0.0.1:{primary} {}", replica.address()));
    cluster.settle();
    replica.await_info("aof_rewrite_in_progress", "0");
    File::create(replica.path("jammed")).unwrap();
    cluster.primary(1).expect(&[("SET b 1", "OK"), ("WAIT 1 0", "*")]);
    if persistence.contains("appendonly") {
        replica.await_info("aof_last_write_status", "err");
    } else {
        replica.client().expect(&[("BGSAVE", "Background*")]);
        replica.await_info("rdb_last_bgsave_status", "err");
    }
    await_disk_report(&replica, true);
    replica
}

#[test]
fn a_replica_whose_disk_is_full_refuses_a_switchover_until_it_has_room() {
    for persistence in ["--appendonly yes", "--save 3600 1"] {
        let cluster = Cluster::up("--shards 1 --replicas 0");
        let replica = add_replica_with_full_disk(&cluster, persistence);
        let before = cluster.shard(1);
        for command in ["failover".into(), format!("failover --to {}", replica.address())] {
            let reason = cluster.failure_of(&command);
            let reason = reason + &cluster.events();
            assert!(reason.contains(&format!("{} cannot write to", replica.address())), "{reason}");
        }
        // These two pass by the checks of `slotwise failover`.
        replica.client().expect(&[("CLUSTER FAILOVER", "ERR*")]);
        cluster.primary(1).expect(&[("CLUSTER FAILOVER", "ERR*"), ("INCR b", "2")]);
        assert_eq!(cluster.shard(1).epoch, before.epoch);

        fs::remove_file(replica.path("jammed")).unwrap();
        if persistence.contains("save") {
            replica.client().expect(&[("SAVE", "OK")]);
        }
        replica.await_info("aof_last_write_status", "ok");
        await_disk_report(&replica, false);
        cluster.settle();
        cluster.operate("failover");
        replica.client().expect(&[("INCR b", "3")]);
    }
}

#[test]
fn a_primary_whose_disk_is_full_starts_and_serves_reads() {
    let cluster = Cluster::up("--shards 1 --replicas 0");
    let coordinators = cluster.coordinators();
    let options = format!("--cluster-enabled yes --coordinators {coordinators} --appendonly yes");
    let mut node = Node::on_simulated_disk(&options);
    cluster.operate(&format!("add-node {}", node.address()));
    node.client().expect(&[("SET a 1", "OK")]);
    node.stop(Signal::SIGKILL);
    File::create(node.path("jammed")).unwrap();
    node.resume();
    let mut client = node.client();
    wait_until("the node to serve", || !client.text("GET a").starts_with("MOVED"));
    client.expect(&[("GET a", "1")]);
}

#[test]
fn a_replica_with_room_is_chosen_over_one_whose_disk_is_full() {
    let cluster = Cluster::up("--shards 1 --replicas 0");
    let _full = add_replica_with_full_disk(&cluster, "--appendonly yes");
    let (first, healthy) = (cluster.shard(1).primary, cluster.spare_node(""));
    cluster.operate(&format!("add-node --as-replica {}", healthy.address()));
    cluster.operate("failover");
    assert_eq!(cluster.shard(1).primary, healthy.port);
    cluster.settle();

    Client::connect(cluster.ports.first + 100).expect(&[("SENTINEL FAILOVER shard-1", "OK")]);
    wait_until("the first primary to be back", || cluster.shard(1).primary == first);
    cluster.settle();
    cluster.operate(&format!("remove-node 127.0.0.1:{first}"));
    healthy.client().expect(&[("INCR b", "2")]);
}
