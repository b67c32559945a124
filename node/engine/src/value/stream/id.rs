//! The id of a stream entry.

/// A time in milliseconds, and a number that tells apart the entries of that millisecond.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct StreamId {
    pub ms: u64,
    pub sequence: u64,
}

impl StreamId {
    pub const MIN: Self = Self { ms: 0, sequence: 0 };
    pub const MAX: Self = Self { ms: u64::MAX, sequence: u64::MAX };

    /// Reads `ms-sequence`, or a bare `ms` with the given sequence.
    pub fn parse(text: &[u8], default_sequence: u64) -> Option<Self> {
        let text = str::from_utf8(text).ok()?;
        Some(match text.split_once('-') {
            Some((ms, sequence)) => Self { ms: ms.parse().ok()?, sequence: sequence.parse().ok()? },
            None => Self { ms: text.parse().ok()?, sequence: default_sequence },
        })
    }

    pub fn next(self) -> Option<Self> {
        u128::from(self).checked_add(1).map(Self::from)
    }

    pub fn previous(self) -> Option<Self> {
        u128::from(self).checked_sub(1).map(Self::from)
    }

    /// `ms-sequence`, without allocation.
    pub fn text(self) -> smallvec::SmallVec<[u8; 41]> {
        let mut digits = itoa::Buffer::new();
        let mut text = smallvec::SmallVec::from_slice(digits.format(self.ms).as_bytes());
        text.push(b'-');
        text.extend_from_slice(digits.format(self.sequence).as_bytes());
        text
    }
}

impl From<StreamId> for u128 {
    fn from(id: StreamId) -> Self {
        u128::from(id.ms) << 64 | u128::from(id.sequence)
    }
}

impl From<u128> for StreamId {
    fn from(number: u128) -> Self {
        Self { ms: (number >> 64) as u64, sequence: number as u64 }
    }
}
