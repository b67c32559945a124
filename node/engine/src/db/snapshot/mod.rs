//! Snapshots without fork.
//!
//! Each job has a lane: one bit in every entry. Starting a job flips the keyspace's own copy of
//! that bit, so every existing entry differs from it and is owed to the job, while new entries
//! are not. A cursor pays the debts in order, and the door for writes pays a key's debt before it
//! changes. Large values are frozen at that point and encoded later, a piece at a time.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;

use slotwise_wire::slot::{Slot, SlotSet};

use super::database::Database;
use super::stored::{Entry, Shared};
use super::{AccessPolicy, Db, KeyCursor, Stored};
use crate::rdb::{Pieces, encode, write};

const LANES: usize = 3;
/// The size at which a chunk of output is complete.
const CHUNK: usize = 64 << 10;
/// How many entries one step visits. Each may take as long as a piece of a large value.
const STEP: usize = 16;

/// A running snapshot.
#[derive(Debug, PartialEq, Eq)]
pub struct Lane(usize);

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

struct Job {
    options: SnapshotOptions,
    left_out: Option<SlotSet>,
    /// The ids and numbers of the databases that the cursor has not finished; the current is last.
    remaining: Vec<(u64, usize)>,
    cursor: KeyCursor,
    /// Output that is complete and comes before `open`.
    parts: VecDeque<Part>,
    parts_len: usize,
    open: Vec<u8>,
    /// The database that the output has selected.
    selected: Option<usize>,
    /// Nobody reads it any more, but its bits must be swept before the lane can be used again.
    abandoned: bool,
}

#[derive(Default)]
pub(super) struct Snapshots {
    /// The marks of an entry that is owed to nobody.
    pub marks: u8,
    jobs: [Option<Job>; LANES],
    /// Flushed databases that a job still needs.
    retired: Vec<Database>,
}

impl Job {
    fn emit(&mut self, database: u64, entry: &Entry, access: &AccessPolicy, now: i64) {
        let wanted = self.remaining.iter().rfind(|(id, _)| *id == database && !self.abandoned);
        let Some(&(_, number)) = wanted else { return };
        if self.left_out.as_ref().is_some_and(|slots| slots.contains(Slot::of(entry.key()))) {
            return;
        }
        if self.selected.replace(number) != Some(number) {
            write::select_db(&mut self.open, number);
        }
        let history = self.options.with_access.then(|| access.history(entry, now));
        encode::metadata(&mut self.open, entry.deadline(), history);
        let (out, compress) = (&mut self.open, self.options.compress);
        let large = entry.share().and_then(|shared| {
            let pieces = Pieces::begin(out, entry.key(), &mut shared.borrow_mut(), compress)?;
            Some(Part::Large(pieces, shared))
        });
        if large.is_none() {
            encode::stored(out, Stored(entry), compress);
        }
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
    /// Emits `entry` to every job that it is owed to.
    #[cold]
    pub fn pay(&mut self, database: u64, entry: &Entry, access: &AccessPolicy, now: i64) {
        let owed = entry.marks() ^ self.marks;
        for (lane, job) in self.jobs.iter_mut().enumerate() {
            if let Some(job) = job.as_mut().filter(|_| owed & 1 << lane != 0) {
                job.emit(database, entry, access, now);
            }
        }
        entry.set_marks(self.marks);
    }

    /// Keeps a flushed database if a job needs it, and otherwise gives it back.
    pub fn retire(&mut self, database: Database) -> Option<Database> {
        let needs = |job: &Job| job.remaining.iter().any(|(id, _)| *id == database.id);
        if !self.jobs.iter().flatten().any(needs) {
            return Some(database);
        }
        self.retired.push(database);
        None
    }
}

impl Db {
    /// Starts a snapshot of this moment, between commands. `None` while every lane is in use.
    pub fn begin_snapshot(&mut self, options: SnapshotOptions) -> Option<Lane> {
        let lane = self.snapshots.jobs.iter().position(Option::is_none)?;
        let filled = self.databases.iter().enumerate().filter(|(_, database)| database.len() > 0);
        self.snapshots.marks ^= 1 << lane;
        self.snapshots.jobs[lane] = Some(Job {
            options,
            left_out: self.hidden_slots().filter(|_| options.only_visible).cloned(),
            remaining: filled.map(|(number, database)| (database.id, number)).rev().collect(),
            cursor: KeyCursor::default(),
            parts: VecDeque::new(),
            parts_len: 0,
            open: Vec::new(),
            selected: None,
            abandoned: false,
        });
        Some(Lane(lane))
    }

    pub fn has_free_lane(&self) -> bool {
        self.snapshots.jobs.iter().any(Option::is_none)
    }

    /// Whether a snapshot of this moment needs the RDB version that has field deadlines.
    pub fn has_expiring_parts(&self) -> bool {
        self.databases.iter().any(|database| !database.part_deadlines.is_empty())
            || self.hidden.has_parked_parts()
    }

    /// Takes one bounded step. After [`Progress::Finished`] the lane is free, and must not be used.
    pub fn advance_snapshot(&mut self, lane: &Lane) -> Progress {
        let Some(job) = &mut self.snapshots.jobs[lane.0] else { return Progress::Finished };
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
            None if !job.remaining.is_empty() => self.move_cursor(lane.0),
            None if !job.open.is_empty() => job.close_chunk(),
            None => {
                self.snapshots.jobs[lane.0] = None;
                for database in std::mem::take(&mut self.snapshots.retired) {
                    self.discard_database(database);
                }
                return Progress::Finished;
            }
        }
        Progress::Working
    }

    fn move_cursor(&mut self, lane: usize) {
        let Snapshots { marks, jobs, retired } = &mut self.snapshots;
        let Some(job) = &mut jobs[lane] else { return };
        let Some(&(id, _)) = job.remaining.last() else { return };
        let database = self.databases.iter().chain(&*retired).find(|database| database.id == id);
        let next = database.and_then(|database| {
            database.scan(self.seed, None, job.cursor, STEP, |entry| {
                if (entry.marks() ^ *marks) & 1 << lane != 0 {
                    job.emit(id, entry, &self.access, self.now);
                    entry.set_marks(entry.marks() ^ 1 << lane);
                }
            })
        });
        job.cursor = next.unwrap_or_default();
        if next.is_none() {
            job.remaining.pop();
        }
    }

    /// The bytes that writes have made a snapshot produce ahead of its reader.
    pub fn snapshot_backlog(&self, lane: &Lane) -> usize {
        self.snapshots.jobs[lane.0].as_ref().map_or(0, |job| job.parts_len)
    }

    /// Gives a snapshot up. [`Db::reclaim`] frees its lane.
    pub fn abandon_snapshot(&mut self, lane: Lane) {
        if let Some(job) = &mut self.snapshots.jobs[lane.0] {
            job.abandoned = true;
        }
    }

    /// Takes one step of an abandoned job. False if there is none.
    pub(super) fn sweep(&mut self) -> bool {
        let abandoned = |job: &Option<Job>| job.as_ref().is_some_and(|job| job.abandoned);
        let lane = self.snapshots.jobs.iter().position(abandoned);
        lane.map(|lane| self.advance_snapshot(&Lane(lane))).is_some()
    }

    pub(super) fn discard_database(&mut self, database: Database) {
        if let Some(unneeded) = self.snapshots.retire(database) {
            self.reclaimer.add_database(unneeded);
        }
    }
}
