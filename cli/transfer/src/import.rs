//! Importing from RDB files, or from a live server until cut-over.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use anyhow::{Context, Result, ensure};
use slotwise_transport::client::Dialer;

use crate::assignments::{assignments, primaries};
use crate::follow::Follower;
use crate::in_parallel;
use crate::layout::Layout;
use crate::progress::{Notice, Progress};
use crate::snapshot::{Selection, load_files};
use crate::target::Target;

/// Loads files into the cluster of the node at `seed`.
pub fn import_files(
    seed: &str,
    files: &[PathBuf],
    selection: Selection,
    progress: &Progress,
) -> Result<()> {
    load_files(files, &mut Target::reach(seed, &Layout::PLAIN)?, selection, progress)
}

pub struct LiveImport {
    /// The address of a server, or of any node of a cluster.
    pub source: String,
    /// For the source.
    pub dialer: Dialer,
    /// The address of any node of the target.
    pub seed: String,
    pub selection: Selection,
}

impl LiveImport {
    /// Copies the source, and follows it until `stop` is set and the target has caught up.
    pub fn run(&self, stop: &AtomicBool, progress: &Progress) -> Result<()> {
        let before = assignments(&self.source, &self.dialer)?;
        let layout = Layout::of_source(&self.source, &self.dialer)?;
        let sources = primaries(&before);
        let behind = AtomicUsize::new(sources.len());
        let follow = |address: &String| {
            let announce = || {
                if behind.fetch_sub(1, Relaxed) == 1 {
                    (progress.notify)(Notice::InSync);
                }
            };
            let follower = Target::reach(&self.seed, &layout).and_then(|target| {
                Follower::start(address, &self.dialer, target, self.selection, progress)
            });
            let outcome = follower.and_then(|mut follower| follower.follow(stop, announce));
            stop.store(true, Relaxed);
            outcome.with_context(|| format!("cannot follow {address}"))
        };
        in_parallel(&sources, follow)?;
        ensure!(
            assignments(&self.source, &self.dialer)? == before,
            "the source was resharded or failed over meanwhile; import again with --replace"
        );
        Ok(())
    }
}
