//! The commands that move data in and out.

pub mod archive;
pub mod backup;
pub mod compare;
pub mod import;
mod progress;
mod remote;
pub mod restore;
mod running;

use slotwise_admin::cluster::Cluster;
use slotwise_admin::entries::Entries;
use slotwise_transfer::backup::manifest::Settings;
use slotwise_transfer::{Existing, Location, Selection};

#[derive(clap::Args, Clone, Copy)]
struct SelectionOptions {
    /// Overwrite keys that the cluster has already, instead of stopping at the first
    #[arg(long)]
    replace: bool,
    /// Take only this database. Without it, each goes into the one with its number
    #[arg(long, value_name = "N")]
    db: Option<u64>,
    /// The database that takes the keys of --db
    #[arg(long, requires = "db", default_value_t = 0, value_name = "N")]
    into_db: u64,
}

impl From<SelectionOptions> for Selection {
    fn from(SelectionOptions { replace, db, into_db }: SelectionOptions) -> Selection {
        let existing = if replace { Existing::Replaced } else { Existing::Refused };
        Selection { existing, db, into_db, ..Selection::default() }
    }
}

/// See [`Entries::server`].
fn locate(entries: &Entries, may_be_router: bool) -> anyhow::Result<Location> {
    let address = crate::block_on(async { Ok(entries.server(may_be_router).await) })?;
    Ok(Location::of_own_cluster(address.to_string()))
}

/// Empty for anything but a Slotwise cluster.
fn lasting_settings(entries: &Entries) -> Settings {
    let cluster = crate::block_on(Cluster::reach(entries)).ok();
    let cluster = cluster.filter(|it| it.topology.cluster_id != 0);
    cluster.map(|it| crate::config::all_of(&it.topology)).unwrap_or_default()
}
