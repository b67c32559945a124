//! Reading snapshots, and putting their keys into a cluster.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use slotwise_engine::Limits;
use slotwise_engine::rdb::{Checksum, Item, Reader, payload, write};
use slotwise_wire::resp::{ErrorCode, Frame};

use crate::progress::Progress;
use crate::selection::{Existing, Selection};
use crate::servers::Request;
use crate::sweep::Census;
use crate::target::{Target, refused};

const BATCH_KEYS: usize = 1000;
const BATCH_BYTES: usize = 1 << 20;
const READ_SIZE: usize = 256 << 10;

#[derive(Clone, Copy, Default)]
pub struct Summary {
    pub bytes: u64,
    pub keys: u64,
    /// The one that the replication stream has selected where the snapshot ends.
    pub stream_database: u64,
}

/// Hands each item of a snapshot to `visit`, with its database and the offset of its end.
fn read(
    input: impl BufRead,
    progress: &Progress,
    mut visit: impl FnMut(u64, Item, u64) -> Result<()>,
) -> Result<Summary> {
    let (mut reader, mut database, mut summary) = (Reader::new(input)?, 0, Summary::default());
    loop {
        let item = reader.next(&Limits::default())?;
        progress
            .bytes
            .add(reader.offset() - std::mem::replace(&mut summary.bytes, reader.offset()));
        let Some(item) = item else { return Ok(summary) };
        match &item {
            Item::SelectDb(number) => database = *number,
            Item::Key(_) => summary.keys += 1,
            Item::Aux { name, value } if name == b"repl-stream-db" => {
                summary.stream_database = str::from_utf8(value)?.parse().unwrap_or(0)
            }
            _ => {}
        }
        visit(database, item, summary.bytes)?;
    }
}

fn open(path: &Path) -> Result<BufReader<File>> {
    ensure!(path.metadata()?.is_file(), "it is read twice, so it must be an ordinary file");
    Ok(BufReader::with_capacity(READ_SIZE, File::open(path)?))
}

pub fn check(path: &Path, progress: &Progress) -> Result<Summary> {
    let summary = open(path).and_then(|file| read(file, progress, |_, _, _| Ok(())));
    summary.with_context(|| format!("cannot read {}", path.display()))
}

pub fn for_each_key(path: &Path, mut visit: impl FnMut(u64, &[u8])) -> Result<()> {
    let keys = |database, item, _| {
        if let Item::Key(key) = item {
            visit(database, &key.name);
        }
        Ok(())
    };
    read(open(path)?, &Progress::default(), keys).map(drop)
}

/// Copies to a file what is taken from `input`, and no byte beyond.
struct Tee<R> {
    input: R,
    file: BufWriter<File>,
    failure: Option<io::Error>,
}

impl<R: BufRead> BufRead for Tee<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.failure.take().map_or_else(|| self.input.fill_buf(), Err)
    }

    fn consume(&mut self, len: usize) {
        if len > 0 {
            let written =
                self.input.fill_buf().and_then(|bytes| self.file.write_all(&bytes[..len]));
            self.failure = self.failure.take().or(written.err());
            self.input.consume(len);
        }
    }
}

impl<R: BufRead> Read for Tee<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.fill_buf()?.read(buffer)?;
        self.consume(len);
        Ok(len)
    }
}

/// The snapshot is decoded as it arrives, so one that is stored is known to be readable.
pub fn store(
    input: impl BufRead,
    path: &Path,
    progress: &Progress,
    mut visit: impl FnMut(u64, &[u8]),
) -> Result<Summary> {
    let mut tee = Tee {
        input,
        file: BufWriter::with_capacity(READ_SIZE, File::create(path)?),
        failure: None,
    };
    let summary = read(&mut tee, progress, |database, item, _| {
        if let Item::Key(key) = item {
            progress.keys.add(1);
            visit(database, &key.name);
        }
        Ok(())
    })?;
    tee.failure.map_or(Ok(()), Err)?;
    tee.file.into_inner()?.sync_all()?;
    Ok(summary)
}

/// Writes a snapshot with only the keys that are to be kept, byte for byte as they were.
pub fn filter(from: &Path, to: &Path, mut keep: impl FnMut(u64, &[u8]) -> bool) -> Result<Summary> {
    const HEADER: u64 = 9;
    let (mut raw, mut file) = (open(from)?, BufWriter::new(File::create(to)?));
    let (mut checksum, mut bytes, mut copied, mut keys) = (Checksum::default(), Vec::new(), 0, 0);
    let mut copy_up_to = |end: u64, is_kept: bool| {
        bytes.clear();
        raw.by_ref().take(end - std::mem::replace(&mut copied, end)).read_to_end(&mut bytes)?;
        let kept = if is_kept { &bytes[..] } else { &[] };
        checksum.update(kept);
        anyhow::Ok(file.write_all(kept)?)
    };
    copy_up_to(HEADER, true)?;
    read(open(from)?, &Progress::default(), |database, item, end| {
        let Item::Key(key) = item else { return copy_up_to(end, true) };
        let is_kept = keep(database, &key.name);
        keys += u64::from(is_kept);
        copy_up_to(end, is_kept)
    })?;
    let mut end = Vec::new();
    write::end(&mut end);
    checksum.update(&end);
    file.write_all(&[&end[..], &checksum.trailer()].concat())?;
    let file = file.into_inner()?;
    file.sync_all()?;
    Ok(Summary { bytes: file.metadata()?.len(), keys, stream_database: 0 })
}

