//! A long list, as a sequence of listpacks of bounded size.
//!
//! Redis links its nodes. Here they sit in a ring buffer with their counts, so an index is found
//! by scanning contiguous memory, and they are copied on write, so that a snapshot's `clone`
//! copies sixteen bytes per node. No node is ever empty.

mod node;

use std::borrow::Cow;
use std::collections::VecDeque;
use std::ops::{ControlFlow, Range};

use node::Node;

use crate::listpack::{Element, Listpack};

/// The size of a node whose limit is a count.
const COUNTED_NODE_BYTES: usize = 8192;
/// The nodes from which a list is long enough not to mind one that is mostly empty.
const LONG: usize = 8;
const NODES_FREED_PER_STEP: usize = 256;

/// How a list is cut into nodes.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// Elements per node, or from -1 to -5 for nodes of 4 KB to 64 KB.
    pub node_size: i64,
    /// How many nodes at each end stay uncompressed; 0 compresses nothing.
    pub compress_depth: usize,
}

impl Shape {
    /// Whether one node may hold `len` elements in `bytes` serialized bytes.
    #[inline]
    pub fn fits(self, len: usize, bytes: usize) -> bool {
        bytes <= self.node_bytes() && (self.node_size < 0 || len <= self.node_size.max(1) as usize)
    }

    #[inline]
    fn node_bytes(self) -> usize {
        match self.node_size {
            0.. => COUNTED_NODE_BYTES,
            _ => 2048 << self.node_size.unsigned_abs().min(5),
        }
    }
}

/// An end of a list: where to push or pop, or where a walk starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Front,
    Back,
}

#[derive(Clone, Debug, Default)]
pub struct Quicklist {
    nodes: VecDeque<Node>,
    len: usize,
}

impl Quicklist {
    pub fn new() -> Self {
        Self::default()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// The elements of one node, which must exist.
    pub fn node(&self, position: usize) -> Cow<'_, Listpack> {
        self.nodes[position].read()
    }

    /// The bytes allocated.
    pub fn memory_usage(&self) -> usize {
        let nodes: usize = self.nodes.iter().map(Node::memory_usage).sum();
        nodes + self.nodes.capacity() * size_of::<Node>()
    }

    /// Frees a bounded piece; true once nothing is left.
    pub fn free_step(&mut self) -> bool {
        let kept = self.nodes.len().saturating_sub(NODES_FREED_PER_STEP);
        self.len -= self.nodes.drain(kept..).map(|node| node.len()).sum::<usize>();
        self.nodes.is_empty()
    }

    /// The node that holds the element at `index`, and the element's index within it.
    fn locate(&self, index: usize) -> (usize, usize) {
        assert!(index < self.len, "index {index} is out of range");
        if index <= self.len / 2 {
            let (mut position, mut index) = (0, index);
            while index >= self.nodes[position].len() {
                index -= self.nodes[position].len();
                position += 1;
            }
            return (position, index);
        }
        let (mut position, mut start) = (self.nodes.len(), self.len);
        while start > index {
            position -= 1;
            start -= self.nodes[position].len();
        }
        (position, index - start)
    }

    /// Shows `visit` the elements from `index` on, walking away from the end `from`.
    pub fn walk(&self, index: usize, from: End, mut visit: impl FnMut(Element) -> ControlFlow<()>) {
        let (position, inner) = self.locate(index);
        let first = self.nodes[position].read();
        let _ = match from {
            End::Front => {
                first.iter_from(first.seek(inner)).try_for_each(&mut visit).is_continue()
                    && (self.nodes.range(position + 1..))
                        .try_for_each(|node| node.read().iter().try_for_each(&mut visit))
                        .is_continue()
            }
            End::Back => {
                let before = first.iter_between(0..first.seek(inner + 1));
                before.rev().try_for_each(&mut visit).is_continue()
                    && (self.nodes.range(..position).rev())
                        .try_for_each(|node| node.read().iter().rev().try_for_each(&mut visit))
                        .is_continue()
            }
        };
    }

    /// Appends a whole listpack as one node.
    pub fn push_node(&mut self, listpack: Listpack, shape: Shape) {
        if !listpack.is_empty() {
            self.len += listpack.len();
            self.nodes.push_back(Node::new(listpack));
            self.settle_ends(shape);
        }
    }

    /// Inserts an element so that it has `index`, which may be the length.
    pub fn insert(&mut self, index: usize, element: Element, shape: Shape) {
        let (position, inner) = match self.nodes.back() {
            Some(last) if index == self.len => (self.nodes.len() - 1, last.len()),
            Some(_) => self.locate(index),
            None => return self.push_node([element].into_iter().collect(), shape),
        };
        self.len += 1;
        let node = &mut self.nodes[position];
        if shape.fits(node.len() + 1, node.serialized_len() + element.encoded_len()) {
            node.edit(|listpack| listpack.insert(listpack.seek(inner), element));
            return self.settle(position..position + 1, shape);
        }
        if inner > 0 && inner < node.len() {
            let tail = node.edit(|listpack| listpack.split_off(listpack.seek(inner)));
            self.nodes.insert(position + 1, Node::new(tail));
        }
        let own = position + usize::from(inner > 0);
        // A new end of a long list will fill up, and is spared the steps on the way there.
        let will_fill = shape.node_size < 0
            && self.nodes.len() >= LONG
            && (own == 0 || own == self.nodes.len());
        let mut listpack = Listpack::with_capacity(if will_fill { shape.node_bytes() } else { 0 });
        listpack.push(element);
        self.nodes.insert(own, Node::new(listpack));
        self.repack(own.saturating_sub(2)..own + 3, shape);
    }

