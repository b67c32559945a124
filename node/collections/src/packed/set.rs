//! Distinct members in the order in which they came. A row is one member.

use super::fingerprint;
use super::rows::{Position, Rows};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PackedSet(Rows);

impl PackedSet {
    /// The inverse of [`Rows::as_bytes`], for bytes that came from a set.
    #[inline]
    pub fn from_bytes(bytes: &[u8]) -> PackedSet {
        PackedSet(Rows::from_bytes(bytes))
    }

    #[inline]
    pub fn rows(&self) -> &Rows {
        &self.0
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.0.iter().map(|row| row.bytes)
    }

    fn find(&self, member: &[u8]) -> Option<Position> {
        self.0.find(fingerprint(member), |row| row == member)
    }

    #[inline]
    pub fn contains(&self, member: &[u8]) -> bool {
        self.find(member).is_some()
    }

    /// Adds a member that is not there yet.
    pub fn push(&mut self, member: &[u8]) {
        self.0.insert(self.0.end(), fingerprint(member), [member]);
    }

    /// Returns whether the member was there.
    pub fn remove(&mut self, member: &[u8]) -> bool {
        self.find(member).map(|at| self.0.remove(at, 1)).is_some()
    }
}

/// The members must be distinct.
impl<M: AsRef<[u8]>> FromIterator<M> for PackedSet {
    fn from_iter<I: IntoIterator<Item = M>>(members: I) -> PackedSet {
        let mut set = PackedSet::default();
        members.into_iter().for_each(|member| set.push(member.as_ref()));
        set
    }
}
