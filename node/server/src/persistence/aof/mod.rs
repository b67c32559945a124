//! The append-only file: appending, and making that durable.

mod load;
mod manifest;
mod rewrite;

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use slotwise_engine::db::{Encoder, Propagation, Unit};

use crate::clock::Moment;
use crate::config::Fsync;
use crate::node::Node;
use crate::snapshot::Purpose;
pub use load::{AofLoader, CutTail};
use manifest::{Manifest, Part};
pub use rewrite::bgrewriteaof;

/// With a tick of 100 ms, no write waits much more than a second for its sync.
const SYNC_PERIOD: Duration = Duration::from_millis(850);
/// The most commands that wait for a disk which takes none. A replica cannot refuse its primary's.
const BACKLOG_LIMIT: usize = 32 << 20;
/// Starts a line that gives the replication id and offset. Redis skips such lines.
const HISTORY_ANNOTATION: &str = "#HISTORY";

#[derive(Default)]
pub struct Aof {
    /// The part that is appended to. `None` while only a rewrite can continue the file.
    increment: Option<(Part, Arc<File>)>,
    /// Whether the manifest on disk leads to the present data. If not, a rewrite is due.
    pub is_complete: bool,
    /// `None` at the start of a part.
    encoder: Option<Encoder>,
    /// Commands that the file has not taken yet.
    buffer: Vec<u8>,
    /// The bytes of all parts now, and right after the last rewrite.
    pub size: u64,
    pub base_size: u64,
    /// Whether anything was written since the last sync began.
    dirty: bool,
    syncing: bool,
    last_sync: Moment,
    /// Everything up to this replication offset is on the disk.
    pub durable_offset: u64,
    /// Why writes are refused.
    pub failure: Option<String>,
    /// A failed sync may have dropped data for good, so only a rewrite ends the failure.
    needs_rewrite: bool,
    /// The replication id and file size at the last annotation.
    annotated: (String, u64),
}

impl Aof {
    pub fn append(&mut self, unit: Unit) {
        if self.increment.is_some() {
            self.encoder
                .get_or_insert(Encoder::new(Propagation::AOF))
                .write(unit, &mut self.buffer);
        }
    }

    pub fn buffered(&self) -> usize {
        self.buffer.capacity()
    }

    /// After a failure the file ends mid-command, and the buffer starts with the rest of it.
    fn write(&mut self) -> io::Result<()> {
        let Some((_, file)) = &self.increment else { return Ok(()) };
        while !self.buffer.is_empty() {
            let written = (&**file).write(&self.buffer)?;
            if written == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            self.buffer.drain(..written);
            self.size += written as u64;
            self.dirty = true;
        }
        self.buffer.shrink_to(1 << 20);
        Ok(())
    }

    /// Writes and syncs everything, which reaches to `offset`.
    fn make_durable(&mut self, offset: u64) -> io::Result<()> {
        self.write()?;
        match &self.increment {
            Some((_, file)) if self.dirty || self.syncing => {
                let outcome = file.sync_data();
                self.dirty = false;
                self.note_sync(offset, outcome)
            }
            _ => self.note_sync(offset, Ok(())),
        }
    }

    fn note_sync(&mut self, offset: u64, outcome: io::Result<()>) -> io::Result<()> {
        self.needs_rewrite |= outcome.is_err();
        if self.is_complete && !self.needs_rewrite {
            self.durable_offset = self.durable_offset.max(offset);
        }
        outcome
    }

    /// Starts or ends refusing writes.
    fn note(&mut self, outcome: io::Result<()>) {
        match outcome {
            Err(error) if self.failure.is_none() => {
                tracing::error!(
                    "cannot write the append-only file, so writes are refused: {error}"
                );
                self.failure = Some(error.to_string());
            }
            Ok(()) if !self.needs_rewrite && self.failure.take().is_some() => {
                tracing::info!("the append-only file can be written again");
            }
            _ => {}
        }
    }
}

impl Node {
    /// Hands the buffered commands to the system; with `appendfsync always`, to the disk.
    pub fn write_append_only_file(&mut self) {
        let Some(aof) = &mut self.persistence.aof else { return };
        let (had_failed, durable) = (aof.failure.is_some(), aof.durable_offset);
        let outcome = match self.config.appendfsync {
            Fsync::Always => aof.make_durable(self.replication.offset()),
            Fsync::EverySecond | Fsync::Never => aof.write(),
        };
        aof.note(outcome);
        if aof.durable_offset != durable || (had_failed && aof.failure.is_none()) {
            self.durability_advanced(had_failed);
        }
    }

    fn durability_advanced(&mut self, replies_were_held: bool) {
        if replies_were_held {
            self.clients.wake_held();
        }
        self.answer_waits();
    }

    /// Gives up the commands that wait for a failed disk once they are too many. The files on disk
    /// keep an earlier state until a rewrite succeeds.
    fn limit_backlog(&mut self) {
        let is_over = |aof: &&mut Aof| aof.failure.is_some() && aof.buffer.len() > BACKLOG_LIMIT;
        let Some(aof) = self.persistence.aof.as_mut().filter(is_over) else { return };
        tracing::warn!("the append-only file is too far behind, so it will be rewritten");
        (aof.increment, aof.buffer) = (None, Vec::new());
        (aof.is_complete, aof.needs_rewrite) = (false, true);
        // A running one counts on those commands.
        self.cancel_snapshot(Purpose::Rewrite);
    }

