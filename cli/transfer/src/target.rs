//! The cluster that data goes into. Requests are pipelined to the owners of their slots.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use slotwise_transport::client::{BlockingClient, Dialer};
use slotwise_wire::resp::{ErrorCode, Frame, asked_address, encode_command};
use slotwise_wire::slot::Slot;

use crate::assignments::{Ownership, assignments, connect, primaries};
use crate::layout::{Layout, Naming};

/// Outlasts a failover.
const PATIENCE: Duration = Duration::from_secs(30);
const RETRY_DELAY: Duration = Duration::from_millis(20);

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

pub struct Target {
    seed: String,
    assignments: Vec<Ownership>,
    layout: Layout,
    pub naming: Naming,
    /// Those that it is known to have.
    databases: BTreeSet<u64>,
    /// One for each node and database, so that a refused `SELECT` cannot misplace a key.
    connections: HashMap<(String, u64), BlockingClient>,
}

impl Target {
    pub fn reach(seed: &str, source: &Layout) -> Result<Target> {
        let dialer = Dialer::of_member();
        let (assignments, layout) = (assignments(seed, &dialer)?, Layout::of(seed, &dialer)?);
        let naming = Naming::between(source, &layout)?;
        let (seed, databases, connections) = (seed.into(), BTreeSet::from([0]), HashMap::new());
        Ok(Target { seed, assignments, layout, naming, databases, connections })
    }

    pub fn require_database(&mut self, database: u64) -> Result<()> {
        if self.databases.insert(database) {
            self.connection(&(self.seed.clone(), database)).with_context(|| {
                format!(
                    "the target cannot take keys in database {database}; choose with --db and \
                     --into-db"
                )
            })?;
        }
        Ok(())
    }

    pub fn slot_of(&self, database: u64, key: &[u8]) -> Slot {
        self.layout.databases.slot_of(database as usize, key)
    }

    /// Asks the nodes that it knows for the slot map, until one answers.
    pub fn refresh(&mut self) {
        let mut known = primaries(&self.assignments).into_iter().chain([self.seed.clone()]);
        let ask = |address: String| assignments(&address, &Dialer::of_member()).ok();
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
            let mut connection = connect(&self.assignments, &place.0, &Dialer::of_member())?;
            if place.1 != 0 {
                connection.ask(&["SELECT", &place.1.to_string()])?;
            }
            self.connections.insert(place.clone(), connection);
        }
        self.connections.get_mut(place).context("the connection was just opened")
    }

    /// Sends each request once. It has no reply if its connection failed.
    pub fn attempt(&mut self, requests: &[Request]) -> Vec<Option<Frame>> {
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

    /// Runs requests that may safely run twice, through redirections and failovers, and hands
    /// each one's error, if any, to `check`.
    pub fn insist(
        &mut self,
        mut requests: Vec<Request>,
        mut check: impl FnMut(&Request, &str) -> Result<()>,
    ) -> Result<()> {
        let start = Instant::now();
        loop {
            let (replies, mut obstacle) = (self.attempt(&requests), None);
            for (mut request, reply) in std::mem::take(&mut requests).into_iter().zip(replies) {
                let error = match reply {
                    Some(Frame::Error(error)) if may_pass(ErrorCode::of(&error)) => error,
                    Some(Frame::Error(error)) => {
                        check(&request, &error)?;
                        continue;
                    }
                    Some(_) => continue,
                    None => {
                        request.in_doubt = true;
                        "its node does not answer".into()
                    }
                };
                request.asked_node = asked_address(&error).map(String::from);
                obstacle =
                    Some(format!("cannot write the key '{}': {error}", request.key.escape_ascii()));
                requests.push(request);
            }
            match obstacle {
                None => return Ok(()),
                Some(obstacle) if start.elapsed() > PATIENCE => bail!(obstacle),
                Some(_) if requests.iter().all(|request| request.asked_node.is_some()) => {}
                Some(_) => {
                    std::thread::sleep(RETRY_DELAY);
                    self.refresh();
                }
            }
        }
    }

    /// Runs a command on every primary.
    pub fn broadcast(&mut self, argv: &[&[u8]]) -> Result<()> {
        self.refresh();
        primaries(&self.assignments)
            .into_iter()
            .try_for_each(|address| self.connection(&(address, 0))?.ask(argv).map(drop))
    }

    /// Deletes a library of functions from every primary that has it.
    pub fn delete_library(&mut self, name: &[u8]) -> Result<()> {
        self.refresh();
        for address in primaries(&self.assignments) {
            let connection = self.connection(&(address.clone(), 0))?;
            connection.send(&[&b"FUNCTION"[..], b"DELETE", name])?;
            if let Frame::Error(error) = connection.receive()?
                && ErrorCode::of(&error) != ErrorCode::NoSuchLibrary
            {
                bail!("{address} answered FUNCTION DELETE with: {error}");
            }
        }
        Ok(())
    }
}

pub fn refused(request: &Request, error: &str) -> Result<()> {
    let advice = if ErrorCode::of(error) == ErrorCode::BusyKey {
        " Pass --replace to overwrite what the cluster has."
    } else {
        ""
    };
    bail!("the cluster refuses the key '{}': {error}{advice}", request.key.escape_ascii())
}

/// In a cluster with a Sentinel name, a former primary answers `READONLY` instead of `MOVED`.
fn may_pass(code: ErrorCode) -> bool {
    code.is_transient() || code == ErrorCode::ReadOnly
}
