//! Redis's RDB format, for snapshots, full syncs and DUMP. Nothing here opens a file.

mod checksum;
mod error;
pub mod format;
mod source;
pub mod write;

pub use checksum::Checksum;
pub use error::Error;
pub use source::Source;
