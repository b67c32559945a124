use std::process::Stdio;

use nix::sys::signal::Signal::{SIGCONT, SIGKILL, SIGSTOP};
use serde_json::{Value, json};

use super::counting::{Counting, assert_filled, fill};
use super::load::Load;
use crate::support::{Client, Cluster, Node, slotwise, wait_until};

const KEYS: usize = 2000;

#[test]
fn a_cluster_grows_and_shrinks_under_load_and_its_scripts_reach_the_new_shard() {
    let cluster = Cluster::up("--shards 1");
    fill(&cluster, KEYS);
    let sha = cluster.primary(1).text("SCRIPT LOAD 'return 7'");
    let (counting, new) = (Counting::start(&cluster), [(); 2].map(|()| cluster.spare_node("")));
    let add = format!("add-node --replicas 1 {} {}", new[0].address(), new[1].address());
    let half = json!([{ "from": 1, "to": 2, "slots": [[8192, 16383]] }]);
    assert_eq!(cluster.operate(&add)["moves"], half);
    assert_eq!(cluster.operate(&add)["moves"], json!([]));

    let primary_only = format!("remove-node {}", new[0].address());
    assert_eq!(cluster.operate(&primary_only)["moves"], json!([]), "its replica takes over");
    assert_eq!(new[1].client().text(&format!("EVALSHA {sha} 1 a")), "7");
    assert_eq!(cluster.operate(&primary_only)["removed"], json!([]));
    cluster.operate(&format!("remove-node {}", new[1].address()));
    assert_eq!(cluster.operate("status")["shards"][0]["slots"], json!([[0, 16383]]));
    assert!(cluster.failure_of("remove-node --shard 1").contains("no node to take the slots"));
    assert_filled(&cluster, KEYS, counting.finish());
}

#[test]
fn rebalancing_evens_out_keys_or_memory_or_load_and_a_dry_run_moves_nothing() {
    let cluster = Cluster::up("--shards 2 --replicas 0 -- --cluster-slot-stats-enabled yes");
    let mut first = cluster.primary(1);
    // Slots 3300 and 7365, both in the first shard.
    first.expect(&[
        ("MSET {b}1 x {b}2 x", "OK"),
        ("SETRANGE c 99999 x", "100000"),
        ("SET {c}2 x", "OK"),
    ]);
    first.expect(&[
        ("CLUSTER SLOT-STATS ORDERBY memory-bytes LIMIT 1", "7365 key-count 2 memory-bytes *"),
        ("CLUSTER SLOT-STATS SLOTSRANGE 9000 9001", ""),
        ("CLUSTER SLOT-STATS ORDERBY size", "ERR Unrecognized sort metric for ORDERBY."),
    ]);
    let traffic = first.text("CLUSTER SLOT-STATS SLOTSRANGE 3300 3300");
    assert!(traffic.ends_with("network-bytes-in 48 network-bytes-out 5"), "{traffic}");
    let after = |outcome: Value| [0, 1].map(|at| outcome["shards"][at]["after"].as_u64().unwrap());

    let before = first.text("CLUSTER SLOTS");
    assert_eq!(cluster.operate("rebalance")["moves"], json!([]));
    assert_eq!(after(cluster.operate("rebalance --by keys --dry-run")), [2, 2]);
    let bytes = after(cluster.operate("rebalance --by memory --dry-run"));
    assert!(bytes.iter().all(|&it| it > 0) && bytes.iter().any(|&it| it > 100_000), "{bytes:?}");
    let load = Load::start(&cluster);
    wait_until("the load to be seen", || {
        let busy = &cluster.operate("rebalance --by load --watch 100ms --dry-run")["shards"];
        assert_eq!(busy[1]["before"], 0);
        busy[0]["before"].as_u64() > Some(0)
    });
    load.verify(&cluster);
    assert_eq!(first.text("CLUSTER SLOTS"), before);

    first.text("DEL {b}:load");
    cluster.operate("rebalance --by keys");
    assert_eq!([1, 2].map(|shard| cluster.primary(shard).text("DBSIZE")), ["2", "2"]);
}

#[test]
fn a_removed_node_stays_removed_and_can_return_only_as_a_new_empty_one() {
    let cluster = Cluster::up("--shards 1 --replicas 0");
    let (mut primary, mut node) = (cluster.primary(1), cluster.spare_node(""));
    let (id, primary_id) = (node.client().text("CLUSTER MYID"), primary.text("CLUSTER MYID"));
    let meet = format!("CLUSTER MEET 127.0.0.1 {}", node.port);
    primary.expect(&[("SET b 1", "OK"), (&meet, "OK")]);
    node.client().expect(&[
        (&format!("CLUSTER FORGET {primary_id}"), "ERR *"),
        (&format!("CLUSTER REPLICATE {primary_id}"), "OK"),
    ]);
    cluster.settle();
    assert_eq!(node.client().text("DBSIZE"), "1");
    node.client().text("CLUSTER SAVECONFIG");
    node.stop(SIGKILL);

    let forget = format!("CLUSTER FORGET {id}");
    primary.expect(&[(&forget, "OK"), (&forget, "OK"), ("SET b 2", "OK")]);
    node.resume();
    wait_until("the node to hear of it", || node.log().contains("removed from the cluster"));
    assert!(primary.text(&meet).contains("was removed"));
    assert!(cluster.failure_of(&format!("add-node {}", node.address())).contains("CLUSTER RESET"));
    assert!(primary.text("CLUSTER INFO").contains("known_nodes:1\r"));

    node.client().expect(&[("GET b", "MOVED*"), ("CLUSTER RESET", "OK"), ("DBSIZE", "0")]);
    assert_ne!(node.client().text("CLUSTER MYID"), id);
    cluster.operate(&format!("add-node --as-replica {}", node.address()));
    node.client().expect(&[("READONLY", "OK"), ("GET b", "2")]);
}

