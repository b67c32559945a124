//! A place in the replication stream.

use std::fmt;
use std::ops::Add;

/// The bytes of the stream up to a place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Offset(pub u64);

impl Offset {
    pub const ZERO: Offset = Offset(0);

    /// The protocol's offsets are signed, so a larger one could not be sent on.
    pub fn parse(text: &[u8]) -> Option<Offset> {
        slotwise_wire::number::parse_i64(text)?.try_into().ok().map(Offset)
    }

    /// `None` if `earlier` is later.
    pub fn since(self, earlier: Offset) -> Option<u64> {
        self.0.checked_sub(earlier.0)
    }
}

impl Add<usize> for Offset {
    type Output = Offset;

    #[inline]
    fn add(self, bytes: usize) -> Offset {
        Offset(self.0 + bytes as u64)
    }
}

impl fmt::Display for Offset {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
