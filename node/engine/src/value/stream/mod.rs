//! A stream: entries in the order of their ids, and the consumer groups that read them.
//!
//! Entries arrive at one end and mostly leave at the other, so the nodes sit in a deque that is
//! searched by bisection, where Redis has a radix tree. Nodes and groups are shared and copied on
//! write: a snapshot clones the stream cheaply and encodes the clone at its own pace.

mod data_type;
mod group;
mod id;
mod lag;
mod node;
mod producers;
mod rdb;
#[cfg(test)]
mod tests;
mod trim;

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;
use std::rc::Rc;

use slotwise_collections::Element;
use smallvec::SmallVec;

pub use group::{Consumer, Group, Pending};
pub use id::StreamId;
pub use node::{Entry, Node};
pub use producers::{Producers, name_by_content};
pub use trim::{References, Threshold, Trim};

pub use crate::limits::Window;

/// Keeps a node far from the 4 GB that its listpack in a file can have, whatever the settings say.
const MAX_NODE_BYTES: usize = 1 << 30;

#[derive(Clone, Debug, Default)]
pub struct Stream {
    /// None of them is empty.
    nodes: VecDeque<Rc<Node>>,
    len: usize,
    /// New entries need a larger id.
    pub last_id: StreamId,
    /// The largest id that was deleted by name.
    pub max_deleted_id: StreamId,
    /// How many entries it has ever been given.
    pub entries_added: u64,
    groups: BTreeMap<Box<[u8]>, Rc<Group>>,
    /// Spares most streams the search of their groups for entries that were given back.
    may_have_released: bool,
    producers: Option<Rc<Producers>>,
}

/// When a node is full. Zero means no limit.
#[derive(Clone, Copy)]
pub struct NodeLimits {
    pub entries: usize,
    pub bytes: usize,
}

impl Stream {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn nodes(&self) -> &VecDeque<Rc<Node>> {
        &self.nodes
    }

    /// The groups and producers alone, in a stream to which the same entries can be added.
    pub fn without_entries(&self) -> Stream {
        Stream {
            entries_added: self.entries_added,
            groups: self.groups.clone(),
            may_have_released: self.may_have_released,
            producers: self.producers.clone(),
            ..Stream::default()
        }
    }

    pub fn first_id(&self) -> Option<StreamId> {
        Some(self.nodes.front()?.entries().next()?.id)
    }

    /// The id of the newest entry that is still there.
    pub fn top_id(&self) -> Option<StreamId> {
        Some(self.nodes.back()?.entries().next_back()?.id)
    }

    /// Adds an entry whose id is above [`Self::last_id`]; `pairs` alternates fields and values.
    pub fn append(&mut self, id: StreamId, pairs: &[&[u8]], limits: NodeLimits) {
        let size: usize = pairs.iter().map(|element| element.len()).sum();
        let max_bytes = if limits.bytes == 0 { MAX_NODE_BYTES } else { limits.bytes };
        let fits = |node: &Node| {
            node.last < id
                && node.bytes + size < max_bytes.min(MAX_NODE_BYTES)
                && (limits.entries == 0 || node.appended < limits.entries)
        };
        let pairs: SmallVec<[Element; 16]> = pairs.iter().map(|&text| text.into()).collect();
        match self.nodes.back_mut() {
            Some(node) if fits(node) => Rc::make_mut(node).push(id, &pairs),
            _ => {
                let mut node = Node::new(id, pairs.iter().step_by(2).copied());
                node.push(id, &pairs);
                self.nodes.push_back(Rc::new(node));
            }
        }
        self.len += 1;
        self.last_id = id;
        self.entries_added = self.entries_added.saturating_add(1);
    }

    /// Moves [`Self::last_id`] to an id that is not below [`Self::top_id`].
    pub fn set_last_id(&mut self, id: StreamId) {
        self.last_id = id;
        if let Some(node) = self.nodes.back_mut().filter(|node| node.last > id) {
            Rc::make_mut(node).last = id;
        }
    }

