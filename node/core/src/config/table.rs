//! Every option that has an effect. Its name is its field's, with dashes.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use slotwise_engine::db::{Candidates, Eviction, Victim};
use slotwise_engine::value::bloom::Design;

use tracing::level_filters::LevelFilter;

use super::codec::{Codec, ErrorRate, FileName, Host, Int, Octal, OneOf, Size, Text, Words, YesNo};
use super::{MemoryShare, Notifications, OutputLimit, SavePoint, Shutdown};

const MAX: i64 = i64::MAX;
const INT: i64 = i32::MAX as i64;
/// The highest `proto-max-bulk-len`.
pub const LONGEST_ARGUMENT: usize = u32::MAX as usize - 64;

/// When the append-only file is made durable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fsync {
    Always,
    #[default]
    EverySecond,
    Never,
}

/// Who may use something dangerous.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Permission {
    #[default]
    Nobody,
    Local,
    Anybody,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LogFormat {
    #[default]
    Text,
    /// One object on each line.
    Json,
}

/// Whether systemd is told that the node is ready, and that it stops.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Supervision {
    #[default]
    None,
    Systemd,
    /// If it asks.
    Auto,
}

/// How clients are told where a node is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EndpointType {
    #[default]
    Ip,
    /// Where nodes announce one.
    Hostname,
    /// By its port alone, on the host that the client is talking to.
    Unknown,
}

/// Whether a TLS client must show a certificate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ClientCertificates {
    #[default]
    Required,
    Optional,
    Ignored,
}

/// The part of a client's certificate that names its user.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CertificateField {
    CommonName,
    Uri,
}

const CERTIFICATE_FIELDS: OneOf<Option<CertificateField>> = OneOf(&[
    ("CN", Some(CertificateField::CommonName)),
    ("URI", Some(CertificateField::Uri)),
    ("off", None),
]);
const CLIENT_CERTIFICATES: OneOf<ClientCertificates> = OneOf(&[
    ("yes", ClientCertificates::Required),
    ("optional", ClientCertificates::Optional),
    ("no", ClientCertificates::Ignored),
]);
const SUPERVISION: OneOf<Supervision> = OneOf(&[
    ("no", Supervision::None),
    ("systemd", Supervision::Systemd),
    ("auto", Supervision::Auto),
]);
const ENDPOINT_TYPES: OneOf<EndpointType> = OneOf(&[
    ("ip", EndpointType::Ip),
    ("hostname", EndpointType::Hostname),
    ("unknown-endpoint", EndpointType::Unknown),
]);
const PERMISSIONS: OneOf<Permission> = OneOf(&[
    ("no", Permission::Nobody),
    ("yes", Permission::Anybody),
    ("local", Permission::Local),
]);
const FSYNC: OneOf<Fsync> =
    OneOf(&[("everysec", Fsync::EverySecond), ("always", Fsync::Always), ("no", Fsync::Never)]);
const LOG_LEVELS: OneOf<Option<LevelFilter>> = OneOf(&[
    ("debug", Some(LevelFilter::TRACE)),
    ("verbose", Some(LevelFilter::DEBUG)),
    ("notice", Some(LevelFilter::INFO)),
    ("warning", Some(LevelFilter::WARN)),
    ("nothing", None),
]);
const LOG_FORMATS: OneOf<LogFormat> =
    OneOf(&[("text", LogFormat::Text), ("json", LogFormat::Json), ("legacy", LogFormat::Text)]);
const POLICIES: OneOf<Option<Eviction>> = OneOf(&[
    ("volatile-lru", Some(Eviction(Candidates::Volatile, Victim::LeastRecent))),
    ("volatile-lfu", Some(Eviction(Candidates::Volatile, Victim::LeastFrequent))),
    ("volatile-random", Some(Eviction(Candidates::Volatile, Victim::Random))),
    ("volatile-ttl", Some(Eviction(Candidates::Volatile, Victim::SoonestToExpire))),
    ("volatile-lrm", Some(Eviction(Candidates::Volatile, Victim::LeastRecentlyModified))),
    ("allkeys-lru", Some(Eviction(Candidates::AllKeys, Victim::LeastRecent))),
    ("allkeys-lfu", Some(Eviction(Candidates::AllKeys, Victim::LeastFrequent))),
    ("allkeys-random", Some(Eviction(Candidates::AllKeys, Victim::Random))),
    ("allkeys-lrm", Some(Eviction(Candidates::AllKeys, Victim::LeastRecentlyModified))),
    ("noeviction", None),
]);

