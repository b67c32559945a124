//! The cluster or server that data goes into.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use slotwise_transport::client::info_field;
use slotwise_wire::resp::{ErrorCode, Frame};

use crate::layout::{Layout, Naming};
use crate::servers::{Location, Request, Servers};

pub struct Target {
    pub servers: Servers,
    pub naming: Naming,
    /// Those that it is known to have.
    databases: BTreeSet<u64>,
    /// By replication id, how many keys each primary had evicted when we first saw it.
    evictions: BTreeMap<String, u64>,
}

impl Target {
    pub fn reach(location: &Location, source: &Layout) -> Result<Target> {
        let servers = Servers::reach(location)?;
        let naming = Naming::between(source, servers.layout())?;
        Ok(Target { servers, naming, databases: BTreeSet::from([0]), evictions: BTreeMap::new() })
    }

    pub fn require_database(&mut self, database: u64) -> Result<()> {
        if !self.databases.contains(&database) {
            self.servers.call_any(database, &["PING"]).with_context(|| {
                format!(
                    "the target cannot take keys in database {database}; choose with --db and \
                     --into-db"
                )
            })?;
            self.databases.insert(database);
        }
        Ok(())
    }

    /// Runs requests that may safely run twice, and must succeed.
    pub fn write(&mut self, mut requests: Vec<Request>) -> Result<()> {
        let replies = self.servers.insist(&mut requests)?;
        requests.iter().zip(replies).try_for_each(|(request, reply)| match reply {
            Frame::Error(error) => refused(request, &error),
            _ => Ok(()),
        })
    }

    /// Runs a command on every primary.
    pub fn broadcast(&mut self, argv: &[&[u8]]) -> Result<()> {
        for (address, reply) in self.servers.call_all(argv)? {
            match reply {
                // Each shard of a source deletes its own copy of a library.
                Frame::Error(error) if ErrorCode::of(&error) != ErrorCode::NoSuchLibrary => {
                    bail!("{address} answered {} with: {error}", argv[0].escape_ascii())
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Fails if a primary has evicted keys since this was first called, as any may have been ours.
    /// Returns the primaries' replication ids.
    pub fn inspect(&mut self) -> Result<BTreeSet<String>> {
        let mut histories = BTreeSet::new();
        for (address, info) in self.servers.call_all(&["INFO"])? {
            let history: Option<String> = info_field(&info, "master_replid");
            let evicted = info_field(&info, "evicted_keys").unwrap_or(0);
            let name = history.clone().unwrap_or_else(|| address.clone());
            let before = *self.evictions.entry(name).or_insert(evicted);
            ensure!(
                evicted <= before,
                "{address} has evicted {} keys meanwhile, so not all the data is there; raise its \
                 maxmemory",
                evicted - before
            );
            histories.extend(history);
        }
        Ok(histories)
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
