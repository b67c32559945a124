//! What backups, archives and followers tell their cluster, so that `status` and the page show them.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use slotwise_admin::cluster::Cluster;
use slotwise_admin::entries::Entries;
use slotwise_topology::{Backup, ChangeKind, Feature};
use slotwise_transfer::Progress;
use slotwise_transport::control::companion::Kind;
use slotwise_transport::control::{Announcer, Companion};

/// The coordinators may be replaced over the months, so they are looked up now and then.
const ANNOUNCEMENTS_PER_SURVEY: usize = 30;

/// A copy that runs until it is stopped.
pub struct Presence {
    pub cluster: Entries,
    pub kind: Kind,
    pub subject: String,
}

/// Fails for anything but a Slotwise cluster.
pub async fn reach(entries: &Entries) -> Result<Cluster> {
    let cluster = Cluster::reach(entries).await?;
    ensure!(cluster.topology.cluster_id != 0, "{entries} is in no cluster");
    Ok(cluster)
}

/// The same for `arch` and `./arch/`.
pub fn in_full(directory: &Path) -> String {
    let absolute = std::path::absolute(directory);
    absolute.as_deref().unwrap_or(directory).components().as_path().display().to_string()
}

impl Presence {
    pub async fn announce(self, progress: Arc<Progress>) {
        let Ok(mut cluster) = reach(&self.cluster).await else { return };
        let copy =
            Companion { kind: self.kind.into(), subject: self.subject, ..Default::default() };
        let mut announcer = Announcer::default();
        loop {
            for _ in 0..ANNOUNCEMENTS_PER_SURVEY {
                let lag_ms = progress.lag().map(|lag| lag.as_millis() as u64);
                let group = cluster.coordinators.addresses();
                announcer.announce(group, Companion { lag_ms, ..copy.clone() }).await;
            }
            cluster.survey_coordinators().await;
        }
    }
}

/// The backup is whole whether or not the coordinators hear of it.
pub fn record_backup(entries: &Entries, unix_ms: u64, directory: &Path, progress: &Progress) {
    let (keys, bytes) = (progress.keys.get(), progress.bytes.get());
    let backup = Backup { unix_ms, keys, bytes, directory: in_full(directory) };
    let recorded = crate::block_on(async {
        match reach(entries).await {
            Ok(mut cluster) if cluster.topology.has(Feature::LastBackup) => {
                cluster.commit(ChangeKind::BackedUp(backup)).await.map(drop)
            }
            _ => Ok(()),
        }
    });
    if let Err(error) = recorded {
        eprintln!("slotwise: warning: `slotwise status` will not show this backup: {error:#}");
    }
}
