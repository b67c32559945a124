//! Rewriting: a snapshot becomes the new base, and a new increment starts at the same moment.
//! The manifest on disk leads to all the data at every step.

use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::AppendOnly;
use crate::config::Config;
use crate::offset::Offset;
use crate::persistence::manifest::Manifest;
use crate::platform::Moment;

const REWRITING: &str = "rewriting the append-only file";

impl AppendOnly {
    /// Whether the files on disk do not lead to the present data.
    pub fn needs_rewrite(&self) -> bool {
        self.log.as_ref().is_some_and(|log| !log.is_complete || log.needs_rewrite)
    }

    pub fn want_rewrite(&mut self) {
        self.rewrites.is_wanted = true;
    }

    /// While no rewrite is running, wants one if the file is broken or has grown.
    pub fn check_growth(&mut self, config: &Config) {
        let Some(log) = &self.log else { return };
        let growth = log.size.saturating_sub(log.base_size) * 100 / log.base_size.max(1);
        let has_grown = log.size > config.auto_aof_rewrite_min_size as u64
            && (1..=growth).contains(&config.auto_aof_rewrite_percentage);
        self.rewrites.is_wanted |= has_grown || self.needs_rewrite();
    }

    pub fn is_rewrite_due(&self) -> bool {
        self.rewrites.is_wanted && self.rewrites.may_retry(self.clock.now())
    }

    pub fn rewrite_failure(&self) -> Option<&str> {
        self.rewrites.failure()
    }

    /// Returns where a snapshot of this moment, which is at `offset`, must go; or `None` on a failure.
    pub fn begin_rewrite(&mut self, config: &Config, offset: Offset) -> Option<PathBuf> {
        self.rewrites.is_wanted = false;
        let (now, manifest) = (self.clock.now(), self.start_increment(config, offset));
        let manifest =
            manifest.map_err(|error| self.rewrites.note(REWRITING, (now, now), Err(error)));
        manifest.ok().map(|manifest| manifest.path_of(&manifest.next_base()))
    }

    fn start_increment(&mut self, config: &Config, offset: Offset) -> Result<Manifest> {
        if let Some(cut) = &mut self.cut_tail
            && let Some(tail) = &cut.unsaved
        {
            self.disk
                .replace(&cut.kept_in, tail)
                .with_context(|| format!("cannot write {}", cut.kept_in.display()))?;
            cut.unsaved = None;
        }
        let mut manifest = Manifest::read(config, &*self.disk)?;
        let directory = &manifest.directory;
        self.disk
            .create_directory(directory)
            .with_context(|| format!("cannot create {}", directory.display()))?;
        let Some(log) = &mut self.log else { return Ok(manifest) };
        // Only the last part may ever be found cut short.
        if log.needs_rewrite || log.make_durable(offset).is_err() {
            log.is_complete = false;
        }
        let part = manifest.next_increment();
        let path = manifest.path_of(&part);
        let file = self
            .disk
            .create_log(&path)
            .with_context(|| format!("cannot create {}", path.display()))?;
        if log.is_complete {
            manifest.increments.push(part.clone());
            manifest.write(&*self.disk)?;
        }
        log.increment = Some((part, file));
        log.buffer.clear();
        // Until the new base is in place, a file that had failed still holds nothing new.
        log.needs_rewrite |= log.failure.is_some() && !log.is_complete;
        log.encoder = None;
        Ok(manifest)
    }

    pub fn end_rewrite(&mut self, config: &Config, started: Moment, outcome: io::Result<()>) {
        let outcome = outcome.map_err(Into::into).and_then(|()| self.switch_base(config));
        self.rewrites.note(REWRITING, (started, self.clock.tick()), outcome);
        // The next write ends any failure.
        self.has_unwritten = self.is_on();
    }

    /// The manifest goes first, so that it never names a part that is gone.
    pub fn delete_files(&self, config: &Config) -> Result<()> {
        let manifest = Manifest::read(config, &*self.disk)?;
        if manifest.parts().next().is_some() {
            self.disk.remove(&manifest.path())?;
        }
        Ok(manifest.parts().try_for_each(|part| self.disk.remove(&manifest.path_of(part)))?)
    }

    fn switch_base(&mut self, config: &Config) -> Result<()> {
        let old = Manifest::read(config, &*self.disk)?;
        let mut new = old.clone();
        new.base = Some(old.next_base());
        let current = self.log.as_ref().and_then(|log| log.increment.as_ref());
        new.increments = current.map(|(part, _)| part.clone()).into_iter().collect();
        new.write(&*self.disk)?;
        if let Some(log) = &mut self.log {
            log.size = new.size(&*self.disk);
            (log.base_size, log.is_complete, log.needs_rewrite) = (log.size, true, false);
        }
        let replaced = old.parts().filter(|part| !new.increments.contains(part));
        for path in replaced.map(|part| old.path_of(part)) {
            if let Err(error) = self.disk.remove(&path) {
                tracing::warn!("cannot delete {}: {error}", path.display());
            }
        }
        Ok(())
    }
}
