//! What an option does when it is left out, or given where it has no meaning.

use nix::sys::signal::Signal::SIGINT;
use serde_json::json;

use crate::support::{Cluster, Ports, slotwise};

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

#[test]
fn an_option_that_could_have_no_effect_is_refused() {
    let ports = Ports::claim();
    let nowhere = format!("127.0.0.1:{}", ports.first);
    for (command, complaint) in [
        ("rebalance --watch 1s --cluster NODE", "--watch is for"),
        ("rebalance --threshold 5 --cluster NODE", "--threshold is for"),
        ("add-node NODE --by keys --watch 1s --cluster NODE", "--watch is for"),
        ("add-node NODE --as-replica --by keys --cluster NODE", "cannot be used with"),
        ("add-node NODE --replica-of NODE --mode keys --cluster NODE", "cannot be used with"),
        ("add-node NODE --no-rebalance --rate 1mb --cluster NODE", "cannot be used with"),
        ("add-node NODE --as-replica --allow-eviction --cluster NODE", "cannot be used with"),
        ("reshard --cancel --allow-eviction --cluster NODE", "cannot be used with"),
        ("remove-node NODE --by keys --threshold 5 --cluster NODE", "--threshold does not"),
        ("up --user ann --dir /dev/null", "--user is for"),
    ] {
        let output =
            slotwise().args(command.replace("NODE", &nowhere).split(' ')).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && said.contains(complaint), "{command}: {said}");
    }
}
