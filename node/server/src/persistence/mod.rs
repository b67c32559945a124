//! Data on disk: snapshots, the append-only file, and loading either.

pub mod aof;
mod load;
mod save;

use std::fs::File;
use std::io::ErrorKind;
use std::time::Duration;

use anyhow::{Context, Result};
use slotwise_engine::Error;
use slotwise_engine::db::Unit;
use slotwise_wire::command::CommandId;

use crate::clock::{Clock, Moment};
use crate::config::{Config, Fsync};
use crate::dispatch::ServerHandler;
use crate::node::{Node, Shared};
use crate::snapshot::Purpose;
pub(crate) use aof::AofLoader;
use aof::{Aof, CutTail};
pub use load::{RdbLoader, load_in_slices};

/// How long after a failed save or rewrite the next automatic one waits.
const RETRY_DELAY: Duration = Duration::from_secs(1);

/// How a recurring job has fared.
#[derive(Default)]
pub struct Record {
    /// To start as soon as possible.
    pub wanted: bool,
    pub successes: u64,
    pub last_duration: Option<Duration>,
    pub failure: Option<(Moment, String)>,
}

impl Record {
    fn may_retry(&self) -> bool {
        self.failure.as_ref().is_none_or(|(at, _)| at.elapsed() >= RETRY_DELAY)
    }

    /// Notes how a run ended. True if it succeeded.
    fn note(&mut self, what: &str, started: Moment, outcome: Result<()>) -> bool {
        self.last_duration = Some(started.elapsed());
        self.successes += u64::from(outcome.is_ok());
        self.failure = outcome.err().map(|error| (Moment::now(), format!("{error:#}")));
        match &self.failure {
            Some((_, cause)) => tracing::error!("{what} failed: {cause}"),
            None => tracing::info!("{what} took {:.1?}", started.elapsed()),
        }
        self.failure.is_none()
    }
}

pub struct Persistence {
    /// Since when data is being loaded, and how many of how many bytes are done.
    pub loading: Option<(Moment, u64, u64)>,
    pub saves: Record,
    /// In Unix seconds.
    pub last_save: i64,
    /// The keyspace's count of changes at the last finished save, and at the running one.
    pub saved_changes: u64,
    saving_changes: u64,
    pub aof: Option<Aof>,
    pub rewrites: Record,
    pub cut_tail: Option<CutTail>,
}

impl Persistence {
    pub fn new(clock: &Clock) -> Persistence {
        Persistence {
            loading: Some((clock.moment, 0, 0)),
            saves: Record::default(),
            last_save: clock.unix_seconds(),
            saved_changes: 0,
            saving_changes: 0,
            aof: None,
            rewrites: Record::default(),
            cut_tail: None,
        }
    }

    #[inline]
    pub fn is_loading(&self) -> bool {
        self.loading.is_some()
    }

    #[inline]
    pub fn append(&mut self, unit: Unit) {
        if let Some(aof) = &mut self.aof {
            aof.append(unit);
        }
    }

    pub fn buffered(&self) -> usize {
        self.aof.as_ref().map_or(0, Aof::buffered)
    }

    /// Whether a write that ended at `offset` may be acknowledged.
    #[inline]
    pub fn may_acknowledge(&self, offset: u64, config: &Config) -> bool {
        config.appendfsync != Fsync::Always
            || self
                .aof
                .as_ref()
                .is_none_or(|aof| aof.failure.is_none() || offset <= aof.durable_offset)
    }

    /// Refuses writes that could not be made durable.
    #[inline]
    pub fn check_disk(&self, config: &Config) -> Result<(), Error> {
        if let Some(cause) = self.aof.as_ref().and_then(|aof| aof.failure.as_ref()) {
            return Err(format!("MISCONF Errors writing to the AOF file: {cause}").into());
        }
        match &self.saves.failure {
            Some((_, cause)) if config.stop_writes_on_bgsave_error && !config.save.is_empty() => {
                let remedy =
                    "Writes resume once a save succeeds, or with stop-writes-on-bgsave-error no.";
                Err(format!("MISCONF The last RDB snapshot failed: {cause}. {remedy}").into())
            }
            _ => Ok(()),
        }
    }
}

pub fn handler(id: CommandId) -> Option<ServerHandler> {
    Some(match id {
        CommandId::Bgrewriteaof => aof::bgrewriteaof,
        CommandId::Bgsave => save::bgsave,
        CommandId::Lastsave => save::lastsave,
        CommandId::Save => save::save,
        _ => return None,
    })
}