/// Reads every file through before it writes anything, so that a bad one changes nothing. With
/// `is_exact`, it also deletes the keys that would have been taken if the files had them.
pub fn load_files(
    paths: &[PathBuf],
    target: &mut Target,
    selection: &Selection,
    is_exact: bool,
    progress: &Progress,
) -> Result<()> {
    for path in paths {
        let check = |database, item, _| match selection.destination(database) {
            Some(database) if matches!(item, Item::Key(_)) => target.require_database(database),
            _ => Ok(()),
        };
        let summary = open(path).and_then(|file| read(file, &Progress::default(), check));
        progress
            .total_bytes
            .add(summary.with_context(|| format!("cannot read {}", path.display()))?.bytes);
    }
    target.load_soundly(progress, |target, is_again, progress| {
        let (mut selection, mut census) =
            (selection.clone(), is_exact.then(Census::new).transpose()?);
        if is_again && selection.existing == Existing::Refused {
            selection.existing = Existing::Kept;
        }
        for path in paths {
            load(open(path)?, target, &selection, census.as_mut(), progress)?;
        }
        census.map_or(Ok(()), |it| it.sweep(target, &selection, progress, |_, _| Ok(false)))
    })
}

pub fn load(
    input: impl BufRead,
    target: &mut Target,
    selection: &Selection,
    mut census: Option<&mut Census>,
    progress: &Progress,
) -> Result<Summary> {
    let (mut batch, mut batch_bytes, mut has_warned) = (Vec::new(), 0, false);
    let summary = read(input, progress, |database, item, _| {
        match item {
            Item::Key(key) => {
                let to = selection.destination(database);
                let Some(to) = to.filter(|_| selection.takes(&target.naming, database, &key.name))
                else {
                    progress.left_out.add(1);
                    return Ok(());
                };
                target.require_database(to)?;
                let name = target.naming.key((database, to), &key.name);
                let namesake = target.naming.key_at_source((database, to), &name);
                if *namesake != key.name && !std::mem::replace(&mut has_warned, true) {
                    progress.remark(format!(
                        "if the source has both '{}' and '{}', they become one key, as the prefix \
                         is colocated; `slotwise compare` finds such keys",
                        key.name.escape_ascii(),
                        namesake.escape_ascii()
                    ));
                }
                census.iter_mut().try_for_each(|census| census.keep(to, &name))?;
                let (payload, replaces) =
                    (payload::dump(&key.value, false), selection.existing == Existing::Replaced);
                let request = Request::restore((to, &name), &payload, key.deadline, replaces);
                batch_bytes += request.size();
                batch.push(request);
            }
            Item::Function(code)
                if selection.existing == Existing::Kept || selection.keeps_libraries =>
            {
                target.servers.call_all(&[&b"FUNCTION"[..], b"LOAD", &code]).map(drop)?
            }
            // Every shard of a source has the same libraries.
            Item::Function(code) => target.broadcast(&[b"FUNCTION", b"LOAD", b"REPLACE", &code])?,
            Item::Aux { name, value } if name == b"lua" => {
                target.broadcast(&[b"SCRIPT", b"LOAD", &value])?
            }
            Item::SkippedModuleData(module) => {
                progress.remark(format!("the settings of the module {module} are left out"))
            }
            Item::Aux { .. } | Item::SelectDb(_) => {}
        }
        if batch.len() >= BATCH_KEYS || batch_bytes >= BATCH_BYTES {
            batch_bytes = 0;
            restore(target, std::mem::take(&mut batch), selection.existing, progress)?;
        }
        Ok(())
    })?;
    restore(target, batch, selection.existing, progress).map(|()| summary)
}

pub fn restore(
    target: &mut Target,
    mut batch: Vec<Request>,
    existing: Existing,
    progress: &Progress,
) -> Result<()> {
    let replies = target.servers.insist(&mut batch)?;
    for (request, reply) in batch.iter().zip(replies) {
        match reply {
            Frame::Error(error) if ErrorCode::of(&error) != ErrorCode::BusyKey => {
                refused(request, &error)?
            }
            // Our own first attempt may have made it.
            Frame::Error(_) if request.in_doubt => progress.keys.add(1),
            Frame::Error(_) if existing == Existing::Kept => progress.left_out.add(1),
            Frame::Error(error) => refused(request, &error)?,
            _ => progress.keys.add(1),
        }
    }
    Ok(())
}
