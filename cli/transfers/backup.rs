//! `slotwise backup`

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;
use slotwise_transfer::Progress;
use slotwise_transfer::backup::{self, Backup};
use slotwise_transport::control::unix_ms;

use super::presence::record_backup;
use super::progress::{Report, remark};
use super::{lasting_settings, locate};
use crate::access::Access;
use crate::output::say;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  slotwise backup backups/monday\n  \
    slotwise backup --keep 7 --from-replicas backups\n  slotwise backup --verify backups/monday")]
pub struct Arguments {
    /// A directory that holds no backup yet
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// Take no backup, but check the one in DIR
    #[arg(long, conflicts_with_all = ["keep", "from_replicas"])]
    verify: bool,
    /// Put it in a new directory under DIR, and once it is verified leave only the latest N there
    #[arg(long, value_name = "N")]
    keep: Option<NonZeroUsize>,
    /// Spare the primaries, where a shard has a replica
    #[arg(long)]
    from_replicas: bool,
    #[command(flatten)]
    access: Access,
}

pub fn run(Arguments { directory, verify, keep, from_replicas, access }: Arguments) -> Result<()> {
    if verify {
        return check(&directory, access.json);
    }
    let directory = if keep.is_some() { backup::name_next(&directory) } else { directory };
    let (source, settings) = (locate(&access.cluster)?, lasting_settings(&access.cluster));
    let backup =
        Backup { source, directory: directory.clone(), prefers_replicas: from_replicas, settings };
    let report = Report::new("Backed up", access.json, Progress::new(remark));
    let (began, taken) = (unix_ms(), report.during(|progress| backup.take(progress)));
    let record = || record_backup(&access.cluster, began, &directory, &report.progress());
    let Some(count) = keep else {
        taken?;
        report.sum_up(json!({ "directory": directory.display().to_string() }));
        record();
        return Ok(());
    };
    // The directory is our own, and failed attempts must not fill the disk.
    let verified = taken.and_then(|()| backup::verify(&directory, &Progress::default()));
    verified.inspect_err(|_| drop(std::fs::remove_dir_all(&directory)))?;
    record();
    let removed = backup::remove_older(&directory, count.get())?;
    let removed = Vec::from_iter(removed.iter().map(|path| path.display().to_string()));
    report.sum_up(
        json!({ "directory": directory.display().to_string(), "removed_backups": removed }),
    );
    if !access.json {
        say(format!("It is in {}.", directory.display()));
        removed.iter().for_each(|path| say(format!("Removed {path}.")));
    }
    Ok(())
}

fn check(directory: &Path, as_json: bool) -> Result<()> {
    let report = Report::new("Verified", as_json, Progress::new(remark));
    let manifest = report.during(|progress| backup::verify(directory, progress))?;
    let (source, files) = (&manifest.source, manifest.files.len());
    report.sum_up(json!({ "version": manifest.version, "time": manifest.time, "cluster": source.cluster, "files": files }));
    match manifest.time.as_ref().zip(source.server_version.as_ref()) {
        _ if as_json => {}
        Some((time, server)) => say(format!("It is of {time}, from {}.", server.escape_debug())),
        None => say("It has format 1, which does not say whether a shard is missing."),
    }
    Ok(())
}
