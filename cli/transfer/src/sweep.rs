//! Deleting the keys of a target that a snapshot does not have.
//!
//! The names on both sides go to temporary files, shared out by their hashes, and are compared one
//! share at a time. So memory hardly grows with the data.

use std::collections::HashSet;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use anyhow::{Context, Result};

use crate::progress::Progress;
use crate::selection::Selection;
use crate::servers::Request;
use crate::target::Target;

const SHARES: usize = 32;
const DELETIONS_AT_ONCE: usize = 1000;
const NO_ROOM: &str = "cannot write a temporary file; TMPDIR chooses where";

/// The keys that are to stay, by their places in the target.
pub struct Census {
    hasher: RandomState,
    shares: Shares,
}

struct Shares(Vec<BufWriter<File>>);

impl Shares {
    fn new() -> Result<Shares> {
        let files = (0..SHARES).map(|_| tempfile::tempfile().map(BufWriter::new));
        Ok(Shares(files.collect::<io::Result<_>>().context(NO_ROOM)?))
    }

    fn add(&mut self, hash: u64, rest: &[&[u8]]) -> Result<()> {
        let file = &mut self.0[hash as usize % SHARES];
        file.write_all(&hash.to_le_bytes()).context(NO_ROOM)?;
        rest.iter().try_for_each(|bytes| file.write_all(bytes)).context(NO_ROOM)
    }

    fn read(self) -> impl Iterator<Item = Result<BufReader<File>>> {
        self.0.into_iter().map(|writer| {
            let mut file = writer.into_inner().context(NO_ROOM)?;
            file.rewind()?;
            Ok(BufReader::new(file))
        })
    }
}

/// `None` at the end of the file.
fn number(input: &mut BufReader<File>) -> io::Result<Option<u64>> {
    let mut bytes = [0; 8];
    if input.fill_buf()?.is_empty() {
        return Ok(None);
    }
    input.read_exact(&mut bytes).map(|()| Some(u64::from_le_bytes(bytes)))
}

impl Census {
    pub fn new() -> Result<Census> {
        Ok(Census { hasher: RandomState::new(), shares: Shares::new()? })
    }

    pub fn keep(&mut self, database: u64, key: &[u8]) -> Result<()> {
        self.shares.add(self.hasher.hash_one((database, key)), &[])
    }

    /// Deletes every other key that `selection` would have taken. `is_elsewhere` may spare a key
    /// whose name does not tell which shard of the source it came from.
    pub fn sweep(
        self,
        target: &mut Target,
        selection: &Selection,
        progress: &Progress,
        mut is_elsewhere: impl FnMut(u64, &[u8]) -> Result<bool>,
    ) -> Result<()> {
        let found = self.list(target, selection)?;
        let mut deletions = Vec::new();
        for (kept, found) in self.shares.read().zip(found.read()) {
            let (mut kept, mut found) = (kept?, found?);
            let kept = std::iter::from_fn(|| number(&mut kept).transpose());
            let kept = kept.collect::<io::Result<HashSet<_>>>()?;
            while let Some(hash) = number(&mut found)? {
                let (database, len) =
                    number(&mut found)?.zip(number(&mut found)?).context(NO_ROOM)?;
                let mut key = vec![0; len as usize];
                found.read_exact(&mut key)?;
                let from = selection.origin(database).unwrap_or(database);
                let is_renamed = || *target.naming.key_at_source((from, database), &key) != key;
                let stays = kept.contains(&hash) || (is_renamed() && is_elsewhere(from, &key)?);
                if !stays {
                    deletions.push(Request::new((database, &key), &[&b"UNLINK"[..], &key]));
                    progress.removed.add(1);
                }
                if deletions.len() >= DELETIONS_AT_ONCE {
                    target.write(std::mem::take(&mut deletions))?;
                }
            }
        }
        target.write(deletions)
    }

    fn list(
        &self,
        Target { servers, naming, .. }: &mut Target,
        selection: &Selection,
    ) -> Result<Shares> {
        loop {
            let mut found = Shares::new()?;
            let is_sound = servers.walk(|_, database, keys| {
                let Some(from) = selection.origin(database) else { return Ok(()) };
                for key in keys {
                    if selection.takes(naming, from, &naming.key_at_source((from, database), &key))
                    {
                        let hash = self.hasher.hash_one((database, &key[..]));
                        let len = key.len() as u64;
                        found.add(hash, &[&database.to_le_bytes(), &len.to_le_bytes(), &key])?;
                    }
                }
                Ok(())
            })?;
            if is_sound {
                return Ok(found);
            }
        }
    }
}
