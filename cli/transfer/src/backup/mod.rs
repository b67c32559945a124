//! A backup is one RDB file for each shard, and a manifest that is written last.

pub mod manifest;
mod restore;
mod rotation;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use slotwise_transport::client::{BlockingClient, Dialer, info_field};
use slotwise_wire::database::Databases;
use slotwise_wire::slot::Slot;

pub use restore::Restoration;
pub use rotation::{name_next, remove_older};

use crate::archive::generation::Generation;
use crate::archive::timeline;
use crate::holding::every_slot;
use crate::progress::{Counter, Progress};
use crate::servers::Location;
use crate::snapshot;
use crate::survey::{Mark, Round, Surveyor};
use manifest::{Description, Manifest, Settings, ShardFile};

/// For a cluster that gives us nothing more.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Backup {
    pub source: Location,
    pub directory: PathBuf,
    pub prefers_replicas: bool,
    pub settings: Settings,
}

impl Backup {
    pub fn take(self, progress: &Arc<Progress>) -> Result<()> {
        let directory = &self.directory;
        ensure!(
            !directory.join(manifest::FILE_NAME).exists() && !crate::archive::is_archive(directory),
            "{} holds a backup or an archive already; choose another directory",
            directory.display()
        );
        let mut surveyor = Surveyor::start(&self.source)?;
        ensure!(!surveyor.is_opaque(), "a backup needs a user who may run INFO");
        let first = surveyor.whole_round()?;
        let covered = first.assigned.iter().count();
        ensure!(
            first.assigned == every_slot(),
            "only {covered} of the {} slots have an owner",
            Slot::COUNT
        );
        let description = Description::of(&self.source, self.settings.clone(), progress)?;
        fs::create_dir_all(directory)
            .with_context(|| format!("cannot create {}", directory.display()))?;
        let (unix_ms, files) = match self.of_calm_cluster(
            &first,
            description.layout.databases,
            &mut surveyor,
            progress,
        )? {
            Some(files) => (first.primaries[0].unix_ms, files),
            None => self.of_changing_cluster(&description, &mut surveyor, progress)?,
        };
        [&progress.keys, &progress.bytes, &progress.changes].into_iter().for_each(Counter::reset);
        progress.keys.add(files.iter().map(|file| file.keys).sum());
        progress.bytes.add(files.iter().map(|file| file.bytes).sum());
        Manifest::new(description, unix_ms, files).write(directory)
    }

    /// Takes all snapshots at once, so that their moments lie close together. `None` if a slot or a
    /// shard changes hands meanwhile.
    fn of_calm_cluster(
        &self,
        first: &Round,
        databases: Databases,
        surveyor: &mut Surveyor,
        progress: &Progress,
    ) -> Result<Option<Vec<ShardFile>>> {
        if !first.is_at_rest() {
            return Ok(None);
        }
        let is_same = |mark: &Mark| {
            mark.is_steady
                && first
                    .primaries
                    .iter()
                    .any(|it| (&it.node, &it.holding) == (&mark.node, &mark.holding))
        };
        let shards = first.primaries.iter().filter(|mark| !mark.holding.owned.is_empty());
        let mut is_calm = true;
        let downloads: Vec<_> = thread::scope(|scope| {
            let download = |(index, mark)| {
                scope.spawn(move || self.download(index, mark, first, databases, progress))
            };
            let downloads = Vec::from_iter(shards.clone().enumerate().map(download));
            while !downloads.iter().all(|download| download.is_finished()) {
                is_calm &= surveyor.round().primaries.iter().all(is_same);
            }
            downloads
                .into_iter()
                .map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        });
        let last = surveyor.whole_round()?;
        let has_gone_on = |(mark, download): (&Mark, &Result<(ShardFile, String)>)| {
            let now = last
                .primaries
                .iter()
                .find(|it| it.node == mark.node)
                .and_then(|it| it.stream.as_ref());
            now.is_some_and(|now| {
                download.as_ref().ok().is_none_or(|(_, history)| *history == now.history)
            })
        };
        if is_calm && last.primaries.iter().all(is_same) && shards.zip(&downloads).all(has_gone_on)
        {
            return downloads.into_iter().map(|it| it.map(|(file, _)| Some(file))).collect();
        }
        (0..downloads.len())
            .for_each(|it| drop(fs::remove_file(self.directory.join(ShardFile::name(it)))));
        Ok(None)
    }

