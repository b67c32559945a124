//! INFO. Every figure is measured; what Slotwise does not have is left out.

use std::collections::BTreeSet;

use slotwise_engine::Outcome;
use slotwise_engine::db::Summary;
use slotwise_engine::value::Type;
use slotwise_wire::command::module;

use super::memory::Usage;
use crate::node::Node;
use crate::node::request::Request;
use crate::observation::report::Report;
use crate::platform::CpuTime;
use crate::session::{Kind, Session, Suspension, Topic};
use crate::snapshot::Purpose;

type Section = fn(&Node, &Session, &mut Report);

const SECTIONS: &[(&str, Section)] = &[
    ("Server", server),
    ("Clients", clients),
    ("Memory", memory),
    ("Persistence", persistence),
    ("Threads", threads),
    ("Stats", stats),
    ("Replication", |node, _, report| node.replication.report(&node.config, report)),
    ("CPU", cpu),
    ("Hotkeys", |node, _, report| node.hot_keys.report(report)),
    ("Modules", |_, _, report| module::info_lines().iter().for_each(|it| report.add("module", it))),
    ("Commandstats", |node, _, report| node.stats.report_commands(report)),
    ("Errorstats", |node, _, report| node.stats.report_errors(report)),
    ("Latencystats", |node, _, report| {
        node.stats.report_latencies(&node.config.latency_tracking_info_percentiles, report)
    }),
    ("Cluster", |node, _, report| report.flag("cluster_enabled", node.config.cluster_enabled)),
    ("Keyspace", keyspace),
    ("Keysizes", keysizes),
];

/// INFO [section...]
pub fn info(Request { node, session, args, .. }: &mut Request) -> Outcome {
    let report = info_text(node, session, args.rest());
    session.reply.verbatim(b"txt", report);
    Ok(())
}

/// The sections that `words` name, or the usual ones.
pub fn info_text(node: &Node, session: &Session, words: &[&[u8]]) -> String {
    let asked = |name: &str| words.iter().any(|word| word.eq_ignore_ascii_case(name.as_bytes()));
    let mut report = Report::default();
    for &(title, section) in SECTIONS {
        let by_default = (words.is_empty() || asked("default"))
            && !matches!(title, "Commandstats" | "Latencystats");
        if by_default || asked(title) || asked("all") || asked("everything") {
            report.begin_section(title);
            section(node, session, &mut report);
        }
    }
    report.into_text()
}

fn server(node: &Node, asking: &Session, report: &mut Report) {
    let uptime = node.clock.since(node.started).as_secs();
    report.add("redis_version", slotwise_engine::REDIS_VERSION);
    report.add("slotwise_version", env!("CARGO_PKG_VERSION"));
    report.add("redis_mode", node.mode_name());
    report.add("os", format_args!("{} {}", std::env::consts::OS, std::env::consts::ARCH));
    report.add("arch_bits", usize::BITS);
    report.add("process_id", node.platform.system.process_id());
    report.add("run_id", &node.run_id);
    report.add("io_threads_active", u8::from(clients_by_thread(node, asking).len() > 1));
    report.add("tcp_port", node.config.main_port());
    report.add("server_time_usec", node.clock.unix_micros());
    report.add("uptime_in_seconds", uptime);
    report.add("uptime_in_days", uptime / 86_400);
    report.add("executable", node.platform.system.executable().display());
    report.add("config_file", node.config.file.clone().unwrap_or_default().display());
    report.add("tasks", node.platform.system.task_count());
    report.flag("auth_required", !node.acl.default_user().is_open());
    report.add("options_without_effect", node.config.inert_names().join(" "));
    report.add("options_set_locally", node.config.local_values().join(","));
}

