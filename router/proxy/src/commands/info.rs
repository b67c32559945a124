//! INFO: the router's own figures, and the totals of the primaries'.

use std::fmt::Write;
use std::time::SystemTime;

use slotwise_wire::command::module;
use slotwise_wire::resp::{ErrorCode, REDIS_VERSION};
use slotwise_wire::text::human_bytes;

use super::handling::Reach;
use super::{Outcome, Request};
use crate::call::LinkKind;
use crate::client::{Client, Session};
use crate::frames::text;

type Fields = Vec<(String, String)>;

/// The sections that are totals, in their order among the router's own.
const TOTALS: [&str; 8] =
    ["Memory", "Persistence", "Stats", "CPU", "Commandstats", "Errorstats", "Keyspace", "Keysizes"];

/// INFO [section...]. Clients send it when they connect, so a shard in trouble is left out.
pub fn info(session: &mut Session, request: Request) -> Outcome {
    let asked: Vec<_> =
        request.argv[1..].iter().map(|it| String::from_utf8_lossy(it).to_lowercase()).collect();
    let calls =
        session.calls_to(Reach::Shards, request).into_iter().map(|call| call.on(LinkKind::Brief));
    Ok(session.gather(calls, move |session, replies| {
        let reports: Vec<_> =
            replies.iter().filter_map(|it| str::from_utf8(text(it)?).ok()).collect();
        let denial = replies.iter().find(|it| {
            text(it).is_none() && ErrorCode::of_reply(it) != Some(ErrorCode::ClusterDown)
        });
        if let Some(denial) = denial.filter(|_| reports.is_empty()) {
            return session.client.reply.raw(denial);
        }
        let is_asked = |name: &str| asked.iter().any(|it| it.eq_ignore_ascii_case(name));
        let wants_all =
            asked.is_empty() || ["all", "default", "everything"].into_iter().any(is_asked);
        let own = own_sections(session, reports.len())
            .into_iter()
            .filter(|(title, _)| wants_all || is_asked(title));
        let totals = TOTALS.into_iter().filter_map(|title| Some((title, total(title, &reports)?)));
        let mut report = String::new();
        for (title, fields) in own.chain(totals) {
            write!(report, "{}# {title}\r\n", if report.is_empty() { "" } else { "\r\n" }).ok();
            report.extend(fields.iter().map(|(name, value)| format!("{name}:{value}\r\n")));
        }
        session.client.reply.verbatim(b"txt", report);
    }))
}

macro_rules! fields {
    ($($name:literal: $value:expr),* $(,)?) => { vec![$(($name.into(), $value.to_string())),*] };
}

