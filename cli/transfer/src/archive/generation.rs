//! A generation is a directory of chains that began together, and needs no other.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use anyhow::{Context, Result};

use super::chain::{Recorder, Shelf};
use crate::backup::manifest::{self, Description};
use crate::follow::Follower;
use crate::progress::Progress;
use crate::servers::Location;
use crate::survey::Round;

const DESCRIPTION: &str = "source.json";
/// Replaying fewer bytes of commands takes only seconds.
const FEW_COMMANDS: u64 = 256 << 20;

pub struct Generation {
    pub began: Instant,
    pub description: Description,
    shelf: Arc<Shelf>,
    follower: Follower,
}

impl Generation {
    pub fn begin(
        directory: PathBuf,
        source: &Location,
        description: Description,
        progress: &Arc<Progress>,
    ) -> Result<Generation> {
        let create = || {
            fs::create_dir(&directory)?;
            let mut file = manifest::create_private(&directory.join(DESCRIPTION))?;
            file.write_all(&serde_json::to_vec_pretty(&description)?)?;
            file.sync_all()?;
            File::open(directory.with_file_name(""))?.sync_all()
        };
        create().with_context(|| format!("cannot create {}", directory.display()))?;
        let (databases, progress) = (description.layout.databases, progress.clone());
        let [chains, snapshot_bytes, command_bytes] = Default::default();
        let shelf = Arc::new(Shelf {
            directory,
            databases,
            progress,
            chains,
            snapshot_bytes,
            command_bytes,
        });
        let shared = shelf.clone();
        let follower = Follower::new(&source.dialer, &shelf.progress, move || {
            Ok(Box::new(Recorder::new(shared.clone())))
        });
        Ok(Generation { began: Instant::now(), description, shelf, follower })
    }

    pub fn describe(directory: &Path) -> Result<Description> {
        let path = directory.join(DESCRIPTION);
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(&path)?)?);
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn directory(&self) -> &Path {
        &self.shelf.directory
    }

    /// See [`Follower::advance`].
    pub fn advance(&mut self, round: &Round) -> Result<Option<Instant>> {
        self.follower.advance(round)
    }

    /// Whether new snapshots would make a restore much quicker.
    pub fn is_long(&self) -> bool {
        let Shelf { snapshot_bytes, command_bytes, .. } = &*self.shelf;
        command_bytes.load(Relaxed) > FEW_COMMANDS.max(4 * snapshot_bytes.load(Relaxed))
    }
}
