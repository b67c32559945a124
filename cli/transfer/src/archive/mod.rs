//! An archive keeps snapshots of every shard and all changes since, so that any moment can be had back.

mod chain;
pub(crate) mod generation;
mod read;
pub(crate) mod timeline;

use std::fs::{self, File};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

pub use read::{Contents, Flush, contents, snapshots_at};

use crate::backup::manifest::{Description, Settings};
use crate::progress::Progress;
use crate::servers::Location;
use crate::survey::{Round, Surveyor};
use generation::Generation;

const MARKER: &str = "archive.json";
const DOOMED: &str = "being-removed";
const VERSION: u32 = 1;
const RETRY_PAUSE: Duration = Duration::from_secs(5);
const PRUNE_INTERVAL: Duration = Duration::from_secs(10);
/// After the order to stop, for the last changes.
const STOP_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
struct Marker {
    version: u32,
    /// `None` unless the source is a Slotwise cluster.
    cluster: Option<String>,
}

pub fn is_archive(directory: &Path) -> bool {
    directory.join(MARKER).exists()
}

fn read_marker(directory: &Path) -> Result<Marker> {
    let path = directory.join(MARKER);
    ensure!(
        !directory.join(crate::backup::manifest::FILE_NAME).exists(),
        "{} is a backup, which has one moment, and no archive",
        directory.display()
    );
    let read = || anyhow::Ok(serde_json::from_slice::<Marker>(&fs::read(&path)?)?);
    let marker = read().with_context(|| format!("no archive: cannot read {}", path.display()))?;
    ensure!(
        marker.version == VERSION,
        "{} has format {}, which needs a newer Slotwise",
        path.display(),
        marker.version
    );
    Ok(marker)
}

/// Each is named by the Unix millisecond in which it began. The oldest comes first.
fn generations(directory: &Path) -> Result<Vec<(u64, PathBuf)>> {
    let mut found = Vec::new();
    for entry in directory.read_dir()? {
        let path = entry?.path();
        let name =
            path.file_name().and_then(|name| name.to_str()?.strip_prefix("from-")?.parse().ok());
        found.extend(name.map(|began| (began, path)));
    }
    found.sort();
    Ok(found)
}

pub struct Archiver {
    pub source: Location,
    pub directory: PathBuf,
    pub retention: Duration,
    /// Asks for the cluster's lasting settings.
    pub settings: Box<dyn Fn() -> Settings + Send>,
}

impl Archiver {
    /// Goes on until `stop` is set, whatever fails meanwhile.
    pub fn run(&self, stop: &AtomicBool, progress: &Arc<Progress>) -> Result<()> {
        let mut surveyor = Surveyor::start(&self.source)?;
        ensure!(!surveyor.is_opaque(), "an archive needs a user who may run INFO");
        let _lock = self.claim(&Description::of(&self.source, (self.settings)(), progress)?)?;
        let (mut writing, mut next_begin, mut next_prune) =
            (Vec::<Generation>::new(), Instant::now(), Instant::now());
        let (mut stopped, mut complaint) = (None, String::new());
        loop {
            let stopped = stop.load(Relaxed).then(|| *stopped.get_or_insert_with(Instant::now));
            let round = surveyor.round();
            let mut complain = |error: anyhow::Error| {
                let text =
                    format!("{error:#}; trying again, and until then the archive may have a gap");
                if std::mem::replace(&mut complaint, text) != complaint {
                    progress.remark(&complaint);
                }
                Instant::now() + RETRY_PAUSE
            };
            if stopped.is_none()
                && round.is_whole()
                && Instant::now() >= next_begin
                && self.wants_another(&writing, &round)
            {
                match self.begin(&round, progress) {
                    Ok(generation) => writing.push(generation),
                    Err(error) => next_begin = complain(error),
                }
            }
            let mut synced = Vec::new();
            writing.retain_mut(|it| {
                it.advance(&round)
                    .map(|at| synced.push(at))
                    .map_err(|error| next_begin = complain(error))
                    .is_ok()
            });
            // The older one goes on until the newer covers a moment, so that there is no gap.
            if let [_, Some(_)] = synced[..] {
                writing.remove(0);
            }
            let synced = synced.into_iter().max().flatten();
            synced.into_iter().for_each(|since| progress.note_synced(since));
            if Instant::now() >= next_prune {
                next_prune = Instant::now() + PRUNE_INTERVAL.min(self.retention / 4);
                self.prune(&writing).unwrap_or_else(|error| progress.remark(format!("{error:#}")));
            }
            match stopped {
                Some(_) if synced >= stopped => return Ok(()),
                Some(at) if at.elapsed() > STOP_PATIENCE => bail!(
                    "the archive lacks the latest changes; `slotwise restore --list` shows what it has"
                ),
                _ => {}
            }
        }
    }

    /// One archiver at a time, and one cluster for good.
    fn claim(&self, description: &Description) -> Result<File> {
        let (directory, cluster) = (&self.directory, description.cluster.clone());
        let open = || fs::create_dir_all(directory).and_then(|()| File::open(directory));
        let lock = open().with_context(|| format!("cannot use {}", directory.display()))?;
        lock.try_lock().context("another `slotwise archive` is using the directory")?;
        if !is_archive(directory) && !directory.join(crate::backup::manifest::FILE_NAME).exists() {
            let marker = serde_json::to_vec_pretty(&Marker { version: VERSION, cluster })?;
            crate::backup::manifest::put(&directory.join(MARKER), &marker)?;
        }
        ensure!(
            read_marker(directory)?.cluster == description.cluster,
            "{} is the archive of another cluster",
            directory.display()
        );
        Ok(lock)
    }

    fn wants_another(&self, writing: &[Generation], round: &Round) -> bool {
        match writing {
            [] => true,
            [only] => {
                only.began.elapsed() > self.retention / 4
                    || only.is_long()
                    || round.layout.as_ref().is_some_and(|it| *it != only.description.layout)
            }
            _ => false,
        }
    }

    fn begin(&self, round: &Round, progress: &Arc<Progress>) -> Result<Generation> {
        let source =
            Location { address: round.primaries[0].address.clone(), ..self.source.clone() };
        let description = Description::of(&source, (self.settings)(), progress)?;
        progress.keys.reset();
        Generation::begin(
            self.directory.join(format!("from-{}", crate::unix_ms())),
            &source,
            description,
            progress,
        )
    }

    /// Removes the generations that a later one makes needless for the time retained, and those
    /// that never covered a moment.
    fn prune(&self, writing: &[Generation]) -> Result<()> {
        let horizon = crate::unix_ms()
            .saturating_sub(self.retention.as_millis().try_into().unwrap_or(u64::MAX));
        let mut is_superseded = false;
        for (_, path) in generations(&self.directory)?.into_iter().rev() {
            let mut first = None;
            if !is_superseded {
                timeline::walk(&path, |moment| {
                    first = moment.is_whole().then_some(moment.unix_ms);
                    if first.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
                })?;
            }
            if first.is_none() && writing.iter().all(|it| it.directory() != path) {
                // A reader sees all of it or none.
                let doomed = self.directory.join(DOOMED);
                fs::remove_dir_all(&doomed).ok();
                fs::rename(&path, &doomed)
                    .and_then(|()| fs::remove_dir_all(&doomed))
                    .with_context(|| format!("cannot remove {}", path.display()))?;
            }
            is_superseded |= first.is_some_and(|first| first <= horizon);
        }
        Ok(())
    }
}
