//! A run of consecutive entries in one listpack, laid out as RDB files hold them:
//!
//! ```text
//! head:   field count, the fields of the node's first entry, 0
//! entry:  flags, ms - base ms, sequence - base sequence,
//!         values (when its fields are the head's) or field count and field-value pairs,
//!         the number of elements before this one in the entry
//! ```
//!
//! A file also has two counts before the head, and marks removed entries; here they are cut out.

use std::ops::Range;

use slotwise_collections::listpack::{Element, Iter, Listpack};

use super::StreamId;

const DELETED: i64 = 1;
const SAME_FIELDS: i64 = 2;

#[derive(Clone, Debug)]
pub struct Node {
    /// No entry has a smaller id.
    pub base: StreamId,
    /// No entry has a larger id.
    pub last: StreamId,
    pub len: usize,
    /// How many entries it has ever held.
    pub appended: usize,
    pack: Listpack,
    /// The offset of the first entry.
    body: usize,
}

/// One entry, borrowed from its node.
#[derive(Clone)]
pub struct Entry<'a> {
    pub id: StreamId,
    pub field_count: usize,
    deleted: bool,
    /// The head's fields, when the entry holds only values.
    shared_fields: Option<Iter<'a>>,
    own: Iter<'a>,
    offsets: Range<usize>,
    elements: usize,
}

impl<'a> Entry<'a> {
    pub fn pairs(mut self) -> impl Iterator<Item = (Element<'a>, Element<'a>)> {
        (0..self.field_count).map_while(move |_| {
            let field = self.shared_fields.as_mut().unwrap_or(&mut self.own).next()?;
            Some((field, self.own.next()?))
        })
    }
}

fn integer(elements: &mut Iter) -> Option<i64> {
    elements.next()?.as_int()
}

fn count(elements: &mut Iter) -> Option<usize> {
    integer(elements)?.try_into().ok()
}

impl Node {
    /// An empty node for entries like `pairs`, which alternates fields and values.
    pub fn new(base: StreamId, pairs: &[&[u8]]) -> Self {
        let mut pack = Listpack::new();
        pack.push((pairs.len() / 2) as i64);
        pairs.iter().step_by(2).for_each(|field| pack.push(*field));
        pack.push(0);
        Self { base, last: base, len: 0, appended: 0, body: pack.end(), pack }
    }

    pub fn bytes(&self) -> usize {
        self.pack.serialized_len()
    }

    pub fn memory_usage(&self) -> usize {
        size_of::<Self>() + self.pack.memory_usage()
    }

    /// The head's fields, and how many there are.
    fn head(&self) -> (Iter<'_>, usize) {
        let mut fields = self.pack.iter();
        let count = count(&mut fields).unwrap_or(0);
        (fields, count)
    }

    pub fn push(&mut self, id: StreamId, pairs: &[&[u8]]) {
        let (head, head_count) = self.head();
        let fields = pairs.iter().step_by(2).map(|field| Element::from(*field));
        let same = head.take(head_count).eq(fields);
        let before = self.pack.len();
        self.pack.push(if same { SAME_FIELDS } else { 0 });
        self.pack.push(id.ms.wrapping_sub(self.base.ms) as i64);
        self.pack.push(id.sequence.wrapping_sub(self.base.sequence) as i64);
        if same {
            pairs.iter().skip(1).step_by(2).for_each(|value| self.pack.push(*value));
        } else {
            self.pack.push((pairs.len() / 2) as i64);
            pairs.iter().for_each(|element| self.pack.push(*element));
        }
        self.pack.push((self.pack.len() - before) as i64);
        self.last = id;
        self.len += 1;
        self.appended += 1;
    }

    /// The entry at `offset`; `None` at the end, or if it is malformed.
    fn entry_at(&self, offset: usize) -> Option<Entry<'_>> {
        let mut own = self.pack.iter_from(offset);
        let flags = integer(&mut own)?;
        let id = StreamId {
            ms: self.base.ms.wrapping_add_signed(integer(&mut own)?),
            sequence: self.base.sequence.wrapping_add_signed(integer(&mut own)?),
        };
        let (shared_fields, field_count, prefix, stored) = if flags & SAME_FIELDS != 0 {
            let (fields, count) = self.head();
            (Some(fields), count, 3, count)
        } else {
            let count = count(&mut own)?;
            (None, count, 4, count.checked_mul(2).filter(|&stored| stored < self.pack.len())?)
        };
        let mut after = self.pack.iter_from(self.pack.skip(own.offset(), stored));
        (count(&mut after)? == prefix + stored).then(|| Entry {
            id,
            field_count,
            deleted: flags & DELETED != 0,
            shared_fields,
            own,
            offsets: offset..after.offset(),
            elements: prefix + stored + 1,
        })
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        std::iter::successors(self.entry_at(self.body), |entry| self.entry_at(entry.offsets.end))
    }

    pub fn entries_backwards(&self) -> impl Iterator<Item = Entry<'_>> {
        let ending_at = |end: usize| {
            let mut elements = self.pack.iter_between(self.body..end);
            let count = elements.next_back()?.as_int()?;
            elements.nth_back(count as usize - 1)?;
            self.entry_at(elements.back_offset())
        };
        std::iter::successors(ending_at(self.pack.end()), move |entry| {
            ending_at(entry.offsets.start)
        })
    }

    /// Removes the entry with this id, if there is one.
    pub fn remove(&mut self, id: StreamId) -> bool {
        let found = self.entries().find(|entry| entry.id >= id).filter(|entry| entry.id == id);
        let Some(Entry { offsets, elements, .. }) = found else { return false };
        self.pack.remove(offsets.start, elements);
        self.len -= 1;
        true
    }

    /// Removes the entries with these ids, which ascend and are all there, in one pass.
    pub fn remove_all(&mut self, ids: &[StreamId]) {
        let ranges: Vec<_> = {
            let mut entries = self.entries();
            ids.iter()
                .filter_map(|&id| Some(entries.find(|entry| entry.id == id)?.offsets))
                .collect()
        };
        self.pack.remove_ranges(&ranges);
        self.len -= ranges.len();
    }

    /// The listpack as a file holds it.
    pub fn to_stored(&self) -> Listpack {
        let mut stored: Listpack = [self.len as i64, 0].into_iter().collect();
        stored.append(&self.pack);
        stored
    }

    /// Takes over a listpack from a file; `None` if it is not a well-formed node.
    pub fn from_stored(base: StreamId, mut pack: Listpack) -> Option<Self> {
        let mut head = pack.iter();
        let (len, deleted, fields) = (count(&mut head)?, count(&mut head)?, count(&mut head)?);
        if fields >= pack.len() || head.nth(fields)?.as_int()? != 0 {
            return None;
        }
        pack.remove(0, 2);
        let body = pack.skip(0, fields + 2);
        let mut node = Self { base, last: base, len, appended: 0, pack, body };

        let (mut last, mut end, mut live, mut removed) = (None, body, 0, Vec::new());
        for entry in node.entries() {
            if entry.id < base || Some(entry.id) <= last {
                return None;
            }
            (last, end) = (Some(entry.id), entry.offsets.end);
            if entry.deleted {
                removed.push(entry.offsets);
            } else if entry.field_count == 0 || entry.id == StreamId::MIN {
                // XADD makes no such entry, so it could not move with its slot.
                return None;
            } else {
                live += 1;
            }
        }
        if (end, live, removed.len()) != (node.pack.end(), len, deleted) {
            return None;
        }
        node.pack.remove_ranges(&removed);
        Some(Self { last: last?, appended: len + deleted, ..node })
    }
}