    pub(super) fn tend_append_only_file(&mut self) {
        self.publish_journal();
        self.annotate_history();
        self.write_append_only_file();
        self.limit_backlog();
        let offset = self.replication.offset();
        let Some(aof) = &mut self.persistence.aof else { return };
        let growth = aof.size.saturating_sub(aof.base_size) * 100 / aof.base_size.max(1);
        let has_grown = aof.size > self.config.auto_aof_rewrite_min_size as u64
            && (1..=growth).contains(&self.config.auto_aof_rewrite_percentage);
        self.persistence.rewrites.wanted |= (has_grown || !aof.is_complete || aof.needs_rewrite)
            && self.snapshots.running(Purpose::Rewrite).is_none();
        if aof.syncing || !aof.buffer.is_empty() {
            return;
        }
        if !aof.dirty {
            // Pings move the offset without a write.
            let outcome = aof.note_sync(offset, Ok(()));
            aof.note(outcome);
            self.durability_advanced(false);
        } else if (self.config.appendfsync == Fsync::EverySecond
            && aof.last_sync.elapsed() >= SYNC_PERIOD)
            || self.replication.has_waiting_clients()
        {
            self.sync_in_background(offset);
        }
    }

    /// Starts a sync now, unless one is running.
    pub(super) fn hasten_sync(&mut self) {
        let is_idle = |aof: &Aof| aof.is_complete && !aof.syncing && aof.buffer.is_empty();
        if self.persistence.aof.as_ref().is_some_and(is_idle) {
            self.sync_in_background(self.replication.offset());
        }
    }

    fn sync_in_background(&mut self, offset: u64) {
        let shared = self.shared();
        let Some(aof) = &mut self.persistence.aof else { return };
        let Some((_, file)) = aof.increment.clone() else { return };
        (aof.syncing, aof.dirty, aof.last_sync) = (true, false, Moment::now());
        tokio::task::spawn_local(async move {
            let outcome = tokio::task::spawn_blocking(move || file.sync_data()).await;
            let mut node = shared.borrow_mut();
            if let Some(aof) = node.persistence.aof.as_mut().filter(|aof| aof.syncing) {
                aof.syncing = false;
                if let Err(error) =
                    aof.note_sync(offset, outcome.unwrap_or_else(|error| Err(error.into())))
                {
                    aof.note(Err(error));
                }
                node.durability_advanced(false);
            }
        });
    }

    /// Notes where the data stands in the replication stream, so that after every member of a
    /// shard has restarted, the one with the latest data can be told.
    pub fn annotate_history(&mut self) {
        let Some((aof, history)) = self.persistence.aof.as_mut().zip(self.replication.history())
        else {
            return;
        };
        if self.config.cluster_enabled
            && aof.increment.is_some()
            && aof.buffer.is_empty()
            && aof.annotated != (history.id.clone(), aof.size)
        {
            aof.buffer.extend(
                format!("{HISTORY_ANNOTATION} {} {}\r\n", history.id, history.offset).as_bytes(),
            );
            aof.annotated = (history.id, aof.size + aof.buffer.len() as u64);
        }
    }

    /// Continues the files that `loader` has read, or writes the first ones.
    pub(super) fn open_append_only_file(&mut self, loader: Option<AofLoader>) -> Result<()> {
        let is_torn = self.persistence.cut_tail.as_ref().is_some_and(|cut| cut.unsaved.is_some());
        let manifest = loader.map(AofLoader::into_manifest).filter(|_| !is_torn);
        let Some((manifest, part)) =
            manifest.as_ref().and_then(|all| Some((all, all.increments.last()?)))
        else {
            self.restart_append_only_file();
            if let Err(error) = self.settle_append_only_file()
                && let Some(aof) = &mut self.persistence.aof
            {
                // Reads are served, and rewrites are tried until one succeeds.
                aof.needs_rewrite = true;
                aof.note(Err(io::Error::other(format!("{error:#}"))));
            }
            return Ok(());
        };
        let path = manifest.path_of(part);
        let file = File::options().append(true).open(&path);
        let file = file.with_context(|| format!("cannot append to {}", path.display()))?;
        let size = manifest.parts().map(|part| manifest.size_of(part)).sum();
        let increment = Some((part.clone(), Arc::new(file)));
        self.persistence.aof = Some(Aof {
            increment,
            is_complete: true,
            size,
            base_size: size,
            dirty: true,
            ..Aof::default()
        });
        self.refresh_role();
        Ok(())
    }

    /// Starts the file afresh from the present data, or closes it if `appendonly` is off.
    pub fn restart_append_only_file(&mut self) {
        self.close_append_only_file();
        self.persistence.aof = self.config.appendonly.then(Aof::default);
        self.persistence.rewrites.wanted = self.config.appendonly;
        self.refresh_role();
    }

    pub fn close_append_only_file(&mut self) {
        self.publish_journal();
        self.cancel_snapshot(Purpose::Rewrite);
        if let Some(Err(error)) = self.persistence.aof.take().map(|mut aof| aof.make_durable(0)) {
            tracing::error!("cannot finish the append-only file: {error}");
        }
        self.clients.wake_held();
    }

    /// Brings the files on disk up to date, while every client waits.
    pub fn settle_append_only_file(&mut self) -> Result<()> {
        self.publish_journal();
        self.annotate_history();
        if self.persistence.aof.as_ref().is_some_and(|aof| !aof.is_complete || aof.needs_rewrite) {
            while self.snapshots.running(Purpose::Rewrite).is_none()
                && !self.start_rewrite()
                && self.db.reclaim()
            {}
            self.complete_snapshot(Purpose::Rewrite);
            if let Some((_, cause)) = &self.persistence.rewrites.failure {
                bail!("cannot create the append-only file: {cause}");
            }
        }
        let Some(aof) = &mut self.persistence.aof else { return Ok(()) };
        aof.make_durable(self.replication.offset()).context("cannot write the append-only file")
    }
}
