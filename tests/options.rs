//! What an option does when it is left out, or given where it has no meaning.

use nix::sys::signal::Signal::SIGINT;
use serde_json::json;

use crate::support::{Cluster, slotwise};

#[test]
fn settings_that_are_not_given_keep_their_values() {
    let settings = |cluster: &Cluster| {
        let status = cluster.operate("status");
        json!([status["durability"], status["failure_timeout_ms"]])
    };
    let mut cluster =
        Cluster::up("--shards 1 --durability replicated --failure-timeout 3s --fast-failover no");
    assert!(cluster.stop(SIGINT));
    cluster.options.clear();
    cluster.resume();
    assert_eq!(settings(&cluster), json!(["replicated", 3000]));

    let nodes = [0, 1].map(|index| format!("127.0.0.1:{}", cluster.ports.first + index));
    let again = slotwise().args(["create", "--failure-timeout", "4s"]).args(nodes).output();
    assert!(again.unwrap().status.success());
    assert_eq!(settings(&cluster), json!(["replicated", 4000]));
    assert!(cluster.events().contains("4000 ms, fast-failover no"));
}
