//! `slotwise backup` and `slotwise restore`

use std::path::PathBuf;

use anyhow::Result;

use super::SelectionOptions;
use super::progress::show;
use crate::access::Access;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  slotwise backup backups/monday")]
pub struct BackupArguments {
    /// A directory that holds no backup yet
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    #[command(flatten)]
    access: Access,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  slotwise restore backups/monday")]
pub struct RestoreArguments {
    /// A directory that `slotwise backup` has written
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    #[command(flatten)]
    selection: SelectionOptions,
    #[command(flatten)]
    access: Access,
}

pub fn backup(BackupArguments { directory, access }: BackupArguments) -> Result<()> {
    let seed = crate::block_on(async { Ok(access.cluster.server(false).await.to_string()) })?;
    show("Backed up", access.json, |progress| {
        slotwise_transfer::back_up(&seed, &directory, progress)
    })
}

pub fn restore(RestoreArguments { directory, selection, access }: RestoreArguments) -> Result<()> {
    let seed = crate::block_on(async { Ok(access.cluster.server(true).await.to_string()) })?;
    show("Restored", access.json, |progress| {
        slotwise_transfer::restore(&seed, &directory, selection.into(), progress)
    })
}
