use nix::sys::signal::Signal::{SIGCONT, SIGKILL, SIGSTOP};

use crate::support::{Client, Cluster, Http, Node, wait_until};

#[test]
fn a_node_measures_its_commands_keys_memory_and_processor() {
    let mut node = Node::prepare("");
    node.options = format!("--http-port {} --maxmemory 100mb", node.port + 1);
    node.resume();
    let (mut client, http) = (node.client(), Http::to(node.port + 1));
    client.expect(&[
        ("SET a 1 EX 1000", "OK"),
        ("MGET a b c", "1 nil nil"),
        ("LPOP a", "WRONGTYPE*"),
        ("DEBUG SLEEP 0.02", "OK"),
    ]);
    for (series, value) in [
        ("keys", 1),
        ("expiring_keys", 1),
        ("keyspace_hits_total", 1),
        ("keyspace_misses_total", 2),
        ("connected_clients", 1),
        ("memory_max_bytes", 100 << 20),
        ("primary", 1),
        ("last_save_ok", 1),
        ("commands_total{command=\"set\"}", 1),
        ("commands_failed_total{command=\"lpop\"}", 1),
        ("errors_total{code=\"WRONGTYPE\"}", 1),
        ("command_duration_seconds_bucket{command=\"debug\",le=\"0.01\"}", 0),
        ("command_duration_seconds_count{command=\"debug\"}", 1),
    ] {
        assert_eq!(http.metric(series), Some(value.into()), "{series}");
    }
    let [freeable, total] = ["system_memory_freeable_bytes", "system_memory_bytes"]
        .map(|series| http.metric(series).unwrap());
    assert!(0.0 < freeable && freeable < total);
    if cfg!(target_os = "linux") {
        assert!(http.metric("memory_swapped_bytes").is_some());
        let engine = || http.metric("engine_cpu_seconds_total{mode=\"user\"}").unwrap();
        let before = engine();
        client.expect(&[("EVAL 'for i = 1, 3e6 do end' 0", "nil")]);
        assert!(engine() > before);
    }
    assert_eq!([http.status("/nothing"), http.request("POST", "/metrics").0], [404, 405]);
}

#[test]
fn every_role_says_whether_it_is_ready_and_what_it_sees() {
    let mut cluster = Cluster::prepare("");
    let first = cluster.ports.first + 50;
    cluster.options = format!("--shards 1 --restart-after never --http-port {first}");
    cluster.resume();
    let [coordinator, _, _, primary, replica, router] =
        [0, 1, 2, 3, 4, 5].map(|n| Http::to(first + n));
    for http in [&coordinator, &primary, &replica, &router, &Http::to(cluster.dashboard_port())] {
        wait_until("readiness", || http.status("/readyz") == 200);
        assert_eq!(http.status("/healthz"), 200);
    }
    assert!(coordinator.body("/").contains("<title>Slotwise"));
    let in_sync = || coordinator.metric("shard_in_sync_replicas{shard=\"1\"}");
    // A coordinator that follows can be a change behind the leader.
    wait_until("the replica to be counted", || in_sync() == Some(1.0));
    assert_eq!(replica.metric("primary_link_up"), Some(1.0));
    Client::connect(cluster.ports.first + 99).expect(&[("SET a 1", "OK")]);
    assert_eq!(router.metric("router_commands_processed_total"), Some(1.0));

    let port = cluster.ports.first + 1;
    let lag = |unit| primary.metric(&format!("replica_lag_{unit}{{replica=\"127.0.0.1:{port}\"}}"));
    cluster.signal_node(port, SIGSTOP);
    wait_until("the replica to be dropped", || in_sync() == Some(0.0));
    cluster.primary(1).expect(&[("SET a 2", "OK")]);
    wait_until("lag", || lag("seconds") > Some(0.0) && lag("bytes") > Some(0.0));
    cluster.signal_node(port, SIGCONT);
    wait_until("no lag", || lag("seconds") == Some(0.0) && lag("bytes") == Some(0.0));
    cluster.settle();

    ["coordinator-2", "coordinator-3"].into_iter().for_each(|name| cluster.signal(name, SIGKILL));
    wait_until("no leader", || coordinator.body("/readyz") == "no coordinator leads\n");
    cluster.signal_node(port, SIGKILL);
    wait_until("a lost lease", || primary.body("/readyz") == "holding requests\n");
    assert_eq!([&coordinator, &primary].map(|http| http.status("/healthz")), [200; 2]);
    assert_eq!([&coordinator, &primary].map(|http| http.status("/readyz")), [503; 2]);
}
