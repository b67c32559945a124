//! A node's `INFO`, parsed.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use slotwise_transport::client::Client;

/// What monitoring and replication send, which is no application's work.
const HOUSEKEEPING: [&str; 9] = [
    "info",
    "ping",
    "replconf",
    "slowlog|get",
    "latency|hotkeys",
    "memory|survey",
    "cluster|myid",
    "cluster|slot-stats",
    "cluster|getkeysinslot",
];

#[derive(Clone, Default)]
pub struct Info(HashMap<String, String>);

/// A replica, as its primary sees it.
pub struct Follower<'a> {
    pub ip: &'a str,
    pub port: u32,
    pub lag: Duration,
    pub bytes_behind: f64,
}

impl Info {
    pub async fn fetch(client: &mut Client) -> io::Result<Info> {
        let reply = client.ask(&["INFO", "default", "commandstats"]).await?;
        Ok(Info::parse(&String::from_utf8_lossy(reply.as_bytes().unwrap_or_default())))
    }

    pub fn parse(report: &str) -> Info {
        let fields = report.lines().filter_map(|line| line.split_once(':'));
        Info(fields.map(|(name, value)| (name.into(), value.into())).collect())
    }

    /// Empty if there is no such field.
    pub fn text(&self, field: &str) -> &str {
        self.0.get(field).map_or("", String::as_str)
    }

    /// Zero if there is no such field.
    pub fn number(&self, field: &str) -> f64 {
        self.text(field).parse().unwrap_or(0.0)
    }

    /// From a field such as `db0:keys=3,expires=1`.
    pub fn part(&self, field: &str, name: &str) -> f64 {
        part(self.text(field), name).parse().unwrap_or(0.0)
    }

    /// One part of all the fields that start alike, each with the rest of its name.
    fn parts(&self, prefix: &str, name: &str) -> impl Iterator<Item = (&str, f64)> {
        self.0.iter().filter_map(move |(field, value)| {
            Some((field.strip_prefix(prefix)?, part(value, name).parse().ok()?))
        })
    }

    /// A part of the keyspace's lines, for all databases.
    pub fn keyspace(&self, name: &str) -> f64 {
        self.parts("db", name).map(|(_, count)| count).sum()
    }

    pub fn commands(&self) -> f64 {
        let calls = self.parts("cmdstat_", "calls");
        calls.filter(|(name, _)| !HOUSEKEEPING.contains(name)).map(|(_, calls)| calls).sum()
    }

    pub fn engine_seconds(&self) -> f64 {
        self.number("used_cpu_sys_main_thread") + self.number("used_cpu_user_main_thread")
    }

    pub fn unix_seconds(&self) -> f64 {
        self.number("server_time_usec") / 1e6
    }

    pub fn is_primary(&self) -> bool {
        self.text("role") == "master"
    }

    pub fn followers(&self) -> impl Iterator<Item = Follower<'_>> {
        let lines = (0..).map_while(|index| self.0.get(&format!("slave{index}")));
        lines.filter(|line| part(line, "state") == "online").filter_map(|line| {
            let acknowledged: f64 = part(line, "offset").parse().ok()?;
            // A node of release 0.1 has the second name.
            let lag = part(line, "lagms").parse().or_else(|_| part(line, "lag_ms").parse());
            Some(Follower {
                ip: part(line, "ip"),
                port: part(line, "port").parse().ok()?,
                lag: Duration::from_millis(lag.ok()?),
                bytes_behind: (self.number("master_repl_offset") - acknowledged).max(0.0),
            })
        })
    }
}

fn part<'a>(value: &'a str, name: &str) -> &'a str {
    let mut parts = value.split(',');
    parts.find_map(|part| part.strip_prefix(name)?.strip_prefix('=')).unwrap_or_default()
}

/// Two reports of one run of a node.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    pub earlier: &'a Info,
    pub now: &'a Info,
}

impl Span<'_> {
    pub fn seconds(self) -> f64 {
        self.rise(Info::unix_seconds).max(1e-3)
    }

    /// Counters that were reset have not risen.
    pub fn rise(self, counter: impl Fn(&Info) -> f64) -> f64 {
        (counter(self.now) - counter(self.earlier)).max(0.0)
    }

    pub fn rise_of(self, field: &str) -> f64 {
        self.rise(|info| info.number(field))
    }

    pub fn rate(self, counter: impl Fn(&Info) -> f64) -> f64 {
        self.rise(counter) / self.seconds()
    }
}
