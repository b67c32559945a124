//! Rewriting: a snapshot becomes the new base, and a new increment starts at the same moment.
//! The manifest on disk leads to all the data at every step.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use slotwise_engine::Outcome;

use super::Manifest;
use crate::clock::Moment;
use crate::dispatch::Request;
use crate::files;
use crate::node::Node;
use crate::snapshot::Purpose;

impl Node {
    /// Starts a rewrite. False if that has to wait for a lane, or has failed.
    pub(in crate::persistence) fn start_rewrite(&mut self) -> bool {
        if !self.db.can_begin_snapshot() {
            return false;
        }
        self.persistence.rewrites.wanted = false;
        match self.start_increment() {
            Ok(manifest) => {
                self.snapshot_to_file(Purpose::Rewrite, manifest.path_of(&manifest.next_base()))
            }
            Err(error) => self.persistence.rewrites.note(
                "rewriting the append-only file",
                Moment::now(),
                Err(error),
            ),
        }
    }

    fn start_increment(&mut self) -> Result<Manifest> {
        self.publish_journal();
        if let Some(cut) = &mut self.persistence.cut_tail
            && let Some(tail) = &cut.unsaved
        {
            files::replace(&cut.kept_in, tail)
                .with_context(|| format!("cannot write {}", cut.kept_in.display()))?;
            cut.unsaved = None;
        }
        let mut manifest = Manifest::read(&self.config)?;
        let directory = &manifest.directory;
        fs::create_dir_all(directory)
            .and_then(|()| files::sync_parent(directory))
            .with_context(|| format!("cannot create {}", directory.display()))?;
        let Some(aof) = &mut self.persistence.aof else { return Ok(manifest) };
        // Only the last part may ever be found cut short.
        if aof.needs_rewrite || aof.make_durable(self.replication.offset()).is_err() {
            aof.is_complete = false;
        }
        let part = manifest.next_increment();
        let path = manifest.path_of(&part);
        let file =
            File::create(&path).with_context(|| format!("cannot create {}", path.display()))?;
        if aof.is_complete {
            manifest.increments.push(part.clone());
            manifest.write()?;
        }
        aof.increment = Some((part, Arc::new(file)));
        aof.buffer.clear();
        // Until the new base is in place, a file that had failed still holds nothing new.
        aof.needs_rewrite |= aof.failure.is_some() && !aof.is_complete;
        aof.encoder = None;
        Ok(manifest)
    }

    pub fn rewrite_ended(&mut self, started: Moment, outcome: io::Result<u64>) {
        let outcome = outcome.map_err(Into::into).and_then(|_| self.switch_base());
        self.persistence.rewrites.note("rewriting the append-only file", started, outcome);
        self.write_append_only_file();
    }

    fn switch_base(&mut self) -> Result<()> {
        let old = Manifest::read(&self.config)?;
        let mut new = old.clone();
        new.base = Some(old.next_base());
        let current = self.persistence.aof.as_ref().and_then(|aof| aof.increment.as_ref());
        new.increments = current.map(|(part, _)| part.clone()).into_iter().collect();
        new.write()?;
        if let Some(aof) = &mut self.persistence.aof {
            aof.size = new.parts().map(|part| new.size_of(part)).sum();
            (aof.base_size, aof.is_complete, aof.needs_rewrite) = (aof.size, true, false);
        }
        let replaced = old.parts().filter(|part| !new.increments.contains(part));
        replaced.for_each(|part| delete(&old.path_of(part)));
        Ok(())
    }
}

/// Frees the name at once, since a new part may take it. Freeing the blocks takes a while, and
/// happens when another thread closes the file.
fn delete(path: &Path) {
    let file = File::open(path);
    if let Err(error) = fs::remove_file(path) {
        tracing::warn!("cannot delete {}: {error}", path.display());
    }
    tokio::task::spawn_blocking(move || drop(file));
}

/// BGREWRITEAOF
pub fn bgrewriteaof(Request { node, client, .. }: &mut Request) -> Outcome {
    if node.snapshots.running(Purpose::Rewrite).is_some() {
        return Err("ERR Background append only file rewriting already in progress".into());
    }
    // A snapshot must not hold half a transaction.
    let state = if !client.may_block() || !node.db.can_begin_snapshot() {
        node.persistence.rewrites.wanted = true;
        node.work.notify_one();
        "scheduled"
    } else if node.start_rewrite() {
        "started"
    } else {
        let cause = node.persistence.rewrites.failure.as_ref().map_or("", |(_, cause)| cause);
        return Err(format!("ERR Can't execute an AOF background rewriting: {cause}").into());
    };
    client.reply.simple(format!("Background append only file rewriting {state}"));
    Ok(())
}
