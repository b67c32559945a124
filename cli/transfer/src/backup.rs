//! A backup is one RDB file for each shard, and a manifest that is written last.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use slotwise_engine::rdb::Item;
use slotwise_transport::client::{BlockingClient, Dialer};
use slotwise_wire::colocation::DEFAULT_PREFIX;
use slotwise_wire::database::Databases;
use slotwise_wire::slot::Slot;

use crate::assignments::{Ownership, assignments, connect, primaries};
use crate::in_parallel;
use crate::layout::Layout;
use crate::progress::Progress;
use crate::snapshot::{self, Selection, load_files};
use crate::target::Target;

const MANIFEST: &str = "backup.json";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Manifest {
    version: u32,
    files: Vec<String>,
    /// The files have such keys under their stored names. `null` in a backup of Redis.
    #[serde(default = "prefixes_of_version_0_1")]
    colocated: Option<Vec<String>>,
    /// Those in which no key is renamed.
    #[serde(default)]
    whole_databases: Vec<usize>,
}

/// It did not record them, and this was its routers' default.
fn prefixes_of_version_0_1() -> Option<Vec<String>> {
    Some(vec![DEFAULT_PREFIX.into()])
}

/// Saves the cluster of the node at `seed`.
pub fn back_up(seed: &str, directory: &Path, progress: &Progress) -> Result<()> {
    let manifest_path = directory.join(MANIFEST);
    ensure!(
        !manifest_path.exists(),
        "{} holds a backup already; choose another directory",
        directory.display()
    );
    let before = settled_assignments(seed)?;
    fs::create_dir_all(directory)
        .with_context(|| format!("cannot create {}", directory.display()))?;
    let shards = primaries(&before);
    let files: Vec<_> = (0..shards.len()).map(|shard| format!("shard-{shard}.rdb")).collect();
    // All at once, so that the shards' moments lie close together.
    in_parallel(shards.iter().zip(&files), |(address, name)| {
        let path = directory.join(name);
        connect(&before, address, &Dialer::of_member())
            .and_then(|primary| download(primary, &path, progress))
            .with_context(|| format!("cannot copy {address} to {}", path.display()))
    })?;
    let after = settled_assignments(seed)?;
    ensure!(after == before, "slots changed hands during the backup; run it again");
    let Layout { databases, prefixes: colocated } = Layout::of_source(seed, &Dialer::of_member())?;
    let whole_databases =
        (0..Databases::LIMIT).filter(|&it| databases.home(it).is_some()).collect();
    let mut manifest = File::create(&manifest_path)?;
    serde_json::to_writer_pretty(
        &mut manifest,
        &Manifest { version: VERSION, files, colocated, whole_databases },
    )?;
    manifest.sync_all()?;
    Ok(File::open(directory)?.sync_all()?)
}

/// The slot map, unless a key could be missed because it is between two shards.
fn settled_assignments(seed: &str) -> Result<Vec<Ownership>> {
    let dialer = Dialer::of_member();
    let assignments = assignments(seed, &dialer)?;
    let covered: usize = assignments.iter().map(|it| it.slots.len()).sum();
    ensure!(covered == Slot::COUNT, "only {covered} of the {} slots have an owner", Slot::COUNT);
    if let addresses @ [_, _, ..] = &primaries(&assignments)[..] {
        for address in addresses {
            let nodes = connect(&assignments, address, &dialer)?.ask(&["CLUSTER", "NODES"])?;
            let is_moving =
                nodes.as_str().is_some_and(|nodes| nodes.contains("->-") || nodes.contains("-<-"));
            ensure!(
                !is_moving,
                "{address} has a slot on the move; back up once the reshard is over"
            );
        }
    }
    Ok(assignments)
}

/// Copies to a file what is read through it.
struct Tee<'a, R>(R, &'a File);

impl<R: Read> Read for Tee<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.0.read(buffer)?;
        self.1.write_all(&buffer[..len])?;
        Ok(len)
    }
}

/// The snapshot is decoded as it arrives, so a backup that succeeds is known to be readable.
fn download(mut connection: BlockingClient, path: &Path, progress: &Progress) -> Result<()> {
    let file = File::create(path)?;
    connection.ask(&["REPLCONF", "rdb-only", "1"])?;
    connection.request_full_sync()?;
    let input = BufReader::with_capacity(256 << 10, Tee(&mut connection, &file));
    let len = snapshot::read(input, progress, |_, item| {
        progress.keys.add(matches!(item, Item::Key(_)).into());
        Ok(())
    })?;
    file.set_len(len)?;
    Ok(file.sync_all()?)
}

/// Loads a backup into the cluster of the node at `seed`.
pub fn restore(
    seed: &str,
    directory: &Path,
    selection: Selection,
    progress: &Progress,
) -> Result<()> {
    let path = directory.join(MANIFEST);
    let manifest = File::open(&path)
        .map_err(anyhow::Error::from)
        .and_then(|file| Ok(serde_json::from_reader(BufReader::new(file))?));
    let Manifest { version, files, colocated, whole_databases } =
        manifest.with_context(|| format!("no finished backup: cannot read {}", path.display()))?;
    ensure!(
        version == VERSION,
        "{} has format {version}, which needs a newer Slotwise",
        path.display()
    );
    let whole =
        (0..Databases::LIMIT).map(|it| u16::from(whole_databases.contains(&it)) << it).sum();
    let source = Layout { databases: Databases::new(whole), prefixes: colocated };
    let paths: Vec<_> = files.iter().map(|name| directory.join(name)).collect();
    load_files(&paths, &mut Target::reach(seed, &source)?, selection, progress)
}