    /// Replaces the element at `index`, which must exist.
    pub fn replace(&mut self, index: usize, element: Element, shape: Shape) {
        let (position, inner) = self.locate(index);
        let node = &mut self.nodes[position];
        if shape.fits(node.len(), node.serialized_len() + element.encoded_len()) {
            node.edit(|listpack| listpack.replace(listpack.seek(inner), element));
            self.settle(position..position + 1, shape);
        } else {
            self.remove(index..index + 1, shape);
            self.insert(index, element, shape);
        }
    }

    /// Removes the elements with these indexes, which must exist.
    pub fn remove(&mut self, indexes: Range<usize>, shape: Shape) {
        if indexes.is_empty() {
            return;
        }
        let (first, mut inner) = self.locate(indexes.start);
        let (mut position, mut remaining, mut whole) = (first, indexes.len(), first..first);
        while remaining > 0 {
            let node = &mut self.nodes[position];
            let count = remaining.min(node.len() - inner);
            if count == node.len() {
                whole = if whole.is_empty() { position } else { whole.start }..position + 1;
            } else {
                node.edit(|listpack| listpack.remove(listpack.seek(inner), count));
            }
            (position, inner, remaining) = (position + 1, 0, remaining - count);
        }
        self.len -= indexes.len();
        if whole.is_empty() {
            self.settle(first..position, shape);
        } else {
            self.drop_nodes(whole);
            self.settle(first..first + 2, shape);
            self.settle_ends(shape);
        }
    }

    /// Removes up to `limit` elements equal to `wanted`, those nearest to `from` first.
    pub fn remove_equal(
        &mut self,
        wanted: Element,
        limit: usize,
        from: End,
        shape: Shape,
    ) -> usize {
        let (count, mut removed, mut emptied) = (self.nodes.len(), 0, false);
        for step in 0..count {
            if removed == limit {
                break;
            }
            let position = if from == End::Front { step } else { count - 1 - step };
            let node = &mut self.nodes[position];
            if node.read().find(wanted, 1).is_some() {
                removed += node.edit(|list| remove_equal(list, wanted, limit - removed, from));
                emptied |= node.len() == 0;
                self.settle(position..position + 1, shape);
            }
        }
        self.len -= removed;
        if emptied {
            self.nodes.retain(|node| node.len() > 0);
            self.settle_ends(shape);
        }
        removed
    }

    fn drop_nodes(&mut self, positions: Range<usize>) {
        self.nodes.drain(positions);
        if self.nodes.len() < self.nodes.capacity() / 8 {
            self.nodes.shrink_to(2 * self.nodes.len());
        }
    }

    /// Joins neighbours among `positions` that fit in one node, after a node was added.
    fn repack(&mut self, positions: Range<usize>, shape: Shape) {
        for right in (positions.start + 1..positions.end.min(self.nodes.len())).rev() {
            let (a, b) = (&self.nodes[right - 1], &self.nodes[right]);
            if shape.fits(a.len() + b.len(), a.serialized_len() + b.serialized_len()) {
                let b = self.nodes.remove(right).expect("it is in range");
                self.nodes[right - 1].edit(|listpack| listpack.append(&b.read()));
            }
        }
        self.settle(positions, shape);
        self.settle_ends(shape);
    }

    /// Compresses the inner nodes among `positions`, and decompresses the others.
    fn settle(&mut self, positions: Range<usize>, shape: Shape) {
        let (count, depth) = (self.nodes.len(), shape.compress_depth);
        if depth == 0 {
            return;
        }
        for position in positions.start..positions.end.min(count) {
            if position.min(count - 1 - position) >= depth {
                self.nodes[position].compress();
            } else {
                self.nodes[position].decompress();
            }
        }
    }

    /// Settles the nodes that a change in their number may have moved across the depth.
    fn settle_ends(&mut self, shape: Shape) {
        let (count, reach) = (self.nodes.len(), shape.compress_depth.saturating_add(2));
        self.settle(0..reach, shape);
        self.settle(count.saturating_sub(reach)..count, shape);
    }
}

/// Removes up to `limit` elements equal to `wanted` from one listpack, those nearest to `from`.
pub fn remove_equal(listpack: &mut Listpack, wanted: Element, limit: usize, from: End) -> usize {
    let (mut elements, mut ranges) = (listpack.iter(), Vec::new());
    while ranges.len() < limit {
        let (start, end) = (elements.offset(), elements.back_offset());
        let (element, range) = match from {
            End::Front => (elements.next(), start..elements.offset()),
            End::Back => (elements.next_back(), elements.back_offset()..end),
        };
        let Some(element) = element else { break };
        ranges.extend((element == wanted).then_some(range));
    }
    if from == End::Back {
        ranges.reverse();
    }
    listpack.remove_ranges(&ranges);
    ranges.len()
}

#[cfg(test)]
mod tests;
