//! `slotwise import`

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Result, ensure};
use slotwise_admin::interruptions::Interruptions;
use slotwise_transfer::{LiveImport, import_files};
use slotwise_transport::client::Dialer;
use tokio::task::spawn_blocking;

use super::SelectionOptions;
use super::progress::show;
use crate::access::Access;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  slotwise import dump.rdb\n  slotwise import --follow old-redis:6379"
)]
pub struct Arguments {
    /// RDB files to load
    #[arg(required_unless_present = "follow", conflicts_with = "follow", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// A live Redis, or any node of a Redis Cluster, to copy and then follow until Ctrl-C. Its
    /// password is taken from SLOTWISE_SOURCE_AUTH
    #[arg(long, value_name = "HOST:PORT")]
    follow: Option<String>,
    /// The user to follow as, if not the default one
    #[arg(long, requires = "follow", value_name = "NAME")]
    source_user: Option<String>,
    /// Follow by TLS, trusting this authority
    #[arg(long, requires = "follow", value_name = "FILE")]
    source_ca_cert_file: Option<PathBuf>,
    #[command(flatten)]
    selection: SelectionOptions,
    #[command(flatten)]
    access: Access,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let Arguments { files, follow, source_user, source_ca_cert_file, selection, access } =
        arguments;
    let (seed, selection) = (access.cluster.server(true).await.to_string(), selection.into());
    let Some(source) = follow else {
        let import = move |progress: &_| import_files(&seed, &files, selection, progress);
        return spawn_blocking(move || show("Imported", access.json, import)).await?;
    };
    let password = std::env::var("SLOTWISE_SOURCE_AUTH").ok();
    ensure!(
        source_user.is_none() || password.is_some(),
        "--source-user needs that user's password in SLOTWISE_SOURCE_AUTH"
    );
    let dialer = Dialer::of_source(source_user, password, source_ca_cert_file)?;
    let (stop, mut interruptions) = (Arc::new(AtomicBool::new(false)), Interruptions::new()?);
    let (import, stopped) = (LiveImport { source, dialer, seed, selection }, Arc::clone(&stop));
    let mut work = spawn_blocking(move || {
        show("Imported", access.json, |progress| import.run(&stopped, progress))
    });
    loop {
        tokio::select! {
            outcome = &mut work => return outcome?,
            () = interruptions.next() => {}
        }
        if stop.swap(true, Relaxed) {
            eprintln!("slotwise: abandoned; the cluster has only part of the data");
            std::process::exit(1);
        }
        eprintln!("Finishing with what the source has now. Press Ctrl-C again to abandon.");
    }
}
