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
    /// Take only this database, when the source has several
    #[arg(long, value_name = "N")]
    db: Option<u64>,
}

impl From<SelectionOptions> for Selection {
    fn from(SelectionOptions { replace, db }: SelectionOptions) -> Selection {
        Selection { replace, db }
    }
}
