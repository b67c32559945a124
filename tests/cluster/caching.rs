//! A client's cache hears of the keys whose changes its node will no longer see.

use crate::support::Cluster;

#[test]
fn a_key_that_was_read_as_missing_is_invalidated_when_its_slot_leaves() {
    let cluster = Cluster::up("--shards 2 --replicas 0");
    for (mode, from, to) in [("atomic", 1, 2), ("keys", 2, 1)] {
        let mut cache = cluster.primary(from);
        cache.expect(&[("HELLO 3", "server*"), ("CLIENT TRACKING ON", "OK"), ("GET b", "nil")]);
        cluster.operate(&cluster.reshard_command("3300", to, &format!("--mode {mode}")));
        assert_eq!(cache.read_text(), "invalidate b", "{mode}");
    }
}
