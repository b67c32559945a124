//! Replacing files so that a crash leaves the old one or the new one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// Where the next version of `path` is written. The name is fixed, so crashes leave at most one.
pub fn draft_of(path: &Path) -> PathBuf {
    path.with_added_extension("tmp")
}

/// Gives `path` this content, durably and with the permissions that it had.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let path = &path.canonicalize().unwrap_or_else(|_| path.into());
    let mut draft = File::create(draft_of(path))?;
    if let Ok(metadata) = path.metadata() {
        draft.set_permissions(metadata.permissions())?;
    }
    draft.write_all(content)?;
    draft.sync_all()?;
    publish(&draft_of(path), path)
}

/// Durably renames a file whose content is durable already.
pub fn publish(draft: &Path, path: &Path) -> io::Result<()> {
    fs::rename(draft, path)?;
    sync_parent(path)
}

/// Makes the name of `path` durable.
pub fn sync_parent(path: &Path) -> io::Result<()> {
    File::open(std::path::absolute(path)?.parent().unwrap_or(path))?.sync_all()
}