/// When an option may be set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Live,
    AtStart,
    /// At start, or live where `enable-protected-configs` allows.
    Protected,
}

/// One row of the table.
pub struct Setting {
    field: &'static str,
    pub default: &'static str,
    pub change: Change,
    pub is_words: bool,
    pub parse: fn(&mut Values, &[u8]) -> Result<(), String>,
    pub render: fn(&Values) -> Vec<u8>,
}

impl Setting {
    pub fn name(&self) -> String {
        self.field.replace('_', "-")
    }
}

const fn is_words<T, C: Codec<T>>(_: &C) -> bool {
    C::WORDS
}

macro_rules! settings {
    ($($(#[$doc:meta])* $field:ident: $kind:ty = $default:literal, $codec:expr, $change:ident;)*) => {
        /// The values of all options.
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct Values {
            $($(#[$doc])* pub $field: $kind,)*
        }

        pub static SETTINGS: &[Setting] = &[$(Setting {
            field: stringify!($field),
            default: $default,
            change: Change::$change,
            is_words: is_words::<$kind, _>(&$codec),
            parse: |values, text| $codec.parse(text, &mut values.$field),
            render: |values| $codec.render(&values.$field),
        },)*];
    };
}

settings! {
    bind: Vec<String> = "127.0.0.1", Words, Live;
    port: u16 = "6379", Int(0, 65535), Live;
    unixsocket: String = "", Text, AtStart;
    /// Zero leaves it to the umask.
    unixsocketperm: u32 = "0", Octal, AtStart;
    unixsocketgroup: String = "", Text, AtStart;
    bind_source_addr: Option<IpAddr> = "", Text, Live;
    /// For metrics and probes; zero for none.
    http_port: u16 = "0", Int(0, 65535), AtStart;
    tcp_backlog: i32 = "511", Int(0, INT), AtStart;
    tcp_keepalive: u64 = "300", Int(0, 32767), Live;
    timeout: u64 = "0", Int(0, INT), Live;
    protected_mode: bool = "yes", YesNo, Live;
    io_threads: usize = "1", Int(1, 256), Live;
    maxclients: usize = "10000", Int(1, INT), Live;
    databases: usize = "16", Int(1, 65535), AtStart;
    loglevel: Option<LevelFilter> = "notice", LOG_LEVELS, Live;
    logfile: String = "", Text, AtStart;
    log_format: LogFormat = "text", LOG_FORMATS, Live;
    pidfile: String = "", Text, AtStart;
    supervised: Supervision = "no", SUPERVISION, AtStart;
    enable_debug_command: Permission = "no", PERMISSIONS, AtStart;
    enable_protected_configs: Permission = "no", PERMISSIONS, AtStart;

    requirepass: Vec<u8> = "", Text, Live;
    aclfile: String = "", Text, AtStart;
    acllog_max_len: usize = "128", Int(0, MAX), Live;
    /// Whether a new user may use every channel.
    acl_pubsub_default: bool = "resetchannels", OneOf(&[("allchannels", true), ("resetchannels", false)]), Live;
    cluster_secret_file: String = "", Text, AtStart;
    tls_port: u16 = "0", Int(0, 65535), Live;
    tls_cert_file: String = "", Text, Live;
    tls_key_file: String = "", Text, Live;
    tls_key_file_pass: Vec<u8> = "", Text, Live;
    tls_client_cert_file: String = "", Text, Live;
    tls_client_key_file: String = "", Text, Live;
    tls_client_key_file_pass: Vec<u8> = "", Text, Live;
    tls_ca_cert_file: String = "", Text, Live;
    tls_ca_cert_dir: String = "", Text, Live;
    tls_auth_clients: ClientCertificates = "yes", CLIENT_CERTIFICATES, Live;
    tls_auth_clients_user: Option<CertificateField> = "off", CERTIFICATE_FIELDS, Live;
    tls_protocols: String = "", Text, Live;
    tls_ciphers: String = "", Text, Live;
    tls_ciphersuites: String = "", Text, Live;
    tls_prefer_server_ciphers: bool = "no", YesNo, Live;
    tls_session_caching: bool = "yes", YesNo, Live;
    tls_replication: bool = "no", YesNo, Live;
    tls_cluster: bool = "no", YesNo, AtStart;

    proto_max_bulk_len: usize = "512mb", Size(1 << 20, LONGEST_ARGUMENT as i64), Live;
    client_query_buffer_limit: usize = "1gb", Size(1 << 20, MAX), Live;
    client_output_buffer_limit: [OutputLimit; 3] =
        "normal 0 0 0 replica 256mb 64mb 60 pubsub 32mb 8mb 60", Words, Live;
    notify_keyspace_events: Notifications = "", Text, Live;
    tracking_table_max_keys: usize = "1000000", Int(0, MAX), Live;
    /// In microseconds; negative for never.
    slowlog_log_slower_than: i64 = "10000", Int(-1, MAX), Live;
    slowlog_max_len: usize = "128", Int(0, MAX), Live;
    slowlog_entry_max_argc: usize = "32", Int(2, INT), Live;
    slowlog_entry_max_string_len: usize = "128", Size(1, MAX), Live;
    /// In bytes; negative for never.
    commandlog_request_larger_than: i64 = "1048576", Int(-1, MAX), Live;
    commandlog_large_request_max_len: usize = "128", Int(0, MAX), Live;
    /// In bytes; negative for never.
    commandlog_reply_larger_than: i64 = "1048576", Int(-1, MAX), Live;
    commandlog_large_reply_max_len: usize = "128", Int(0, MAX), Live;
    /// In milliseconds; zero for never.
    latency_monitor_threshold: i64 = "0", Int(0, MAX), Live;
    latency_tracking: bool = "yes", YesNo, Live;
    latency_tracking_info_percentiles: Vec<f64> = "50 99 99.9", Words, Live;
    /// In milliseconds.
    busy_reply_threshold: u64 = "5000", Int(0, MAX), Live;

    hash_max_listpack_entries: usize = "512", Int(0, MAX), Live;
    hash_max_listpack_value: usize = "64", Size(0, MAX), Live;
    list_max_listpack_size: i64 = "-2", Int(-INT - 1, INT), Live;
    list_compress_depth: usize = "0", Int(0, INT), Live;
    set_max_intset_entries: usize = "512", Int(0, MAX), Live;
    set_max_listpack_entries: usize = "128", Int(0, MAX), Live;
    set_max_listpack_value: usize = "64", Size(0, MAX), Live;
    zset_max_listpack_entries: usize = "128", Int(0, MAX), Live;
    zset_max_listpack_value: usize = "64", Size(0, MAX), Live;
    stream_node_max_entries: usize = "100", Int(0, MAX), Live;
    stream_node_max_bytes: usize = "4096", Size(0, MAX), Live;
    stream_idmp_duration: u64 = "100", Int(1, 86_400), Live;
    stream_idmp_maxsize: u64 = "100", Int(1, 10_000), Live;
    hll_sparse_max_bytes: usize = "3000", Size(0, MAX), Live;
    bf_error_rate: f64 = "0.01", ErrorRate, Live;
    bf_initial_size: u64 = "100", Int(1, Design::MOST_CAPACITY), Live;
    bf_expansion_factor: u32 = "2", Int(0, Design::MOST_EXPANSION), Live;

    maxmemory: usize = "0", Size(0, MAX), Live;
    maxmemory_policy: Option<Eviction> = "noeviction", POLICIES, Live;
    maxmemory_samples: usize = "5", Int(1, 64), Live;
    maxmemory_clients: MemoryShare = "0", Text, Live;
    lfu_log_factor: u32 = "10", Int(0, INT), Live;
    lfu_decay_time: u32 = "1", Int(0, INT), Live;
    activedefrag: bool = "yes", YesNo, Live;

    dir: String = ".", Text, Protected;
    dbfilename: String = "dump.rdb", FileName, Protected;
    save: Vec<SavePoint> = "3600 1 300 100 60 10000", Words, Live;
    stop_writes_on_bgsave_error: bool = "yes", YesNo, Live;
    rdbcompression: bool = "yes", YesNo, Live;
    rdbchecksum: bool = "yes", YesNo, AtStart;
    appendonly: bool = "no", YesNo, Live;
    appendfilename: String = "appendonly.aof", FileName, AtStart;
    appenddirname: String = "appendonlydir", FileName, AtStart;
    appendfsync: Fsync = "everysec", FSYNC, Live;
    auto_aof_rewrite_percentage: u64 = "100", Int(0, INT), Live;
    auto_aof_rewrite_min_size: usize = "64mb", Size(0, MAX), Live;
    aof_load_truncated: bool = "yes", YesNo, Live;
    /// How many seconds a shutdown waits for replicas to catch up. Docker kills after ten.
    shutdown_timeout: u64 = "5", Int(0, INT), Live;
    shutdown_on_sigint: Shutdown = "default", Words, Live;
    shutdown_on_sigterm: Shutdown = "default", Words, Live;

    replicaof: Option<(String, u16)> = "", Words, AtStart;
    masterauth: Vec<u8> = "", Text, Live;
    masteruser: Vec<u8> = "", Text, Live;
    /// The lowest is promoted first, and 0 never.
    replica_priority: u32 = "100", Int(0, INT), Live;
    /// Whether Sentinel shows this replica to its clients.
    replica_announced: bool = "yes", YesNo, Live;
    replica_announce_ip: String = "", Host, Live;
    replica_announce_port: u16 = "0", Int(0, 65535), Live;
    /// Refuses the writes of all but an `import --follow`.
    standby: bool = "no", YesNo, Live;
    replica_read_only: bool = "yes", YesNo, Live;
    replica_serve_stale_data: bool = "yes", YesNo, Live;
    /// Zero means a gigabyte.
    replica_full_sync_buffer_limit: usize = "0", Size(0, MAX), Live;
    repl_backlog_size: usize = "1mb", Size(1, MAX), Live;
    repl_ping_replica_period: u64 = "10", Int(1, INT), Live;
    repl_timeout: u64 = "60", Int(1, INT), Live;
    min_replicas_to_write: usize = "0", Int(0, INT), Live;
    min_replicas_max_lag: u64 = "10", Int(0, INT), Live;

    cluster_enabled: bool = "no", YesNo, AtStart;
    cluster_databases: u32 = "1", Int(1, 16), AtStart;
    cluster_config_file: String = "nodes.conf", Text, AtStart;
    /// The gRPC port; zero means `port` + 10000.
    cluster_port: u16 = "0", Int(0, 65535), AtStart;
    cluster_announce_ip: String = "", Host, Live;
    cluster_announce_port: u16 = "0", Int(0, 65535), Live;
    cluster_announce_bus_port: u16 = "0", Int(0, 65535), Live;
    cluster_announce_hostname: String = "", Text, Live;
    cluster_announce_tls_port: u16 = "0", Int(0, 65535), Live;
    cluster_announce_client_ipv4: Option<Ipv4Addr> = "", Text, Live;
    cluster_announce_client_ipv6: Option<Ipv6Addr> = "", Text, Live;
    cluster_announce_client_port: u16 = "0", Int(0, 65535), Live;
    cluster_announce_client_tls_port: u16 = "0", Int(0, 65535), Live;
    cluster_preferred_endpoint_type: EndpointType = "ip", ENDPOINT_TYPES, Live;
    /// The machine that the node runs on, where its address does not say.
    cluster_host: String = "", Host, Live;
    cluster_replica_no_failover: bool = "no", YesNo, Live;
    cluster_require_full_coverage: bool = "no", YesNo, Live;
    cluster_slot_stats_enabled: bool = "no", YesNo, Live;
    /// Whether clients that ask for it are told of failovers and moves.
    cluster_client_notifications: bool = "yes", YesNo, Live;
    /// Whether ioredis and go-redis are told of a failover by a redirection.
    cluster_client_redirections: bool = "yes", YesNo, Live;
    availability_zone: String = "", Text, Live;
    coordinators: String = "", Text, AtStart;
    /// After this many seconds without progress, the node stops renewing its leases.
    stall_timeout: u64 = "30", Int(1, INT), AtStart;
}
