//! Tells the cluster when a running node's options change what it says about itself.

use anyhow::{Result, ensure};
use slotwise_core::config::Config;
use slotwise_core::member::Orders;
use slotwise_topology::{Feature, Identity};

use super::mailbox::{Input, Mailbox};
use super::options::{control_port, identity};

pub struct Announcer(pub(super) Mailbox);

pub struct Announcement(Mailbox, Identity);

impl Announcer {
    /// `None` if there is nothing new to say.
    pub fn prepare(&self, old: &Config, new: &Config) -> Result<Option<Announcement>> {
        let Orders { me, topology, .. } = self.0.orders.borrow().clone();
        ensure!(
            old.bind == new.bind && control_port(old)? == control_port(new)?,
            "that would close the gRPC port, which a cluster takes for a crash; restart the node"
        );
        let (before, after) = (identity(old, me)?, identity(new, me)?);
        if before == after {
            return Ok(None);
        }
        ensure!(
            topology.cluster_id == 0 || topology.has(Feature::LastingOptions),
            "until every node and coordinator has been upgraded, that takes a restart"
        );
        let shard = topology.shard_of(me.node).filter(|shard| shard.primary == me);
        ensure!(
            before.address == after.address
                || shard.is_none_or(|shard| topology.members(shard.id).count() == 1),
            "replicas that could not reach the new address would take this primary for dead; \
             hand its shard over first, with `slotwise failover`"
        );
        Ok(Some(Announcement(self.0.clone(), after)))
    }
}

impl Announcement {
    pub fn send(self) {
        let Announcement(mailbox, identity) = self;
        tokio::task::spawn_local(
            async move { mailbox.post(Input::Identity(identity.into())).await },
        );
    }
}
