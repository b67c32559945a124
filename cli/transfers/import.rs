//! `slotwise import`

use std::path::PathBuf;

use anyhow::Result;
use slotwise_transfer::{LiveImport, Notice, Progress, Selection, import_files};
use slotwise_transport::control::companion::Kind;

use super::presence::Presence;
use super::progress::{Report, remark};
use super::remote::{Remote, RemoteOptions};
use super::running::RunningOptions;
use super::{SelectionOptions, locate};
use crate::access::Access;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  slotwise import dump.rdb\n  slotwise import appendonlydir\n  \
    slotwise import --follow redis://old-redis:6379"
)]
#[command(mut_group("remote", |group| group.requires("follow")))]
#[command(mut_group("running", |group| group.requires("follow")))]
pub struct Arguments {
    /// RDB files, append-only files, or directories of those
    #[arg(value_name = "FILE", required_unless_present = "follow", conflicts_with = "follow")]
    files: Vec<PathBuf>,
    /// A live server, or any node of a cluster, to copy and then follow until Ctrl-C
    #[arg(long, value_name = "HOST:PORT,...|URL")]
    follow: Option<String>,
    /// Make the cluster equal to the source, and delete the keys that it has of its own
    #[arg(long, requires = "follow")]
    mirror: bool,
    /// Copy by SCAN and follow keyspace notifications, as is done anyway if PSYNC is refused
    #[arg(long, requires = "follow")]
    scan: bool,
    /// Where to remember how far it has come [default: ~/.local/state/slotwise]
    #[arg(long, requires = "follow", value_name = "DIR")]
    state_dir: Option<PathBuf>,
    #[command(flatten)]
    remote: RemoteOptions,
    #[command(flatten)]
    running: RunningOptions,
    #[command(flatten)]
    selection: SelectionOptions,
    #[command(flatten)]
    access: Access,
}

fn announce(notice: Notice) {
    match notice {
        Notice::InSync => eprintln!(
            "In sync. To cut over, stop the writes to the source, press Ctrl-C, promote the target if it is a standby, and then switch your clients."
        ),
        other => remark(other),
    }
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { files, follow, mirror, scan, state_dir, remote, running, selection, access } =
        arguments;
    let (target, mut selection) = (locate(&access.cluster)?, Selection::from(selection));
    let report = Report::new("Imported", access.json, Progress::new(announce));
    let Some(source) = follow else {
        return report.show(|progress| import_files(&target, &files, &selection, progress));
    };
    let Remote { location: source, name: source_name, database } =
        remote.locate(&source, selection.db)?;
    selection.db = database;
    let state_directory = state_dir.or_else(|| Some(dirs::state_dir()?.join("slotwise")));
    let presence =
        Presence { cluster: access.cluster, kind: Kind::Follower, subject: source_name.clone() };
    let import = LiveImport {
        source,
        source_name,
        target,
        selection,
        is_mirror: mirror,
        scans: scan,
        state_directory,
    };
    running.run(presence, report.progress(), move |stop| {
        report.show(|progress| import.run(stop, progress))
    })
}
