//! Redis's RDB format, for snapshots, full syncs and DUMP. Nothing here opens a file.

mod checksum;
mod decode;
pub mod encode;
mod error;
pub(crate) mod format;
mod legacy;
pub mod payload;
mod pieces;
mod reader;
mod source;
mod stream;
#[cfg(test)]
mod tests;
pub mod write;

pub use checksum::Checksum;
pub use error::Error;
pub use pieces::Pieces;
pub use reader::{Item, Key, Reader};
pub use source::Source;
