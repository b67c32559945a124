//! A blocking connection to one server.

use std::io::{BufRead, BufReader, Read, Write};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use slotwise_admin::slot_map;
use slotwise_transport::net::{Blocking, Tls, TlsFiles};
use slotwise_transport::security;
use slotwise_wire::resp::{Frame, encode_command};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_secs(60);
const LONGEST_LINE: u64 = 4096;
/// No value that a server takes is this long.
pub const LONGEST_MESSAGE: usize = 2 << 30;

#[derive(Clone)]
pub struct Credentials {
    /// The command that signs in, or nothing.
    login: Vec<Vec<u8>>,
    tls: Option<Tls>,
}

impl Credentials {
    pub fn of_cluster() -> Credentials {
        let security = security::current();
        let login = security.login().into_iter().flatten().map(Vec::from).collect();
        Credentials { login, tls: security.tls.clone() }
    }

    /// For a server outside the cluster. With an `authority` it is reached by TLS.
    pub fn of_source(
        user: Option<String>,
        password: Option<String>,
        authority: Option<PathBuf>,
    ) -> Result<Credentials> {
        let login =
            password.map(|password| ["AUTH".into()].into_iter().chain(user).chain([password]));
        let own = security::current().tls.as_ref().map(|tls| tls.files.clone()).unwrap_or_default();
        let tls = authority
            .is_some()
            .then(|| Tls::load(TlsFiles { authority, ..own }, Default::default()));
        Ok(Credentials {
            login: login.into_iter().flatten().map(Vec::from).collect(),
            tls: tls.transpose()?,
        })
    }
}

/// Some slots, and the address of their primary.
pub type Ownership = (RangeInclusive<u16>, String);

pub struct Connection {
    pub address: String,
    pub socket: BufReader<Blocking>,
    received: Vec<u8>,
}

impl Connection {
    pub fn open(address: &str, credentials: &Credentials) -> Result<Connection> {
        let connect = || {
            let (host, port) = address.rsplit_once(':').context("it is not HOST:PORT")?;
            let (host, tls) = (host.trim_matches(['[', ']']), credentials.tls.as_ref());
            let socket = Blocking::connect(host, port.parse()?, tls, CONNECT_TIMEOUT)?;
            socket.set_patience(PATIENCE)?;
            anyhow::Ok(BufReader::with_capacity(256 << 10, socket))
        };
        let socket = connect().with_context(|| format!("cannot connect to {address}"))?;
        let mut connection = Connection { address: address.into(), socket, received: Vec::new() };
        if !credentials.login.is_empty() {
            connection.call(&credentials.login)?;
        }
        Ok(connection)
    }

    pub fn send(&mut self, argv: &[impl AsRef<[u8]>]) -> Result<()> {
        let mut request = Vec::new();
        encode_command(&mut request, argv);
        self.send_encoded(&request)
    }

    pub fn send_encoded(&mut self, requests: &[u8]) -> Result<()> {
        self.socket
            .get_mut()
            .write_all(requests)
            .with_context(|| format!("cannot write to {}", self.address))
    }

    pub fn receive(&mut self) -> Result<Frame> {
        loop {
            if let Some((frame, len)) = Frame::parse(&self.received)? {
                self.received.drain(..len);
                return Ok(frame);
            }
            let more = self
                .socket
                .fill_buf()
                .with_context(|| format!("cannot read from {}", self.address))?;
            ensure!(!more.is_empty(), "{} closed the connection", self.address);
            ensure!(
                self.received.len() < LONGEST_MESSAGE,
                "{} sent a reply without end",
                self.address
            );
            let len = more.len();
            self.received.extend_from_slice(more);
            self.socket.consume(len);
        }
    }

    /// Runs a command that must succeed.
    pub fn call(&mut self, argv: &[impl AsRef<[u8]>]) -> Result<Frame> {
        self.send(argv)?;
        match self.receive()? {
            Frame::Error(error) => {
                bail!("{} answered {} with: {error}", self.address, argv[0].as_ref().escape_ascii())
            }
            reply => Ok(reply),
        }
    }

    /// The primary of each range of slots. A server outside a cluster has them all.
    pub fn assignments(&mut self) -> Result<Vec<Ownership>> {
        if info_field(&self.call(&["INFO", "cluster"])?, "cluster_enabled") != Some(1) {
            return Ok(vec![(0..=16383, self.address.clone())]);
        }
        let reply = self.call(&["CLUSTER", "SLOTS"])?;
        let map = slot_map::parse(&reply, &self.address)
            .with_context(|| format!("{} has an unreadable slot map", self.address))?;
        ensure!(!map.is_empty(), "the cluster of {} has no slots assigned", self.address);
        Ok(map.into_iter().map(|it| (it.slots, it.nodes[0].to_string())).collect())
    }

    /// Asks for a snapshot, which then starts in `socket`. Returns the offset at which it was taken,
    /// and how many bytes follow it before the commands do.
    pub fn request_snapshot(&mut self) -> Result<(u64, u64)> {
        self.call(&["REPLCONF", "capa", "eof", "capa", "psync2"])?;
        self.send(&["PSYNC", "?", "-1"])?;
        let answer = self.line()?;
        let offset = answer
            .strip_prefix("+FULLRESYNC ")
            .and_then(|rest| rest.split(' ').nth(1)?.parse::<i64>().ok());
        let offset = offset.with_context(|| {
            format!("{} refuses to be replicated: {}", self.address, answer.escape_debug())
        })?;
        Ok((
            offset.max(0) as u64,
            self.line()?.strip_prefix("$EOF:").map_or(0, |marker| marker.len() as u64),
        ))
    }

    /// The next line, past any that only keep the connection alive.
    fn line(&mut self) -> Result<String> {
        loop {
            let mut line = String::new();
            self.socket.by_ref().take(LONGEST_LINE).read_line(&mut line)?;
            ensure!(line.ends_with('\n'), "{} closed the connection", self.address);
            if !line.trim().is_empty() {
                return Ok(line.trim().into());
            }
        }
    }
}

/// Each primary once.
pub fn primaries(assignments: &[Ownership]) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    assignments
        .iter()
        .map(|(_, address)| address)
        .filter(|address| seen.insert(*address))
        .cloned()
        .collect()
}

pub fn info_field(report: &Frame, name: &str) -> Option<u64> {
    report
        .as_str()?
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.parse().ok())
}
