//! How far `WAIT` and `WAITAOF` have got.

use std::collections::BTreeSet;

use slotwise_wire::resp::Reply;

use super::Replication;
use crate::offset::Offset;
use crate::session::{Awaited, SessionId};

impl Replication {
    pub fn has_waiting_sessions(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn add_waiting(&mut self, id: SessionId) {
        self.waiting.insert(id);
    }

    pub fn take_waiting(&mut self) -> BTreeSet<SessionId> {
        std::mem::take(&mut self.waiting)
    }

    /// `is_on_disk` says whether this node's own file has the awaited offset.
    pub fn satisfies(&self, awaited: &Awaited, is_on_disk: bool) -> bool {
        self.replicas_with(awaited) as i64 >= awaited.replicas
            && (is_on_disk || awaited.on_disk != Some(true))
    }

    pub fn reply_to_wait(&self, reply: &mut Reply, awaited: &Awaited, is_on_disk: bool) {
        if awaited.on_disk.is_some() {
            reply.array(2);
            reply.flag(is_on_disk);
        }
        reply.count(self.replicas_with(awaited));
    }

    fn replicas_with(&self, awaited: &Awaited) -> usize {
        let reached = self.replicas.iter().filter_map(|replica| match awaited.on_disk {
            Some(_) => Some(replica.durable).filter(|&durable| durable > Offset::ZERO),
            None => replica.acknowledged,
        });
        reached.filter(|&offset| offset >= awaited.offset).count()
    }
}