/// Fails at the start, rather than at the first save, if the node could not keep its data.
pub fn check_directory(config: &Config) -> Result<()> {
    if (config.appendonly || !config.save.is_empty())
    && let Err(error) = tempfile::tempfile_in(&config.dir)
    // What is on a full disk can still be read.
    && !crate::files::is_full(&error)
    {
        anyhow::bail!(
            "cannot write in the directory {}; choose another --dir: {error}",
            config.dir
        );
    }
    Ok(())
}

/// Loads the append-only file if it is on and exists, and otherwise any snapshot.
pub async fn load_at_start(node: &Shared) -> Result<()> {
    let config = node.borrow().config.clone();
    let mut aof = if config.appendonly { AofLoader::open(&config)? } else { None };
    if let Some(loader) = &mut aof {
        load_in_slices(node, |node| loader.step(node)).await?;
    } else if let Some(mut loader) = open_snapshot(&config)? {
        load_in_slices(node, |node| loader.step(node)).await?;
        node.borrow_mut().adopt_history(loader.history());
    }
    let mut node = node.borrow_mut();
    node.end_loading();
    node.persistence.saved_changes = node.db.changes();
    // `CONFIG SET` may have changed it meanwhile.
    if node.config.appendonly { node.open_append_only_file(aof) } else { Ok(()) }
}

pub fn open_snapshot(config: &Config) -> Result<Option<RdbLoader>> {
    let path = config.path(&config.dbfilename);
    match File::open(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        opened => {
            let file = opened.with_context(|| format!("cannot open {}", path.display()))?;
            RdbLoader::new(file, path.display().to_string()).map(Some)
        }
    }
}

impl Node {
    /// Empties the keyspace, and refuses commands until [`Node::end_loading`].
    pub fn begin_loading(&mut self) {
        self.replace_databases(|_| true, |node| node.db.flush_all());
        self.scripting.libraries.take();
        self.persistence.loading = Some((Moment::now(), 0, 0));
        self.refresh_role();
    }

    pub fn end_loading(&mut self) {
        self.persistence.loading = None;
        // The load may have been abandoned.
        self.db.order_loaded_deadlines();
        self.replace_databases(|_| true, Node::refresh_role);
    }

    pub fn tend_persistence(&mut self) {
        if !self.persistence.is_loading() {
            self.check_save_points();
            self.tend_append_only_file();
        }
    }

    /// Runs between commands.
    pub fn start_wanted_saves(&mut self) {
        if self.persistence.is_loading() {
            return;
        }
        if self.persistence.saves.wanted && self.snapshots.running(Purpose::Save).is_none() {
            self.start_save();
        }
        let rewrites = &self.persistence.rewrites;
        if rewrites.wanted
            && rewrites.may_retry()
            && self.snapshots.running(Purpose::Rewrite).is_none()
        {
            self.start_rewrite();
        }
    }

    /// Where the data stands, for [`Node::hasten_to_disk`]: an offset and a count of changes.
    pub fn mark_for_disk(&mut self) -> (u64, u64) {
        self.settle();
        self.publish_journal();
        (self.offset(), self.db.changes())
    }

    /// Whether the append-only file, or failing that a snapshot if `may_save`, has the data up to
    /// a mark. If not, that is set going. A node that keeps no such file has nothing to wait for.
    pub fn hasten_to_disk(&mut self, mark: (u64, u64), may_save: bool) -> Result<bool, Error> {
        let persistence = &mut self.persistence;
        persistence.check_disk(&self.config)?;
        if let Some(aof) = &persistence.aof {
            let is_there = aof.is_complete && aof.durable_offset >= mark.0;
            if !is_there {
                self.hasten_sync();
            }
            return Ok(is_there);
        }
        let is_there = !may_save
            || self.config.save.is_empty()
            || persistence.saved_changes >= mark.1
            || persistence.saves.failure.is_some();
        if !is_there && self.snapshots.running(Purpose::Save).is_none() {
            persistence.saves.wanted = true;
            self.work.notify_one();
        }
        Ok(is_there)
    }

    /// Makes everything durable that is meant to be.
    pub fn persist_for_exit(&mut self, save: bool) -> Result<()> {
        // Half-loaded data must not replace what is on disk.
        if self.persistence.is_loading() {
            return Ok(());
        }
        self.cancel_snapshot(Purpose::Save);
        self.settle_append_only_file()?;
        if save { self.save_now() } else { Ok(()) }
    }
}
