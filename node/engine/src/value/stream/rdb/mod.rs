//! Streams: their nodes, then the counters, then each group with its pending
//! entries and its consumers.

mod node;
mod read;
#[cfg(test)]
mod tests;
mod writer;

pub use read::read;
pub use writer::Writer;
