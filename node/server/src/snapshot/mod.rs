//! Driving the engine's snapshots into files and to replicas.

mod file;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use slotwise_engine::db::{Db, Progress, SnapshotId, SnapshotOptions};
use slotwise_engine::rdb::write;
use tokio::sync::Notify;

use crate::clock::{Moment, Slice};
use crate::node::Node;
use crate::replication::Transfer;
use file::FileWriter;

/// Writers wait while a snapshot is this far ahead of a reader that takes no more.
const BACKLOG_LIMIT: usize = 32 << 20;
/// Replicas that make writers wait this many milliseconds in a row lose their sync.
const STUCK_MILLIS: u128 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Save,
    Rewrite,
    Sync,
}

enum Sink {
    File(FileWriter),
    Replicas(Transfer),
}

struct Job {
    purpose: Purpose,
    /// `None` once everything has been handed to the sink.
    lane: Option<SnapshotId>,
    sink: Sink,
    started: Moment,
    congested_since: Option<Moment>,
}

enum Step {
    Again,
    /// The sink will wake the background task.
    Wait,
    Done(io::Result<u64>),
}

/// The running snapshots: at most one for each purpose.
#[derive(Default)]
pub struct Snapshots {
    jobs: Vec<Job>,
    /// Whether writers must wait.
    pub congested: bool,
}

impl Snapshots {
    /// When the running snapshot with this purpose began.
    pub fn running(&self, purpose: Purpose) -> Option<Moment> {
        self.jobs.iter().find(|job| job.purpose == purpose).map(|job| job.started)
    }

    /// The bytes that wait for a disk or a replica.
    pub fn buffered(&self, db: &Db) -> usize {
        let of = |job: &Job| {
            let queued = if let Sink::File(writer) = &job.sink { writer.queued() } else { 0 };
            queued + job.lane.as_ref().map_or(0, |lane| db.snapshot_backlog(lane))
        };
        self.jobs.iter().map(of).sum()
    }

    #[inline]
    pub fn nudge(&self, work: &Arc<Notify>) {
        if !self.jobs.is_empty() {
            work.notify_one();
        }
    }
}

impl Node {
    /// Starts writing this moment's data to `path`. False while no lane is free.
    pub fn snapshot_to_file(&mut self, purpose: Purpose, path: PathBuf) -> bool {
        let checksum = self.config.rdbchecksum;
        self.start_snapshot(purpose, |node| {
            Sink::File(FileWriter::start(path, checksum, node.work.clone()))
        })
    }

    /// Starts a full sync for the replicas that wait for one, if a lane is free.
    pub fn snapshot_to_replicas(&mut self) {
        self.start_snapshot(Purpose::Sync, |node| Sink::Replicas(node.begin_transfer()));
    }

    fn start_snapshot(&mut self, purpose: Purpose, open: impl FnOnce(&mut Node) -> Sink) -> bool {
        self.publish_journal();
        let options = SnapshotOptions {
            compress: self.config.rdbcompression,
            with_access: self.config.maxmemory_policy.is_some(),
            only_visible: purpose == Purpose::Sync && self.replication.syncs_only_copiers(),
        };
        let Some(lane) = self.db.begin_snapshot(options) else { return false };
        let mut sink = open(self);
        self.hand_over(&mut sink, self.prologue(purpose));
        self.snapshots.jobs.push(Job {
            purpose,
            lane: Some(lane),
            sink,
            started: Moment::now(),
            congested_since: None,
        });
        self.work.notify_one();
        true
    }

    /// What comes before the keys.
    fn prologue(&self, purpose: Purpose) -> Vec<u8> {
        let mut out = Vec::new();
        write::header(&mut out, self.db.has_expiring_parts());
        let mut fields = vec![
            ("redis-ver", crate::REDIS_VERSION.into()),
            ("slotwise-ver", env!("CARGO_PKG_VERSION").into()),
            ("ctime", self.clock.unix_seconds().to_string()),
            ("aof-base", u8::from(purpose == Purpose::Rewrite).to_string()),
        ];
        if let Some(history) = self.replication.history() {
            fields.extend([
                ("repl-stream-db", history.database.to_string()),
                ("repl-id", history.id),
                ("repl-offset", history.offset.to_string()),
            ]);
        }
        fields
            .iter()
            .for_each(|(name, value)| write::aux(&mut out, name.as_bytes(), value.as_bytes()));
        self.scripting.save(&mut out);
        out
    }

