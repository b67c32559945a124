//! Saves, rewrites, full syncs and loads: what joins the snapshots to the disk and the replicas.

use std::path::PathBuf;

use anyhow::{Result, bail};
use slotwise_engine::db::SnapshotOptions;
use slotwise_engine::{Db, Error};

use super::{Handle, Node};
use crate::clock::Slice;
use crate::offset::Offset;
use crate::persistence::{AofLoader, Loading, RdbLoader};
use crate::snapshot::{self, Ended, Ends, Purpose, Sink, Snapshots};

/// Where the data stood at some moment.
#[derive(Clone, Copy)]
pub struct Mark {
    offset: Offset,
    changes: u64,
}

impl Node {
    fn with_snapshots<T>(&mut self, act: impl FnOnce(&mut Snapshots, &mut Ends) -> T) -> T {
        let Node { snapshots, db, replication, sessions, .. } = self;
        act(snapshots, &mut Ends { db, replication, sessions })
    }

    pub(super) fn is_running(&self, purpose: Purpose) -> bool {
        self.snapshots.running(purpose).is_some()
    }

    /// Starts writing this moment's data to `path`, or with none to the replicas that wait for it.
    /// False while the engine can take no further snapshot.
    fn start_snapshot(&mut self, purpose: Purpose, path: Option<PathBuf>) -> bool {
        self.end_unit();
        let options = SnapshotOptions {
            compress: self.config.rdbcompression,
            with_access: self.config.maxmemory_policy.is_some(),
            only_visible: purpose == Purpose::Sync && self.replication.syncs_only_copiers(),
        };
        let Some(id) = self.db.begin_snapshot(options) else { return false };
        let sink = match path {
            Some(path) => Sink::File(self.platform.disk.create_snapshot(
                path,
                self.config.rdbchecksum,
                self.work.waker(),
            )),
            None => Sink::Replicas(
                self.replication
                    .begin_transfer(&mut self.sessions, self.platform.system.random_id()),
            ),
        };
        let mut prologue = snapshot::header(
            &self.db,
            purpose,
            self.clock.unix_seconds(),
            self.replication.history(),
        );
        self.scripting.save(&mut prologue);
        self.with_snapshots(|snapshots, ends| snapshots.add(ends, purpose, id, sink, prologue));
        self.work.wake();
        true
    }

    /// Starts the snapshots that are wanted and advances all. True if more can be done at once.
    pub(super) fn advance_snapshots(&mut self, slice: &Slice) -> bool {
        if self.loading.is_none() && self.saves.is_wanted() && !self.is_running(Purpose::Save) {
            self.start_save();
        }
        if self.loading.is_none() && self.aof.is_rewrite_due() && !self.is_running(Purpose::Rewrite)
        {
            self.start_rewrite();
        }
        if self.replication.wants_snapshot() && !self.is_running(Purpose::Sync) {
            self.start_snapshot(Purpose::Sync, None);
        }
        let was_congested = self.snapshots.is_congested();
        let (has_more, ended) =
            self.with_snapshots(|snapshots, ends| snapshots.advance(ends, slice));
        ended.into_iter().for_each(|ended| self.note_end(ended));
        if was_congested && !self.snapshots.is_congested() {
            self.sessions.wake_held();
        }
        has_more
    }

    fn note_end(&mut self, Ended { purpose, started, outcome }: Ended) {
        match (purpose, outcome) {
            (Purpose::Save, outcome) => self.saves.note_end(started, outcome),
            (Purpose::Rewrite, outcome) => self.aof.end_rewrite(&self.config, started, outcome),
            (Purpose::Sync, Ok(())) => tracing::debug!("the snapshot has gone to the replicas"),
            (Purpose::Sync, Err(error)) => tracing::debug!("a full sync has ended early: {error}"),
        }
    }

    /// Runs a snapshot to its end while every client waits.
    fn complete_snapshot(&mut self, purpose: Purpose) {
        let ended = self.with_snapshots(|snapshots, ends| snapshots.complete(ends, purpose));
        ended.into_iter().for_each(|ended| self.note_end(ended));
        self.sessions.wake_held();
    }

    pub(super) fn cancel_snapshot(&mut self, purpose: Purpose) {
        self.snapshots.cancel(&mut self.db, purpose);
        self.sessions.wake_held();
        self.work.wake();
    }

    /// Starts a save or, while that cannot be, leaves it wanted.
    pub(super) fn start_save(&mut self) -> bool {
        let has_started =
            self.start_snapshot(Purpose::Save, Some(self.config.path(&self.config.dbfilename)));
        match has_started {
            true => self.saves.note_start(self.db.changes()),
            false => self.saves.want(),
        }
        has_started
    }

    /// Saves while every client waits.
    pub(super) fn save_now(&mut self) -> Result<()> {
        self.cancel_snapshot(Purpose::Save);
        while !self.start_save() && self.db.reclaim() {}
        self.complete_snapshot(Purpose::Save);
        self.saves.failure().map_or(Ok(()), |cause| bail!("{cause}"))
    }

    /// False if the rewrite has to wait for another snapshot, or has failed.
    pub(super) fn start_rewrite(&mut self) -> bool {
        self.end_unit();
        if !self.db.can_begin_snapshot() {
            return false;
        }
        let base = self.aof.begin_rewrite(&self.config, self.replication.offset());
        base.is_some() && self.start_snapshot(Purpose::Rewrite, base)
    }

