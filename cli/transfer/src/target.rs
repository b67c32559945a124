//! The cluster or server that data goes into.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use slotwise_transport::client::info_field;
use slotwise_wire::resp::{ErrorCode, Frame};

use crate::layout::{Layout, Naming};
use crate::progress::Progress;
use crate::servers::{Location, Request, Servers};

/// For a load whose target keeps changing its primaries.
const MOST_PASSES: usize = 4;

/// One for each primary. It stays the same only while that can have lost nothing by a failover, a
/// restart, a flush, eviction or a time as no standby, and its statistics, which tell, are not reset.
pub type Fingerprints = BTreeSet<String>;

pub struct Target {
    pub servers: Servers,
    pub naming: Naming,
    /// Those that it is known to have.
    databases: BTreeSet<u64>,
    /// By replication id and run.
    primaries: BTreeMap<(String, String), Statistics>,
}

/// What is remembered of a primary's `INFO`.
struct Statistics {
    /// When we first saw it.
    evicted_keys: u64,
    /// Its commands and connections when we last saw it. Only `CONFIG RESETSTAT` lowers them.
    totals: [u64; 2],
    resets: u64,
}

impl Target {
    pub fn reach(location: &Location, source: &Layout) -> Result<Target> {
        let servers = Servers::reach(location)?;
        let naming = Naming::between(source, servers.layout())?;
        Ok(Target { servers, naming, databases: BTreeSet::from([0]), primaries: BTreeMap::new() })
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

    /// Fails if a primary has evicted keys since this was first called, as any may have been ours,
    /// or if keys now belong elsewhere.
    pub fn inspect(&mut self) -> Result<Fingerprints> {
        let mut fingerprints = BTreeSet::new();
        for (address, info) in self.servers.call_all(&["INFO", "all"])? {
            let field = |name| info_field::<String>(&info, name).unwrap_or_default();
            let (history, run) = (field("master_replid"), field("run_id"));
            let evicted = info_field(&info, "evicted_keys").unwrap_or(0);
            let totals = ["total_commands_processed", "total_connections_received"]
                .map(|name| info_field(&info, name).unwrap_or(0));
            let first = Statistics { evicted_keys: evicted, totals, resets: 0 };
            let seen = self.primaries.entry((history.clone(), run.clone())).or_insert(first);
            let is_reset = totals.iter().zip(&seen.totals).any(|(now, last)| now < last);
            (seen.totals, seen.resets) = (totals, seen.resets + u64::from(is_reset));
            let (before, resets) = (seen.evicted_keys, seen.resets);
            ensure!(
                evicted <= before,
                "{address} has evicted {} keys meanwhile, so not all the data is there; raise its \
                 maxmemory",
                evicted - before
            );
            let flushes = ["cmdstat_flushall", "cmdstat_flushdb", "cmdstat_swapdb"]
                .map(|name| successes(&field(name)))
                .into_iter()
                .fold(0, u64::wrapping_add);
            let promotions = field("standby_promotions");
            fingerprints
                .insert(format!("{history} {run} {evicted} {flushes} {promotions} {resets}"));
        }
        let layout = self.servers.call_any(0, &["CLUSTER", "LAYOUT"]).ok();
        ensure!(
            layout.as_ref().and_then(Layout::parse).is_none_or(|it| it == *self.servers.layout()),
            "the target has changed a database's kind or its colocated prefixes; start again"
        );
        Ok(fingerprints)
    }

    /// Whether [`Self::inspect`] has seen a primary with this replication id.
    pub fn has_history(&self, history: &str) -> bool {
        self.primaries.keys().any(|(seen, _)| seen == history)
    }

    /// Repeats `load` until no primary can have lost any of it. That is told whether it has run
    /// before, and only its first pass counts as progress.
    pub fn load_soundly(
        &mut self,
        progress: &Progress,
        mut load: impl FnMut(&mut Target, bool, &Progress) -> Result<()>,
    ) -> Result<()> {
        let (mut before, unseen) = (self.inspect()?, Progress::default());
        for pass in 0..MOST_PASSES {
            load(self, pass > 0, if pass == 0 { progress } else { &unseen })?;
            let after = self.inspect()?;
            if before.is_subset(&after) {
                return Ok(());
            }
            progress.remark("the target has a new primary or was flushed, so it may have lost keys; loading again");
            before = after;
        }
        bail!("the target keeps changing its primaries, so it may lack keys")
    }
}

/// How often a command has run without an error, by its line in `INFO commandstats`.
fn successes(line: &str) -> u64 {
    let figure = |name| line.split(',').find_map(|it| it.strip_prefix(name)?.parse::<u64>().ok());
    figure("calls=").unwrap_or(0).saturating_sub(figure("failed_calls=").unwrap_or(0))
}

pub fn refused(request: &Request, error: &str) -> Result<()> {
    let advice = if ErrorCode::of(error) == ErrorCode::BusyKey {
        " Other keys may have been written already. --replace overwrites what the cluster has, and \
         `restore --missing` keeps it."
    } else if error.contains("DUMP payload version") {
        ". That server is too old for this value. Deadlines on a hash's fields take Redis 7.4, and \
         arrays or a stream's producers and returned entries take up to Redis 8.8."
    } else if error.contains("Bad data format") {
        ". If it is a JSON document or a Bloom filter, that server needs the module."
    } else {
        ""
    };
    bail!("the cluster refuses the key '{}': {error}{advice}", request.key.escape_ascii())
}
