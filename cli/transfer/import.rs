//! `slotwise import`: from RDB files, or from a live server until cut-over.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use anyhow::{Context, Result, ensure};
use slotwise_admin::interruptions::Interruptions;

use super::connection::{Connection, Credentials, primaries};
use super::follow::Follower;
use super::in_parallel;
use super::progress::Progress;
use super::snapshot::{Selection, load_files};
use super::target::Target;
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
    selection: Selection,
    #[command(flatten)]
    access: Access,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let Arguments { files, follow, source_user, source_ca_cert_file, selection, access } =
        arguments;
    let cluster = access.cluster.to_string();
    let Some(source) = follow else {
        let mut target = Target::reach(&cluster)?;
        return Progress::show("Imported", access.json, |progress| {
            load_files(&files, &mut target, selection, progress)
        });
    };
    let password = std::env::var("SLOTWISE_SOURCE_AUTH").ok();
    ensure!(
        source_user.is_none() || password.is_some(),
        "--source-user needs that user's password in SLOTWISE_SOURCE_AUTH"
    );
    let credentials = Credentials::of_source(source_user, password, source_ca_cert_file)?;
    let (stop, mut interruptions) = (Arc::new(AtomicBool::new(false)), Interruptions::new()?);
    let session = Session { source, credentials, cluster, selection, stop: stop.clone() };
    let mut work = tokio::task::spawn_blocking(move || {
        Progress::show("Imported", access.json, |progress| session.run(progress))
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

struct Session {
    source: String,
    credentials: Credentials,
    cluster: String,
    selection: Selection,
    stop: Arc<AtomicBool>,
}

impl Session {
    fn run(&self, progress: &Progress) -> Result<()> {
        let assignments = || Connection::open(&self.source, &self.credentials)?.assignments();
        let before = assignments()?;
        let sources = primaries(&before);
        let behind = AtomicUsize::new(sources.len());
        let follow = |address: &String| {
            let announce = || {
                if behind.fetch_sub(1, Relaxed) == 1 {
                    eprintln!(
                        "In sync. Stop the writes to the source, press Ctrl-C, and then switch your clients."
                    );
                }
            };
            let follower = Target::reach(&self.cluster).and_then(|target| {
                Follower::start(address, &self.credentials, target, self.selection, progress)
            });
            let outcome = follower.and_then(|mut follower| follower.follow(&self.stop, announce));
            self.stop.store(true, Relaxed);
            outcome.with_context(|| format!("cannot follow {address}"))
        };
        in_parallel(&sources, follow)?;
        ensure!(
            assignments()? == before,
            "the source was resharded or failed over meanwhile; import again with --replace"
        );
        Ok(())
    }
}
