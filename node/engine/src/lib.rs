//! The keyspace and its commands, without sockets, files or a clock.
pub mod rdb;

mod args;
mod call;
pub mod commands;
pub mod db;
mod error;
mod limits;
pub mod long_double;
#[cfg(test)]
mod testing;
pub mod value;

pub use args::{Args, Keyword};
pub use call::{Call, Effects, Handler, Timeout, Wait};
pub use db::Db;
pub use error::{Error, Outcome};
pub use limits::Limits;
