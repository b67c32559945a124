//! A run of consecutive entries, as rows of scalars:
//!
//! ```text
//! head:   the fields of the node's first entry
//! entry:  ms - base ms, sequence - base sequence, and then its values if its fields are the
//!         head's, or else its fields and values. The row's label says which.
//! ```

use slotwise_collections::Element;
use slotwise_collections::packed::scalar::{self, Encoded};
use slotwise_collections::packed::{Position, Row, Rows};
use smallvec::SmallVec;

use super::StreamId;

const OWN_FIELDS: u8 = 0;
const SAME_FIELDS: u8 = 1;
const EMPTY_LISTPACK_BYTES: usize = 7;

#[derive(Clone, Debug)]
pub struct Node {
    /// No entry has a smaller id.
    pub base: StreamId,
    /// No entry has a larger id.
    pub last: StreamId,
    /// How many entries it has ever held.
    pub appended: usize,
    /// What those would take in a file, which is what `stream-node-max-bytes` refers to.
    pub bytes: usize,
    rows: Rows,
}

/// One entry, borrowed from its node.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub id: StreamId,
    /// The head, when the entry holds only values.
    shared_fields: Option<&'a [u8]>,
    own: &'a [u8],
}

fn scalars(mut bytes: &[u8]) -> impl Iterator<Item = Element<'_>> {
    std::iter::from_fn(move || (!bytes.is_empty()).then(|| scalar::take(&mut bytes)))
}

impl<'a> Entry<'a> {
    pub fn field_count(self) -> usize {
        self.shared_fields.map_or_else(|| scalars(self.own).count() / 2, |it| scalars(it).count())
    }

    pub fn has_heads_fields(self) -> bool {
        self.shared_fields.is_some()
    }

    #[inline]
    pub fn pairs(mut self) -> impl Iterator<Item = (Element<'a>, Element<'a>)> {
        std::iter::from_fn(move || {
            (!self.own.is_empty()).then(|| {
                let field = scalar::take(self.shared_fields.as_mut().unwrap_or(&mut self.own));
                (field, scalar::take(&mut self.own))
            })
        })
    }
}

/// A row that is being made.
#[derive(Default)]
struct Draft {
    bytes: SmallVec<[u8; 256]>,
    /// What its elements would take in a listpack.
    listpack_bytes: usize,
}

impl Draft {
    #[inline]
    fn push(&mut self, element: Element) {
        Encoded::new(element, 0)
            .parts()
            .into_iter()
            .for_each(|it| self.bytes.extend_from_slice(it));
        self.listpack_bytes += element.encoded_len();
    }
}

/// What a count takes in a listpack.
fn listpack_bytes(count: usize) -> usize {
    Element::Int(count as i64).encoded_len()
}

impl Node {
    /// An empty node for entries that mostly have these fields.
    pub fn new<'a>(base: StreamId, fields: impl ExactSizeIterator<Item = Element<'a>>) -> Self {
        let (mut head, mut rows) = (Draft::default(), Rows::default());
        let counts = listpack_bytes(fields.len()) + listpack_bytes(0);
        fields.for_each(|field| head.push(field));
        rows.insert(rows.end(), 0, [&head.bytes]);
        Self {
            base,
            last: base,
            appended: 0,
            bytes: EMPTY_LISTPACK_BYTES + counts + head.listpack_bytes,
            rows,
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.rows.len() - 1
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn memory_usage(&self) -> usize {
        size_of::<Self>() + self.rows.memory_usage()
    }

    #[inline]
    fn head(&self) -> &[u8] {
        self.rows.get(Position::default()).bytes
    }

    pub fn heads_fields(&self) -> impl Iterator<Item = Element<'_>> {
        scalars(self.head())
    }

    /// `pairs` alternates fields and values.
    pub fn push(&mut self, id: StreamId, pairs: &[Element]) {
        let is_same = self.heads_fields().eq(pairs.iter().step_by(2).copied());
        let (label, first, step) = if is_same { (SAME_FIELDS, 1, 2) } else { (OWN_FIELDS, 0, 1) };
        let mut row = Draft::default();
        self.distance_to(id).into_iter().for_each(|part| row.push(Element::Int(part)));
        pairs.iter().skip(first).step_by(step).for_each(|&element| row.push(element));
        self.rows.insert(self.rows.end(), label, [&row.bytes]);
        let counts = match is_same {
            true => listpack_bytes(3 + pairs.len() / 2),
            false => listpack_bytes(4 + pairs.len()) + listpack_bytes(pairs.len() / 2),
        };
        self.bytes += listpack_bytes(label.into()) + row.listpack_bytes + counts;
        (self.last, self.appended) = (id, self.appended + 1);
    }

    pub fn distance_to(&self, id: StreamId) -> [i64; 2] {
        [id.ms.wrapping_sub(self.base.ms), id.sequence.wrapping_sub(self.base.sequence)]
            .map(u64::cast_signed)
    }

    #[inline]
    fn entry<'a>(&self, head: &'a [u8], Row { label, bytes: mut own }: Row<'a>) -> Entry<'a> {
        let mut beyond =
            |base: u64| base.wrapping_add_signed(scalar::take(&mut own).as_int().unwrap_or(0));
        let id = StreamId { ms: beyond(self.base.ms), sequence: beyond(self.base.sequence) };
        Entry { id, shared_fields: (label == SAME_FIELDS).then_some(head), own }
    }

    /// The first entry for whose id `is_before` is false.
    #[inline]
    fn seek(&self, is_before: impl Fn(StreamId) -> bool) -> Position {
        match (is_before(self.base), is_before(self.last)) {
            (false, _) => self.rows.seek(1),
            (_, true) => self.rows.end(),
            _ => self
                .rows
                .partition_point(self.rows.seek(1), |row| is_before(self.entry(&[], row).id)),
        }
    }

    #[inline]
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = Entry<'_>> {
        self.between(StreamId::MIN, StreamId::MAX)
    }

    /// The entries from `first` to `last`, both included.
    #[inline]
    pub fn between(
        &self,
        first: StreamId,
        last: StreamId,
    ) -> impl DoubleEndedIterator<Item = Entry<'_>> {
        let (start, head) = (self.seek(|id| id < first), self.head());
        let end = if first <= last { self.seek(|id| id <= last) } else { start };
        self.rows.iter_between(start..end).map(move |row| self.entry(head, row))
    }

    /// Removes the entry with this id, if there is one.
    pub fn remove(&mut self, id: StreamId) -> bool {
        let (start, end) = (self.seek(|other| other < id), self.seek(|other| other <= id));
        self.rows.remove(start, end.index - start.index);
        start != end
    }

    /// Removes the entries with these ids, which ascend and are all there.
    pub fn remove_all(&mut self, ids: &[StreamId]) {
        let mut present = self.entries().zip(1..);
        let index_of = |&id| Some(present.find(|(entry, _)| entry.id == id)?.1);
        let indexes: SmallVec<[usize; 16]> = ids.iter().filter_map(index_of).collect();
        drop(present);
        for run in indexes.chunk_by(|a, b| a + 1 == *b).rev() {
            self.rows.remove(self.rows.seek(run[0]), run.len());
        }
    }
}
