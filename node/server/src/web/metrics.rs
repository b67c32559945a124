//! The node's metrics. Most are fields of `INFO` under Prometheus's names, so the two agree.

use std::collections::HashMap;

use slotwise_core::{Figures, ReplicaLag, Stats};
use slotwise_transport::web::Metrics;

/// A field of `INFO`, its metric and the help for that.
#[rustfmt::skip]
const FIELDS: &[(&str, &str, &str)] = &[
    ("uptime_in_seconds", "uptime_seconds", "Time since the start."),
    ("connected_clients", "connected_clients", "Open connections, without replicas."),
    ("maxclients", "max_clients", "The limit on connections."),
    ("blocked_clients", "blocked_clients", "Clients that wait in a command."),
    ("pubsub_clients", "pubsub_clients", "Clients with a subscription."),
    ("total_connections_received", "connections_received_total", "Connections accepted."),
    ("rejected_connections", "connections_rejected_total", "Connections refused."),
    ("client_query_buffer_limit_disconnections", "input_limit_disconnections_total", "Clients closed for too much input."),
    ("client_output_buffer_limit_disconnections", "output_limit_disconnections_total", "Clients closed for too much unread output."),
    ("acl_access_denied_auth", "authentication_failures_total", "Wrong passwords."),
    ("total_commands_processed", "commands_processed_total", "Commands run."),
    ("total_net_input_bytes", "network_input_bytes_total", "Bytes read from clients."),
    ("total_net_output_bytes", "network_output_bytes_total", "Bytes written to clients."),
    ("keyspace_hits", "keyspace_hits_total", "Reads that found their key."),
    ("keyspace_misses", "keyspace_misses_total", "Reads that did not find their key."),
    ("expired_keys", "expired_keys_total", "Keys deleted at their deadline."),
    ("evicted_keys", "evicted_keys_total", "Keys deleted to stay within maxmemory."),
    ("used_memory", "memory_used_bytes", "What the allocators have handed out."),
    ("used_memory_dataset", "memory_dataset_bytes", "Keys and values."),
    ("used_memory_rss", "memory_resident_bytes", "What the system says is resident."),
    ("used_memory_peak", "memory_peak_bytes", "The most that has been in use."),
    ("used_memory_swap", "memory_swapped_bytes", "How much of this process is in swap."),
    ("maxmemory", "memory_max_bytes", "The limit on memory, or 0."),
    ("mem_not_counted_for_evict", "memory_not_counted_bytes", "Buffers that maxmemory leaves out."),
    ("total_system_memory", "system_memory_bytes", "The memory of the host or container."),
    ("freeable_system_memory", "system_memory_freeable_bytes", "How much of that is still to be had."),
    ("loading", "loading", "Whether data is being loaded."),
    ("rdb_changes_since_last_save", "unsaved_changes", "Changes since the last snapshot."),
    ("rdb_bgsave_in_progress", "save_in_progress", "Whether a snapshot is being saved."),
    ("rdb_last_save_time", "last_save_timestamp_seconds", "When a snapshot was last saved."),
    ("rdb_last_bgsave_status", "last_save_ok", "Whether the last save succeeded."),
    ("aof_last_write_status", "aof_last_write_ok", "Whether the last write to the append-only file succeeded."),
    ("aof_last_bgrewrite_status", "aof_last_rewrite_ok", "Whether its last rewrite succeeded."),
    ("aof_current_size", "aof_size_bytes", "The size of the append-only file."),
    ("aof_truncated_bytes", "aof_truncated_bytes", "What was cut from its end at the start."),
    ("role", "primary", "Whether this node is a primary."),
    ("master_link_status", "primary_link_up", "Whether this replica is linked to its primary."),
    ("connected_slaves", "connected_replicas", "Replicas that follow this node."),
    ("master_repl_offset", "replication_offset_bytes", "The place in the replication stream."),
    ("sync_full", "full_syncs_total", "Snapshots that replicas have needed."),
];

/// The bounds of the buckets for a command's time.
const NANOS: [u64; 6] = [10_000, 100_000, 1_000_000, 10_000_000, 100_000_000, 1_000_000_000];

pub fn gather(Figures { info, stats, lags, node }: Figures) -> Metrics {
    let mut metrics = Metrics::of_role("node");

    from_info(&info, &mut metrics);
    commands(stats, node.config().latency_tracking, &mut metrics);
    let (keys, expiring) = node.db().summaries().fold((0, 0), |(keys, expiring), database| {
        (keys + database.keys, expiring + database.expiring)
    });
    metrics.add("keys", "Keys in all databases.", &[], keys as f64);
    metrics.add("expiring_keys", "Keys with a deadline.", &[], expiring as f64);
    let is_ready = node.obstacle().is_none();
    metrics.add("ready", "Whether /readyz succeeds.", &[], is_ready.into());
    for (name, ReplicaLag { bytes, time }) in lags {
        let labels = [("replica", name.as_str())];

        let help = "What a replica has yet to acknowledge.";
        metrics.add("replica_lag_bytes", help, &labels, bytes as f64);
        let help = "The age of the oldest write that a replica lacks.";
        metrics.add("replica_lag_seconds", help, &labels, time.as_secs_f64());
    }
    metrics
}

fn from_info(report: &str, metrics: &mut Metrics) {
    let fields: HashMap<_, _> = report.lines().filter_map(|line| line.split_once(':')).collect();
    let number = |field: &str| match *fields.get(field)? {
        "ok" | "up" | "master" => Some(1.0),
        "err" | "down" | "slave" => Some(0.0),
        number => number.parse::<f64>().ok(),
    };
    for &(field, name, help) in FIELDS {
        if let Some(value) = number(field) {
            metrics.add(name, help, &[], value);
        }
    }
    for (suffix, name, help) in [
        ("", "cpu_seconds_total", "Processor time of all threads."),
        ("_main_thread", "engine_cpu_seconds_total", "Processor time of the thread for commands."),
    ] {
        for (kind, mode) in [("sys", "system"), ("user", "user")] {
            if let Some(seconds) = number(&format!("used_cpu_{kind}{suffix}")) {
                metrics.add(name, help, &[("mode", mode)], seconds);
            }
        }
    }
}

fn commands(all: &Stats, with_times: bool, metrics: &mut Metrics) {
    for (spec, stats) in all.commands().filter(|(_, stats)| stats.calls + stats.rejected > 0) {
        let labels = [("command", spec.name)];
        for (name, help, count) in [
            ("commands_total", "Calls of a command.", stats.calls),
            ("commands_failed_total", "Calls that ran and gave an error.", stats.failed),
            ("commands_rejected_total", "Calls that were refused or redirected.", stats.rejected),
        ] {
            metrics.add(name, help, &labels, count as f64);
        }
        if with_times {
            let counts: Vec<_> = stats.times.cumulative().collect();
            let within = |bound| counts.iter().rfind(|it| it.0 <= bound).map_or(0, |it| it.1);
            metrics.histogram(
                "command_duration_seconds",
                "How long a command held the engine.",
                &labels,
                &NANOS.map(|bound| (bound as f64 / 1e9, within(bound))),
                (within(u64::MAX), stats.nanos as f64 / 1e9),
            );
        }
    }
    for (code, &count) in &all.errors {
        metrics.add("errors_total", "Error replies.", &[("code", code)], count as f64);
    }
}
