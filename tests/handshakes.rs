//! What rueidis 1.0.76, go-redis 9.22 and Jedis 8.0 send with their default settings and database 1,
//! as recorded from their sockets, and the replies without which they give up.

use slotwise_wire::resp::Frame;

use crate::support::{Client, Cluster};

type Steps = &'static [(&'static str, &'static str)];

const HELLO: &str = "server redis version 8.8.0 proto 3 id*";

const RUEIDIS: Steps = &[
    ("HELLO 3", HELLO),
    ("CLIENT TRACKING ON OPTIN", "OK"),
    ("SELECT 1", "OK"),
    ("CLIENT SETINFO LIB-NAME rueidis", "OK"),
    ("CLIENT SETINFO LIB-VER 1.0.76", "OK"),
];
const GO_REDIS: Steps = &[
    ("hello 3", HELLO),
    ("select 1", "OK"),
    // It carries on either way. A router accepts it, and a node with a Sentinel name does not.
    ("client maint_notifications on moving-endpoint-type internal-ip", "*"),
    ("client setinfo LIB-NAME go-redis(,go1.26.3)", "OK"),
    ("client setinfo LIB-VER 9.22.0", "OK"),
];
const JEDIS: Steps = &[
    ("HELLO 3", HELLO),
    ("CLIENT SETINFO LIB-NAME jedis", "OK"),
    ("CLIENT SETINFO LIB-VER 8.0.0", "OK"),
    ("SELECT 1", "OK"),
];

/// All at once, as the libraries send them.
fn greet(port: u16, steps: impl IntoIterator<Item = (&'static str, &'static str)>) -> Client {
    let (mut client, steps) = (Client::connect(port), Vec::from_iter(steps));
    steps.iter().for_each(|(command, _)| client.send(command));
    for (command, expected) in steps {
        let reply = client.read_text();
        let start = expected.strip_suffix('*');
        assert!(start.map_or(reply == expected, |it| reply.starts_with(it)), "{command}: {reply}");
    }
    client
}

fn greet_server(port: u16, steps: Steps) -> Client {
    greet(port, steps.iter().copied())
}

/// A Sentinel gets the same handshake without the steps that start with these words.
fn greet_sentinel(cluster: &Cluster, steps: Steps, without: &[&str]) -> Client {
    let is_sent = |(command, _): &(&str, _)| !without.iter().any(|it| command.starts_with(it));
    greet(cluster.ports.first + 100, steps.iter().copied().filter(is_sent))
}

/// rueidis's `DoCache`, and the push that ends it.
fn assert_caches(client: &mut Client, writer: &mut Client) {
    writer.expect(&[("SET k 0", "OK")]);
    client.expect(&[
        ("CLIENT CACHING YES", "OK"),
        ("MULTI", "OK"),
        ("PTTL k", "QUEUED"),
        ("GET k", "QUEUED"),
        ("EXEC", "-1 0"),
    ]);
    writer.expect(&[("SET k 1", "OK")]);
    assert_eq!(client.read_text(), "invalidate k");
}

#[test]
fn rueidis_go_redis_and_jedis_connect_to_a_router() {
    let cluster = Cluster::up("--shards 3 --replicas 0");
    let [mut rueidis, mut go_redis, mut jedis] =
        [RUEIDIS, GO_REDIS, JEDIS].map(|steps| greet_server(cluster.router_port(), steps));
    // rueidis takes a server for a single one only if this error mentions a cluster.
    rueidis.send("CLUSTER SLOTS");
    assert!(
        matches!(rueidis.read(), Frame::Error(text) if text.to_uppercase().contains("CLUSTER"))
    );
    assert_caches(&mut rueidis, &mut go_redis);
    jedis.expect(&[("GET k", "1")]);
}

#[test]
fn rueidis_go_redis_and_jedis_find_the_primary_through_sentinel_and_hear_of_the_next() {
    let cluster = Cluster::up("--sentinel-name mymaster");
    let (old, new) = (cluster.ports.first, cluster.ports.first + 1);
    let mut rueidis = greet_sentinel(&cluster, RUEIDIS, &["SELECT"]);
    let channels = "+sentinel +slave -sdown +sdown +switch-master +reboot";
    rueidis.send(&format!("UNSUBSCRIBE {channels}"));
    for channel in channels.split(' ') {
        assert_eq!(rueidis.read_text(), format!("unsubscribe {channel} 0"));
    }
    rueidis.expect(&[("PING", "PONG")]);
    let go_redis = greet_sentinel(&cluster, GO_REDIS, &["select", "client maint"]);
    let jedis = greet_sentinel(&cluster, JEDIS, &["HELLO", "SELECT"]);

    let mut subscribers = [
        (rueidis, channels),
        (go_redis, "+switch-master +replica-reconf-done"),
        (jedis, "+switch-master"),
    ];
    for (client, channels) in &mut subscribers {
        client.expect(&[
            ("SENTINEL GET-MASTER-ADDR-BY-NAME mymaster", &format!("127.0.0.1 {old}")),
            ("sentinel sentinels mymaster", "name *"),
        ]);
        client.send(&format!("SUBSCRIBE {channels}"));
        for (channel, count) in channels.split(' ').zip(1..) {
            assert_eq!(client.read_text(), format!("subscribe {channel} {count}"));
        }
    }
    let [mut rueidis, mut go_redis, mut jedis] =
        [RUEIDIS, GO_REDIS, JEDIS].map(|steps| greet_server(old, steps));
    rueidis.expect(&[("ROLE", "master *")]);
    assert_caches(&mut rueidis, &mut go_redis);
    jedis.expect(&[("GET k", "1")]);

    cluster.operate("failover --shard 1");
    let news = format!("message +switch-master mymaster 127.0.0.1 {old} 127.0.0.1 {new}");
    for (client, _) in &mut subscribers {
        while client.read_text() != news {}
    }
}
