//! Turning a snapshot and later commands into one snapshot. That takes the memory of a node with the
//! same data, since a node's own code does it.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use slotwise_wire::text;
use tempfile::TempDir;

/// A node appends to the last part, which must therefore be none of the user's.
const LAST_PART: &str = "end-of-replay.aof";

pub struct Replayed(TempDir);

impl Replayed {
    pub fn snapshot(&self) -> PathBuf {
        self.0.path().join("dump.rdb")
    }

    /// The first of `parts` may be a snapshot.
    pub fn of_parts(parts: &[&Path]) -> Result<Replayed> {
        let named =
            parts.iter().zip(1..).map(|(&part, number)| (part.into(), format!("part-{number}")));
        let named = Vec::from_iter(named);
        let lines =
            named.iter().zip(1..).map(|((_, name), at)| format!("file {name} seq {at} type i\n"));
        Replayed::of(&named, lines.collect::<String>().as_bytes())
    }

    /// `None` if `path` is no append-only file, nor the directory or manifest of one.
    pub fn of_append_only(path: &Path) -> Result<Option<Replayed>> {
        let is_manifest = |path: &Path| path.extension().is_some_and(|it| it == "manifest");
        let manifest = match path.is_dir() {
            true => {
                match &Vec::from_iter(entries(path)?.into_iter().filter(|it| is_manifest(it)))[..] {
                    [only] => only.clone(),
                    _ => bail!(
                        "a directory must hold one append-only file's manifest, as appendonlydir does"
                    ),
                }
            }
            false if is_manifest(path) => path.into(),
            false if has_commands(path)? => return Replayed::of_parts(&[path]).map(Some),
            false => return Ok(None),
        };
        let directory = std::path::absolute(&manifest)?.with_file_name("");
        let named = |path: PathBuf| Some((path.clone(), path.file_name()?.to_str()?.to_owned()));
        let parts =
            entries(&directory)?.into_iter().filter(|it| !is_manifest(it)).filter_map(named);
        Replayed::of(&Vec::from_iter(parts), &text::read(&manifest)?).map(Some)
    }

    fn of(parts: &[(PathBuf, String)], manifest: &[u8]) -> Result<Replayed> {
        let scratch = tempfile::tempdir().context("cannot make a temporary directory")?;
        let directory = scratch.path().join("appendonlydir");
        fs::create_dir(&directory)?;
        for (path, name) in parts {
            symlink(std::path::absolute(path)?, directory.join(name))?;
        }
        File::create_new(directory.join(LAST_PART))?;
        let last = format!("\nfile {LAST_PART} seq {} type i\n", u32::MAX - 1);
        fs::write(directory.join("appendonly.aof.manifest"), [manifest, last.as_bytes()].concat())?;
        slotwise_server::snapshot_from_log(scratch.path())?;
        Ok(Replayed(scratch))
    }
}

fn entries(directory: &Path) -> Result<Vec<PathBuf>> {
    fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect()
}

/// The file of Redis 6 may start with a snapshot, and only its name then tells.
fn has_commands(path: &Path) -> Result<bool> {
    if !path.metadata()?.is_file() {
        return Ok(false);
    }
    let mut first = [0];
    match File::open(path)?.read_exact(&mut first) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(false),
        outcome => Ok(outcome.map(|()| {
            b"*#".contains(&first[0]) || path.extension().is_some_and(|it| it == "aof")
        })?),
    }
}
