//! A chain is one shard's snapshot, the commands after it, and the points at which those may be cut.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use slotwise_engine::rdb::Checksum;
use slotwise_wire::command::{CommandId, Group};
use slotwise_wire::database::Databases;
use slotwise_wire::resp::encode_command;
use slotwise_wire::slot::SlotSet;

use crate::follow::{Change, Place, Sink};
use crate::holding::Holding;
use crate::progress::Progress;
use crate::snapshot;
use crate::survey::Mark;

const SYNC_INTERVAL: Duration = Duration::from_millis(250);
const BUFFER_SIZE: usize = 256 << 10;
const LONGEST_POINT: u64 = 1 << 20;

/// One line of a chain's `.points` file. It is written only once the commands before it are on disk.
#[derive(Clone, Serialize, Deserialize)]
pub struct Point {
    /// Points of the same round make a moment of the whole cluster.
    pub round: u64,
    pub unix_ms: u64,
    /// Of the commands so far.
    pub length: u64,
    /// Of the snapshot's own checksum, and those commands.
    pub crc: u64,
    /// Where it differs from that of the point before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub holding: Option<Holding>,
    /// Keys may have been between two shards.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_torn: bool,
    /// A command since the point before that emptied a database.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub flush: Option<String>,
}

/// The files of a chain, by their path without the extension.
#[derive(Clone)]
pub struct Chain(PathBuf);

impl Chain {
    pub fn all_in(generation: &Path) -> Result<Vec<Chain>> {
        let paths = generation.read_dir()?.map(|entry| entry.map(|it| it.path()));
        let paths = paths.collect::<Result<Vec<_>, _>>()?.into_iter();
        let points = paths.filter(|path| path.extension().is_some_and(|it| it == "points"));
        Ok(points.map(|path| Chain(path.with_extension(""))).collect())
    }

    pub fn snapshot(&self) -> PathBuf {
        self.0.with_extension("rdb")
    }

    fn commands(&self) -> PathBuf {
        self.0.with_extension("aof")
    }

    /// Ties the commands to their snapshot.
    fn first_checksum(&self) -> Result<Checksum> {
        let (mut trailer, mut checksum, path) = ([0; 8], Checksum::default(), self.snapshot());
        let mut read = || {
            let mut file = File::open(&path)?;
            file.seek(SeekFrom::End(-8)).and_then(|_| file.read_exact(&mut trailer))
        };
        read().with_context(|| format!("cannot read {}", path.display()))?;
        checksum.update(&trailer);
        Ok(checksum)
    }

    /// They end before a line that was cut short.
    pub fn points(&self) -> Result<impl Iterator<Item = Point> + use<>> {
        let mut file = BufReader::new(File::open(self.0.with_extension("points"))?);
        Ok(std::iter::from_fn(move || {
            let mut line = Vec::new();
            file.by_ref().take(LONGEST_POINT).read_until(b'\n', &mut line).ok()?;
            serde_json::from_slice(&line).ok()
        }))
    }

