//! Every port that is not gRPC, in a cluster with TLS and passwords on.

use nix::sys::signal::Signal;

use super::tls::answers;
use crate::support::{Certificates, Client, Cluster, Http, Node, wait_until};

const DASHBOARD: [&str; 5] = ["/metrics", "/", "/page.js", "/state.json", "/load.json"];

/// Its HTTP ports start 50 above its nodes'.
fn closed_cluster(certificates: &Certificates, options: &str) -> Cluster {
    let mut cluster = Cluster::prepare("");
    let password = cluster.directory.path().join("password");
    std::fs::write(&password, "hunter2\r\n").unwrap();
    cluster.options = format!("--http-port {} {options}", cluster.ports.first + 50);
    cluster.credentials =
        format!("{} --password-file {}", certificates.options(), password.display());
    cluster.resume();
    cluster
}

#[test]
fn every_port_refuses_a_caller_without_credentials() {
    let certificates = Certificates::generate();
    let (member, browser) = (certificates.client(Some(&certificates)), certificates.client(None));
    let cluster = closed_cluster(&certificates, "--shards 1 --replicas 0");
    let first = cluster.ports.first;

    for (port, command) in
        [(first, "DBSIZE"), (first + 99, "DBSIZE"), (first + 100, "SENTINEL MASTERS")]
    {
        assert!(!answers(port, None) && !answers(port, Some(&browser)), "{port}");
        let mut client = Client::connect_with(port, Some(&member));
        client.expect(&[
            (command, "NOAUTH*"),
            ("INFO", "NOAUTH*"),
            ("SUBSCRIBE +switch-master", "NOAUTH*"),
            ("HELLO 3", "NOAUTH*"),
            ("AUTH hunter", "WRONGPASS*"),
            ("AUTH 'internal connection' hunter2", "WRONGPASS*"),
            (command, "NOAUTH*"),
            ("AUTH hunter2", "OK"),
        ]);
        assert!(!client.text(command).starts_with("NO"));
    }

    let [coordinator, node, router] = [50, 53, 54].map(|offset| first + offset);
    for (port, paths) in [
        (node, &["/metrics"][..]),
        (router, &["/metrics"]),
        (coordinator, &DASHBOARD),
        (cluster.dashboard_port(), &DASHBOARD),
    ] {
        assert_eq!(Http::to(port).status("/healthz"), 0);
        let http = Http { tls: Some(&browser), ..Http::to(port) };
        let unauthenticated = [
            http.clone(),
            http.signed("default:"),
            http.signed("default:hunter"),
            http.with("Authorization: Basic !"),
        ];
        for path in ["/healthz", "/readyz"] {
            for http in &unauthenticated {
                wait_until(path, || http.request("GET", path) == (200, "ok\n".into()));
            }
        }
        for path in paths {
            assert!(unauthenticated.iter().all(|it| it.status(path) == 401), "{port}{path}");
            wait_until(path, || http.signed("default:hunter2").status(path) == 200);
            assert_eq!(http.with("Authorization: Bearer hunter2").status(path), 200);
        }
    }
}

#[test]
fn a_closed_cluster_fails_over_and_reshards_behind_its_router() {
    let certificates = Certificates::generate();
    let tls = certificates.client(Some(&certificates));
    let cluster = closed_cluster(&certificates, "--shards 2 --durability replicated");
    let mut client = Client::connect_with(cluster.ports.first + 99, Some(&tls));
    client.expect(&[
        ("AUTH hunter2", "OK"),
        ("ACL SETUSER ann on >pw ~* +@read +@write", "OK"),
        ("MSET a 1 b 2 c 3", "OK"),
    ]);
    wait_until("the user", || client.text("AUTH ann pw") == "OK");

    let old = cluster.shard(1).primary;
    cluster.signal_node(old, Signal::SIGKILL);
    client.expect(&[("MGET a b c", "1 2 3")]);
    cluster.settle();
    assert_ne!(cluster.shard(1).primary, old);
    for (mode, shard, count) in [("atomic", 2, "3"), ("keys", 1, "4")] {
        let target = cluster.shard(shard).primary;
        cluster
            .operate(&format!("reshard --slots 3290-3310 --mode {mode} --to 127.0.0.1:{target}"));
        client.expect(&[("INCR b", count), ("CONFIG GET port", "NOPERM*")]);
    }
    wait_until("the doctor to read every node", || {
        let report = String::from_utf8(cluster.attempt("doctor --window 100ms").stdout).unwrap();
        report.contains("3 of 3 keys") && !report.contains("unreachable")
    });
}

#[test]
fn a_probe_gives_its_reason_only_to_those_who_are_admitted() {
    let mut node = Node::prepare("");
    node.options = format!("--http-port {} --cluster-enabled yes", node.port + 1);
    node.resume();
    let http = Http::to(node.port + 1);
    let [no, reason] = ["no\n", "not in a cluster yet\n"].map(|body| (503, body.to_owned()));
    assert_eq!(http.request("GET", "/readyz"), reason);
    assert_eq!(http.with("Host: pod.example").request("GET", "/readyz"), no);
    assert_eq!(http.with("Host: pod.example").status("/healthz"), 200);

    node.client().expect(&[("CONFIG SET requirepass root", "OK")]);
    assert_eq!(http.request("GET", "/readyz"), no);
    assert_eq!(http.signed("default:root").request("GET", "/readyz"), reason);
}

#[test]
fn a_nodes_metrics_follow_its_users() {
    let mut node = Node::prepare("");
    node.options = format!("--http-port {}", node.port + 1);
    node.resume();
    let http = Http::to(node.port + 1);
    assert_eq!(http.status("/metrics"), 200);
    // As a page would ask that has pointed its own name at this machine.
    assert_eq!(http.with("Host: rebound.example").status("/metrics"), 403);

    node.client().expect(&[
        ("ACL SETUSER scraper on >a:b +info", "OK"),
        ("ACL SETUSER probe on >c", "OK"),
        ("CONFIG SET requirepass root", "OK"),
    ]);
    let [scraper, probe] = ["scraper:a:b", "probe:c"].map(|login| http.signed(login));
    assert_eq!([&http, &probe, &scraper].map(|it| it.status("/metrics")), [401, 403, 200]);
    assert_eq!(http.signed("scraper:root").status("/metrics"), 401);
    assert_eq!(scraper.metric("authentication_failures_total"), Some(1.0));
}
