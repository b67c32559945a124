//! The append-only file.

mod log;
mod rewrite;

use std::io;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use slotwise_engine::Outcome;
use slotwise_engine::db::Unit;

use super::aof_loader::{AofLoader, CutTail, HISTORY_ANNOTATION};
use super::record::Record;
use crate::clock::Clock;
use crate::config::{Config, Fsync};
use crate::observation::report::Report;
use crate::offset::Offset;
use crate::platform::{Disk, Moment, Task};
use crate::replication::History;
use log::Log;

/// With a tick of 100 ms, no write waits much more than a second for its sync.
const SYNC_PERIOD: Duration = Duration::from_millis(850);

/// The most commands that wait for a disk which takes none. A replica cannot refuse its primary's.
const BACKLOG_LIMIT: usize = 32 << 20;

pub struct AppendOnly {
    clock: Clock,
    disk: Rc<dyn Disk>,
    /// `None` while it is off.
    log: Option<Log>,
    has_unwritten: bool,
    rewrites: Record,
    cut_tail: Option<CutTail>,
    /// As last reported: how much was durable, and whether replies had to wait for the disk.
    reported: (Offset, bool),
}

/// What has changed for those who wait for the disk.
#[derive(Clone, Copy, PartialEq)]
pub struct Progress {
    pub is_more_durable: bool,
    pub has_recovered: bool,
}

impl AppendOnly {
    pub fn new(clock: Clock, disk: Rc<dyn Disk>) -> AppendOnly {
        AppendOnly {
            clock,
            disk,
            log: None,
            has_unwritten: false,
            rewrites: Record::default(),
            cut_tail: None,
            reported: (Offset::ZERO, false),
        }
    }

    #[inline]
    pub fn is_on(&self) -> bool {
        self.log.is_some()
    }

    /// Continues the files that `loader` has read. False if they must be written afresh instead.
    pub fn resume(&mut self, loader: AofLoader) -> Result<bool> {
        let manifest;
        (manifest, self.cut_tail) = loader.finish();
        let is_torn = self.cut_tail.as_ref().is_some_and(|cut| cut.unsaved.is_some());
        let Some(part) = manifest.increments.last().filter(|_| !is_torn) else { return Ok(false) };
        let path = manifest.path_of(part);
        let file = self
            .disk
            .continue_log(&path)
            .with_context(|| format!("cannot append to {}", path.display()))?;
        let (increment, size) = (Some((part.clone(), file)), manifest.size(&*self.disk));
        self.log = Some(Log {
            increment,
            is_complete: true,
            size,
            base_size: size,
            dirty: true,
            ..Log::default()
        });
        Ok(true)
    }

    /// Finishes any open file. With `is_on`, a new one is begun by the next rewrite.
    pub fn restart(&mut self, is_on: bool) {
        if let Some(Err(error)) = self.log.take().map(|mut log| log.make_durable(Offset::ZERO)) {
            tracing::error!("cannot finish the append-only file: {error}");
        }
        (self.log, self.rewrites.is_wanted) = (is_on.then(Log::default), is_on);
        self.has_unwritten = false;
    }

    /// Refuses writes until a rewrite succeeds.
    pub fn fail(&mut self, cause: anyhow::Error) {
        if let Some(log) = &mut self.log {
            log.needs_rewrite = true;
            log.note(Err(io::Error::other(format!("{cause:#}"))));
        }
    }

    #[inline]
    pub fn append(&mut self, unit: Unit) {
        if let Some(log) = &mut self.log {
            log.append(unit);
            self.has_unwritten = true;
        }
    }

    /// Notes where the data stands in the replication stream, so that after every member of a
    /// shard has restarted, the one with the latest data can be told.
    pub fn annotate(&mut self, History { id, offset, database }: History) {
        if let Some(log) = &mut self.log
            && log.increment.is_some()
            && log.buffer.is_empty()
            && log.annotated != (id.clone(), log.size)
        {
            let database = if database == 0 { String::new() } else { format!(" {database}") };
            log.buffer.extend(format!("{HISTORY_ANNOTATION} {id} {offset}{database}\r\n").bytes());
            log.annotated = (id, log.size + log.buffer.len() as u64);
            self.has_unwritten = true;
        }
    }

    /// Whether anything was appended since the last [`AppendOnly::write`].
    #[inline]
    pub fn has_unwritten(&self) -> bool {
        self.has_unwritten
    }

    /// Hands the commands, which reach to `offset`, to the system; with `always`, to the disk.
    pub fn write(&mut self, fsync: Fsync, offset: Offset) {
        self.has_unwritten = false;
        if let Some(log) = &mut self.log {
            let outcome = match fsync {
                Fsync::Always => log.make_durable(offset),
                Fsync::EverySecond | Fsync::Never => log.write(),
            };
            log.note(outcome);
        }
    }

