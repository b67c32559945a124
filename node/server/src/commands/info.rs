//! INFO. Every figure is measured; what Slotwise does not have is left out.

use std::fmt::{Display, Write};
use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use slotwise_engine::Outcome;
use slotwise_engine::db::Summary;
use slotwise_wire::command;
use slotwise_wire::text::on_one_line;

use super::memory::Usage;
use crate::client::{Client, Suspension};
use crate::clock::Moment;
use crate::dispatch::Request;
use crate::node::Node;
use crate::pubsub::Topic;
use crate::replication::{ReplicaState, Role};
use crate::snapshot::Purpose;
use crate::stats::CommandStats;

#[derive(Default)]
struct Report(String);

impl Report {
    fn add(&mut self, name: impl Display, value: impl Display) {
        let value = value.to_string();
        write!(self.0, "{name}:{}\r\n", on_one_line(&value))
            .expect("writing to a string cannot fail");
    }

    fn flag(&mut self, name: &str, value: bool) {
        self.add(name, u8::from(value));
    }

    fn bytes(&mut self, name: &str, bytes: usize) {
        self.add(name, bytes);
        let power = (bytes.max(1).ilog2() / 10).min(4);
        let scaled = bytes as f64 / 1024f64.powi(power as i32);
        let (unit, decimals) =
            (["B", "K", "M", "G", "T"][power as usize], if power == 0 { 0 } else { 2 });
        self.add(format_args!("{name}_human"), format_args!("{scaled:.decimals$}{unit}"));
    }

    /// Whole seconds, or -1 for none.
    fn seconds(&mut self, name: &str, duration: Option<Duration>) {
        self.add(name, duration.map_or(-1, |duration| duration.as_secs() as i64));
    }

    fn status(&mut self, name: &str, failed: bool) {
        self.add(name, if failed { "err" } else { "ok" });
    }
}

type Section = fn(&mut Node, &Client, &mut Report);

const SECTIONS: [(&str, Section); 13] = [
    ("Server", server),
    ("Clients", clients),
    ("Memory", memory),
    ("Persistence", persistence),
    ("Stats", stats),
    ("Replication", replication),
    ("CPU", cpu),
    ("Modules", |_, _, _| {}),
    ("Commandstats", commandstats),
    ("Errorstats", errorstats),
    ("Latencystats", latencystats),
    ("Cluster", |node, _, report| report.flag("cluster_enabled", node.config.cluster_enabled)),
    ("Keyspace", keyspace),
];

/// INFO [section...]
pub fn info(Request { node, client, args, .. }: &mut Request) -> Outcome {
    let report = report(node, client, args.rest());
    client.reply.verbatim(b"txt", report);
    Ok(())
}

/// The sections that `words` name, or the usual ones.
pub fn report(node: &mut Node, client: &Client, words: &[&[u8]]) -> String {
    let asked = |name: &str| words.iter().any(|word| word.eq_ignore_ascii_case(name.as_bytes()));
    let mut report = Report::default();
    for (title, section) in SECTIONS {
        let by_default = (words.is_empty() || asked("default"))
            && !matches!(title, "Commandstats" | "Latencystats");
        if by_default || asked(title) || asked("all") || asked("everything") {
            report.0 += &format!("{}# {title}\r\n", if report.0.is_empty() { "" } else { "\r\n" });
            section(node, client, &mut report);
        }
    }
    report.0
}

fn server(node: &mut Node, _: &Client, report: &mut Report) {
    let uptime = node.started.elapsed().as_secs();
    report.add("redis_version", crate::REDIS_VERSION);
    report.add("slotwise_version", env!("CARGO_PKG_VERSION"));
    report.add("redis_mode", node.mode());
    report.add("os", format_args!("{} {}", std::env::consts::OS, std::env::consts::ARCH));
    report.add("arch_bits", usize::BITS);
    report.add("process_id", std::process::id());
    report.add("run_id", &node.run_id);
    report.add("tcp_port", node.config.main_port());
    report.add("server_time_usec", node.clock.unix_micros());
    report.add("uptime_in_seconds", uptime);
    report.add("uptime_in_days", uptime / 86_400);
    report.add("executable", std::env::current_exe().unwrap_or_default().display());
    report.add("config_file", node.config.file.clone().unwrap_or_default().display());
    report.flag("auth_required", !node.acl.default_user().is_open());
    report.add("options_without_effect", node.config.inert_names().join(" "));
}

