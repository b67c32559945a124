//! Driving the engine's snapshots into files and to replicas.

use std::io;
use std::time::Duration;

use slotwise_engine::db::{Db, Progress, SnapshotId};
use slotwise_engine::rdb::write;

use crate::clock::{Clock, Slice};
use crate::platform::{Moment, SnapshotFile};
use crate::replication::{History, Replication, Transfer};
use crate::session::Sessions;

/// Writers wait while a snapshot is this far ahead of a reader that takes no more.
const BACKLOG_LIMIT: usize = 32 << 20;

/// Replicas that make writers wait this long in a row lose their sync.
const STUCK: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Save,
    Rewrite,
    Sync,
}

pub enum Sink {
    File(Box<dyn SnapshotFile>),
    Replicas(Transfer),
}

/// The parts of a node that snapshots read from and write to.
pub struct Ends<'a> {
    pub db: &'a mut Db,
    pub replication: &'a mut Replication,
    pub sessions: &'a mut Sessions,
}

pub struct Ended {
    pub purpose: Purpose,
    pub started: Moment,
    pub outcome: io::Result<()>,
}

struct Job {
    purpose: Purpose,
    /// `None` once everything has been handed to the sink.
    snapshot: Option<SnapshotId>,
    sink: Sink,
    started: Moment,
    congested_since: Option<Moment>,
}

enum Step {
    Again,
    /// The sink will wake the background task.
    Wait,
    Done(io::Result<()>),
}

/// The running snapshots: at most one for each purpose.
pub struct Snapshots {
    clock: Clock,
    jobs: Vec<Job>,
}

impl Snapshots {
    pub fn new(clock: Clock) -> Snapshots {
        Snapshots { clock, jobs: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    /// When the running snapshot with this purpose began.
    pub fn running(&self, purpose: Purpose) -> Option<Moment> {
        self.jobs.iter().find(|job| job.purpose == purpose).map(|job| job.started)
    }

    /// The bytes that wait for a disk or a replica.
    pub fn buffered(&self, db: &Db) -> usize {
        let of = |job: &Job| {
            let queued = if let Sink::File(file) = &job.sink { file.queued() } else { 0 };
            queued + job.snapshot.as_ref().map_or(0, |snapshot| db.snapshot_backlog(snapshot))
        };
        self.jobs.iter().map(of).sum()
    }

    /// Whether writers must wait.
    #[inline]
    pub fn is_congested(&self) -> bool {
        self.jobs.iter().any(|job| job.congested_since.is_some())
    }

    /// Takes over a snapshot that the engine has begun. `prologue` comes before its keys.
    pub fn add(
        &mut self,
        ends: &mut Ends,
        purpose: Purpose,
        snapshot: SnapshotId,
        mut sink: Sink,
        prologue: Vec<u8>,
    ) {
        tracing::debug!("starting a snapshot for a {purpose:?}");
        sink.write(ends, prologue);
        let (snapshot, started) = (Some(snapshot), self.clock.now());
        self.jobs.push(Job { purpose, snapshot, sink, started, congested_since: None });
    }

    /// Advances all. Returns whether more can be done at once, and those that have ended.
    pub fn advance(&mut self, ends: &mut Ends, slice: &Slice) -> (bool, Vec<Ended>) {
        let (mut has_more, mut ended) = (false, Vec::new());
        for mut job in std::mem::take(&mut self.jobs) {
            let mut step = Step::Again;
            has_more |= slice.repeat(|| {
                step = job.step(ends, self.clock.now());
                matches!(step, Step::Again)
            });
            match step {
                Step::Done(outcome) => ended.push(job.end(ends.db, outcome)),
                // The first job gets most of a slice, so they take turns at being first.
                _ => self.jobs.insert(0, job),
            }
        }
        (has_more || !ended.is_empty(), ended)
    }

    /// Runs a file's snapshot to its end, serving nobody meanwhile.
    pub fn complete(&mut self, ends: &mut Ends, purpose: Purpose) -> Option<Ended> {
        let mut job = self.take(purpose)?;
        loop {
            match job.step(ends, self.clock.now()) {
                Step::Again => {}
                Step::Wait => self.clock.runtime().stall(Duration::from_micros(200)),
                Step::Done(outcome) => return Some(job.end(ends.db, outcome)),
            }
        }
    }

    /// Stops a snapshot, if one is running, without calling that a failure.
    pub fn cancel(&mut self, db: &mut Db, purpose: Purpose) {
        self.take(purpose).map(|job| job.end(db, Ok(())));
    }

    fn take(&mut self, purpose: Purpose) -> Option<Job> {
        self.jobs.extract_if(.., |job| job.purpose == purpose).next()
    }
}

impl Sink {
    fn write(&mut self, ends: &mut Ends, bytes: Vec<u8>) {
        match self {
            Sink::File(file) => file.write(bytes),
            Sink::Replicas(transfer) => {
                ends.replication.transfer_chunk(ends.sessions, transfer, &bytes)
            }
        }
    }
}

impl Job {
    fn step(&mut self, ends: &mut Ends, now: Moment) -> Step {
        let has_room = match &mut self.sink {
            Sink::File(file) => match file.outcome() {
                Some(outcome) => return Step::Done(outcome),
                None => file.has_room(),
            },
            Sink::Replicas(_) => {
                let stuck = self.congested_since.is_some_and(|since| now.since(since) > STUCK);
                match ends.replication.transfer_has_room(ends.sessions, stuck) {
                    Some(has_room) => has_room,
                    None => return Step::Done(Err(io::Error::other("no replica is left"))),
                }
            }
        };
        let Some(snapshot) = &self.snapshot else { return Step::Wait };
        let congested = !has_room && ends.db.snapshot_backlog(snapshot) > BACKLOG_LIMIT;
        self.congested_since = congested.then(|| self.congested_since.unwrap_or(now));
        if !has_room {
            return Step::Wait;
        }
        match ends.db.advance_snapshot(snapshot) {
            Progress::Working => {}
            Progress::Chunk(bytes) => self.sink.write(ends, bytes),
            Progress::Finished => {
                self.snapshot = None;
                let mut end = Vec::new();
                write::end(&mut end);
                self.sink.write(ends, end);
                match &mut self.sink {
                    Sink::File(file) => file.finish(),
                    Sink::Replicas(transfer) => {
                        ends.replication.end_transfer(ends.sessions, transfer);
                        return Step::Done(Ok(()));
                    }
                }
            }
        }
        Step::Again
    }

    fn end(self, db: &mut Db, outcome: io::Result<()>) -> Ended {
        if let Some(snapshot) = self.snapshot {
            db.abandon_snapshot(snapshot);
        }
        Ended { purpose: self.purpose, started: self.started, outcome }
    }
}

/// The start of an RDB file.
pub fn header(db: &Db, purpose: Purpose, unix_seconds: i64, history: Option<History>) -> Vec<u8> {
    let mut out = Vec::new();
    write::header(&mut out, db.rdb_version());
    let mut fields = vec![
        ("redis-ver", slotwise_engine::REDIS_VERSION.into()),
        ("slotwise-ver", env!("CARGO_PKG_VERSION").into()),
        ("ctime", unix_seconds.to_string()),
        ("aof-base", u8::from(purpose == Purpose::Rewrite).to_string()),
    ];
    if let Some(history) = history {
        fields.extend([
            ("repl-stream-db", history.database.to_string()),
            ("repl-id", history.id),
            ("repl-offset", history.offset.to_string()),
        ]);
    }
    fields.iter().for_each(|(name, value)| write::aux(&mut out, name.as_bytes(), value.as_bytes()));

    out
}
