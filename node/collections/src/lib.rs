//! The containers behind keys and values; they know no command.

mod buffer;
mod deadline_queue;
mod dict;
mod entry;
pub mod intset;
pub mod listpack;
pub mod lzf;
pub mod packed;
mod prefetch;
pub mod quicklist;
pub mod ranked;
mod record;
mod repeatable;
pub mod slab;
pub mod table;

pub use deadline_queue::{Deadline, DeadlineQueue};
pub use dict::{Dict, View};
pub use entry::{Entry, Payload};
pub use intset::Intset;
pub use listpack::{Element, Listpack};
pub use packed::{PackedMap, PackedSet};
pub use prefetch::prefetch;
pub use quicklist::Quicklist;
pub use ranked::{RankedSet, Score};
pub use record::Record;
pub use repeatable::make_repeatable;