fn clients(node: &Node, asking: &Session, report: &mut Report) {
    let count = |test: fn(&Session) -> bool| {
        node.sessions.iter().chain([asking]).filter(|session| test(session)).count()
    };
    let even_if_gone = node.sessions.iter().filter_map(|session| match &session.suspension {
        Some(Suspension::Blocked(blocked)) if blocked.wait.even_if_gone => Some(&blocked.wait.keys),
        _ => None,
    });
    let even_if_gone: BTreeSet<_> = even_if_gone.flatten().collect();
    report.add(
        "connected_clients",
        node.sessions.len().saturating_sub(node.replication.replica_count()),
    );
    report.add("maxclients", node.config.maxclients);
    report.add("blocked_clients", count(|session| session.suspension.is_some()));
    report.add("tracking_clients", node.tracking.client_count());
    report.add("pubsub_clients", count(|session| !session.subscribed.is_empty()));
    report.add("watching_clients", count(|session| session.watch.is_some()));
    report.add("clients_in_timeout_table", count(Session::has_timer));
    report.add("total_watched_keys", node.watchers.key_count());
    report.add("total_blocking_keys", node.waiters.key_count());
    report.add("total_blocking_keys_on_nokey", even_if_gone.len());
}

fn threads(node: &Node, asking: &Session, report: &mut Report) {
    for (number, clients) in clients_by_thread(node, asking).into_iter().enumerate() {
        report.add(format!("io_thread_{number}"), format_args!("clients={clients}"));
    }
}

/// With the threads that `io-threads` no longer asks for, while they have clients.
fn clients_by_thread(node: &Node, asking: &Session) -> Vec<usize> {
    let mut counts = vec![0; node.config.io_threads];
    for session in node.sessions.iter().chain([asking]).filter(|it| it.kind != Kind::Internal) {
        let number = session.io_thread();
        counts.resize(counts.len().max(number + 1), 0);
        counts[number] += 1;
    }
    counts
}

fn memory(node: &Node, asking: &Session, report: &mut Report) {
    let usage = Usage::measure(node, asking);
    report.bytes("used_memory", usage.used);
    report.bytes("used_memory_rss", usage.resident);
    report.bytes("used_memory_peak", usage.peak);
    report.add("used_memory_peak_perc", percent(usage.used, usage.peak));
    report.add("used_memory_overhead", usage.overhead());
    report.add("used_memory_startup", usage.startup);
    report.add("used_memory_dataset", usage.dataset());
    report.add("used_memory_dataset_perc", percent(usage.dataset(), usage.since_startup()));
    let host = node.platform.system.host_memory();
    if let Some(swapped) = host.swapped {
        report.bytes("used_memory_swap", swapped);
    }
    if let Some((total, freeable)) = host.total_and_freeable {
        report.bytes("total_system_memory", total);
        report.bytes("freeable_system_memory", freeable);
    }
    node.scripting.report_memory(report);
    report.bytes("maxmemory", node.config.maxmemory);
    report.add(
        "maxmemory_policy",
        node.config.get("maxmemory-policy").unwrap_or_default().escape_ascii(),
    );
    report.add("mem_fragmentation_ratio", format_args!("{:.2}", usage.fragmentation()));
    report.add("mem_fragmentation_bytes", usage.resident as i64 - usage.used as i64);
    report.add("mem_not_counted_for_evict", node.memory_not_counted());
    report.add("mem_replication_backlog", usage.backlog);
    report.add("mem_clients_slaves", usage.replicas);
    report.add("mem_clients_normal", usage.clients);
    report.add("mem_aof_buffer", usage.aof_buffer);
    report.add("mem_allocator", "slab");
    report.add("lazyfree_pending_objects", node.db.awaiting_reclaim());
    report.add("lazyfreed_objects", node.db.stats.reclaimed);
}

fn percent(part: usize, whole: usize) -> String {
    format!("{:.2}%", part as f64 * 100.0 / whole.max(1) as f64)
}

fn persistence(node: &Node, _: &Session, report: &mut Report) {
    report.flag("loading", node.loading.is_some());
    node.loading.iter().for_each(|loading| loading.report(node.clock.now(), report));
    node.saves.report(node.db.changes(), node.snapshots.running(Purpose::Save), report);
    node.aof.report(&node.config, node.snapshots.running(Purpose::Rewrite), report);
}

