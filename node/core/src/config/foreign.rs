//! Redis's other names for our options, and its options that mean nothing here.

/// Older names, and the options that they stand for.
pub(super) const ALIASES: &[(&str, &str)] = &[
    ("hash-max-ziplist-entries", "hash-max-listpack-entries"),
    ("hash-max-ziplist-value", "hash-max-listpack-value"),
    ("list-max-ziplist-size", "list-max-listpack-size"),
    ("lua-time-limit", "busy-reply-threshold"),
    ("min-slaves-max-lag", "min-replicas-max-lag"),
    ("min-slaves-to-write", "min-replicas-to-write"),
    ("repl-ping-slave-period", "repl-ping-replica-period"),
    ("slave-read-only", "replica-read-only"),
    ("slave-serve-stale-data", "replica-serve-stale-data"),
    ("slaveof", "replicaof"),
    ("zset-max-ziplist-entries", "zset-max-listpack-entries"),
    ("zset-max-ziplist-value", "zset-max-listpack-value"),
];

/// Ignoring these would leave open a node that its operator believes to be closed, so unless they
/// are empty or zero they are refused.
pub(super) const UNSUPPORTED: &[&str] = &["rename-command"];

/// Accepted, so that existing files and tools work, and reported as having no effect. `CONFIG GET`
/// shows those that were set, and those with a value here, which says how this server behaves.
const INERT: &str = "
    active-defrag-cycle-max active-defrag-cycle-min
    active-defrag-ignore-bytes active-defrag-max-scan-fields active-defrag-threshold-lower
    active-defrag-threshold-upper active-expire-effort activerehashing=yes
    always-show-logo=no aof-load-corrupt-tail-max-size aof-rewrite-cpulist
    aof-rewrite-incremental-fsync=yes aof-timestamp-enabled=no aof-use-rdb-preamble=yes
    aof_rewrite_cpulist array-slice-size array-sparse-kmax array-sparse-kmin bgsave-cpulist
    bgsave_cpulist bind-source-addr bio-cpulist bio_cpulist cluster-allow-pubsubshard-when-down
    cluster-allow-reads-when-down cluster-allow-replica-migration
    cluster-announce-human-nodename cluster-announce-tls-port cluster-compatibility-sample-ratio
    cluster-link-sendbuf-limit cluster-migration-barrier cluster-node-timeout
    cluster-replica-no-failover cluster-replica-validity-factor
    cluster-require-full-coverage=no cluster-slave-no-failover cluster-slave-validity-factor
    cluster-slot-migration-handoff-max-lag-bytes cluster-slot-migration-write-pause-timeout
    crash-log-enabled crash-memcheck-enabled daemonize=no disable-thp
    dynamic-hz=no enable-module-command=no hide-user-data-from-log hz=10 ignore-warnings
    io-threads-do-reads jemalloc-bg-thread=yes key-memory-histograms
    lazyfree-lazy-eviction=yes lazyfree-lazy-expire=yes lazyfree-lazy-server-del=yes
    lazyfree-lazy-user-del=yes lazyfree-lazy-user-flush=yes loadmodule locale-collate lookahead
    lua-replicate-commands max-new-connections-per-cycle max-new-tls-connections-per-cycle
    maxmemory-clients=0 maxmemory-eviction-tenacity no-appendfsync-on-rewrite=no oom-score-adj=no
    oom-score-adj-values pidfile proc-title-template propagation-error-behavior=ignore
    rdb-del-sync-files rdb-key-save-delay rdb-save-incremental-fsync=yes repl-backlog-ttl=0
    repl-disable-tcp-nodelay=no repl-diskless-load=disabled repl-diskless-sync=yes
    repl-diskless-sync-delay=0 repl-diskless-sync-max-replicas replica-announce-ip
    replica-announce-port replica-announced replica-ignore-disk-write-errors
    replica-ignore-maxmemory=yes replica-lazy-flush=yes replica-priority=100
    sanitize-dump-payload=yes server-cpulist server_cpulist set-proc-title=no shutdown-on-sigint
    shutdown-on-sigterm slave-announce-ip slave-announce-port slave-ignore-maxmemory
    slave-lazy-flush slave-priority slowlog-entry-max-argc=32 slowlog-entry-max-string-len=128
    socket-mark-id stream-idmp-duration stream-idmp-maxsize supervised=no syslog-enabled=no
    syslog-facility syslog-ident tls-dh-params-file tls-session-cache-size tls-session-cache-timeout
    unixsocket unixsocketperm vset-force-single-threaded-execution";

/// The options without effect, each with the value that it shows until it is set.
pub(super) fn inert() -> impl Iterator<Item = (&'static str, Option<&'static str>)> {
    INERT
        .split_ascii_whitespace()
        .map(|word| word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value))))
}
