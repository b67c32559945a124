//! Deciding which slots and nodes go where, and having that done. Nothing here parses arguments or
//! prints.

pub mod balance;
pub mod moves;
pub mod removal;
mod room;
pub mod scaling;
mod weights;
