//! A session as `CLIENT LIST` shows it.

use std::net::SocketAddr;

use slotwise_wire::client_filter::Attribute;
use slotwise_wire::tracking::{Mode, Tracker};

use super::{Caller, Closing, Kind, Session, Topic};
use crate::platform::Moment;

impl Session {
    pub fn address(&self) -> String {
        self.show(self.endpoints.map(|it| it.peer))
    }

    pub fn local_address(&self) -> String {
        self.show(self.endpoints.map(|it| it.local))
    }

    fn show(&self, end: Option<SocketAddr>) -> String {
        let path = self.socket_path.as_ref().map(|path| format!("{path}:0"));
        path.or(end.map(|it| it.to_string())).unwrap_or_default()
    }

    #[inline]
    pub fn caller(&self) -> Caller {
        match self.endpoints {
            _ if self.routed.is_some() => Caller::Router,
            Some(it) if it.peer.ip().to_canonical().is_ipv6() => Caller::Ipv6,
            _ => Caller::Ipv4,
        }
    }

    pub fn user_name(&self) -> &[u8] {
        self.user.as_ref().map_or(b"(superuser)", |user| &user.name)
    }

    /// A router stands for its clients, whatever their libraries.
    pub fn library(&self) -> &str {
        if self.routed.is_some() { "slotwise-router" } else { &self.library_name }
    }

    pub fn class(&self) -> &'static str {
        match self.kind {
            Kind::Replica => "replica",
            Kind::Replay => "master",
            _ if !self.subscribed.is_empty() => "pubsub",
            _ => "normal",
        }
    }

    /// The bytes of its state and buffers.
    pub fn memory_usage(&self) -> usize {
        let queued = self.transaction.as_ref().map_or(0, |transaction| transaction.size());
        size_of::<Session>() + self.input.capacity() + self.reply.bytes.capacity() + queued
    }

    /// Where its invalidations go: -1 for nowhere, 0 for itself, or a client's id.
    pub fn redirection(&self) -> i64 {
        Tracker::redirection(self.tracker.as_ref())
    }

    pub fn io_thread(&self) -> usize {
        self.outlet.as_ref().map_or(0, |outlet| outlet.io_thread())
    }

    /// One line of `CLIENT LIST`.
    pub fn describe(&self, now: Moment) -> String {
        let seconds_since = |moment| now.since(moment).as_secs();
        let transaction = self.transaction.as_ref();
        let fields: [(&str, &dyn std::fmt::Display); _] = [
            ("id", &self.id.0),
            ("addr", &self.address()),
            ("laddr", &self.local_address()),
            ("fd", &self.endpoints.map_or(-1, |it| it.descriptor)),
            ("name", &self.name),
            ("age", &seconds_since(self.created)),
            ("idle", &seconds_since(self.last_active)),
            ("flags", &self.flags()),
            ("db", &self.database),
            ("sub", &self.subscribed.count(Topic::Channel)),
            ("psub", &self.subscribed.count(Topic::Pattern)),
            ("ssub", &self.subscribed.count(Topic::ShardChannel)),
            ("multi", &transaction.map_or(-1, |open| open.commands().len() as i64)),
            ("watch", &self.watch.as_ref().map_or(0, |watch| watch.keys.len())),
            ("qbuf", &self.input.len()),
            ("qbuf-free", &(self.input.capacity() - self.input.len())),
            // Arguments are never copied, and output is one buffer rather than a list.
            ("argv-mem", &0),
            ("multi-mem", &transaction.map_or(0, |open| open.size())),
            ("rbs", &self.reply.bytes.capacity()),
            ("obl", &self.unsent()),
            ("oll", &0),
            ("omem", &self.unsent()),
            ("tot-mem", &self.memory_usage()),
            ("events", &if self.unsent() > 0 { "rw" } else { "r" }),
            ("cmd", &self.last_command.map_or("NULL", |spec| spec.name)),
            ("user", &self.user_name().escape_ascii()),
            ("redir", &self.redirection()),
            ("resp", &if self.reply.is_resp3() { 3 } else { 2 }),
            ("lib-name", &self.library_name),
            ("lib-ver", &self.library_version),
            ("io-thread", &self.io_thread()),
            ("tot-net-in", &self.traffic.bytes_in),
            ("tot-net-out", &self.traffic.bytes_out),
            ("tot-cmds", &self.traffic.commands),
            ("read-events", &self.traffic.reads),
            ("capa", &self.capabilities()),
        ];
        fields.map(|(name, value)| format!("{name}={value}")).join(" ") + "\n"
    }

    /// For the filters of `CLIENT LIST` and `CLIENT KILL`.
    pub fn attribute(&self, attribute: Attribute, now: Moment) -> Vec<u8> {
        let ip = || self.endpoints.filter(|_| self.socket_path.is_none()).map(|it| it.peer.ip());
        match attribute {
            Attribute::Id => self.id.0.to_string(),
            Attribute::Type => self.class().into(),
            Attribute::User => return self.user_name().into(),
            Attribute::Address => self.address(),
            Attribute::LocalAddress => self.local_address(),
            Attribute::Ip => ip().map(|ip| ip.to_canonical().to_string()).unwrap_or_default(),
            Attribute::Name => self.name.clone(),
            Attribute::LibraryName => self.library_name.clone(),
            Attribute::LibraryVersion => self.library_version.clone(),
            Attribute::Database => self.database.to_string(),
            Attribute::Flags => self.flags(),
            Attribute::Capabilities => self.capabilities().into(),
            Attribute::Age => now.since(self.created).as_secs().to_string(),
            Attribute::Idle => now.since(self.last_active).as_secs().to_string(),
        }
        .into_bytes()
    }

    fn capabilities(&self) -> &'static str {
        if self.takes_redirect { "r" } else { "" }
    }

    fn flags(&self) -> String {
        let flags = [
            (self.monitoring, 'O'),
            (self.kind == Kind::Replica, 'S'),
            (self.kind == Kind::Replay, 'M'),
            (!self.subscribed.is_empty(), 'P'),
            (self.transaction.is_some() || self.in_exec, 'x'),
            (self.suspension.is_some(), 'b'),
            (self.tracker.is_some(), 't'),
            (self.tracker.as_ref().is_some_and(|tracker| tracker.mode == Mode::Broadcast), 'B'),
            (self.watch.as_ref().is_some_and(|watch| watch.is_disturbed.get()), 'd'),
            (self.closing == Closing::AfterReply, 'c'),
            (self.closing == Closing::Now, 'A'),
            (self.socket_path.is_some(), 'U'),
            (self.reads_replicas, 'r'),
            (self.no_evict, 'e'),
            (self.no_touch, 'T'),
        ];
        let flags: String = flags.iter().filter(|(on, _)| *on).map(|(_, letter)| letter).collect();
        if flags.is_empty() { "N".into() } else { flags }
    }
}
