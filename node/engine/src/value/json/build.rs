//! Makes a value from its parts, in the order in which a parser meets them.

use std::collections::HashMap;
use std::rc::Rc;

use super::index::Entry;
use super::item::{Child, LongString, Node};
use super::names::Name;
use super::packed::{self, HEADER_LEN, MOST_BYTES, MOST_CHILDREN};
use super::tree::{Filler, Tree};
use super::{Item, Shape};

/// Everything is packed into one buffer. A container that outgrows that moves into a tree.
#[derive(Default)]
pub struct Builder {
    bytes: Vec<u8>,
    open: Vec<Container>,
    /// Of the members of all open objects.
    entries: Vec<Entry>,
    large_root: Option<Node>,
    deepest: usize,
}

struct Container {
    start: usize,
    child_start: usize,
    first_entry: usize,
    count: usize,
    filler: Option<Box<Filler>>,
}

impl Builder {
    pub fn for_input_of(len: usize) -> Builder {
        Builder { bytes: Vec::with_capacity(len.min(MOST_BYTES) + 8), ..Builder::default() }
    }

    /// How many containers are open.
    pub fn depth(&self) -> usize {
        self.open.len()
    }

    /// Adds a scalar, or opens an array or object, which [`Builder::close`] must end.
    #[inline]
    pub fn push(&mut self, shape: Shape) {
        match shape {
            Shape::String(text) if text.len() > MOST_BYTES => {
                self.end_value(Some(Node::String(Rc::new(LongString::new(text)))));
            }
            Shape::Array | Shape::Object => {
                let (start, first_entry) = (self.bytes.len(), self.entries.len());
                packed::write(&mut self.bytes, shape);
                let child_start = self.bytes.len();
                self.open.push(Container {
                    start,
                    child_start,
                    first_entry,
                    count: 0,
                    filler: None,
                });
                self.deepest = self.deepest.max(self.open.len());
            }
            scalar => {
                packed::write(&mut self.bytes, scalar);
                self.end_value(None);
            }
        }
    }

    /// Comes before each value of an object.
    #[inline]
    pub fn name(&mut self, text: &[u8]) {
        let position = self.open.last().map_or(0, |object| object.count);
        Name::for_member(text, position).write(&mut self.bytes);
        self.entries.push(Entry::new(text, position));
    }

    pub fn close(&mut self) {
        let Some(Container { start, first_entry, filler, .. }) = self.open.pop() else { return };
        let (entries, bytes) = (&mut self.entries[first_entry..], &mut self.bytes[start..]);
        entries.sort_unstable();
        packed::set_len(bytes, bytes.len() - HEADER_LEN);
        let as_node = |tree| Node::Tree(Rc::new(tree));
        let large = filler.map(|it| as_node(Tree::new(packed::is_object(bytes), *it, entries)));
        let item = large.as_ref().map_or(Item::Packed(bytes), Node::item);
        let large = repeats_a_name(item, entries).then(|| as_node(without_repeats(item))).or(large);
        self.entries.truncate(first_entry);
        if large.is_some() {
            self.bytes.truncate(start);
        }
        self.end_value(large);
    }

    /// The value, and how deeply it is nested.
    pub fn finish(self) -> (Node, usize) {
        (self.large_root.unwrap_or_else(|| Node::Packed(self.bytes[..].into())), self.deepest)
    }

    #[inline]
    fn end_value(&mut self, large: Option<Node>) {
        let Some(parent) = self.open.last_mut() else {
            self.large_root = large;
            return;
        };
        let contents = parent.start + HEADER_LEN;
        let fits = parent.count < MOST_CHILDREN && self.bytes.len() - contents <= MOST_BYTES;
        if parent.filler.is_some() || large.is_some() || !fits {
            let (earlier, child) = self.bytes[contents..].split_at(parent.child_start - contents);
            let begin = || Box::new(Filler::with_run(earlier, parent.count));
            parent.filler.get_or_insert_with(begin).push_bytes([child, &[]], large);
            self.bytes.truncate(contents);
        }
        (parent.count, parent.child_start) = (parent.count + 1, self.bytes.len());
    }
}

fn repeats_a_name(object: Item, sorted: &[Entry]) -> bool {
    let name = |entry: &Entry| object.child(entry.position()).0.text();
    sorted.chunk_by(|one, other| one.has_hash_of(*other)).any(|alike| {
        (1..alike.len()).any(|at| alike[..at].iter().any(|it| name(it) == name(&alike[at])))
    })
}

/// A name keeps its first position and gets its last value.
fn without_repeats(object: Item) -> Tree {
    let (mut members, mut positions) = (Vec::<Child>::new(), HashMap::new());
    for member in object.children() {
        let position = *positions.entry(member.0.text()).or_insert(members.len());
        match members.get_mut(position) {
            Some(earlier) => *earlier = member,
            None => members.push(member),
        }
    }
    Tree::of_children(true, members.into_iter())
}