fn clients(node: &mut Node, asking: &Client, report: &mut Report) {
    let count = |test: fn(&Client) -> bool| {
        node.clients.iter().chain([asking]).filter(|client| test(client)).count()
    };
    let even_if_gone = node.clients.iter().filter_map(|client| match &client.suspension {
        Some(Suspension::Blocked(blocked)) if blocked.wait.even_if_gone => Some(&blocked.wait.keys),
        _ => None,
    });
    let even_if_gone: std::collections::HashSet<_> = even_if_gone.flatten().collect();
    report.add(
        "connected_clients",
        node.clients.len().saturating_sub(node.replication.replicas.len()),
    );
    report.add("maxclients", node.config.maxclients);
    report.add("blocked_clients", count(|client| client.suspension.is_some()));
    report.add("tracking_clients", node.tracking.client_count());
    report.add("pubsub_clients", count(|client| !client.subscribed.is_empty()));
    report.add("watching_clients", count(|client| !client.watched.is_empty()));
    report.add("clients_in_timeout_table", count(|client| client.timer.is_some()));
    report.add("total_watched_keys", node.watchers.key_count());
    report.add("total_blocking_keys", node.waiters.key_count());
    report.add("total_blocking_keys_on_nokey", even_if_gone.len());
}

fn memory(node: &mut Node, asking: &Client, report: &mut Report) {
    let usage = Usage::measure(node, asking);
    report.bytes("used_memory", usage.used);
    report.bytes("used_memory_rss", usage.resident);
    report.bytes("used_memory_peak", usage.peak);
    report.add("used_memory_peak_perc", percent(usage.used, usage.peak));
    report.add("used_memory_overhead", usage.overhead());
    report.add("used_memory_startup", usage.startup);
    report.add("used_memory_dataset", usage.dataset());
    report.add("used_memory_dataset_perc", percent(usage.dataset(), usage.since_startup()));
    let host = node.memory.host();
    if let Some(swapped) = host.swapped {
        report.bytes("used_memory_swap", swapped);
    }
    if let Some((total, freeable)) = host.total_and_freeable {
        report.bytes("total_system_memory", total);
        report.bytes("freeable_system_memory", freeable);
    }
    let (scripts, libraries) = (node.scripting.scripts.borrow(), node.scripting.libraries.borrow());
    report.bytes("used_memory_lua", scripts.interpreter_bytes());
    report.add("used_memory_vm_eval", scripts.interpreter_bytes());
    report.add("used_memory_vm_functions", libraries.interpreter_bytes());
    report.bytes("used_memory_scripts", scripts.source_bytes() + libraries.source_bytes());
    report.add("number_of_cached_scripts", scripts.count());
    report.add("number_of_functions", libraries.function_count());
    report.add("number_of_libraries", libraries.iter().len());
    drop((scripts, libraries));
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

fn persistence(node: &mut Node, _: &Client, report: &mut Report) {
    let (state, running) =
        (&node.persistence, |purpose| node.snapshots.running(purpose).map(Moment::elapsed));
    report.flag("loading", state.is_loading());
    if let Some((since, done @ 1.., total)) = state.loading {
        report.add("loading_total_bytes", total);
        report.add("loading_loaded_bytes", done);
        report.add(
            "loading_eta_seconds",
            since.elapsed().as_secs() * total.saturating_sub(done) / done,
        );
    }
    report.add("rdb_changes_since_last_save", node.db.changes() - state.saved_changes);
    report.flag("rdb_bgsave_in_progress", running(Purpose::Save).is_some() || state.saves.wanted);
    report.add("rdb_last_save_time", state.last_save);
    report.status("rdb_last_bgsave_status", state.saves.failure.is_some());
    report.seconds("rdb_last_bgsave_time_sec", state.saves.last_duration);
    report.seconds("rdb_current_bgsave_time_sec", running(Purpose::Save));
    report.add("rdb_saves", state.saves.successes);
    report.flag("aof_enabled", node.config.appendonly);
    report.flag(
        "aof_rewrite_in_progress",
        running(Purpose::Rewrite).is_some() || state.rewrites.wanted,
    );
    report.flag("aof_rewrite_scheduled", state.rewrites.wanted);
    report.seconds("aof_last_rewrite_time_sec", state.rewrites.last_duration);
    report.seconds("aof_current_rewrite_time_sec", running(Purpose::Rewrite));
    report.status("aof_last_bgrewrite_status", state.rewrites.failure.is_some());
    report.add("aof_rewrites", state.rewrites.successes);
    report.status(
        "aof_last_write_status",
        state.aof.as_ref().is_some_and(|aof| aof.failure.is_some()),
    );
    if let Some(aof) = &state.aof {
        report.add("aof_current_size", aof.size);
        report.add("aof_base_size", aof.base_size);
    }
    if let Some(cut) = &state.cut_tail {
        report.add("aof_truncated_offset", cut.offset);
        report.add("aof_truncated_bytes", cut.bytes);
        report.add("aof_truncated_kept_in", cut.kept_in.display());
    }
}

fn stats(node: &mut Node, _: &Client, report: &mut Report) {
    let (stats, keys, [commands, input, output]) =
        (&node.stats, &node.db.stats, node.stats.rates());
    report.add("total_connections_received", stats.connections_received);
    report.add("total_commands_processed", stats.commands_processed);
    report.add("instantaneous_ops_per_sec", commands.round());
    report.add("total_net_input_bytes", stats.input_bytes);
    report.add("total_net_output_bytes", stats.output_bytes);
    report.add("instantaneous_input_kbps", format_args!("{:.2}", input / 1024.0));
    report.add("instantaneous_output_kbps", format_args!("{:.2}", output / 1024.0));
    report.add("rejected_connections", stats.connections_rejected);
    report.add("sync_full", stats.full_syncs);
    report.add("sync_partial_ok", stats.partial_syncs);
    report.add("sync_partial_err", stats.refused_partial_syncs);
    report.add("expired_subkeys", keys.expired_parts);
    report.add("expired_keys", keys.expired_keys);
    report.add("evicted_keys", keys.evicted_keys);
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
    for (what, count) in ["auth", "cmd", "key", "channel"].iter().zip(stats.denials) {
        report.add(format_args!("acl_access_denied_{what}"), count);
    }
    report.add("total_error_replies", stats.error_replies);
    report.add("client_query_buffer_limit_disconnections", stats.input_limit_disconnections);
    report.add("client_output_buffer_limit_disconnections", stats.output_limit_disconnections);
}

fn replication(node: &mut Node, _: &Client, report: &mut Report) {
    let (state, offset) = (&node.replication, node.offset());
    if let Role::Replica(upstream) = &state.role {
        report.add("role", "slave");
        report.add("master_host", &upstream.host);
        report.add("master_port", upstream.port);
        report.add("master_link_status", if state.link_is_up() { "up" } else { "down" });
        report.seconds(
            "master_last_io_seconds_ago",
            state.link.as_ref().map(|link| link.last_heard.elapsed()),
        );
        report.flag("master_sync_in_progress", upstream.is_syncing && !state.link_is_up());
        report.add("slave_repl_offset", offset);
        if !state.link_is_up() {
            report.seconds(
                "master_link_down_since_seconds",
                upstream.down_since.map(Moment::elapsed),
            );
        }
        report.flag("slave_read_only", node.config.replica_read_only);
    } else {
        report.add("role", "master");
    }
    report.add("replay_failures", state.replay_failures);
    report.add("connected_slaves", state.replicas.len());
    if node.config.min_replicas_to_write > 0 {
        report.add("min_slaves_good_slaves", node.good_replicas());
    }
    for (index, replica) in state.replicas.iter().enumerate() {
        let (ip, port) =
            (replica.handshake.ip.as_deref().unwrap_or_default(), replica.handshake.port);
        let (offset, lag) =
            (replica.acknowledged.unwrap_or(0), replica.last_heard.elapsed().as_secs());
        let lag_ms = node.lag_of(replica).as_millis();
        let stage = match replica.state {
            ReplicaState::AwaitingSnapshot => "wait_bgsave",
            ReplicaState::Online if replica.acknowledged.is_some() || replica.is_legacy => "online",
            _ => "send_bulk",
        };
        report.add(
            format_args!("slave{index}"),
            format_args!(
                "ip={ip},port={port},state={stage},offset={offset},lag={lag},lag_ms={lag_ms}"
            ),
        );
    }
    let backlog = state.backlog.as_ref().map_or(0, |backlog| backlog.len() as u64);
    report.add("master_failover_state", node.failover_state());
    report.add("master_replid", &state.id);
    report.add(
        "master_replid2",
        state.previous.as_ref().map_or_else(|| "0".repeat(40), |(id, _)| id.clone()),
    );
    report.add("master_repl_offset", offset);
    report
        .add("second_repl_offset", state.previous.as_ref().map_or(-1, |(_, end)| *end as i64 + 1));
    report.flag("repl_backlog_active", state.backlog.is_some());
    report.add("repl_backlog_size", node.config.repl_backlog_size);
    report.add(
        "repl_backlog_first_byte_offset",
        state.backlog.as_ref().map_or(0, |_| state.offset() - backlog + 1),
    );
    report.add("repl_backlog_histlen", backlog);
}

fn cpu(_: &mut Node, _: &Client, report: &mut Report) {
    let scopes = [
        ("", UsageWho::RUSAGE_SELF),
        #[cfg(target_os = "linux")]
        ("_main_thread", UsageWho::RUSAGE_THREAD),
    ];
    for (suffix, who) in scopes {
        let Ok(usage) = getrusage(who) else { continue };
        for (mode, time) in [("sys", usage.system_time()), ("user", usage.user_time())] {
            report.add(
                format_args!("used_cpu_{mode}{suffix}"),
                format_args!("{}.{:06}", time.tv_sec(), time.tv_usec()),
            );
        }
    }
}

fn commandstats(node: &mut Node, _: &Client, report: &mut Report) {
    let used = command::all()
        .iter()
        .zip(&*node.stats.commands.0)
        .filter(|(_, stats)| **stats != Default::default());
    for (spec, &CommandStats { calls, nanos, rejected, failed, .. }) in used {
        let (micros, mean) = (nanos / 1000, nanos as f64 / 1000.0 / calls.max(1) as f64);
        report.add(
            format_args!("cmdstat_{}", spec.name),
            format_args!("calls={calls},usec={micros},usec_per_call={mean:.2},rejected_calls={rejected},failed_calls={failed}"),
        );
    }
}

fn latencystats(node: &mut Node, _: &Client, report: &mut Report) {
    let timed = command::all().iter().zip(node.stats.commands.0.iter().map(|stats| &stats.times));
    for (spec, times) in timed.filter(|(_, times)| times.count() > 0) {
        let percentiles = node.config.latency_tracking_info_percentiles.iter();
        let shown =
            |&percent| format!("p{percent}={:.3}", times.percentile(percent) as f64 / 1000.0);
        report.add(
            format_args!("latency_percentiles_usec_{}", spec.name),
            percentiles.map(shown).collect::<Vec<_>>().join(","),
        );
    }
}

fn errorstats(node: &mut Node, _: &Client, report: &mut Report) {
    for (code, count) in &node.stats.errors {
        report.add(format_args!("errorstat_{code}"), format_args!("count={count}"));
    }
}

fn keyspace(node: &mut Node, _: &Client, report: &mut Report) {
    for Summary { number, keys, expiring, mean_ttl, with_expiring_parts } in node.db.summaries() {
        report.add(
            format_args!("db{number}"),
            format_args!(
                "keys={keys},expires={expiring},avg_ttl={mean_ttl},subexpiry={with_expiring_parts}"
            ),
        );
    }
}
