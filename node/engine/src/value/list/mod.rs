//! Lists: one listpack while they fit in a node, a quicklist beyond that.

mod data_type;
mod rdb;

use std::ops::{ControlFlow, Range};

pub use slotwise_collections::quicklist::End;
use slotwise_collections::quicklist::{Shape, remove_equal};
use slotwise_collections::{Element, Listpack, Quicklist};

use super::pieces::PIECE_NODES;
use crate::Limits;

#[derive(Clone)]
pub enum List {
    Packed(Listpack),
    Nodes(Box<Quicklist>),
}

impl Default for List {
    fn default() -> Self {
        List::Packed(Listpack::new())
    }
}

fn shape(limits: &Limits) -> Shape {
    Shape { node_size: limits.list_max_listpack_size, compress_depth: limits.list_compress_depth }
}

impl List {
    pub fn len(&self) -> usize {
        match self {
            List::Packed(listpack) => listpack.len(),
            List::Nodes(nodes) => nodes.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Shows `visit` the elements from `index` on, walking away from the end `from`.
    pub fn walk(&self, index: usize, from: End, visit: impl FnMut(Element) -> ControlFlow<()>) {
        match (self, from) {
            (List::Nodes(nodes), _) => nodes.walk(index, from, visit),
            (List::Packed(listpack), End::Front) => {
                let _ = listpack.iter_from(listpack.seek(index)).try_for_each(visit);
            }
            (List::Packed(listpack), End::Back) => {
                let _ =
                    listpack.iter_between(0..listpack.seek(index + 1)).rev().try_for_each(visit);
            }
        }
    }

    /// Shows `visit` the elements with these indexes, those nearest to `from` first.
    pub fn for_each(&self, indexes: Range<usize>, from: End, mut visit: impl FnMut(&[u8])) {
        let mut remaining = indexes.len();
        if remaining > 0 {
            let first = if from == End::Front { indexes.start } else { indexes.end - 1 };
            self.walk(first, from, |element| {
                visit(&element.text());
                remaining -= 1;
                if remaining == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            });
        }
    }

    /// The indexes of the `count` elements nearest to an end, or of all if there are fewer.
    pub fn nearest(&self, end: End, count: usize) -> Range<usize> {
        match end {
            End::Front => 0..count.min(self.len()),
            End::Back => self.len().saturating_sub(count)..self.len(),
        }
    }

    /// Shows `found` the index of each `wanted` among the `reach` elements nearest to `from`.
    pub fn search(
        &self,
        wanted: &[u8],
        from: End,
        reach: usize,
        mut found: impl FnMut(usize) -> ControlFlow<()>,
    ) {
        let (wanted, mut indexes) = (Element::from(wanted), self.nearest(from, reach));
        if !indexes.is_empty() {
            self.walk(self.nearest(from, 1).start, from, |element| {
                match if from == End::Front { indexes.next() } else { indexes.next_back() } {
                    Some(index) if element == wanted => found(index),
                    Some(_) => ControlFlow::Continue(()),
                    None => ControlFlow::Break(()),
                }
            });
        }
    }

    pub fn push(&mut self, end: End, element: &[u8], limits: &Limits) {
        self.insert(if end == End::Front { 0 } else { self.len() }, element, limits);
    }

    /// Shows `visit` up to `count` elements from an end, and removes them.
    pub fn pop(&mut self, end: End, count: usize, limits: &Limits, visit: impl FnMut(&[u8])) {
        let indexes = self.nearest(end, count);
        self.for_each(indexes.clone(), end, visit);
        self.remove(indexes, limits);
    }

    /// Inserts an element so that it has `index`.
    pub fn insert(&mut self, index: usize, element: &[u8], limits: &Limits) {
        self.make_room(1, element.len(), limits);
        match self {
            List::Packed(listpack) => drop(listpack.insert(listpack.seek(index), element)),
            List::Nodes(nodes) => nodes.insert(index, element.into(), shape(limits)),
        }
    }

    pub fn replace(&mut self, index: usize, element: &[u8], limits: &Limits) {
        self.make_room(1, element.len(), limits);
        match self {
            List::Packed(listpack) => drop(listpack.replace(listpack.seek(index), element)),
            List::Nodes(nodes) => nodes.replace(index, element.into(), shape(limits)),
        }
        self.pack_if_small(limits);
    }

    pub fn remove(&mut self, indexes: Range<usize>, limits: &Limits) {
        match self {
            List::Packed(listpack) => listpack.remove(listpack.seek(indexes.start), indexes.len()),
            List::Nodes(nodes) => nodes.remove(indexes, shape(limits)),
        }
        self.pack_if_small(limits);
    }

    /// Removes up to `limit` copies of `wanted`, those nearest to `from`; returns how many.
    pub fn remove_equal(
        &mut self,
        wanted: &[u8],
        limit: usize,
        from: End,
        limits: &Limits,
    ) -> usize {
        let removed = match self {
            List::Packed(listpack) => remove_equal(listpack, wanted.into(), limit, from),
            List::Nodes(nodes) => nodes.remove_equal(wanted.into(), limit, from, shape(limits)),
        };
        self.pack_if_small(limits);
        removed
    }

    /// Appends a listpack that was loaded, whole if it has the size of a node.
    pub fn append(&mut self, listpack: Listpack, limits: &Limits) {
        if !shape(limits).fits(listpack.len(), listpack.serialized_len()) {
            return listpack.iter().for_each(|item| self.push(End::Back, &item.text(), limits));
        }
        self.make_room(listpack.len(), listpack.end(), limits);
        match self {
            List::Packed(packed) => packed.append(&listpack),
            List::Nodes(nodes) => nodes.push_node(listpack, shape(limits)),
        }
    }

    /// Its nodes, if they are too many to be written whole.
    fn large_nodes(&self) -> Option<&Quicklist> {
        let List::Nodes(nodes) = self else { return None };
        (nodes.node_count() > PIECE_NODES).then_some(nodes)
    }

    fn make_room(&mut self, elements: usize, bytes: usize, limits: &Limits) {
        if let List::Packed(listpack) = self
            && !shape(limits).fits(listpack.len() + elements, listpack.serialized_len() + bytes)
        {
            let mut nodes = Box::new(Quicklist::new());
            nodes.push_node(std::mem::take(listpack), shape(limits));
            *self = List::Nodes(nodes);
        }
    }

    /// Waits for half the limit, so that a list which hovers around it does not keep converting.
    fn pack_if_small(&mut self, limits: &Limits) {
        let List::Nodes(nodes) = self else { return };
        if nodes.node_count() == 1 {
            let node = nodes.node(0);
            let bytes =
                node.serialized_len() * if limits.list_max_listpack_size < 0 { 2 } else { 1 };
            if shape(limits).fits(2 * node.len(), bytes) {
                *self = List::Packed(node.into_owned());
            }
        }
    }
}
