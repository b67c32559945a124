//! The difference between two topologies, and streams that carry it in place of the whole.
//!
//! A delta compares two values and knows nothing of the changes between them, so it may span any
//! number of revisions, and its receiver need not know the rules by which they were made.

mod list;
mod stream;
#[cfg(test)]
mod tests;

use prost::Message;

pub use stream::{DeltaCache, UpdateReader, UpdateWriter};

use crate::Topology;
use crate::control::{Delta, ListEdit};

/// As for a gRPC message, so that deltas cannot build up more than could have been sent whole.
const MOST_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("a change of the topology does not fit the topology that came before it")]
pub struct Mismatch;

impl Topology {
    /// What [`Topology::patched`] needs to make `newer` of this one.
    pub fn difference(&self, newer: &Topology) -> Delta {
        let mut topology = newer.clone();
        let mut delta = Delta { base_revision: self.revision, ..Delta::default() };
        (delta.nodes, topology.nodes) =
            ListEdit::between(&self.nodes, &newer.nodes, |a, b| a.id() == b.id());
        (delta.shards, topology.shards) =
            ListEdit::between(&self.shards, &newer.shards, |a, b| a.id == b.id);
        (delta.migrations, topology.migrations) =
            ListEdit::between(&self.migrations, &newer.migrations, |a, b| a.slot == b.slot);
        (delta.reshards, topology.reshards) =
            ListEdit::between(&self.reshards, &newer.reshards, |a, b| a.id == b.id);
        (delta.past_reshards, topology.past_reshards) =
            ListEdit::between(&self.past_reshards, &newer.past_reshards, |a, b| a.id == b.id);
        (delta.removed, topology.removed) =
            ListEdit::between(&self.removed, &newer.removed, PartialEq::eq);
        (delta.released, topology.released) =
            ListEdit::between(&self.released, &newer.released, PartialEq::eq);
        if let Some((before, after)) = self.users.as_ref().zip(topology.users.as_mut()) {
            (delta.users, *after) = before.difference(after);
        }
        Delta { topology, ..delta }
    }

    pub fn patched(&self, delta: Delta) -> Result<Topology, Mismatch> {
        fn list<T: Clone>(
            old: &[T],
            edit: Option<ListEdit>,
            new: Vec<T>,
        ) -> Result<Vec<T>, Mismatch> {
            edit.unwrap_or_default().apply(old, new).ok_or(Mismatch)
        }

        let Delta { base_revision, topology, nodes, shards, migrations, reshards, .. } = delta;
        let Delta { past_reshards, removed, released, users, .. } = delta;
        if base_revision != self.revision {
            return Err(Mismatch);
        }
        let patched = Topology {
            nodes: list(&self.nodes, nodes, topology.nodes)?,
            shards: list(&self.shards, shards, topology.shards)?,
            migrations: list(&self.migrations, migrations, topology.migrations)?,
            reshards: list(&self.reshards, reshards, topology.reshards)?,
            past_reshards: list(&self.past_reshards, past_reshards, topology.past_reshards)?,
            removed: list(&self.removed, removed, topology.removed)?,
            released: list(&self.released, released, topology.released)?,
            users: match (&self.users, topology.users) {
                (Some(before), Some(new)) => Some(before.patched(users, new).ok_or(Mismatch)?),
                (_, whole) => whole,
            },
            ..topology
        };
        (patched.encoded_len() <= MOST_BYTES).then_some(patched).ok_or(Mismatch)
    }
}
