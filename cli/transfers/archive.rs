//! `slotwise archive`

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use slotwise_transfer::Progress;
use slotwise_transfer::archive::Archiver;
use slotwise_transport::control::companion::Kind;

use super::presence::{Presence, in_full};
use super::progress::{Report, remark};
use super::running::RunningOptions;
use super::{lasting_settings, locate};
use crate::access::Access;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  slotwise archive /srv/archive --retain 3d")]
pub struct Arguments {
    /// Where to keep the snapshots and changes
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// How far back a restore can go
    #[arg(long, default_value = "24h", value_parser = humantime::parse_duration, value_name = "TIME")]
    retain: Duration,
    #[command(flatten)]
    running: RunningOptions,
    #[command(flatten)]
    access: Access,
}

pub fn run(Arguments { directory, retain, running, access }: Arguments) -> Result<()> {
    ensure!(retain >= Duration::from_secs(4), "--retain must be at least 4s");
    let (source, entries) = (locate(&access.cluster)?, access.cluster);
    let presence =
        Presence { cluster: entries.clone(), kind: Kind::Archive, subject: in_full(&directory) };
    let settings = Box::new(move || lasting_settings(&entries));
    let archiver = Archiver { source, directory, retention: retain, settings };
    let report = Report::new("Archived", access.json, Progress::new(remark));
    running.run(presence, report.progress(), move |stop| {
        report.show(|progress| archiver.run(stop, progress))
    })
}
