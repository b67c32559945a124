//! A cluster or a single server, as its client. Requests are pipelined to the owners of their slots.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use slotwise_transport::client::{BlockingClient, Dialer, info_field};
use slotwise_wire::resp::{ErrorCode, Frame, asked_address, encode_command};
use slotwise_wire::slot::Slot;

use crate::assignments::{Ownership, assignments, connect, primaries};
use crate::layout::{Layout, is_of_slotwise};
use crate::survey::shard_in;

/// Outlasts a failover.
const PATIENCE: Duration = Duration::from_secs(30);
const RETRY_DELAY: Duration = Duration::from_millis(20);
const KEYS_PER_SCAN: &str = "1000";

/// A server, or any node of a cluster, and how to reach it.
#[derive(Clone)]
pub struct Location {
    pub address: String,
    pub dialer: Dialer,
}

impl Location {
    /// With this process's own credentials.
    pub fn of_own_cluster(address: String) -> Location {
        Location { address, dialer: Dialer::of_member() }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unreachable(String);

pub struct Request {
    pub database: u64,
    pub key: Vec<u8>,
    encoded: Vec<u8>,
    /// Where an `ASK` has sent it.
    asked_node: Option<String>,
    /// An earlier attempt may have run.
    pub in_doubt: bool,
}

impl Request {
    pub fn new((database, key): (u64, &[u8]), argv: &[impl AsRef<[u8]>]) -> Request {
        let mut encoded = Vec::new();
        encode_command(&mut encoded, argv);
        Request { database, key: key.into(), encoded, asked_node: None, in_doubt: false }
    }

    /// `deadline` is in Unix milliseconds.
    pub fn restore(
        (database, key): (u64, &[u8]),
        payload: &[u8],
        deadline: Option<i64>,
        replace: bool,
    ) -> Request {
        let deadline = deadline.map_or(0, |deadline| deadline.max(1)).to_string();
        let argv = [b"RESTORE", key, deadline.as_bytes(), payload, b"ABSTTL", b"REPLACE"];
        Request::new((database, key), &argv[..argv.len() - usize::from(!replace)])
    }

    pub fn size(&self) -> usize {
        self.encoded.len()
    }
}

pub struct Servers {
    seed: String,
    dialer: Dialer,
    assignments: Vec<Ownership>,
    layout: Layout,
    /// A command for each new connection.
    greeting: &'static [&'static str],
    /// One for each node and database, so that a refused `SELECT` cannot misplace a key.
    connections: HashMap<(String, u64), BlockingClient>,
}

impl Servers {
    pub fn reach(Location { address: seed, dialer }: &Location) -> Result<Servers> {
        let assignments = assignments(seed, dialer)?;
        let layout = Layout::of(&mut BlockingClient::connect(seed, dialer)?)?;
        let (seed, dialer, connections) = (seed.clone(), dialer.clone(), HashMap::new());
        Ok(Servers { seed, dialer, assignments, layout, greeting: &[], connections })
    }

