//! How far a group has read, and how far it is behind. Deletions can make either unknown.

use super::{Group, Stream, StreamId};

impl Stream {
    /// Whether counting entries from `id` on is sure to miss none that were removed.
    fn is_unbroken_from(&self, id: StreamId) -> bool {
        self.first_id().is_some_and(|first| first <= id) && self.max_deleted_id < id
    }

    /// How many entries had been added up to `id`, in the few cases where that can be deduced.
    pub fn entries_up_to(&self, id: StreamId) -> Option<u64> {
        if self.entries_added == 0 || id == self.last_id || (self.is_empty() && id < self.last_id) {
            return Some(self.entries_added);
        }
        let first = self.first_id().filter(|&first| self.max_deleted_id < first)?;
        let gone = self.entries_added.saturating_sub(self.len as u64);
        (id <= first && (id == StreamId::MIN || self.max_deleted_id <= id))
            .then(|| gone + u64::from(id == first))
    }

    /// The value of [`Group::entries_read`] once the entries with these ids are delivered.
    pub fn entries_read_after(&self, group: &Group, delivered: &[StreamId]) -> Option<u64> {
        let (mut read, mut last) = (group.entries_read, group.last_delivered);
        for (index, &id) in delivered.iter().enumerate() {
            if let Some(read) = read.filter(|_| self.is_unbroken_from(last)) {
                return Some(read.saturating_add((delivered.len() - index) as u64));
            }
            (read, last) = (self.entries_up_to(id), id);
        }
        read
    }

    /// How many entries the group has yet to read, when that is known.
    pub fn lag(&self, group: &Group) -> Option<i64> {
        let Some(first) = self.first_id() else { return Some(0) };
        if group.last_delivered < first && self.max_deleted_id < first {
            return Some(self.len as i64);
        }
        let counted = group.entries_read.filter(|_| self.max_deleted_id < group.last_delivered);
        let read = counted.or_else(|| self.entries_up_to(group.last_delivered))?;
        Some(self.entries_added.wrapping_sub(read) as i64)
    }
}
