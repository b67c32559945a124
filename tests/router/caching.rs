//! `CLIENT TRACKING`. `b` is on the first of three shards, `c` on the second and `a` on the third.

use nix::sys::signal::Signal::{SIGCONT, SIGKILL, SIGSTOP};

use crate::support::{Client, Cluster, wait_until};

impl Cluster {
    fn cache(&self, options: &str) -> Client {
        let mut client = self.plain_in(0);
        client.expect(&[("HELLO 3", "server*"), (&format!("CLIENT TRACKING ON {options}"), "OK")]);
        client
    }
}

impl Client {
    /// Every shard has sent what it had for this client, and that was nothing.
    #[track_caller]
    fn expect_no_invalidation(&mut self) {
        self.expect(&[("EXISTS {a}none {b}none {c}none", "0")]);
    }
}

#[test]
fn a_client_hears_once_of_each_key_that_it_has_read() {
    let cluster = Cluster::up("--replicas 0");
    let (mut cache, mut writer) = (cluster.cache(""), cluster.plain());
    cache.expect(&[
        ("MGET a b", "nil nil"),
        ("GET rq:job", "nil"),
        ("EVAL \"return redis.call('GET', '{c}made-up')\" 1 c", "nil"),
    ]);
    for key in ["a", "b", "rq:job", "{c}made-up"] {
        writer.expect(&[(&format!("MSET {key} 1 c 1"), "OK"), (&format!("INCR {key}"), "2")]);
        assert_eq!(cache.read_text(), format!("invalidate {key}"));
    }
    cache.expect_no_invalidation();

    // Also while it waits or watches, and for its own writes.
    cache.expect(&[("WATCH a", "OK"), ("GET a", "2")]);
    assert_eq!(cache.transact(&["INCR a"]), "3");
    assert_eq!(cache.read_text(), "invalidate a");
    cache.expect(&[("GET a", "3")]);
    cache.send("BLPOP {b}list 0");
    writer.await_figure("blocked_clients", 1);
    writer.expect(&[("PEXPIRE a 1", "1")]);
    assert_eq!(cache.read_text(), "invalidate a");
    writer.expect(&[("RPUSH {b}list x", "1")]);
    assert_eq!(cache.read_text(), "{b}list x");

    cache.expect(&[("GET b", "2"), ("CLIENT TRACKING OFF", "OK")]);
    writer.expect(&[("INCR b", "3")]);
    cache.expect_no_invalidation();
    cluster.primary(1).await_figure("tracking_clients", 0);
}

#[test]
fn the_options_choose_which_keys_count() {
    let cluster = Cluster::up("--replicas 0");
    let mut writer = cluster.plain();
    for (mode, word, tracked) in [("OPTIN", "YES", "a"), ("OPTOUT", "NO", "b")] {
        let mut cache = cluster.cache(mode);
        cache.expect(&[(&format!("CLIENT CACHING {word}"), "OK")]);
        let described = format!("flags on {mode} caching-{word} redirect 0 prefixes ");
        assert_eq!(cache.text("CLIENT TRACKINGINFO"), described.to_lowercase());
        cache.expect(&[("STRLEN a", "*"), ("STRLEN b", "*")]);
        writer.expect(&[("MSET a 1 b 1", "OK")]);
        assert_eq!(cache.read_text(), format!("invalidate {tracked}"));
        cache.expect_no_invalidation();
    }

    let mut cache = cluster.cache("BCAST PREFIX a PREFIX b PREFIX rq:job NOLOOP");
    cache.expect(&[
        ("SET a 2", "OK"),
        ("CLIENT TRACKING ON", "ERR You can't switch BCAST mode*"),
        ("CLIENT TRACKING ON BCAST PREFIX ab", "ERR Prefix 'ab' overlaps*"),
        ("CLIENT CACHING YES", "ERR CLIENT CACHING YES is only valid*"),
        ("CLIENT TRACKINGINFO", "flags on bcast noloop redirect 0 prefixes a b rq:job"),
    ]);
    for key in ["a", "b", "rq:job:1"] {
        writer.expect(&[(&format!("MSET c 1 rq:other 1 {key} 1"), "OK")]);
        assert_eq!(cache.read_text(), format!("invalidate {key}"));
    }
    cache.expect_no_invalidation();
}

#[test]
fn invalidations_can_go_to_another_connection() {
    let cluster = Cluster::up("--replicas 0");
    let [mut recipient, mut old, mut writer] = [(); 3].map(|()| cluster.plain_in(1));
    let id = recipient.text("CLIENT ID");
    recipient.expect(&[("SUBSCRIBE __redis__:invalidate", "subscribe*")]);
    old.expect(&[
        (
            "CLIENT TRACKING ON REDIRECT 999",
            "ERR The client ID you want redirect to does not exist",
        ),
        (&format!("CLIENT TRACKING ON REDIRECT {id}"), "OK"),
        ("CLIENT GETREDIR", &id),
        ("GET a", "nil"),
    ]);
    writer.expect(&[("SET a 1", "OK")]);
    assert_eq!(recipient.read_text(), "message __redis__:invalidate a");
    writer.expect(&[("FLUSHDB", "OK")]);
    assert_eq!(recipient.read_text(), "message __redis__:invalidate nil");

    let mut cache = cluster.cache(&format!("REDIRECT {id}"));
    cache.expect(&[("GET b", "nil")]);
    writer.expect(&[(&format!("CLIENT KILL ID {id}"), "1"), ("SELECT 0", "OK"), ("INCR b", "1")]);
    assert_eq!(cache.read_text(), format!("tracking-redir-broken {id}"));
    assert!(cache.text("CLIENT TRACKINGINFO").contains("broken_redirect"));
}

