//! A directory that keeps the latest few backups, each in a directory named by its time.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};

use super::manifest::{self, Manifest};

const PREFIX: &str = "backup-";

pub fn name_next(parent: &Path) -> PathBuf {
    let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
    parent.join(format!("{PREFIX}{}", time.replace(':', "")))
}

/// Leaves `count` whole backups of the same source, `newest` among them. Returns those that it removed.
pub fn remove_older(newest: &Path, count: usize) -> Result<Vec<PathBuf>> {
    let cluster = Manifest::read(newest)?.source.cluster;
    let is_older = |path: &PathBuf| {
        path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(PREFIX))
            && path.as_path() < newest
            && Manifest::read(path).is_ok_and(|it| it.source.cluster == cluster)
    };
    let entries = newest.with_file_name("").read_dir()?.flatten();
    let mut older = Vec::from_iter(entries.map(|entry| entry.path()).filter(is_older));
    older.sort();
    older.truncate(older.len().saturating_sub(count - 1));
    for path in &older {
        // Without its manifest, what is left of it cannot pass for a backup.
        let removed =
            fs::remove_file(path.join(manifest::FILE_NAME)).and_then(|()| fs::remove_dir_all(path));
        removed.with_context(|| format!("cannot remove {}", path.display()))?;
    }
    Ok(older)
}
