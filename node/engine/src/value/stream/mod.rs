//! A stream: entries in the order of their ids, and the consumer groups that read them.
//!
//! Entries arrive at one end and mostly leave at the other, so the nodes sit in a deque that is
//! searched by bisection, where Redis has a radix tree. Nodes and groups are shared and copied on
//! write: a snapshot clones the stream cheaply and encodes the clone at its own pace.

mod data_type;
mod group;
mod id;
mod node;
mod producers;
mod rdb;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;
use std::rc::Rc;

use slotwise_collections::Element;
use smallvec::SmallVec;

pub use group::{Consumer, Group, Pending};
pub use id::StreamId;
pub use node::{Entry, Node};
pub use producers::{Producers, name_by_content};

pub use crate::limits::Window;

/// Keeps a node's listpack far from its format's 4 GB, whatever the settings say.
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

/// What removing an entry means for the groups that still need it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum References {
    /// It stays pending.
    Keep,
    /// It stops being pending.
    Delete,
    /// It is not removed until every group has acknowledged it.
    Respect,
}

impl References {
    fn release(self, id: StreamId, groups: &mut BTreeMap<Box<[u8]>, Rc<Group>>) -> bool {
        let holds = |group: &Group| group.pending().contains_key(&id);
        match self {
            References::Keep => true,
            References::Delete => {
                for group in groups.values_mut().filter(|group| holds(group)) {
                    Rc::make_mut(group).acknowledge(id);
                }
                true
            }
            References::Respect => {
                !groups.values().any(|group| group.last_delivered < id || holds(group))
            }
        }
    }
}

#[derive(Clone, Copy)]
pub enum Threshold {
    MaxLen(usize),
    MinId(StreamId),
}

#[derive(Clone, Copy)]
pub struct Trim {
    pub threshold: Threshold,
    /// Whether to stop short rather than cut into a node.
    pub approximate: bool,
    /// The most entries to remove.
    pub limit: usize,
    pub references: References,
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

    /// Removes the oldest entries, and tells how many.
    pub fn trim(&mut self, trim: Trim) -> usize {
        let before = self.len;
        // Whether `count` more entries, of which `last` is the newest, lie beyond the threshold.
        let beyond = |len: usize, count: usize, last: StreamId| match trim.threshold {
            Threshold::MaxLen(max) => len - count >= max,
            Threshold::MinId(min) => last < min,
        };
        let mut index = 0;
        while let Some(node) = self.nodes.get(index) {
            let whole = beyond(self.len, node.len(), node.last);
            if before - self.len + node.len() > trim.limit {
                break;
            }
            if trim.references == References::Keep && whole {
                self.len -= node.len();
                self.nodes.remove(index);
                continue;
            }
            if trim.references == References::Keep && trim.approximate {
                break;
            }
            let (mut released, mut is_done) = (Vec::new(), false);
            for Entry { id, .. } in node.entries() {
                is_done = !beyond(self.len - released.len(), 1, id);
                if is_done {
                    break;
                }
                if trim.references.release(id, &mut self.groups) {
                    released.push(id);
                }
            }
            self.len -= released.len();
            if released.len() == node.len() {
                self.nodes.remove(index);
                continue;
            }
            if !released.is_empty() {
                Rc::make_mut(&mut self.nodes[index]).remove_all(&released);
            }
            if is_done {
                break;
            }
            index += 1;
        }
        before - self.len
    }

    /// Applies `references` to an entry that is about to go, and tells whether it may.
    pub fn release(&mut self, id: StreamId, references: References) -> bool {
        references.release(id, &mut self.groups)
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
