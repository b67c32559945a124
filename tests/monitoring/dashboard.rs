//! What the page is told. The page itself is tested in a browser, by tests/dashboard.

use nix::sys::signal::Signal::{SIGKILL, SIGTERM};
use serde_json::Value;

use crate::support::{Cluster, Http, wait_for, wait_until};

#[test]
fn an_open_page_keeps_the_keys_of_closed_nodes_to_itself_and_outlives_the_coordinators() {
    let cluster = Cluster::up("--shards 1 --replicas 0 --restart-after never -- --requirepass pw");
    let http = Http::to(cluster.dashboard_port());
    let state = || serde_json::from_str::<Value>(&http.body("/state.json")).unwrap();
    let examined = wait_for("figures", || {
        Some(state()).filter(|it| it["shards"][0]["nodes"][0]["memory"].is_number())
    });
    assert!(examined["findings"].is_null());
    cluster.signal_coordinators(SIGKILL);
    wait_until("the news", || state()["coordinators"][0]["state"] == "unreachable");
    assert_eq!(state()["shards"][0]["verdict"]["text"], "serving");
}

#[test]
fn a_clean_stop_and_start_is_no_failover_and_a_lost_replica_is_out_of_sync() {
    for persistence in ["", "-- --appendonly yes"] {
        let mut cluster = Cluster::up(&format!("--shards 1 --restart-after never {persistence}"));
        cluster.primary(1).expect(&[("SET a 1", "OK")]);
        assert!(cluster.stop(SIGTERM));
        cluster.resume();
        let events = cluster.events();
        assert!(
            events.contains("nothing was lost, as the last primary stopped cleanly"),
            "{events}"
        );
        assert!(!events.contains("failing-over") && !events.contains("are lost"), "{events}");

        // The record of that stop must not speak for a later crash.
        let shard = cluster.shard(1);
        cluster.signal_node(shard.replicas[0], SIGKILL);
        wait_until("the event", || cluster.events().contains(r#""kind":"out-of-sync""#));
        cluster.signal_node(shard.primary, SIGKILL);
        cluster.stop(SIGTERM);
        cluster.resume();
        assert!(cluster.events().contains("failing-over"));
    }
}