    pub fn greet_with(&mut self, greeting: &'static [&'static str]) {
        self.greeting = greeting;
        self.connections.clear();
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn primaries(&self) -> Vec<String> {
        primaries(&self.assignments)
    }

    /// An error reply is a reply.
    pub fn call(
        &mut self,
        address: &str,
        database: u64,
        argv: &[impl AsRef<[u8]>],
    ) -> Result<Frame> {
        let place = (address.to_owned(), database);
        let reply = self.connection(&place).and_then(|connection| connection.call(argv));
        reply.inspect_err(|_| drop(self.connections.remove(&place)))
    }

    pub fn call_any(&mut self, database: u64, argv: &[impl AsRef<[u8]>]) -> Result<Frame> {
        self.call(&self.assignments[0].address.clone(), database, argv)
    }

    /// Each primary's address and reply.
    pub fn call_all(&mut self, argv: &[impl AsRef<[u8]>]) -> Result<Vec<(String, Frame)>> {
        let start = Instant::now();
        loop {
            self.refresh();
            let addresses = self.primaries();
            let call = |address: String| self.call(&address, 0, argv).map(|it| (address, it));
            match addresses.into_iter().map(call).collect() {
                Err(error) if start.elapsed() > PATIENCE => {
                    bail!(Unreachable(format!("{error:#}")))
                }
                Err(_) => std::thread::sleep(RETRY_DELAY),
                replies => return replies,
            }
        }
    }

    /// A name that stays with the data: Slotwise's cluster id, a node's id, or that of a server's run.
    pub fn identity(&mut self) -> Result<String> {
        let seed = self.seed.clone();
        if let Some((cluster, _)) =
            self.call(&seed, 0, &["CLUSTER", "MYSHARDID"])?.as_str().and_then(shard_in)
        {
            return Ok(cluster.into());
        }
        let node = self.call(&seed, 0, &["CLUSTER", "MYID"])?;
        let run = info_field(&self.call(&seed, 0, &["INFO", "server"])?, "run_id");
        let name = node.as_str().map(String::from).or(run).unwrap_or_default();
        Ok(name.chars().filter(char::is_ascii_alphanumeric).take(40).collect())
    }

    pub fn is_slotwise(&mut self) -> Result<bool> {
        Ok(is_of_slotwise(&self.call(&self.seed.clone(), 0, &["INFO", "server"])?))
    }

    /// The primaries and databases that have keys.
    pub fn filled_databases(&mut self) -> Result<Vec<(String, u64)>> {
        let mut filled = Vec::new();
        for (address, info) in self.call_all(&["INFO", "keyspace"])? {
            let text = info.as_str().with_context(|| format!("{address} does not answer INFO"))?;
            let number = |line: &str| line.strip_prefix("db")?.split_once(':')?.0.parse().ok();
            filled.extend(text.lines().filter_map(number).map(|it| (address.clone(), it)));
        }
        Ok(filled)
    }

    pub fn have<'a>(
        &mut self,
        database: u64,
        keys: impl IntoIterator<Item = &'a [u8]>,
    ) -> Result<Vec<bool>> {
        let ask = |key| Request::new((database, key), &[b"EXISTS", key]);
        let answer = |reply| match reply {
            Frame::Integer(count) => Ok(count > 0),
            other => bail!("EXISTS was answered with {other:?}"),
        };
        self.insist(&mut Vec::from_iter(keys.into_iter().map(ask)))?
            .into_iter()
            .map(answer)
            .collect()
    }

    /// Visits every key that exists throughout. False if a failover or a move may have hidden some.
    pub fn walk(
        &mut self,
        mut visit: impl FnMut(&mut Servers, u64, Vec<Vec<u8>>) -> Result<()>,
    ) -> Result<bool> {
        let places = self.filled_databases()?;
        let before = self.assignments.clone();
        for (address, database) in places {
            let mut cursor = b"0".to_vec();
            loop {
                let scan = [b"SCAN", &cursor[..], b"COUNT", KEYS_PER_SCAN.as_bytes()];
                let reply = match self.call(&address, database, &scan) {
                    Ok(Frame::Error(error)) if !may_pass(ErrorCode::of(&error)) => {
                        bail!("{address} answered SCAN with: {error}")
                    }
                    reply => reply.unwrap_or(Frame::Null),
                };
                let Some([Frame::Bulk(next), Frame::Array(keys)]) = reply.as_array() else {
                    std::thread::sleep(RETRY_DELAY);
                    return Ok(false);
                };
                visit(
                    self,
                    database,
                    keys.iter().filter_map(Frame::as_bytes).map(Vec::from).collect(),
                )?;
                cursor.clone_from(next);
                if cursor == b"0" {
                    break;
                }
            }
        }
        self.refresh();
        Ok(self.assignments == before)
    }

    pub fn slot_of(&self, database: u64, key: &[u8]) -> Slot {
        self.layout.databases.slot_of(database as usize, key)
    }

    /// Asks the nodes that it knows for the slot map, until one answers.
    pub fn refresh(&mut self) {
        let mut known = primaries(&self.assignments).into_iter().chain([self.seed.clone()]);
        let ask = |address: String| assignments(&address, &self.dialer).ok();
        if let Some(assignments) = known.find_map(ask) {
            self.assignments = assignments;
        }
    }

