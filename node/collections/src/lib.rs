//! The containers behind keys and values; they know no command.

mod buffer;
pub mod intset;
pub mod listpack;
pub mod lzf;
pub mod quicklist;

pub use intset::Intset;
pub use listpack::{Element, Listpack};
pub use quicklist::Quicklist;