    /// Adds a node from a file; false if it is out of order.
    pub fn push_node(&mut self, node: Node) -> bool {
        let in_order = self.nodes.back().is_none_or(|last| last.last < node.base);
        if in_order && !node.is_empty() {
            self.len += node.len();
            self.nodes.push_back(Rc::new(node));
        }
        in_order
    }

    /// The index of the first node that may hold `id` or a larger one.
    fn node_for(&self, id: StreamId) -> usize {
        match self.nodes.back() {
            // Readers that keep up ask for the newest entries.
            Some(newest) if (newest.base..=newest.last).contains(&id) => self.nodes.len() - 1,
            _ => self.nodes.partition_point(|node| node.last < id),
        }
    }

    pub fn range(&self, ids: RangeInclusive<StreamId>) -> impl Iterator<Item = Entry<'_>> {
        let (first, last) = ids.into_inner();
        let nodes = self.nodes.range(self.node_for(first)..);
        nodes
            .take_while(move |node| node.base <= last)
            .flat_map(move |node| node.between(first, last))
    }

    pub fn range_backwards(
        &self,
        ids: RangeInclusive<StreamId>,
    ) -> impl Iterator<Item = Entry<'_>> {
        let (first, last) = ids.into_inner();
        let nodes = self.nodes.range(..self.nodes.partition_point(|node| node.base <= last));
        let nodes = nodes.rev().take_while(move |node| node.last >= first);
        nodes.flat_map(move |node| node.between(first, last).rev())
    }

    pub fn after(&self, id: StreamId) -> impl Iterator<Item = Entry<'_>> {
        id.next().into_iter().flat_map(|next| self.range(next..=StreamId::MAX))
    }

    pub fn get(&self, id: StreamId) -> Option<Entry<'_>> {
        self.range(id..=id).next()
    }

    /// Deletes an entry by name, and tells whether it was there.
    pub fn delete(&mut self, id: StreamId) -> bool {
        let removed = self.remove(id);
        if removed {
            self.max_deleted_id = self.max_deleted_id.max(id);
        }
        removed
    }

    fn remove(&mut self, id: StreamId) -> bool {
        let index = self.node_for(id);
        let removed = self.nodes.get_mut(index).is_some_and(|node| Rc::make_mut(node).remove(id));
        if removed {
            self.len -= 1;
            if self.nodes[index].is_empty() {
                self.nodes.remove(index);
            }
        }
        removed
    }

    pub fn groups(&self) -> impl ExactSizeIterator<Item = (&[u8], &Group)> {
        self.groups.iter().map(|(name, group)| (&**name, &**group))
    }

    pub fn group(&self, name: &[u8]) -> Option<&Group> {
        self.groups.get(name).map(|group| &**group)
    }

    pub fn group_mut(&mut self, name: &[u8]) -> Option<&mut Group> {
        self.groups.get_mut(name).map(Rc::make_mut)
    }

    /// Adds a group, and tells whether the name was free.
    pub fn add_group(&mut self, name: &[u8], group: Group) -> bool {
        self.may_have_released |= !group.released().is_empty();
        !self.groups.contains_key(name) && self.groups.insert(name.into(), Rc::new(group)).is_none()
    }

    /// Makes an entry pending in a group, for no consumer.
    pub fn give_back(&mut self, group: &[u8], id: StreamId, deliveries: u64) {
        self.may_have_released = true;
        if let Some(group) = self.group_mut(group) {
            group.release(id, deliveries);
        }
    }

    fn has_released(&self) -> bool {
        self.may_have_released && self.groups().any(|(_, group)| !group.released().is_empty())
    }

    pub fn producers(&self) -> Option<&Producers> {
        self.producers.as_deref()
    }

    /// `window` is for a stream that has none yet.
    pub fn producers_mut(&mut self, window: Window) -> &mut Producers {
        Rc::make_mut(self.producers.get_or_insert_with(|| Rc::new(Producers::new(window))))
    }

    /// Takes out the group whose name comes first.
    pub fn pop_group(&mut self) -> Option<(Box<[u8]>, Rc<Group>)> {
        self.groups.pop_first()
    }

    pub fn remove_group(&mut self, name: &[u8]) -> bool {
        self.groups.remove(name).is_some()
    }
}
