//! The keyspace and its commands, without sockets, files or a clock.
mod args;
mod bits;
mod call;
mod codec;
pub mod commands;
pub mod db;
mod error;
mod event_class;
mod geohash;
mod hyperloglog;
mod limits;
pub mod long_double;
mod murmur;
mod polygon;
pub mod rdb;
pub mod script;
#[cfg(test)]
mod testing;
pub mod value;
mod vector;

pub use args::{Args, Keyword};
pub use call::{Call, Effects, Handler, Timeout, Wait};
pub use db::Db;
pub use error::{Error, Outcome};
pub use limits::Limits;
pub use slotwise_collections::make_repeatable;
pub use slotwise_wire::resp::REDIS_VERSION;