    fn hand_over(&mut self, sink: &mut Sink, bytes: Vec<u8>) {
        match sink {
            Sink::File(writer) => writer.write(bytes),
            Sink::Replicas(transfer) => self.transfer_chunk(transfer, &bytes),
        }
    }

    /// Starts the snapshots that are wanted and advances all. True if more can be done at once.
    pub fn advance_snapshots(&mut self, slice: Slice) -> bool {
        self.start_wanted_saves();
        self.start_wanted_sync();
        let (mut more, was_congested) = (false, std::mem::take(&mut self.snapshots.congested));
        for mut job in std::mem::take(&mut self.snapshots.jobs) {
            let mut step = Step::Again;
            more |= slice.repeat(|| {
                step = self.step(&mut job);
                matches!(step, Step::Again)
            });
            if let Step::Done(outcome) = step {
                self.end_snapshot(job, outcome);
                more = true;
            } else {
                self.snapshots.congested |= job.congested_since.is_some();
                // The first job gets most of a slice, so they take turns at being first.
                self.snapshots.jobs.insert(0, job);
            }
        }
        if was_congested && !self.snapshots.congested {
            self.clients.wake_held();
        }
        more
    }

    fn step(&mut self, job: &mut Job) -> Step {
        let has_room = match &mut job.sink {
            Sink::File(writer) => match writer.outcome() {
                Some(outcome) => return Step::Done(outcome),
                None => writer.has_room(),
            },
            Sink::Replicas(_) => {
                let stuck = job
                    .congested_since
                    .is_some_and(|since| since.elapsed().as_millis() > STUCK_MILLIS);
                match self.transfer_has_room(stuck) {
                    Some(has_room) => has_room,
                    None => return Step::Done(Err(io::Error::other("no replica is left"))),
                }
            }
        };
        let Some(lane) = &job.lane else { return Step::Wait };
        let congested = !has_room && self.db.snapshot_backlog(lane) > BACKLOG_LIMIT;
        job.congested_since = congested.then(|| job.congested_since.unwrap_or_else(Moment::now));
        if !has_room {
            return Step::Wait;
        }
        match self.db.advance_snapshot(lane) {
            Progress::Working => {}
            Progress::Chunk(bytes) => self.hand_over(&mut job.sink, bytes),
            Progress::Finished => {
                job.lane = None;
                let mut end = Vec::new();
                write::end(&mut end);
                self.hand_over(&mut job.sink, end);
                match &mut job.sink {
                    Sink::File(writer) => writer.finish(),
                    Sink::Replicas(transfer) => {
                        self.end_transfer(transfer);
                        return Step::Done(Ok(0));
                    }
                }
            }
        }
        Step::Again
    }

    fn end_snapshot(&mut self, job: Job, outcome: io::Result<u64>) {
        if let Some(lane) = job.lane {
            self.db.abandon_snapshot(lane);
        }
        match job.purpose {
            Purpose::Save => self.save_ended(job.started, outcome),
            Purpose::Rewrite => self.rewrite_ended(job.started, outcome),
            Purpose::Sync => {}
        }
    }

    fn take_snapshot_job(&mut self, purpose: Purpose) -> Option<Job> {
        self.snapshots.jobs.extract_if(.., |job| job.purpose == purpose).next()
    }

    /// Runs a file's snapshot to its end, serving nobody meanwhile.
    pub fn complete_snapshot(&mut self, purpose: Purpose) {
        let Some(mut job) = self.take_snapshot_job(purpose) else { return };
        loop {
            match self.step(&mut job) {
                Step::Again => {}
                Step::Wait => std::thread::sleep(std::time::Duration::from_micros(200)),
                Step::Done(outcome) => return self.end_snapshot(job, outcome),
            }
        }
    }

    /// Stops a snapshot, if one is running, without calling that a failure.
    pub fn cancel_snapshot(&mut self, purpose: Purpose) {
        if let Some(lane) = self.take_snapshot_job(purpose).and_then(|job| job.lane) {
            self.db.abandon_snapshot(lane);
        }
        self.work.notify_one();
    }
}
