//! Snapshots without fork.
//!
//! Each running snapshot has one bit in every entry. Starting one flips the keyspace's own copy of
//! that bit, so an entry whose bit differs has not been saved yet, and new entries are left out.
//! A cursor saves the entries in order, and the write barrier saves a key before it changes. Large
//! values are frozen at that point and encoded later, a piece at a time.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;

use slotwise_wire::slot::{Slot, SlotSet};

use super::database::Database;
use super::stored::{Entry, Shared};
use super::{AccessPolicy, Db, KeyCursor, Stored};
use crate::rdb::{Version, encode, write};
use crate::value::Pieces;

const MAX_SNAPSHOTS: usize = 3;
/// The size at which a chunk of output is complete.
const CHUNK: usize = 64 << 10;
/// How many entries one step visits. Each may take as long as a piece of a large value.
const STEP: usize = 16;

/// Names a running snapshot, by its bit.
#[derive(Debug, PartialEq, Eq)]
pub struct SnapshotId(usize);

#[derive(Clone, Copy, Debug, Default)]
pub struct SnapshotOptions {
    pub compress: bool,
    /// Include each key's idle time or frequency.
    pub with_access: bool,
    /// Leave hidden keys out, for a reader that is not going to stand in for this node.
    pub only_visible: bool,
}

/// The result of one step of a snapshot.
pub enum Progress {
    Working,
    /// The next bytes of the databases, in RDB form.
    Chunk(Vec<u8>),
    Finished,
}

enum Part {
    Bytes(Vec<u8>),
    Large(Pieces, Shared),
}

#[derive(Default)]
struct Job {
    options: SnapshotOptions,
    left_out: Option<SlotSet>,
    /// The id, number and home of each database that the cursor has not finished; the current is
    /// last.
    remaining: Vec<(u64, usize, Option<Slot>)>,
    cursor: KeyCursor,
    /// Output that is complete and comes before `open`.
    parts: VecDeque<Part>,
    parts_len: usize,
    open: Vec<u8>,
    /// The database that the output has selected.
    selected: Option<usize>,
    /// Nobody reads it any more, but its bits must be swept before another snapshot can use them.
    abandoned: bool,
}

#[derive(Default)]
pub(super) struct Snapshots {
    /// The snapshot bits of an entry that no snapshot has yet to save.
    pub snapshot_bits: u8,
    jobs: [Option<Job>; MAX_SNAPSHOTS],
    /// Flushed databases that a job still needs.
    retired: Vec<Database>,
}

impl Job {
    fn emit(&mut self, database: u64, entry: &Entry, access: &AccessPolicy, now: i64) {
        let wanted = self.remaining.iter().rfind(|(id, ..)| *id == database && !self.abandoned);
        let Some(&(_, number, home)) = wanted else { return };
        let slot = || home.unwrap_or_else(|| Slot::of(entry.key()));
        if self.left_out.as_ref().is_some_and(|slots| slots.contains(slot())) {
            return;
        }
        if self.selected.replace(number) != Some(number) {
            write::select_db(&mut self.open, number);
        }
        let history = self.options.with_access.then(|| access.history(entry, now));
        encode::metadata(&mut self.open, entry.deadline(), history);
        let (out, compress) = (&mut self.open, self.options.compress);
        let large = if let Some(shared) = entry.share() {
            let pieces = encode::begin(out, entry.key(), &mut shared.borrow_mut(), compress);
            pieces.map(|pieces| Part::Large(pieces, shared))
        } else {
            encode::stored(out, Stored(entry), compress);
            None
        };
        if large.is_some() || out.len() >= CHUNK {
            self.close_chunk();
            self.parts.extend(large);
        }
    }

    fn close_chunk(&mut self) {
        self.parts_len += self.open.capacity();
        self.parts.push_back(Part::Bytes(std::mem::take(&mut self.open)));
    }
}

impl Snapshots {
    /// Emits `entry` to every job that has not saved it yet.
    #[cold]
    pub fn save_before_change(
        &mut self,
        database: u64,
        entry: &Entry,
        access: &AccessPolicy,
        now: i64,
    ) {
        let unsaved = entry.snapshot_bits() ^ self.snapshot_bits;
        for (bit, job) in self.jobs.iter_mut().enumerate() {
            if let Some(job) = job.as_mut().filter(|_| unsaved & 1 << bit != 0) {
                job.emit(database, entry, access, now);
            }
        }
        entry.set_snapshot_bits(self.snapshot_bits);
    }

