//! The containers behind keys and values; they know no command.

mod buffer;
pub mod intset;
pub mod listpack;
pub mod lzf;
pub mod quicklist;

pub use intset::Intset;
pub use listpack::{Element, Listpack};
pub use quicklist::Quicklist;

mod agenda;
mod dict;
mod entry;
mod record;
pub mod slab;
pub mod table;

pub use agenda::{Agenda, Appointment};
pub use dict::{Dict, View};
pub use entry::{Entry, Payload};
pub use record::{Record, RecordRef, prefetch};
