//! `MIGRATE`. Keys of a migrating slot travel between nodes while other clients are served. Any
//! other use sends `RESTORE` to a Redis-compatible server and, as in Redis, blocks until it answers.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::time::Duration;

use slotwise_engine::rdb::payload;
use slotwise_engine::{Args, Error, Outcome};
use slotwise_wire::resp::{Reply, encode_command};
use slotwise_wire::slot::Slot;

use super::plan::require_own_turn;
use crate::cluster::Cluster;
use crate::migration::start_transfer;
use crate::node::commands::deferred::answer_later;
use crate::node::request::Request;
use crate::node::{Handle, Node};
use crate::refusal::Keys;

const CANNOT_CONNECT: Error = Error::fixed("IOERR error or timeout connecting to the client");
const CANNOT_WRITE: Error = Error::fixed("IOERR error or timeout writing to target instance");
const CANNOT_READ: Error = Error::fixed("IOERR error or timeout reading to target instance");
const LONGEST_REPLY: u64 = 4096;

struct Order<'a> {
    host: String,
    port: u16,
    keys: Vec<&'a [u8]>,
    database: i64,
    timeout: Duration,
    copy: bool,
    replace: bool,
    credentials: &'a [&'a [u8]],
}

/// MIGRATE host port <key | ""> db timeout [COPY] [REPLACE] [AUTH password | AUTH2 user password] [KEYS key...]
pub fn migrate(request: &mut Request) -> Outcome {
    let mut order = Order::parse(&mut request.args)?;
    let mut seen = BTreeSet::new();
    order.keys.retain(|key| request.node.db.peek(key).is_some() && seen.insert(*key));
    let Some(slot) = order.keys.first().map(|key| request.node.db.slot_of(key)) else {
        request.session.reply.simple("NOKEY");
        return Ok(());
    };
    let database = request.session.database;
    if request
        .node
        .cluster
        .as_ref()
        .is_some_and(|cluster| order.is_part_of_migration(cluster, database, slot))
    {
        require_own_turn(request)?;
        let keys = Keys { database, names: order.keys.iter().map(|key| key.to_vec()).collect() };
        let transfer = start_transfer(&Handle::to(request.node), request.node, slot, keys);
        let (transfer, timeout) = (request.node.platform.runtime.detach(transfer), order.timeout);
        answer_later(request.node, request.session, async move |node| {
            node.runtime().within(timeout, transfer).await.flatten().ok_or(CANNOT_READ)??;
            Ok(Reply::ok)
        });
        return Ok(());
    }
    let mut delete = vec![&b"DEL"[..]];
    let outcome = order.send(request.node, &mut delete);
    if !order.copy && delete.len() > 1 {
        request.node.run_own(request.session.database, &delete)?;
    }
    outcome.map(|()| request.session.reply.ok())
}

impl<'a> Order<'a> {
    fn parse(args: &mut Args<'a>) -> Result<Self, Error> {
        let (host, port, key) = (args.text()?.into_owned(), args.integer(), args.key()?);
        let (database, timeout) = (args.integer(), args.integer());
        let (mut keys, mut copy, mut replace, mut credentials) = (vec![key], false, false, &[][..]);
        while let Some(word) = args.keyword() {
            match &*word {
                b"COPY" => copy = true,
                b"REPLACE" => replace = true,
                b"AUTH" => credentials = args.take(1)?,
                b"AUTH2" => credentials = args.take(2)?,
                b"KEYS" if key.is_empty() => keys = args.rest().to_vec(),
                b"KEYS" => {
                    return Err("ERR When using MIGRATE KEYS option, the key argument must be set to the empty string".into());
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        let timeout = Duration::from_millis(
            u64::try_from(timeout?).ok().filter(|&ms| ms > 0).unwrap_or(1000),
        );
        let port = port.ok().and_then(|port| port.try_into().ok()).unwrap_or(0);
        Ok(Order { host, port, keys, database: database?, timeout, copy, replace, credentials })
    }

    /// Goes by the port alone, since a host has many names.
    fn is_part_of_migration(&self, cluster: &Cluster, database: usize, slot: Slot) -> bool {
        let is_named = |target| {
            cluster.topology().members(target).any(|node| {
                [node.address().port, node.client_address(false).1].contains(&self.port.into())
            })
        };
        !self.copy
            && self.database == database as i64
            && cluster.view().target_of(slot).is_some_and(is_named)
    }

    /// Adds the keys that the target took to `stored`.
    fn send(&self, node: &Node, stored: &mut Vec<&'a [u8]>) -> Outcome {
        let target = node.platform.network.connect_blocking(&self.host, self.port, self.timeout);
        let mut target = BufReader::new(target.or(Err(CANNOT_CONNECT))?);
        let mut call = |argv: &[&[u8]]| {
            let mut bytes = Vec::new();
            encode_command(&mut bytes, argv);
            target.get_mut().write_all(&bytes).or(Err(CANNOT_WRITE))?;
            let mut line = String::new();
            target.by_ref().take(LONGEST_REPLY).read_line(&mut line).or(Err(CANNOT_READ))?;
            Ok::<_, Error>(
                match line.strip_suffix("\r\n").and_then(|line| line.split_at_checked(1)) {
                    Some(("+", _)) => Ok(()),
                    Some(("-", text)) => {
                        Err(Error::from(format!("ERR Target instance replied with error: {text}")))
                    }
                    _ => return Err(CANNOT_READ),
                },
            )
        };
        if !self.credentials.is_empty() {
            call(&[&[&b"AUTH"[..]], self.credentials].concat())??;
        }
        if self.database != 0 {
            call(&[b"SELECT", self.database.to_string().as_bytes()])??;
        }
        let restore: &[u8] = if node.cluster.is_some() { b"RESTORE-ASKING" } else { b"RESTORE" };
        let mut outcome = Ok(());
        for (&key, found) in self.keys.iter().filter_map(|key| Some((key, node.db.peek(key)?))) {
            let ttl = found
                .deadline()
                .map_or(0, |deadline| (deadline - node.db.now()).max(1))
                .to_string();
            let argv =
                [restore, key, ttl.as_bytes(), &payload::dump(&found.value(), true), b"REPLACE"];
            let restored = call(&argv[..4 + usize::from(self.replace)])?;
            outcome = outcome.and(restored.map(|()| stored.push(key)));
        }
        outcome
    }
}