    fn owner(&self, request: &Request) -> &str {
        let slot = self.slot_of(request.database, &request.key).number();
        let index = self.assignments.partition_point(|it| *it.slots.end() < slot);
        // Any node can say that a slot has no owner.
        self.assignments.get(index).map_or(&self.seed, |it| &it.address)
    }

    fn connection(&mut self, place: &(String, u64)) -> Result<&mut BlockingClient> {
        if !self.connections.contains_key(place) {
            let mut connection = connect(&self.assignments, &place.0, &self.dialer)?;
            if !self.greeting.is_empty() {
                connection.ask(self.greeting)?;
            }
            if place.1 != 0 {
                connection.ask(&["SELECT", &place.1.to_string()])?;
            }
            self.connections.insert(place.clone(), connection);
        }
        self.connections.get_mut(place).context("the connection was just opened")
    }

    /// Sends each request once. It has no reply if its connection failed.
    pub fn attempt(&mut self, requests: &[&Request]) -> Vec<Option<Frame>> {
        let mut groups: HashMap<_, (Vec<u8>, Vec<usize>)> = HashMap::new();
        for (index, request) in requests.iter().enumerate() {
            let address = request.asked_node.as_deref().unwrap_or_else(|| self.owner(request));
            let (encoded, indexes) =
                groups.entry((address.to_owned(), request.database)).or_default();
            if request.asked_node.is_some() {
                encode_command(encoded, &["ASKING"]);
            }
            encoded.extend(&request.encoded);
            indexes.push(index);
        }
        // Every node gets its share before any is waited for.
        let sent: Vec<_> = groups
            .iter()
            .map(|(address, (encoded, _))| self.connection(address)?.send_encoded(encoded))
            .collect();
        let mut replies = vec![None; requests.len()];
        for ((address, (_, indexes)), sent) in groups.iter().zip(sent) {
            let received = sent.and_then(|()| {
                let connection = self.connection(address)?;
                indexes.iter().try_for_each(|&index| {
                    requests[index]
                        .asked_node
                        .as_ref()
                        .map(|_| connection.receive())
                        .transpose()?;
                    connection.receive().map(|reply| replies[index] = Some(reply))
                })
            });
            if received.is_err() {
                self.connections.remove(address);
            }
        }
        replies
    }

    /// Runs requests that may safely run twice, through redirections and failovers.
    pub fn insist(&mut self, requests: &mut [Request]) -> Result<Vec<Frame>> {
        let (start, mut replies) = (Instant::now(), vec![Frame::Null; requests.len()]);
        let mut open = Vec::from_iter(0..requests.len());
        loop {
            let answers = self.attempt(&Vec::from_iter(open.iter().map(|&at| &requests[at])));
            let mut obstacle = String::new();
            for (at, answer) in std::mem::take(&mut open).into_iter().zip(answers) {
                let request = &mut requests[at];
                let error = match answer {
                    Some(Frame::Error(error)) if may_pass(ErrorCode::of(&error)) => error,
                    Some(reply) => {
                        replies[at] = reply;
                        continue;
                    }
                    None => {
                        request.in_doubt = true;
                        "its node does not answer".into()
                    }
                };
                request.asked_node = asked_address(&error).map(String::from);
                obstacle =
                    format!("cannot reach the key '{}': {error}", request.key.escape_ascii());
                open.push(at);
            }
            if open.is_empty() {
                return Ok(replies);
            } else if start.elapsed() > PATIENCE {
                bail!(Unreachable(obstacle));
            } else if open.iter().any(|&at| requests[at].asked_node.is_none()) {
                std::thread::sleep(RETRY_DELAY);
                self.refresh();
            }
        }
    }
}

/// In a cluster with a Sentinel name, a former primary answers `READONLY` instead of `MOVED`.
fn may_pass(code: ErrorCode) -> bool {
    code.is_transient() || code == ErrorCode::ReadOnly
}