    /// Writes out the commands up to a point, and checks them.
    pub fn copy_commands(&self, point: &Point, mut out: impl Write) -> Result<()> {
        let path = self.commands();
        let file = File::open(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let mut input = BufReader::with_capacity(BUFFER_SIZE, file.take(point.length));
        let mut checksum = self.first_checksum()?;
        while let bytes @ [_, ..] = input.fill_buf()? {
            checksum.update(bytes);
            out.write_all(bytes).context("cannot write a temporary file; TMPDIR chooses where")?;
            let len = bytes.len();
            input.consume(len);
        }
        let is_whole =
            input.get_ref().limit() == 0 && u64::from_le_bytes(checksum.trailer()) == point.crc;
        ensure!(is_whole, "{} or its snapshot is damaged", path.display());
        Ok(())
    }
}

/// What the chains of one generation share.
pub struct Shelf {
    pub directory: PathBuf,
    pub databases: Databases,
    pub progress: Arc<Progress>,
    pub chains: AtomicU64,
    pub snapshot_bytes: AtomicU64,
    pub command_bytes: AtomicU64,
}

/// The sink that writes chains: a new one for each snapshot.
pub struct Recorder {
    shelf: Arc<Shelf>,
    open: Option<Open>,
}

struct Open {
    commands: BufWriter<File>,
    points: File,
    length: u64,
    checksum: Checksum,
    /// That of the last point.
    holding: Option<Arc<Holding>>,
    /// For the next point.
    is_torn: bool,
    flush: Option<String>,
    unsynced_points: Vec<u8>,
    synced: Option<Instant>,
}

impl Recorder {
    pub fn new(shelf: Arc<Shelf>) -> Recorder {
        Recorder { shelf, open: None }
    }
}

impl Sink for Recorder {
    fn load(&mut self, input: &mut dyn BufRead, _: SlotSet) -> Result<u64> {
        self.open.take().map_or(Ok(()), |mut open| open.sync())?;
        let Shelf { directory, progress, chains, snapshot_bytes, .. } = &*self.shelf;
        let chain = Chain(directory.join(format!("chain-{}", chains.fetch_add(1, Relaxed))));
        let summary = snapshot::store(input, &chain.snapshot(), progress, |_, _| {})
            .inspect_err(|_| drop(std::fs::remove_file(chain.snapshot())))
            .with_context(|| format!("cannot store {}", chain.snapshot().display()))?;
        snapshot_bytes.fetch_add(summary.bytes, Relaxed);
        let open = self.open.insert(Open {
            commands: BufWriter::with_capacity(BUFFER_SIZE, File::create(chain.commands())?),
            points: File::create(chain.0.with_extension("points"))?,
            length: 0,
            checksum: chain.first_checksum()?,
            holding: None,
            is_torn: false,
            flush: None,
            unsynced_points: Vec::new(),
            synced: None,
        });
        File::open(directory)?.sync_all()?;
        let mut select = Vec::new();
        encode_command(&mut select, &["SELECT", &summary.stream_database.to_string()]);
        open.append(&select).map(|()| summary.stream_database)
    }

    fn take(&mut self, Change { spec, argv, encoded, place }: Change, mark: &Mark) -> Result<()> {
        let open = self.open.as_mut().context("a change has come before any snapshot")?;
        let empties = matches!(
            spec.id,
            CommandId::Flushall | CommandId::Flushdb | CommandId::ClusterFlushslot
        );
        if empties {
            let (name, database) = (spec.name.to_uppercase(), place.database);
            open.flush = Some(if spec.id == CommandId::Flushdb {
                format!("{name} of database {database}")
            } else {
                name
            });
        }
        // Between the two looks of its round, while another shard may have been looked at.
        if mark.stream.as_ref().is_some_and(|it| place.offset > it.earlier_offset)
            && !mark.holding.is_at_rest()
        {
            let slot_of =
                |at: usize| self.shelf.databases.slot_of(place.database as usize, argv[at]);
            let mut slots = spec.key_positions(argv).map(slot_of);
            open.is_torn |= empties || slots.any(|slot| mark.holding.is_open(slot));
        }
        let is_change = spec.group != Group::Transactions && spec.id != CommandId::Select;
        self.shelf.progress.changes.add(is_change.into());
        self.shelf.command_bytes.fetch_add(encoded.len() as u64, Relaxed);
        open.append(encoded)
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn reach(&mut self, mark: &Mark, _: &Place) -> Result<bool> {
        let open = self.open.as_mut().context("a mark has come before any snapshot")?;
        let is_new = open.holding.replace(mark.holding.clone()).as_ref() != Some(&mark.holding);
        let point = Point {
            round: mark.round,
            unix_ms: mark.unix_ms,
            length: open.length,
            crc: u64::from_le_bytes(open.checksum.trailer()),
            holding: is_new.then(|| Holding::clone(&mark.holding)),
            is_torn: std::mem::take(&mut open.is_torn) || !mark.is_steady,
            flush: open.flush.take(),
        };
        serde_json::to_writer(&mut open.unsynced_points, &point)?;
        open.unsynced_points.push(b'\n');
        if open.synced.is_none_or(|at| at.elapsed() > SYNC_INTERVAL) {
            open.sync()?;
        }
        Ok(true)
    }
}

impl Open {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.commands.write_all(bytes).context("cannot write to the archive")?;
        self.checksum.update(bytes);
        self.length += bytes.len() as u64;
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        // After a failure they are dropped, since the file may have part of them.
        let points = std::mem::take(&mut self.unsynced_points);
        self.synced = Some(Instant::now());
        let synced = self.commands.flush().and_then(|()| self.commands.get_ref().sync_data());
        let noted = synced.and_then(|()| self.points.write_all(&points));
        noted.and_then(|()| self.points.sync_data()).context("cannot write to the archive")
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.open.as_mut().map(Open::sync) {
            self.shelf.progress.remark(format!("{error:#}"));
        }
    }
}
