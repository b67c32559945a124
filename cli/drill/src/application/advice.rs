//! The settings that make each library follow sooner. docs/drills.md has their measurements.

use std::collections::BTreeMap;

use slotwise_topology::control::ClientName;

/// By the start of the name that a library gives itself, in lower case.
const SETTINGS: [(&str, &str); 1] = [("jedis", "x")];
/// Those that the other shards' nodes tell of a failover, and from which version.
const STEERED: [(&str, &str); 4] =
    [("redis-py", "8.2"), ("ioredis", "6.2"), ("node-redis", "6.4"), ("go-redis", "9.22")];
const IN_GENERAL: &str = "Give it a timeout below a second for connecting and for each command, \
    and have it reload the slot map after one runs out, or point it at a router.";

/// For a slow client that has used so many shards.
pub fn advice(client: &ClientName, shards: usize, errors: &BTreeMap<String, u64>) -> String {
    if errors.contains_key("NOREPLICAS") {
        return "The new primary had no replica left to confirm writes. Use --replicas 2.".into();
    }
    let library = client.library.to_lowercase();
    let find = |table: &[(&str, &'static str)]| {
        table.iter().find(|(name, _)| library.starts_with(name)).map(|&(_, text)| text)
    };
    let settings = find(&SETTINGS).map_or(IN_GENERAL.into(), |it| format!("Set {it}."));
    match find(&STEERED) {
        Some(_) if shards == 1 => {
            format!("It uses one shard, so no other could tell it. {settings}")
        }
        Some(version) => {
            format!("From version {version} it is told, as it uses another shard. {settings}")
        }
        None => settings,
    }
}
