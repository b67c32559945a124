//! The commands that move data in and out.

pub mod archive;
pub mod backup;
pub mod compare;
pub mod import;
mod presence;
mod progress;
mod remote;
pub mod restore;
mod running;

use slotwise_admin::entries::{Entries, Role};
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
    /// The database that takes the keys of --db [default: 0, but with --at the same one]
    #[arg(long, requires = "db", value_name = "N")]
    into_db: Option<u64>,
}

impl From<SelectionOptions> for Selection {
    fn from(SelectionOptions { replace, db, into_db }: SelectionOptions) -> Selection {
        let existing = if replace { Existing::Replaced } else { Existing::Refused };
        Selection { existing, db, into_db: into_db.unwrap_or(0), ..Selection::default() }
    }
}

/// See [`Entries::server`].
fn locate(entries: &Entries) -> anyhow::Result<Location> {
    crate::block_on(async {
        let address = entries.server().await;
        if let Some(Role::Router(_)) = Role::at(&address).await {
            eprintln!(
                "slotwise: warning: no node behind {address} answers, and a router hides failovers, which may lose keys"
            );
        }
        Ok(Location::of_own_cluster(address.to_string()))
    })
}

/// Empty for anything but a Slotwise cluster.
fn lasting_settings(entries: &Entries) -> Settings {
    let cluster = crate::block_on(presence::reach(entries)).ok();
    cluster.map(|it| crate::config::all_of(&it.topology)).unwrap_or_default()
}
