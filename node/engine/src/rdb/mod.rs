//! Redis's RDB format, for snapshots, full syncs and DUMP. Nothing here opens a file, and each
//! type of value reads and writes its own body.

mod decode;
pub mod encode;
pub mod payload;
mod reader;
#[cfg(test)]
mod tests;

pub use reader::{Item, Key, Reader};

pub use crate::codec::format::Version;
pub use crate::codec::{Checksum, Error, Source, write};