    /// Keeps a flushed database if a job needs it, and otherwise gives it back.
    pub fn retire(&mut self, database: Database) -> Option<Database> {
        let needs = |job: &Job| job.remaining.iter().any(|(id, ..)| *id == database.id);
        if !self.jobs.iter().flatten().any(needs) {
            return Some(database);
        }
        self.retired.push(database);
        None
    }
}

impl Db {
    /// Starts a snapshot of this moment, between commands. `None` if too many are running.
    pub fn begin_snapshot(&mut self, options: SnapshotOptions) -> Option<SnapshotId> {
        let bit = self.snapshots.jobs.iter().position(Option::is_none)?;
        let filled = self.databases.iter().enumerate().filter(|(_, database)| database.len() > 0);
        self.snapshots.snapshot_bits ^= 1 << bit;
        self.snapshots.jobs[bit] = Some(Job {
            options,
            left_out: self.hidden_slots().filter(|_| options.only_visible).cloned(),
            remaining: filled.map(|(number, it)| (it.id, number, it.home)).rev().collect(),
            ..Job::default()
        });
        Some(SnapshotId(bit))
    }

    pub fn can_begin_snapshot(&self) -> bool {
        self.snapshots.jobs.iter().any(Option::is_none)
    }

    /// The lowest RDB version that holds a snapshot of this moment.
    pub fn rdb_version(&self) -> Version {
        self.databases.iter().map(Database::rdb_version).max().unwrap_or(Version::Plain)
    }

    /// Takes one bounded step. After [`Progress::Finished`] the id must not be used.
    pub fn advance_snapshot(&mut self, id: &SnapshotId) -> Progress {
        let Some(job) = &mut self.snapshots.jobs[id.0] else { return Progress::Finished };
        match job.parts.pop_front() {
            Some(Part::Bytes(bytes)) => {
                job.parts_len -= bytes.capacity();
                return Progress::Chunk(bytes);
            }
            Some(Part::Large(mut pieces, shared)) => {
                let mut bytes = Vec::new();
                if job.abandoned || pieces.next(&shared.borrow(), &mut bytes) {
                    self.reclaimer.add_shared(shared);
                } else {
                    job.parts.push_front(Part::Large(pieces, shared));
                }
                return Progress::Chunk(bytes);
            }
            None if !job.remaining.is_empty() => self.move_cursor(id.0),
            None if !job.open.is_empty() => job.close_chunk(),
            None => {
                self.snapshots.jobs[id.0] = None;
                for database in std::mem::take(&mut self.snapshots.retired) {
                    self.discard_database(database);
                }
                return Progress::Finished;
            }
        }
        Progress::Working
    }

    fn move_cursor(&mut self, bit: usize) {
        let Snapshots { snapshot_bits, jobs, retired } = &mut self.snapshots;
        let Some(job) = &mut jobs[bit] else { return };
        let Some(&(id, ..)) = job.remaining.last() else { return };
        let database = self.databases.iter().chain(&*retired).find(|database| database.id == id);
        let next = database.and_then(|database| {
            database.scan(self.seed, None, job.cursor, STEP, |entry| {
                if (entry.snapshot_bits() ^ *snapshot_bits) & 1 << bit != 0 {
                    job.emit(id, entry, &self.access, self.now);
                    entry.set_snapshot_bits(entry.snapshot_bits() ^ 1 << bit);
                }
            })
        });
        job.cursor = next.unwrap_or_default();
        if next.is_none() {
            job.remaining.pop();
        }
    }

    /// The bytes that writes have made a snapshot produce ahead of its reader.
    pub fn snapshot_backlog(&self, id: &SnapshotId) -> usize {
        self.snapshots.jobs[id.0].as_ref().map_or(0, |job| job.parts_len)
    }

    /// Gives a snapshot up. [`Db::reclaim`] finishes it.
    pub fn abandon_snapshot(&mut self, id: SnapshotId) {
        if let Some(job) = &mut self.snapshots.jobs[id.0] {
            job.abandoned = true;
        }
    }

    /// Takes one step of an abandoned job. False if there is none.
    pub(super) fn sweep(&mut self) -> bool {
        let abandoned = |job: &Option<Job>| job.as_ref().is_some_and(|job| job.abandoned);
        let bit = self.snapshots.jobs.iter().position(abandoned);
        bit.map(|bit| self.advance_snapshot(&SnapshotId(bit))).is_some()
    }

    pub(super) fn discard_database(&mut self, database: Database) {
        if let Some(unneeded) = self.snapshots.retire(database) {
            self.reclaimer.add_database(unneeded);
        }
    }
}
