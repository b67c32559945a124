//! Redis's and Valkey's commands for moving, scanning and flushing slots.

use std::collections::BTreeSet;

use nix::sys::signal::Signal::SIGKILL;
use serde_json::json;

use super::counting::{assert_filled, fill};
use crate::support::{Client, Cluster, wait_for, wait_until};

const KEYS: usize = 2000;

/// A `CLUSTERSCAN` by a stock cluster client.
struct Scan {
    cursor: String,
    keys: BTreeSet<String>,
}

impl Scan {
    fn new() -> Scan {
        Scan { cursor: "0".into(), keys: BTreeSet::new() }
    }

    /// Goes on until it has so many keys, or to its end.
    fn reach(&mut self, cluster: &Cluster, count: usize, options: &[&str]) {
        let mut client = cluster.client();
        while self.keys.len() < count {
            let mut command = redis::cmd("CLUSTERSCAN");
            command.arg(&self.cursor).arg(options);
            let (next, keys): (String, Vec<String>) = command.query(&mut client).unwrap();
            self.keys.extend(keys);
            self.cursor = next;
            if self.cursor == "0" {
                break;
            }
        }
    }
}

#[test]
fn a_migration_is_cancelled_or_outlives_a_failover_and_a_scan_misses_nothing() {
    let cluster = Cluster::up("--shards 2");
    fill(&cluster, KEYS);
    let (mut source, mut target) = (cluster.primary(1), cluster.primary(2));
    let target_id = target.text("CLUSTER MYID");
    for node in [&mut source, &mut target] {
        wait_until("the cluster's features", || node.text("SELECT 1") == "OK");
        node.text("SELECT 0");
    }
    let mut scan = Scan::new();
    scan.reach(&cluster, 100, &[]);

    // A source that is paused starts no move.
    source.expect(&[
        ("CLIENT PAUSE 600000 WRITE", "OK"),
        ("CLUSTER MIGRATION IMPORT 1 2", "ERR this node is already the owner of the slot range"),
        ("CLUSTER CANCELSLOTMIGRATIONS", "ERR No migrations ongoing"),
        (&format!("CLUSTER MIGRATESLOTS SLOTSRANGE 1 2 5 5 NODE {target_id}"), "OK"),
        (
            &format!("CLUSTER MIGRATESLOTS SLOTSRANGE 2 3 NODE {target_id}"),
            "ERR Slot 2 is already*",
        ),
        ("CLUSTER CANCELSLOTMIGRATIONS", "OK"),
    ]);
    let listed = source.text("CLUSTER GETSLOTMIGRATIONS");
    assert!(listed.contains(&format!("EXPORT slot_ranges 1-2 5-5 target_node {target_id}")));
    assert!(listed.contains("state cancelled"), "{listed}");
    wait_until("the target to know", || {
        target.text("CLUSTER MIGRATION STATUS ALL").contains("canceled")
    });
    target.expect(&[("CLUSTER MIGRATION IMPORT 8000 9000", "ERR slots belong to different*")]);
    let cancel =
        format!("CLUSTER MIGRATION CANCEL ID {}", target.text("CLUSTER MIGRATION IMPORT 7 7"));
    target.expect(&[(&cancel, "1"), (&cancel, "0")]);

    let status =
        format!("CLUSTER MIGRATION STATUS ID {}", target.text("CLUSTER MIGRATION IMPORT 0 4000"));
    assert!(target.text(&status).contains("operation import state in_progress"));
    let at_rate = |rate| cluster.reshard_command("0-4000", 2, &format!("--no-wait --rate {rate}"));
    cluster.operate(&at_rate("100"));
    source.expect(&[("CLIENT UNPAUSE", "OK")]);
    wait_until("some keys to be copied", || {
        cluster.operate("status")["reshards"][0]["keys"].as_u64() > Some(0)
    });
    let old = cluster.shard(1);
    cluster.signal_node(old.primary, SIGKILL);
    wait_until("a failover", || cluster.shard(1).epoch > old.epoch);
    cluster.settle();
    scan.reach(&cluster, 200, &[]);
    cluster.operate(&at_rate("1gb"));
    wait_until("the move to end", || target.text(&status).contains("state completed"));
    let mut heir = cluster.primary(1);
    wait_until("the heir to know", || heir.text(&status).contains("migrate state completed"));
    assert_eq!(cluster.slots_of(1), json!([[4001, 8191]]));

    // The rest of the scan meets slots whose keys are on two nodes.
    cluster.operate(&cluster.reshard_command("4001-4100", 2, "--mode keys --rate 1 --no-wait"));
    wait_until("open slots", || heir.text("CLUSTER NODES").contains("->-"));
    scan.reach(&cluster, usize::MAX, &[]);
    assert_eq!(scan.keys.len(), KEYS);
    heir.expect(&[("CLUSTER FLUSHSLOT 4001", "TRYAGAIN*")]);
    cluster.operate("reshard --cancel");
    assert_filled(&cluster, KEYS, 0);

    target
        .expect(&[("MSET {b}1 v {b}2 v", "OK"), ("TRIMSLOTS RANGES 1 3300 3300", "ERR the slot*")]);
    for options in [&["MATCH", "{b}*"][..], &["SLOT", "3300", "MATCH", "*b*"]] {
        let mut scan = Scan::new();
        scan.reach(&cluster, usize::MAX, options);
        assert_eq!(Vec::from_iter(scan.keys), ["{b}1", "{b}2"]);
    }
    let mut replica =
        wait_for("a replica", || cluster.shard(2).replicas.first().copied().map(Client::connect));
    wait_until("the keys to be copied", || {
        replica.text("CLUSTER GETKEYSINSLOT 3300 99").contains("{b}2")
    });
    target.expect(&[("CLUSTER FLUSHSLOT 3300", "OK"), ("CLUSTER COUNTKEYSINSLOT 3300", "0")]);
    wait_until("the keys to go", || replica.text("CLUSTER COUNTKEYSINSLOT 3300") == "0");
}