fn stats(node: &Node, _: &Session, report: &mut Report) {
    let (stats, keys, [commands, input, output]) =
        (&node.stats, &node.db.stats, node.stats.rates());
    report.add("total_connections_received", stats.connections_received);
    report.add("total_commands_processed", stats.commands_processed);
    report.add("instantaneous_ops_per_sec", commands.round());
    report.add("total_net_input_bytes", stats.input_bytes);
    report.add("total_net_output_bytes", node.sessions.output_bytes());
    report.add("instantaneous_input_kbps", format_args!("{:.2}", input / 1024.0));
    report.add("instantaneous_output_kbps", format_args!("{:.2}", output / 1024.0));
    report.add("rejected_connections", stats.connections_rejected);
    node.replication.report_syncs(report);
    report.add("expired_subkeys", keys.expired_parts);
    report.add("expired_keys", keys.expired_keys);
    report.add("evicted_keys", keys.evicted_keys);
    report.add("evicted_clients", node.client_memory.evicted);
    report.add("evicted_scripts", node.stats.evicted_scripts);
    report.add("keyspace_hits", keys.hits.get());
    report.add("keyspace_misses", keys.misses.get());
    // MIGRATE closes its connection when it is done.
    report.add("migrate_cached_sockets", 0);
    report.add("pubsub_channels", node.subscriptions.count(Topic::Channel));
    report.add("pubsub_patterns", node.subscriptions.count(Topic::Pattern));
    report.add("pubsubshard_channels", node.subscriptions.count(Topic::ShardChannel));
    report.add("tracking_total_keys", node.tracking.key_count());
    report.add("tracking_total_prefixes", node.tracking.prefix_count());
    for (what, count) in ["auth", "cmd", "key", "channel", "db"].iter().zip(node.acl.denials()) {
        report.add(format_args!("acl_access_denied_{what}"), count);
    }
    report.add("total_error_replies", stats.error_replies);
    report.add("client_query_buffer_limit_disconnections", stats.input_limit_disconnections);
    report.add("client_output_buffer_limit_disconnections", node.sessions.closed_for_output());
}

fn cpu(node: &Node, _: &Session, report: &mut Report) {
    for (suffix, time) in ["", "_main_thread"].into_iter().zip(node.platform.system.cpu_time()) {
        let Some(CpuTime { system, user }) = time else { continue };
        for (mode, time) in [("sys", system), ("user", user)] {
            report.add(
                format_args!("used_cpu_{mode}{suffix}"),
                format_args!("{}.{:06}", time.as_secs(), time.subsec_micros()),
            );
        }
    }
}

fn keyspace(node: &Node, _: &Session, report: &mut Report) {
    for Summary { number, keys, expiring, mean_ttl, with_expiring_parts } in node.db.summaries() {
        report.add(
            format_args!("db{number}"),
            format_args!(
                "keys={keys},expires={expiring},avg_ttl={mean_ttl},subexpiry={with_expiring_parts}"
            ),
        );
    }
}

fn keysizes(node: &Node, _: &Session, report: &mut Report) {
    let class = |(size, count): (usize, usize)| {
        let unit = size.checked_ilog2().unwrap_or(0) as usize / 10;
        format!("{}{}={count}", size >> (10 * unit), ["", "K", "M", "G", "T", "P", "E"][unit])
    };
    for Summary { number, .. } in node.db.summaries() {
        for (&value_type, name) in Type::ALL.iter().filter_map(|it| Some((it, it.histogram()?))) {
            let classes = node.db.size_histogram(number, value_type).into_iter().map(class);
            let line = classes.collect::<Vec<_>>().join(",");
            if !line.is_empty() {
                report.add(format_args!("db{number}_distrib_{name}"), line);
            }
        }
    }
}