    pub fn make_durable(&mut self, offset: Offset) -> Result<()> {
        let outcome = self.log.as_mut().map_or(Ok(()), |log| log.make_durable(offset));
        outcome.context("cannot write the append-only file")
    }

    /// Whether `appendfsync` calls for a sync in the background now.
    pub fn is_sync_due(&self, fsync: Fsync) -> bool {
        let is_due = |log: &Log| {
            !log.dirty
                || (fsync == Fsync::EverySecond && self.clock.since(log.last_sync) >= SYNC_PERIOD)
        };
        self.log.as_ref().is_some_and(is_due)
    }

    /// Sees to it that what reaches to `offset` becomes durable, unless a sync is running. The
    /// outcome of any task is for [`AppendOnly::end_sync`].
    pub fn begin_sync(&mut self, offset: Offset) -> Option<Task<io::Result<()>>> {
        let log = self.log.as_mut().filter(|log| !log.syncing && log.buffer.is_empty())?;
        if !log.dirty {
            // Pings move the offset without a write.
            let outcome = log.note_sync(offset, Ok(()));
            log.note(outcome);
            return None;
        }
        let sync = log.increment.as_ref()?.1.sync_in_background();
        (log.syncing, log.dirty, log.last_sync) = (true, false, self.clock.now());
        Some(sync)
    }

    pub fn end_sync(&mut self, offset: Offset, outcome: io::Result<()>) {
        if let Some(log) = self.log.as_mut().filter(|log| log.syncing) {
            log.syncing = false;
            if let Err(error) = log.note_sync(offset, outcome) {
                log.note(Err(error));
            }
        }
    }

    /// Gives up the commands that wait for a failed disk once they are too many, and says so. The
    /// files on disk keep an earlier state until a rewrite that starts after this succeeds.
    pub fn drop_excess_backlog(&mut self) -> bool {
        let is_over = |log: &&mut Log| log.failure.is_some() && log.buffer.len() > BACKLOG_LIMIT;
        let Some(log) = self.log.as_mut().filter(is_over) else { return false };
        tracing::warn!("the append-only file is too far behind, so it will be rewritten");
        (log.increment, log.buffer) = (None, Vec::new());
        (log.is_complete, log.needs_rewrite) = (false, true);
        true
    }

    /// Since the last call.
    pub fn take_progress(&mut self) -> Progress {
        let state = (self.durable_offset(), self.failure().is_some());
        let (durable, had_failed) = std::mem::replace(&mut self.reported, state);
        Progress { is_more_durable: state.0 != durable, has_recovered: had_failed && !state.1 }
    }

    pub fn durable_offset(&self) -> Offset {
        self.log.as_ref().map_or(Offset::ZERO, |log| log.durable_offset)
    }

    pub fn has_on_disk(&self, offset: Offset) -> bool {
        self.log.as_ref().is_some_and(|log| log.is_complete && log.durable_offset >= offset)
    }

    #[inline]
    fn failure(&self) -> Option<&String> {
        self.log.as_ref()?.failure.as_ref()
    }

    /// Whether a write that ended at `offset`, and has been written, may be acknowledged.
    #[inline]
    pub fn may_acknowledge(&self, offset: Offset, fsync: Fsync) -> bool {
        fsync != Fsync::Always || self.failure().is_none() || offset <= self.durable_offset()
    }

    /// Refuses writes that could not be made durable.
    #[inline]
    pub fn check(&self) -> Outcome {
        match self.failure() {
            Some(cause) => Err(format!("MISCONF Errors writing to the AOF file: {cause}").into()),
            None => Ok(()),
        }
    }

    pub fn buffered(&self) -> usize {
        self.log.as_ref().map_or(0, |log| log.buffer.capacity())
    }

    /// `rewriting` is when the running rewrite began.
    pub fn report(&self, config: &Config, rewriting: Option<Moment>, report: &mut Report) {
        report.flag("aof_enabled", config.appendonly);
        report.flag("aof_rewrite_in_progress", rewriting.is_some() || self.rewrites.is_wanted);
        report.flag("aof_rewrite_scheduled", self.rewrites.is_wanted);
        report.seconds("aof_last_rewrite_time_sec", self.rewrites.last_duration);
        report.seconds(
            "aof_current_rewrite_time_sec",
            rewriting.map(|start| self.clock.since(start)),
        );
        report.status("aof_last_bgrewrite_status", self.rewrites.failure().is_some());
        report.add("aof_rewrites", self.rewrites.successes);
        report.status("aof_last_write_status", self.failure().is_some());
        if let Some(log) = &self.log {
            report.add("aof_current_size", log.size);
            report.add("aof_base_size", log.base_size);
        }
        if let Some(cut) = &self.cut_tail {
            report.add("aof_truncated_offset", cut.offset);
            report.add("aof_truncated_bytes", cut.bytes);
            report.add("aof_truncated_kept_in", cut.kept_in.display());
        }
    }
}
