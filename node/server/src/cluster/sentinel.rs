//! A cluster of one shard, as Sentinel clients need it. They know nothing of slots or `MOVED`, and
//! look for the primary only when their connection closes.

use slotwise_wire::slot::Slot;

use super::Cluster;
use crate::client::{Client, Closing, Kind, Suspension};
use crate::dispatch::Refusal;
use crate::node::Node;

impl Cluster {
    /// Whether one command may use all of `slots`. A node on its own refuses, as Redis does.
    pub(super) fn may_cross(&self, mut slots: impl Iterator<Item = Slot>) -> bool {
        self.topology.cluster_id != 0
            && self.shard.has_every_slot()
            && slots.all(|slot| self.topology.migration(slot.number().into()).is_none())
    }

    /// A script may use any slot here, and must not meet a held one halfway through.
    pub(super) fn holds_slots_that_scripts_cross(&self) -> bool {
        self.moves.held().next().is_some() && self.shard.has_every_slot()
    }

    fn has_sentinel_clients(&self) -> bool {
        self.topology.sentinel_clients() && self.shard.has_every_slot()
    }
}

impl Node {
    pub(crate) fn lets_script_cross(&self, mut slots: impl Iterator<Item = Slot> + Clone) -> bool {
        let cluster = self.cluster();
        cluster.may_cross(slots.clone()) && slots.all(|slot| !cluster.moves.is_held(slot))
    }

    /// For a primary that has just lost its shard. The commands that it holds have not run.
    pub(super) fn dismiss_sentinel_clients(&mut self) {
        if !self.cluster().has_sentinel_clients() {
            return;
        }
        let is_affected = |client: &&mut Client| {
            client.kind == Kind::Normal
                && client.routed.is_none()
                && !client.reads_replicas
                && !matches!(client.suspension, Some(Suspension::Deferred))
        };
        self.clients.iter_mut().filter(is_affected).for_each(|client| client.close(Closing::Now));
    }

    /// A client that a lagging coordinator sent to a replica would otherwise stay for ever.
    #[cold]
    pub(crate) fn dismiss_if_misled(&self, client: &mut Client, refusal: &Refusal) {
        if matches!(refusal, Refusal::Error(error) if error.text().starts_with("MOVED "))
            && self.cluster().has_sentinel_clients()
        {
            client.close(Closing::AfterReply);
        }
    }
}
