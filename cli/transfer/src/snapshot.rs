//! Reading snapshots, and putting their keys into a cluster.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use slotwise_engine::Limits;
use slotwise_engine::rdb::{Item, Reader, payload};
use slotwise_wire::resp::ErrorCode;

use crate::progress::{Notice, Progress};
use crate::target::{Request, Target, refused};

const BATCH_KEYS: usize = 1000;
const BATCH_BYTES: usize = 1 << 20;

/// Which keys to take, and what becomes of those that exist.
#[derive(Clone, Copy)]
pub struct Selection {
    /// Overwrite keys that the target has, instead of stopping at the first.
    pub replace: bool,
    /// The only database to take.
    pub db: Option<u64>,
    /// Where that one goes.
    pub into_db: u64,
}

impl Selection {
    /// The database of the target that takes a database's keys, unless they are left out.
    pub fn destination(self, database: u64) -> Option<u64> {
        match self.db {
            None => Some(database),
            Some(chosen) => (chosen == database).then_some(self.into_db),
        }
    }
}

/// Hands each item of a snapshot to `visit`, with its database. Returns the snapshot's length.
pub fn read(
    input: impl BufRead,
    progress: &Progress,
    mut visit: impl FnMut(u64, Item) -> Result<()>,
) -> Result<u64> {
    let (mut reader, mut database, mut counted) = (Reader::new(input)?, 0, 0);
    loop {
        let item = reader.next(&Limits::default())?;
        progress.bytes.add(reader.offset() - std::mem::replace(&mut counted, reader.offset()));
        match item {
            Some(Item::SelectDb(number)) => database = number,
            Some(item) => visit(database, item)?,
            None => return Ok(counted),
        }
    }
}

fn open(path: &Path) -> Result<BufReader<File>> {
    ensure!(path.metadata()?.is_file(), "it is read twice, so it must be an ordinary file");
    Ok(BufReader::with_capacity(256 << 10, File::open(path)?))
}

/// Reads every file through before it writes anything, so that a bad one changes nothing.
pub fn load_files(
    paths: &[PathBuf],
    target: &mut Target,
    selection: Selection,
    progress: &Progress,
) -> Result<()> {
    for path in paths {
        let check = |database, item| match selection.destination(database) {
            Some(database) if matches!(item, Item::Key(_)) => target.require_database(database),
            _ => Ok(()),
        };
        let size = open(path).and_then(|file| read(file, &Progress::new(|_| {}), check));
        progress.total_bytes.add(size.with_context(|| format!("cannot read {}", path.display()))?);
    }
    paths.iter().try_for_each(|path| load(open(path)?, target, selection, progress))
}

pub fn load(
    input: impl BufRead,
    target: &mut Target,
    selection: Selection,
    progress: &Progress,
) -> Result<()> {
    let (mut batch, mut batch_bytes) = (Vec::new(), 0);
    let flush = |target: &mut Target, batch: Vec<Request>| {
        let count = batch.len() as u64;
        let is_ours = |request: &Request, error: &str| {
            request.in_doubt && ErrorCode::of(error) == ErrorCode::BusyKey
        };
        target.insist(batch, |request, error| {
            if is_ours(request, error) { Ok(()) } else { refused(request, error) }
        })?;
        progress.keys.add(count);
        anyhow::Ok(())
    };
    read(input, progress, |database, item| {
        match item {
            Item::Key(key) => {
                let Some(to) = selection.destination(database) else {
                    progress.left_out.add(1);
                    return Ok(());
                };
                target.require_database(to)?;
                let request = Request::restore(
                    (to, &target.naming.key((database, to), &key.name)),
                    &payload::dump(&key.value, false),
                    key.deadline,
                    selection.replace,
                );
                batch_bytes += request.size();
                batch.push(request);
            }
            // Every shard of a source has the same libraries.
            Item::Function(code) => target.broadcast(&[b"FUNCTION", b"LOAD", b"REPLACE", &code])?,
            Item::Aux { name, value } if name == b"lua" => {
                target.broadcast(&[b"SCRIPT", b"LOAD", &value])?
            }
            Item::SkippedModuleData(module) => {
                (progress.notify)(Notice::ModuleLeftOut(&module.to_string()))
            }
            Item::Aux { .. } | Item::SelectDb(_) => {}
        }
        if batch.len() >= BATCH_KEYS || batch_bytes >= BATCH_BYTES {
            batch_bytes = 0;
            flush(target, std::mem::take(&mut batch))?;
        }
        Ok(())
    })?;
    flush(target, batch)
}