#[test]
fn an_invalidation_never_overtakes_the_value_that_it_is_for() {
    let cluster = Cluster::up("--replicas 0 --failure-timeout 30s");
    let (mut cache, mut node) = (cluster.cache(""), cluster.primary(3));
    cache.expect(&[("MSET a old b 1", "OK")]);
    cluster.signal_node(cluster.ports.first, SIGSTOP);
    cache.send_together(&["GET b", "GET a"]);
    node.await_figure("tracking_total_keys", 1);
    node.expect(&[("SET a new", "OK")]);
    cluster.plain().expect(&[("GET a", "new")]);
    cluster.signal_node(cluster.ports.first, SIGCONT);
    assert_eq!([(); 3].map(|()| cache.read_text()), ["1", "old", "invalidate a"]);
}

/// The cache has its invalidation before any client can have been told of a newer value.
#[test]
fn a_cached_value_does_not_outlast_the_failover_after_a_killed_primary() {
    let cluster = Cluster::up("--shards 2 --replicas 2");
    let mut writer = cluster.plain();
    for (round, options) in (1..).zip(["", "BCAST"]) {
        writer.expect(&[("WAIT 2 0", "2")]);
        let mut cache = cluster.cache(options);
        cache.text("GET b");
        cluster.signal_node(cluster.shard(1).primary, SIGKILL);
        writer.expect(&[("EXISTS b", "*"), ("INCR b", &round.to_string())]);
        assert!(!cache.is_silent(), "{options}");
        assert_eq!(cache.read_text(), "invalidate nil");
        cluster.settle();
    }
}

#[test]
fn whatever_might_be_stale_is_invalidated_and_tracking_goes_on() {
    let cluster = Cluster::up("--shards 2");
    let mut writer = cluster.plain();
    let mut caches = ["", "BCAST PREFIX b"].map(|options| cluster.cache(options));
    for (round, fault) in ["switch", "cut", "freeze", "atomic", "keys"].into_iter().enumerate() {
        for cache in &mut caches {
            cache.send("GET b");
            while cache.read_text().starts_with("invalidate") {}
        }
        let primary = cluster.shard(1).primary;
        match fault {
            "switch" => drop(cluster.operate("failover --shard 1")),
            "cut" => drop(cluster.primary(1).text("CLIENT KILL TYPE normal")),
            "freeze" => cluster.signal_node(primary, SIGSTOP),
            "atomic" => cluster.reshard("3300", 2, fault),
            _ => cluster.reshard("3300", 1, fault),
        }
        writer.expect(&[("EXISTS b", "*"), (&format!("SET b {round}"), "OK")]);
        for cache in &mut caches {
            assert!(["invalidate nil", "invalidate b"].contains(&&*cache.read_text()), "{fault}");
        }
        if fault == "freeze" {
            cluster.signal_node(primary, SIGCONT);
        }
        cluster.settle();
    }
    drop(caches);
    wait_until("the links to go", || cluster.primary(1).figure("tracking_clients") == 0);
}

#[test]
fn a_cache_is_invalidated_when_its_node_falls_silent_and_nothing_fails_over() {
    let cluster = Cluster::up("--shards 1 --replicas 0");
    cluster.plain_in(0);
    let router = cluster.another_router("--hold-timeout 2s");
    let mut cache = router.client();
    cache.expect(&[("HELLO 3", "server*"), ("CLIENT TRACKING ON", "OK"), ("GET b", "nil")]);
    cluster.signal_node(cluster.ports.first, SIGSTOP);
    assert_eq!(cache.read_text(), "invalidate nil");
    cluster.signal_node(cluster.ports.first, SIGCONT);
}

#[test]
fn a_client_that_can_no_longer_hear_broadcasts_is_closed() {
    let cluster = Cluster::up("--shards 1 --replicas 0");
    let (mut cache, mut node) = (cluster.cache("BCAST"), cluster.primary(1));
    node.expect(&[("CONFIG SET requirepass secret", "OK"), ("CLIENT KILL TYPE normal", "*")]);
    assert_eq!(cache.read_text(), "invalidate nil");
    assert!(cache.is_closed());
}

/// What rueidis sends with its default options, and for `DoCache`.
#[test]
fn the_handshake_of_rueidis_succeeds() {
    let cluster = Cluster::up("--replicas 0");
    for database in [0, 1] {
        let (mut writer, mut client) = (cluster.plain_in(database), cluster.plain());
        client.send_together(&[
            "HELLO 3",
            "CLIENT TRACKING ON OPTIN",
            &format!("SELECT {database}"),
            "CLIENT SETINFO LIB-NAME rueidis",
            "CLIENT SETINFO LIB-VER 1.0.60",
        ]);
        assert!(client.read_text().starts_with("server redis version 8.8.0 proto 3"));
        assert_eq!([(); 4].map(|()| client.read_text()), ["OK"; 4]);
        // By these words it knows that there is no cluster.
        assert!(client.text("CLUSTER SLOTS").contains("cluster support disabled"));
        client.send_together(&["CLIENT CACHING YES", "MULTI", "PTTL a", "GET a", "EXEC"]);
        assert_eq!(
            [(); 5].map(|()| client.read_text()),
            ["OK", "OK", "QUEUED", "QUEUED", "-2 nil"]
        );
        writer.expect(&[("SET a 1", "OK")]);
        assert_eq!(client.read_text(), "invalidate a");
    }
}
