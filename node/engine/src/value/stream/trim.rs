//! Removing a stream's oldest entries, and what a removal means for its groups.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::{Entry, Group, Stream, StreamId};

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
    /// Tells whether the entry may go.
    fn apply(self, id: StreamId, groups: &mut BTreeMap<Box<[u8]>, Rc<Group>>) -> bool {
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
            let (mut removable, mut is_done) = (Vec::new(), false);
            for Entry { id, .. } in node.entries() {
                is_done = !beyond(self.len - removable.len(), 1, id);
                if is_done {
                    break;
                }
                if trim.references.apply(id, &mut self.groups) {
                    removable.push(id);
                }
            }
            self.len -= removable.len();
            if removable.len() == node.len() {
                self.nodes.remove(index);
                continue;
            }
            if !removable.is_empty() {
                Rc::make_mut(&mut self.nodes[index]).remove_all(&removable);
            }
            if is_done {
                break;
            }
            index += 1;
        }
        before - self.len
    }

    /// Applies `references` to an entry that is about to go, and tells whether it may.
    pub fn apply_references(&mut self, id: StreamId, references: References) -> bool {
        references.apply(id, &mut self.groups)
    }
}