    /// Closes the append-only file. With `is_on`, it starts afresh from the present data.
    pub(super) fn restart_aof(&mut self, is_on: bool) {
        self.end_unit();
        self.cancel_snapshot(Purpose::Rewrite);
        self.aof.restart(is_on);
        self.answer_waits();
    }

    /// Follows a change of `appendonly`.
    pub(super) fn switch_aof(&mut self) {
        self.restart_aof(self.config.appendonly);
        if !self.config.appendonly {
            self.saves.note_log_end(self.db.changes());
        } else if self.saves.is_ahead_of_log()
            && self.platform.disk.size(&self.config.path(&self.config.dbfilename)).is_ok()
            // A restart before the first rewrite has ended would load them in place of the snapshot.
            && let Err(error) = self.aof.delete_files(&self.config)
        {
            tracing::warn!("cannot delete the outdated append-only file: {error:#}");
        }
    }

    /// Continues the files that `loader` has read, or writes the first ones.
    pub(super) fn open_aof(&mut self, loader: Option<AofLoader>) -> Result<()> {
        if loader.map(|loader| self.aof.resume(loader)).transpose()? != Some(true) {
            self.restart_aof(true);
            if let Err(error) = self.settle_aof() {
                // Reads are served, and rewrites are tried until one succeeds.
                self.aof.fail(error);
            }
        }
        Ok(())
    }

    /// Brings the append-only file up to date, while every client waits.
    pub(super) fn settle_aof(&mut self) -> Result<()> {
        self.end_unit();
        self.publish();
        self.annotate_aof();
        if self.aof.needs_rewrite() {
            while !self.is_running(Purpose::Rewrite) && !self.start_rewrite() && self.db.reclaim() {
            }
            self.complete_snapshot(Purpose::Rewrite);
            if let Some(cause) = self.aof.rewrite_failure() {
                bail!("cannot create the append-only file: {cause}");
            }
        }
        self.aof.make_durable(self.replication.offset())
    }

    pub(super) fn annotate_aof(&mut self) {
        if let Some(history) = self.replication.history().filter(|_| self.cluster.is_some()) {
            self.aof.annotate(history);
        }
    }

    pub(super) fn tend_storage(&mut self) {
        if self.loading.is_some() {
            return;
        }
        if !self.is_running(Purpose::Save) {
            self.saves.check_save_points(&self.config, self.db.changes());
        }
        self.publish();
        self.annotate_aof();
        // This also tries a disk that has failed again.
        self.aof.write(self.config.appendfsync, self.replication.offset());
        if self.aof.drop_excess_backlog() {
            self.cancel_snapshot(Purpose::Rewrite);
        }
        if !self.is_running(Purpose::Rewrite) {
            self.aof.check_growth(&self.config);
        }
        if self.aof.is_sync_due(self.config.appendfsync) || self.replication.has_waiting_sessions()
        {
            self.sync_aof();
        }
    }

    fn sync_aof(&mut self) {
        let offset = self.replication.offset();
        let Some(sync) = self.aof.begin_sync(offset) else { return };
        let node = Handle::to(self);
        self.platform.runtime.spawn(Box::pin(async move {
            let outcome = sync.await;
            node.with(|node| node.aof.end_sync(offset, outcome));
        }));
    }

    pub(super) fn mark(&self) -> Mark {
        Mark { offset: self.replication.offset(), changes: self.db.changes() }
    }

    /// Whether the append-only file, or failing that a snapshot if `may_save`, has the data up to
    /// a mark. If not, that is set going. A node that keeps no such file has nothing to wait for.
    pub(super) fn hasten_to_disk(&mut self, mark: Mark, may_save: bool) -> Result<bool, Error> {
        self.publish();
        self.check_disk()?;
        if self.aof.is_on() {
            if !self.aof.has_on_disk(mark.offset) {
                self.sync_aof();
            }
            return Ok(self.aof.has_on_disk(mark.offset));
        }
        let is_needed = may_save && !self.config.save.is_empty() && self.saves.failure().is_none();
        let is_there = !is_needed || self.saves.has(mark.changes);
        if !is_there && !self.is_running(Purpose::Save) {
            self.saves.want();
            self.work.wake();
        }
        Ok(is_there)
    }

    /// Makes everything durable that is meant to be.
    pub(super) fn persist_for_exit(&mut self, save: bool) -> Result<()> {
        // Half-loaded data must not replace what is on disk.
        if self.loading.is_some() {
            return Ok(());
        }
        self.cancel_snapshot(Purpose::Save);
        self.settle_aof()?;
        if save { self.save_now() } else { Ok(()) }
    }

    /// Empties the keyspace, and refuses commands until [`Node::end_loading`].
    pub(super) fn begin_loading(&mut self) {
        self.replace_databases(|_| true, Db::flush_all);
        self.scripting.forget_libraries();
        self.loading = Some(Loading::new(self.clock.now()));
    }

    /// Loads for one slice of time. True if there is more.
    pub(super) fn load_snapshot(&mut self, loader: &mut RdbLoader) -> Result<bool> {
        let has_more = loader.step(self);
        self.loading.iter_mut().for_each(|loading| loading.note(loader.progress()));
        has_more
    }

    /// Loads for one slice of time. True if there is more.
    pub(super) fn load_aof(&mut self, loader: &mut AofLoader) -> Result<bool> {
        let has_more = loader.step(self);
        self.loading
            .iter_mut()
            .zip(loader.progress())
            .for_each(|(loading, done)| loading.note(done));
        has_more
    }

    pub(super) fn end_loading(&mut self) {
        self.loading = None;
        // The load may have been abandoned.
        self.replace_databases(|_| true, |_| {});
    }
}
