//! Importing from files.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::layout::Layout;
use crate::progress::Progress;
use crate::replay::Replayed;
use crate::selection::Selection;
use crate::servers::Location;
use crate::snapshot::load_files;
use crate::target::Target;

/// Each is a snapshot or an append-only file.
pub fn import_files(
    location: &Location,
    files: &[PathBuf],
    selection: &Selection,
    progress: &Progress,
) -> Result<()> {
    let mut target = Target::reach(location, &Layout::PLAIN)?;
    let replay = |path: &PathBuf| {
        Replayed::of_append_only(path).with_context(|| format!("cannot read {}", path.display()))
    };
    let replayed = files.iter().map(replay).collect::<Result<Vec<_>>>()?;
    let snapshots = files.iter().zip(&replayed);
    let snapshots =
        snapshots.map(|(path, it)| it.as_ref().map_or(path.clone(), Replayed::snapshot));
    load_files(&Vec::from_iter(snapshots), &mut target, selection, false, progress)
}