    /// Returns the history that the snapshot is of.
    fn download(
        &self,
        index: usize,
        mark: &Mark,
        round: &Round,
        databases: Databases,
        progress: &Progress,
    ) -> Result<(ShardFile, String)> {
        let is_its =
            |history: &String| mark.stream.as_ref().is_some_and(|it| it.history == *history);
        let replicas =
            round.replicas.iter().filter(|it| self.prefers_replicas && is_its(&it.history));
        let replica = replicas.max_by_key(|replica| replica.offset);
        if self.prefers_replicas && replica.is_none() {
            progress.remark(format!(
                "{} has no replica that is linked, and is copied itself",
                mark.address
            ));
        }
        let (node, address) =
            replica.map_or((&mark.node, &mark.address), |it| (&it.node, &it.address));
        let path = self.directory.join(ShardFile::name(index));
        let least = replica.and(mark.stream.as_ref()).map_or(0, |it| it.offset);
        let copy = || {
            let mut connection = connect(address, node.as_deref(), &self.source.dialer, least)?;
            connection.ask(&["REPLCONF", "rdb-only", "1"])?;
            let history = connection.request_full_sync()?.history;
            let is_own = |database: u64, key: &[u8]| {
                mark.holding.owned.contains(databases.slot_of(database as usize, key))
            };
            let mut has_others = false;
            let mut summary =
                snapshot::store(&mut connection, &path, progress, |database, key| {
                    has_others |= !is_own(database, key)
                })?;
            // A snapshot that was shared with a replica also has the hidden keys of a move.
            if has_others {
                let whole = path.with_extension("whole");
                fs::rename(&path, &whole)?;
                summary = snapshot::filter(&whole, &path, is_own)?;
                fs::remove_file(whole)?;
            }
            anyhow::Ok((ShardFile::describe(&path, index, &mark.holding, summary)?, history))
        };
        copy().with_context(|| format!("cannot copy {address} to {}", path.display()))
    }

    /// Follows every shard until there is a moment at which each key was in one place.
    fn of_changing_cluster(
        &self,
        description: &Description,
        surveyor: &mut Surveyor,
        progress: &Arc<Progress>,
    ) -> Result<(u64, Vec<ShardFile>)> {
        progress.remark(
            "slots or shards are changing hands, so the backup follows the primaries to one moment",
        );
        let scratch = tempfile::tempdir_in(&self.directory)?;
        let chains = scratch.path().join("chains");
        let mut generation =
            Generation::begin(chains.clone(), &self.source, description.clone(), progress)?;
        let (mut received, mut advanced) = (0, Instant::now());
        let moment = loop {
            let is_synced = generation.advance(&surveyor.round())?.is_some();
            if let Some(moment) =
                is_synced.then(|| timeline::latest(&chains, u64::MAX)).transpose()?.flatten()
            {
                break moment;
            } else if std::mem::replace(&mut received, progress.bytes.get()) != received {
                advanced = Instant::now();
            } else if advanced.elapsed() > PATIENCE {
                bail!("for {PATIENCE:?} there was no moment at which every shard could be reached");
            }
        };
        drop(generation);
        let files =
            moment.write_snapshots(&self.directory, description.layout.databases, progress)?;
        Ok((moment.unix_ms, files))
    }
}

/// Waits until that node has its stream up to `offset`.
fn connect(
    address: &str,
    node: Option<&str>,
    dialer: &Dialer,
    offset: u64,
) -> Result<BlockingClient> {
    let (mut connection, start) = (BlockingClient::connect(address, dialer)?, Instant::now());
    node.into_iter().try_for_each(|id| connection.require_node(id))?;
    let reached = |info| info_field::<u64>(&info, "master_repl_offset");
    while offset > 0 && reached(connection.ask(&["INFO", "replication"])?) < Some(offset) {
        ensure!(start.elapsed() < PATIENCE, "it does not catch up with its primary");
        thread::sleep(Duration::from_millis(10));
    }
    Ok(connection)
}

pub fn verify(directory: &Path, progress: &Progress) -> Result<Manifest> {
    let manifest = Manifest::read(directory)?;
    manifest.verify(directory, progress).map(|()| manifest)
}
