//! Small hashes, sets and sorted sets, and the nodes of streams, each in one allocation.
//!
//! A listpack must be decoded from its start to find anything. Here the rows have an index of two
//! bytes each, which is searched four rows at a time. That index replaces the lengths that a
//! listpack keeps around each element, so it takes no more memory.

mod map;
mod rows;
pub mod scalar;
mod set;
#[cfg(test)]
mod tests;

use std::hash::{BuildHasher, Hasher};

pub use map::{PackedMap, Pairs};
pub use rows::{Position, Row, Rows};
pub use set::PackedSet;

/// It needs no secret: keys that all share one are merely compared in turn, as in a listpack.
#[inline]
fn fingerprint(key: &[u8]) -> u8 {
    let mut hasher = foldhash::quality::FixedState::default().build_hasher();
    hasher.write(key);
    (hasher.finish() >> 56) as u8
}
