//! The settings that make each library follow sooner. docs/drills.md has their measurements.

use std::collections::BTreeMap;

use slotwise_topology::control::ClientName;

/// By the start of the name that a library gives itself, in lower case.
const SETTINGS: [(&str, &str); 8] = [
    (
        "redis-py",
        "socket_timeout=0.25, socket_connect_timeout=0.25 and topology_refresh_min_interval=0.05.",
    ),
    (
        "ioredis",
        "slotsRefreshInterval: 250, slotsRefreshTimeout: 200 and redisOptions: {disconnectTimeout: 100}.",
    ),
    (
        "node-redis",
        "topologyRefreshOnReconnectionAttemptStrategy: 50 and defaults: {pingInterval: 200, socket: \
         {socketTimeout: 500, reconnectStrategy: 100}}. With useReplicas it still does not leave a \
         frozen primary, so use a router for that.",
    ),
    (
        "go-redis",
        "ClusterStateReloadInterval and ReadTimeout to 250 ms, and DialTimeout to 100 ms.",
    ),
    ("jedis", "timeouts of 200 ms, maxAttempts 20 and maxTotalRetriesDuration 3 s."),
    (
        "glide",
        "connection_timeout to 250. It does not leave a frozen primary, so use a router for that.",
    ),
    ("phpredis", "timeout and read_timeout to 0.25."),
    (
        "redis-rs",
        "a TCP user timeout and response_timeout of 250 ms, connection_timeout 100 ms and retry \
         waits of 10 to 100 ms. Make a new connection after an error, or it stays with a frozen \
         primary, and the synchronous one with a dead one too.",
    ),
];
/// Those that hear of a failover only in reply to a command on another shard.
const TOLD_IN_REPLY: [&str; 3] = ["redis-py", "ioredis", "go-redis"];
const IN_GENERAL: &str = "Give it every address in $SLOTWISE_NODES, and a timeout below a second \
    for connecting and for each command. Have it reload the slot map after one runs out, or point it at a router.";

/// For a slow client that has used so many shards.
pub fn advice(client: &ClientName, shards: usize, errors: &BTreeMap<String, u64>) -> String {
    if errors.contains_key("NOREPLICAS") {
        return "The new primary had no replica left to confirm writes. Use --replicas 2.".into();
    }
    let library = client.library.to_lowercase();
    let settings = SETTINGS.iter().find(|(name, _)| library.starts_with(name));
    let settings = settings.map_or(IN_GENERAL.into(), |(_, settings)| format!("Set {settings}"));
    match shards == 1 && TOLD_IN_REPLY.iter().any(|name| library.starts_with(name)) {
        true => {
            format!("It uses one shard, so it has to find the new primary by itself. {settings}")
        }
        false => settings,
    }
}
