//! The primitives of the RDB format: lengths, strings, opcodes and checksums. They know no value.

mod checksum;
mod error;
pub mod format;
pub mod legacy;
pub mod module;
mod source;
pub mod write;

pub use checksum::Checksum;
pub use error::Error;
pub use source::Source;

/// Appends the version and checksum to the body of a DUMP payload.
pub fn seal(body: &mut Vec<u8>, version: format::Version) {
    body.extend((version as u16).to_le_bytes());
    body.extend(Checksum::of(body));
}
