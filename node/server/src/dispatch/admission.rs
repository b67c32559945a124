//! Whether a command may run now. The order of the checks decides which error a client sees.

use slotwise_engine::Error;
use slotwise_wire::command::{CommandId, Flags, Spec};

use crate::acl::Context;
use crate::client::{Client, Kind};
use crate::config::Permission;
use crate::node::Node;
use crate::transaction::is_queued;

pub const LOADING: Error = Error::fixed("LOADING Redis is loading the dataset in memory");
pub const NO_REPLICAS: Error = Error::fixed("NOREPLICAS Not enough good replicas to write.");
pub const STALE: Error = Error::fixed(
    "MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.",
);

pub enum Refusal {
    Error(Error),
    /// Try it again after [`Clients::wake_held`](crate::client::Clients::wake_held).
    Hold,
}

impl<E: Into<Error>> From<E> for Refusal {
    fn from(error: E) -> Refusal {
        Refusal::Error(error.into())
    }
}

impl Permission {
    pub fn allows(self, client: &Client) -> bool {
        self == Permission::Anybody || (self == Permission::Local && client.is_local())
    }
}

impl Node {
    #[inline]
    pub(super) fn admit(
        &mut self,
        client: &mut Client,
        spec: &'static Spec,
        argv: &[&[u8]],
    ) -> Result<(), Refusal> {
        if client.kind == Kind::Replay {
            return Ok(());
        }
        if self.must_authenticate(client) && !spec.flags.contains(Flags::NO_AUTH) {
            return Err("NOAUTH Authentication required.".into());
        }
        let context =
            if client.transaction.is_some() { Context::Queueing } else { Context::TopLevel };
        // A router follows ASK for its clients, who never asked for the right to.
        if client.routed.is_none() || spec.id != CommandId::Asking {
            self.authorize(client, spec, argv, context)?;
        }
        let flags = match &client.transaction {
            Some(transaction) => transaction.flags_with(spec)?,
            None => spec.flags,
        };
        if client.kind == Kind::Replica
            && flags.intersects(Flags::WRITE | Flags::READONLY | Flags::MAY_REPLICATE)
        {
            return Err("ERR Replica can't interact with the keyspace".into());
        }
        if self.scripting.is_busy() {
            return Ok(self.scripting.admit_while_busy(spec, argv)?);
        }
        match client.routed {
            None => self
                .route(client, spec, argv, flags)
                .inspect_err(|refusal| self.dismiss_if_misled(client, refusal))?,
            // A router's transaction is admitted or turned away as a whole, at its EXEC.
            Some(_) if client.transaction.is_some() && is_queued(spec) => return Ok(()),
            Some(_) => self.route_in_order(client, spec, argv, flags)?,
        }
        self.is_out_of_memory = self.config.maxmemory > 0 && !self.make_room();
        if self.is_out_of_memory && flags.contains(Flags::DENYOOM) {
            return Err(crate::eviction::OUT_OF_MEMORY.into());
        }
        if flags.contains(Flags::WRITE) {
            self.check_writable()?;
        }
        if !client.subscribed.is_empty() {
            crate::pubsub::check_subscriber_command(client, spec)?;
        }
        if !flags.contains(Flags::STALE) && self.refuses_stale_reads() {
            return Err(STALE.into());
        }
        if self.persistence.is_loading() && !flags.contains(Flags::LOADING) {
            return Err(LOADING.into());
        }
        let pauses = |pause: &crate::commands::pause::Pause| {
            pause.holds(flags) && spec.id != CommandId::ClientUnpause
        };
        let throttled =
            self.snapshots.congested && flags.intersects(Flags::WRITE | Flags::MAY_REPLICATE);
        if client.kind == Kind::Normal && (throttled || self.pause.as_ref().is_some_and(pauses)) {
            return Err(Refusal::Hold);
        }
        Ok(())
    }

    /// Whether the disk, the replicas and the node's role allow a client's write.
    #[inline]
    pub fn check_writable(&self) -> Result<(), Error> {
        self.persistence.check_disk(&self.config)?;
        let lacks_replicas = self.config.min_replicas_to_write > 0 && !self.has_enough_replicas();
        if lacks_replicas || self.lacks_required_replica() {
            return Err(NO_REPLICAS);
        }
        if !self.replication.is_primary() && self.config.replica_read_only {
            return Err("READONLY You can't write against a read only replica.".into());
        }
        Ok(())
    }

    #[inline]
    pub fn refuses_stale_reads(&self) -> bool {
        !self.config.replica_serve_stale_data
            && !self.replication.is_primary()
            && !self.replication.link_is_up()
    }
}