fn own_sections(
    Session { client, router }: &Session,
    shards_reporting: usize,
) -> [(&'static str, Fields); 6] {
    let all = || router.clients.values().flatten().map(|other| &**other).chain([&**client]);
    let count = |test: fn(&Client) -> bool| all().filter(|client| test(client)).count();
    let (uptime, stats, map) =
        (router.started.elapsed().as_secs(), &router.stats, &router.nodes.map);
    let server = fields! {
        "redis_version": REDIS_VERSION,
        "slotwise_version": env!("CARGO_PKG_VERSION"),
        "redis_mode": "standalone",
        "os": format!("{} {}", std::env::consts::OS, std::env::consts::ARCH),
        "arch_bits": usize::BITS,
        "process_id": std::process::id(),
        "run_id": router.run_id,
        "tcp_port": router.options.listen.1,
        "server_time_usec": SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros(),
        "uptime_in_seconds": uptime,
        "uptime_in_days": uptime / 86_400,
    };
    let clients = fields! {
        "connected_clients": router.clients.len(),
        "maxclients": router.options.max_clients,
        "blocked_clients": count(Client::is_blocked),
        "tracking_clients": count(|client| client.tracking.is_some()),
        "pubsub_clients": count(|client| client.subscriptions.is_some()),
        "watching_clients": count(|client| client.watch.is_some()),
    };
    // Enough for an operator's command to find the cluster.
    let living = map.topology.nodes.iter().filter(|node| !node.down);
    let some_nodes = Vec::from_iter(living.take(8).map(|node| node.address().in_full()));
    let own = fields! {
        "router_topology_revision": map.topology.revision,
        "router_coordinators_attached": router.follower.attached().borrow().len(),
        "router_nodes": some_nodes.join(" "),
        "router_shards": map.routes.len(),
        "router_shards_reporting": shards_reporting,
        "router_node_connections": router.nodes.links.len(),
        "router_buffered_bytes": router.buffered - client.counted,
        "router_connections_received": stats.connections,
        "router_rejected_connections": stats.rejected_connections,
        "router_commands_processed": stats.commands,
        "router_requests_resent": stats.resent,
        "router_requests_timed_out": stats.timed_out,
        "router_unknown_outcomes": stats.in_doubt,
        "router_budget_disconnections": stats.over_budget,
    };
    [
        ("Server", server),
        ("Clients", clients),
        ("Router", own),
        ("Replication", fields! { "role": "master", "connected_slaves": 0 }),
        ("Modules", module::info_lines().map(|line| ("module".into(), line)).into()),
        ("Cluster", fields! { "cluster_enabled": 0 }),
    ]
}

/// One section of all reports, unless they lack it.
fn total(title: &str, reports: &[&str]) -> Option<Fields> {
    let mut values: Option<Vec<(&str, Vec<&str>)>> = None;
    for report in reports {
        let mut lines = report.lines().skip_while(|line| line.strip_prefix("# ") != Some(title));
        let Some(_) = lines.next() else { continue };
        let values = values.get_or_insert_default();
        for (name, value) in lines.map_while(|line| line.split_once(':')) {
            match values.iter_mut().find(|(known, _)| *known == name) {
                Some((_, all)) => all.push(value),
                None => values.push((name, vec![value])),
            }
        }
    }
    let mut values = values?;
    values.sort_by_key(|(name, _)| name.strip_prefix("db")?.parse::<u32>().ok());
    let total = |name: &str| combine(name, &values.iter().find(|(it, _)| *it == name)?.1);
    let field = |name: &str| match name.strip_suffix("_human") {
        Some(bytes) => Some(human_bytes(total(bytes)?.parse().ok()?)),
        None => total(name),
    };
    Some(values.iter().filter_map(|&(name, _)| Some((name.into(), field(name)?))).collect())
}

/// What one field's values amount to. `None` if there is no true way to put them together.
fn combine(name: &str, values: &[&str]) -> Option<String> {
    if values[0].contains('=') {
        return Some(combine_parts(values));
    }
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    let numbers = values.iter().map(|value| value.parse::<f64>().ok()).collect::<Option<Vec<_>>>();
    let Some(numbers) = numbers.map(Vec::into_iter) else {
        let is_agreed = values.iter().all(|value| *value == values[0]);
        return values
            .iter()
            .find(|&&value| value == "err" || is_agreed)
            .map(|&value| value.into());
    };
    let is_per_node = name == "loading"
        || has(&["_in_progress", "_enabled", "_scheduled", "_sec", "_ratio", "number_of_"]);
    let number = match name {
        "rdb_last_save_time" | "total_system_memory" | "freeable_system_memory" => {
            numbers.reduce(f64::min)?
        }
        _ if is_per_node && !has(&["_per_sec"]) => numbers.reduce(f64::max)?,
        _ => numbers.sum(),
    };
    let decimals = values[0].split_once('.').map_or(0, |(_, fraction)| fraction.len());
    Some(format!("{number:.decimals$}"))
}

/// For values such as `keys=3,expires=1,avg_ttl=20`. A mean is weighted by what it is the mean of.
fn combine_parts(values: &[&str]) -> String {
    let part = |value: &str, name: &str| {
        let text = value.split(',').find_map(|part| part.strip_prefix(name)?.strip_prefix('='));
        text.and_then(|text| text.parse::<f64>().ok()).unwrap_or(0.0)
    };
    let sum = |name: &str| values.iter().map(|value| part(value, name)).sum::<f64>();
    let mean = |name, weight| {
        values.iter().map(|value| part(value, name) * part(value, weight)).sum::<f64>()
            / sum(weight).max(1.0)
    };
    let mut names = Vec::new();
    for (name, _) in values.iter().flat_map(|it| it.split(',')).filter_map(|it| it.split_once('='))
    {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    // The classes of a histogram, such as `512` and `1K`, go by their size.
    names.sort_by_key(|name| {
        let digits = name.trim_end_matches(char::is_alphabetic);
        Some((
            "KMGTPE".find(&name[digits.len()..]).filter(|_| digits != *name),
            digits.parse::<u32>().ok()?,
        ))
    });
    let combined = names.into_iter().map(|name| match name {
        "avg_ttl" => format!("{name}={:.0}", mean(name, "expires")),
        "usec_per_call" => format!("{name}={:.2}", mean(name, "calls")),
        _ => format!("{name}={}", sum(name)),
    });
    combined.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_add_up_and_means_and_flags_do_not() {
        let reports = [
            "# Keyspace\r\nloading:1\r\nused:10\r\nused_human:10B\r\nstatus:ok\r\ndb0:keys=1,expires=1,avg_ttl=10\r\n",
            "# Keyspace\r\nloading:1\r\nused:10\r\nused_human:10B\r\nstatus:err\r\ndb0:keys=5,expires=3,avg_ttl=50\r\n",
        ];
        let fields: Vec<_> =
            total("Keyspace", &reports).unwrap().into_iter().map(|it| it.1).collect();
        assert_eq!(fields, ["1", "20", "20B", "err", "keys=6,expires=4,avg_ttl=40"]);
        assert_eq!(total("Memory", &reports), None);
        assert_eq!(combine_parts(&["4=1,2M=1", "0=2,4=2,512=1,1K=1"]), "0=2,4=3,512=1,1K=1,2M=1");
    }
}