#[test]
fn two_clusters_never_merge() {
    let [ours, theirs] = [(); 2].map(|()| Cluster::up("--shards 1 --replicas 0"));
    let their_recruit = theirs.spare_node("");
    for port in [theirs.ports.first, their_recruit.port] {
        let refusal = ours.primary(1).text(&format!("CLUSTER MEET 127.0.0.1 {port}"));
        assert!(refusal.contains("belongs to"), "{refusal}");
        assert!(ours.failure_of(&format!("add-node 127.0.0.1:{port}")).contains("belongs to"));
    }
    for cluster in [&ours, &theirs] {
        assert_eq!(cluster.events().matches("joined as").count(), 1);
    }
}

#[test]
fn another_server_at_a_dead_primarys_address_does_not_wipe_its_replica() {
    let cluster = Cluster::up("--shards 1 --restart-after never");
    let shard = cluster.shard(1);
    cluster.primary(1).expect(&[("SET b 1", "OK"), ("WAIT 1 0", "1")]);
    cluster.signal_coordinators(SIGSTOP);
    cluster.signal_node(shard.primary, SIGKILL);
    let mut impostor = Node::prepare("--cluster-enabled yes");
    impostor.port = shard.primary;
    impostor.resume();
    wait_until("the replica to call", || {
        impostor.client().text("INFO commandstats").contains("myid")
    });
    cluster.signal_coordinators(SIGCONT);
    let mut replica = Client::connect(shard.replicas[0]);
    wait_until("the failover", || replica.info("role") == "master");
    assert_eq!(replica.text("GET b"), "1");
    assert_eq!(impostor.client().figure("sync_full"), 0);
}

#[test]
fn a_node_is_the_same_at_a_new_address_and_no_failover_needs_its_name() {
    let cluster =
        Cluster::up("--shards 1 --replicas 0 -- --cluster-preferred-endpoint-type hostname");
    let mut node =
        cluster.spare_node("--cluster-announce-hostname db.invalid --availability-zone b");
    let (id, mut other) = (node.client().text("CLUSTER MYID"), cluster.primary(1));
    other.text("SET b 1");
    cluster.operate(&format!("add-node --as-replica {}", node.address()));
    cluster.operate(&format!("failover --to db.invalid:{}", node.port));
    assert_eq!(other.text("GET b"), format!("MOVED 3300 db.invalid:{}", node.port));
    assert!(node.client().text("CLUSTER SLOTS").contains(&format!("{id} hostname db.invalid")));

    node.stop(SIGKILL);
    wait_until("the failover", || other.text("GET b") == "1");
    node.port += 1;
    node.resume();
    cluster.settle();
    let line = format!("{id} {}@{},db.invalid slave", node.address(), node.port + 10_000);
    assert!(other.text("CLUSTER NODES").contains(&line));
    node.client().expect(&[("READONLY", "OK"), ("GET b", "1")]);
}

#[test]
fn a_transaction_of_topology_changes_runs_them_in_turn() {
    let cluster = Cluster::up("--shards 1 --replicas 0");
    cluster.primary(1).expect(&[
        ("CLUSTER DELSLOTS 3300", "OK"),
        ("MULTI", "OK"),
        ("CLUSTER DELSLOTS 3300", "QUEUED"),
        ("CLUSTER ADDSLOTS 3300", "QUEUED"),
        ("CLUSTER BUMPEPOCH", "QUEUED"),
        ("EXEC", "ERR Slot 3300 is already unassigned OK STILL 1"),
        ("SET b 1", "OK"),
        ("CLUSTER RESET", "ERR CLUSTER RESET can't be called with master nodes containing keys"),
        ("CLUSTER FLUSHSLOTS", "ERR DB must be empty*"),
    ]);
}

#[test]
fn nodes_are_added_by_hand_again_once_the_shape_is_off() {
    let cluster = Cluster::up("--shards 1");
    assert_eq!(cluster.operate("scale --replicas 1")["shards"], 1);
    let node = cluster.spare_node("");
    let add = format!("add-node --as-replica {}", node.address());
    assert!(cluster.failure_of(&add).contains("has a shape"));
    assert!(cluster.operate("scale --off")["shards"].is_null());
    cluster.operate(&add);
    assert!(cluster.shard(1).replicas.contains(&node.port));
}

#[test]
fn replicated_durability_keeps_a_shards_last_replica() {
    let cluster = Cluster::up("--shards 1 --durability replicated");
    let replicas = cluster.shard(1).replicas;
    let refusal = cluster.failure_of(&format!("remove-node 127.0.0.1:{}", replicas[0]));
    assert!(refusal.contains("needs a replica"), "{refusal}");
    assert_eq!(cluster.shard(1).replicas, replicas);
}

#[test]
fn a_shard_that_lost_every_node_is_revived_with_an_empty_one() {
    let cluster = Cluster::up("--shards 2 --replicas 0 --restart-after never");
    let (dead, node) = (cluster.shard(2).primary, cluster.spare_node(""));
    cluster.signal_node(dead, SIGKILL);
    let add = format!(
        "add-node --replica-of 127.0.0.1:{dead} {} --cluster 127.0.0.1:{}",
        node.address(),
        cluster.ports.first
    );
    let mut adding = slotwise().args(add.split(' ')).stdout(Stdio::null()).spawn().unwrap();
    wait_until("the node to join", || cluster.shard(2).replicas.contains(&node.port));
    cluster.operate("failover --shard 2 --force");
    assert!(adding.wait().unwrap().success());
    cluster.operate(&format!("remove-node 127.0.0.1:{dead}"));
    assert_eq!(node.client().text("SET a 1"), "OK");
}
