//! Redis's and Valkey's other names for our options, and their options and values that mean
//! nothing here.

use super::{LONGEST_ARGUMENT, parse_size};

/// Other names, and the options that they stand for.
pub(super) const ALIASES: &[(&str, &str)] = &[
    ("cluster-slave-no-failover", "cluster-replica-no-failover"),
    ("commandlog-execution-slower-than", "slowlog-log-slower-than"),
    ("commandlog-slow-execution-max-len", "slowlog-max-len"),
    ("hash-max-ziplist-entries", "hash-max-listpack-entries"),
    ("hash-max-ziplist-value", "hash-max-listpack-value"),
    ("list-max-ziplist-size", "list-max-listpack-size"),
    ("lua-time-limit", "busy-reply-threshold"),
    ("min-slaves-max-lag", "min-replicas-max-lag"),
    ("min-slaves-to-write", "min-replicas-to-write"),
    ("primaryauth", "masterauth"),
    ("primaryuser", "masteruser"),
    ("repl-ping-slave-period", "repl-ping-replica-period"),
    ("slave-announce-ip", "replica-announce-ip"),
    ("slave-announce-port", "replica-announce-port"),
    ("slave-priority", "replica-priority"),
    ("slave-read-only", "replica-read-only"),
    ("slave-serve-stale-data", "replica-serve-stale-data"),
    ("slaveof", "replicaof"),
    ("zset-max-ziplist-entries", "zset-max-listpack-entries"),
    ("zset-max-ziplist-value", "zset-max-listpack-value"),
];

/// Accepted, so that existing files and tools work, and reported as having no effect. A value here
/// says how this server behaves, and is what `CONFIG GET` shows whatever was set.
const INERT: &str = "
    active-defrag-cycle-max active-defrag-cycle-min active-defrag-cycle-us
    active-defrag-ignore-bytes active-defrag-max-scan-fields active-defrag-threshold-lower
    active-defrag-threshold-upper active-expire-effort activerehashing=yes always-show-logo=no
    aof-disable-auto-gc=no aof-load-corrupt-tail-max-size=0 aof-rewrite-cpulist
    aof-rewrite-incremental-fsync=yes aof-timestamp-enabled=no aof-use-rdb-preamble=yes
    aof_rewrite_cpulist array-slice-size=256 array-sparse-kmax array-sparse-kmin bgsave-cpulist
    bgsave_cpulist bio-cpulist bio_cpulist cluster-allow-pubsubshard-when-down
    cluster-allow-reads-when-down cluster-allow-replica-migration=no
    cluster-announce-human-nodename cluster-blacklist-ttl cluster-compatibility-sample-ratio
    cluster-config-save-behavior cluster-link-sendbuf-limit cluster-manual-failover-timeout
    cluster-message-gossip-perc cluster-migration-barrier cluster-node-timeout
    cluster-ping-interval cluster-replica-validity-factor cluster-slave-validity-factor
    cluster-slot-migration-handoff-max-lag-bytes cluster-slot-migration-log-max-len
    cluster-slot-migration-max-archived-tasks cluster-slot-migration-sync-buffer-drain-timeout
    cluster-slot-migration-write-pause-timeout
    crash-log-enabled crash-memcheck-enabled daemonize=no debug-context disable-thp
    dual-channel-replication-enabled=no dynamic-hz=no enable-debug-assert enable-module-command=no
    events-per-io-thread extended-redis-compatibility hash-seed hide-user-data-from-log=yes hz=10
    ignore-warnings import-mode=no io-threads-always-active io-threads-do-reads
    jemalloc-bg-thread=yes key-load-delay key-memory-histograms lazyexpire-nested-arbitrary-keys
    lazyfree-lazy-eviction=yes lazyfree-lazy-expire=yes lazyfree-lazy-server-del=yes
    lazyfree-lazy-user-del=yes lazyfree-lazy-user-flush=yes list-max-ziplist-entries
    list-max-ziplist-value loading-process-events-interval-bytes loadmodule locale-collate
    log-timestamp-format lookahead lua-enable-deprecated-api lua-enable-insecure-api
    lua-replicate-commands max-new-connections-per-cycle max-new-tls-connections-per-cycle
    maxmemory-eviction-tenacity min-io-threads-avoid-copy-reply min-string-size-avoid-copy-reply
    min-string-size-avoid-copy-reply-threaded mptcp=no no-appendfsync-on-rewrite=no
    oom-score-adj=no oom-score-adj-values prefetch-batch-max-size proc-title-template
    propagation-error-behavior= rdb-del-sync-files rdb-key-save-delay
    rdb-save-incremental-fsync=yes rdb-version-check=strict rdma-bind rdma-completion-vector
    rdma-port=0 rdma-rx-size repl-backlog-ttl=0 repl-disable-tcp-nodelay=no
    repl-diskless-load=disabled repl-diskless-sync=yes repl-diskless-sync-delay=0
    repl-diskless-sync-max-replicas repl-mptcp=no repl-rdb-channel=no
    replica-ignore-disk-write-errors replica-ignore-maxmemory=yes replica-lazy-flush=yes
    sanitize-dump-payload=yes server-cpulist server_cpulist set-proc-title=no
    slave-ignore-maxmemory slave-lazy-flush slot-migration-max-failover-repl-bytes
    socket-mark-id
    syslog-enabled=no syslog-facility syslog-ident use-exit-on-panic
    vset-force-single-threaded-execution watchdog-period
    tls-auto-reload-interval tls-dh-params-file tls-session-cache-size tls-session-cache-timeout";

/// The options without effect, each with any value that it shows.
pub(super) fn inert() -> impl Iterator<Item = (&'static str, Option<&'static str>)> {
    INERT
        .split_ascii_whitespace()
        .map(|word| word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value))))
}

pub(super) fn shown(name: &str) -> Option<&'static str> {
    inert().find(|(inert, _)| *inert == name)?.1
}

/// What stands in for a value that Redis or Valkey takes, where this server has only a similar one.
pub(super) fn nearest(name: &str, value: &str) -> Option<String> {
    let lower = value.to_ascii_lowercase();
    let at_most = |most: u64, theirs: u64| {
        parse_size(value)
            .filter(|number| (most + 1..=theirs).contains(number))
            .map(|_| most.to_string())
    };
    let (int, long) = (i32::MAX as u64, i64::MAX as u64);
    match (name, lower.as_str()) {
        ("cluster-databases", _) => at_most(16, int),
        ("databases", _) => at_most(65_535, int),
        ("maxclients", _) => at_most(int, u32::MAX.into()),
        ("proto-max-bulk-len", _) => at_most(LONGEST_ARGUMENT as u64, long),
        ("tcp-keepalive", _) => at_most(32_767, int),
        ("dbfilename", "") => Some("dump.rdb".into()),
        ("log-format", "logfmt") => Some("text".into()),
        ("supervised", "upstart") => Some("no".into()),
        ("cluster-slot-stats-enabled", "yes" | "no") => None,
        ("cluster-slot-stats-enabled", kinds) => {
            let is_kind = |word| ["cpu", "mem", "net", "no", "yes"].contains(&word);
            kinds.split(' ').all(is_kind).then(|| "yes".into())
        }
        _ => None,
    }
}
