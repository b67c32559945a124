//! The commands that move data in and out.

pub mod backup;
pub mod import;
mod progress;

use slotwise_transfer::Selection;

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
        Selection { replace, db, into_db }
    }
}
