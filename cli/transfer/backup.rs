//! `slotwise backup` and `slotwise restore`. A backup is one RDB file for each shard, and a
//! manifest that is written last.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use slotwise_engine::rdb::Item;
use slotwise_wire::slot::Slot;

use super::connection::{Connection, Credentials, Ownership, primaries};
use super::in_parallel;
use super::progress::Progress;
use super::snapshot::{self, Selection, load_files};
use super::target::Target;
use crate::access::Access;

const MANIFEST: &str = "backup.json";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Manifest {
    version: u32,
    files: Vec<String>,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  slotwise backup backups/monday")]
pub struct BackupArguments {
    /// A directory that holds no backup yet
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    #[command(flatten)]
    access: Access,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  slotwise restore backups/monday")]
pub struct RestoreArguments {
    /// A directory that `slotwise backup` has written
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    access: Access,
}

pub fn backup(BackupArguments { directory, access }: BackupArguments) -> Result<()> {
    let manifest_path = directory.join(MANIFEST);
    ensure!(
        !manifest_path.exists(),
        "{} holds a backup already; choose another directory",
        directory.display()
    );
    let before = settled_assignments(&access.cluster.to_string())?;
    fs::create_dir_all(&directory)
        .with_context(|| format!("cannot create {}", directory.display()))?;
    Progress::show("Backed up", access.json, |progress| {
        let shards = primaries(&before);
        let files: Vec<_> = (0..shards.len()).map(|shard| format!("shard-{shard}.rdb")).collect();
        // All at once, so that the shards' moments lie close together.
        in_parallel(shards.iter().zip(&files), |(address, name)| {
            let path = directory.join(name);
            download(address, &path, progress)
                .with_context(|| format!("cannot copy {address} to {}", path.display()))
        })?;
        let after = settled_assignments(&access.cluster.to_string())?;
        ensure!(after == before, "slots changed hands during the backup; run it again");
        let mut manifest = File::create(&manifest_path)?;
        serde_json::to_writer_pretty(&mut manifest, &Manifest { version: VERSION, files })?;
        manifest.sync_all()?;
        Ok(File::open(&directory)?.sync_all()?)
    })
}

/// The slot map, unless a key could be missed because it is between two shards.
fn settled_assignments(seed: &str) -> Result<Vec<Ownership>> {
    let credentials = Credentials::of_cluster();
    let assignments = Connection::open(seed, &credentials)?.assignments()?;
    let covered: usize = assignments.iter().map(|(slots, _)| slots.len()).sum();
    ensure!(covered == Slot::COUNT, "only {covered} of the {} slots have an owner", Slot::COUNT);
    if let addresses @ [_, _, ..] = &primaries(&assignments)[..] {
        for address in addresses {
            let nodes = Connection::open(address, &credentials)?.call(&["CLUSTER", "NODES"])?;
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
fn download(address: &str, path: &Path, progress: &Progress) -> Result<()> {
    let (mut connection, file) =
        (Connection::open(address, &Credentials::of_cluster())?, File::create(path)?);
    connection.call(&["REPLCONF", "rdb-only", "1"])?;
    connection.request_snapshot()?;
    let input = BufReader::with_capacity(256 << 10, Tee(&mut connection.socket, &file));
    let len = snapshot::read(input, progress, |_, item| {
        progress.keys.add(matches!(item, Item::Key(_)).into());
        Ok(())
    })?;
    file.set_len(len)?;
    Ok(file.sync_all()?)
}

pub fn restore(RestoreArguments { directory, selection, access }: RestoreArguments) -> Result<()> {
    let path = directory.join(MANIFEST);
    let manifest = File::open(&path)
        .map_err(anyhow::Error::from)
        .and_then(|file| Ok(serde_json::from_reader(BufReader::new(file))?));
    let Manifest { version, files } =
        manifest.with_context(|| format!("no finished backup: cannot read {}", path.display()))?;
    ensure!(
        version == VERSION,
        "{} has format {version}, which needs a newer Slotwise",
        path.display()
    );
    let paths: Vec<_> = files.iter().map(|name| directory.join(name)).collect();
    let mut target = Target::reach(&access.cluster.to_string())?;
    Progress::show("Restored", access.json, |progress| {
        load_files(&paths, &mut target, selection, progress)
    })
}
