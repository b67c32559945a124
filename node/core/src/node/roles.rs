//! Becoming a primary or a replica, and what joins replication to the other parts.

use anyhow::{Context, Result, bail, ensure};

use super::listeners::ROLE_CHANGED;
use super::{Handle, Node, follower};
use crate::cluster::Cluster;
use crate::pause::Reason;

impl Node {
    /// Becomes a primary, with a history called `id` that continues the present one.
    pub(super) fn promote(&mut self, id: String) {
        self.detach();
        self.replication.lead(&mut self.sessions, id);
        self.annotate_aof();
        self.work.wake();
    }

    /// For a standalone node.
    pub(super) fn stop_following(&mut self) {
        self.config.replicaof = None;
        self.promote(self.platform.system.random_id());
    }

    /// Becomes a replica, and keeps trying to reach this primary.
    pub(super) fn follow(&mut self, host: String, port: u16) {
        self.detach();
        let task = self.platform.runtime.spawn_abortable(follower::follow(
            Handle::to(self),
            host.clone(),
            port,
        ));
        self.replication.follow(host, port, task);
    }

    /// For a standalone node.
    pub(super) fn demote(&mut self, host: String, port: u16) {
        self.config.replicaof = Some((host.clone(), port));
        self.follow(host, port);
        self.interrupt_blocked(|_, _| Some(ROLE_CHANGED));
        self.answer_waits();
    }

    /// Applies what has arrived from any primary, and then neither follows nor leads. Replicas are
    /// disconnected, and blocked sessions are left to the caller.
    pub(super) fn detach(&mut self) {
        // A primary that is still writing must not keep this going.
        const MOST_READS: usize = 1024;
        self.end_unit();
        for _ in 0..MOST_READS {
            let outcome = std::iter::repeat_with(|| self.apply_received())
                .find(|more| !matches!(more, Ok(true)));
            if !matches!(outcome, Some(Ok(_))) || !self.replication.read_link_now() {
                break;
            }
        }
        self.close_link();
        self.replication.detach(&mut self.sessions);
    }

    /// Lets writes go on after a `FAILOVER`. Unless the replica has taken over, this node is the
    /// primary again.
    pub(super) fn end_failover(&mut self, is_taken_over: bool) {
        if self.replication.end_failover() {
            if !is_taken_over && !self.replication.is_primary() {
                self.stop_following();
            }
            self.end_pause(Reason::Failover);
        }
    }

    pub(super) fn forget_history(&mut self) {
        self.replication.forget_history(&mut self.sessions, self.platform.system.random_id());
    }

    pub(super) fn close_link(&mut self) {
        if let Some(session) =
            self.replication.close_link().and_then(|id| self.sessions.check_out(id))
        {
            self.remove_session(session);
        }
    }

    /// Applies the primary's stream for one slice of time. True if more has been received.
    pub(super) fn apply_received(&mut self) -> Result<bool> {
        let (id, mut replayer) = self.replication.lend_replayer()?;
        let mut session = self.sessions.check_out(id).context("the link is in use")?;
        let replayed = replayer.run(self, &mut session);
        self.replication.note_applied(replayed.bytes, session.database);
        let (has_more, damage) = (replayed.has_more, replayed.damage.or(replayed.failure));
        (session.has_backlog, session.last_active) = (has_more, self.clock.now());
        self.sessions.check_in(session);
        // An acknowledgement says that the commands are with the system.
        self.publish();
        if let Some(damage) = damage {
            // Continuing would meet the same bytes again.
            self.replication.count_replay_failure();
            self.forget_history();
            bail!("its stream cannot be applied, so a full sync follows: {damage}");
        }
        // The primary's limit is unknown, so a low one here must not refuse what it has run.
        let limit = self.config.client_query_buffer_limit.max(1 << 30).saturating_mul(4);
        ensure!(
            has_more || replayer.unapplied().len() < limit,
            "it sent a command or transaction without end"
        );
        self.replication.return_replayer(replayer)?;
        if self.replication.is_ack_requested()
            || self.cluster.as_ref().is_some_and(Cluster::needs_eager_acks)
        {
            self.acknowledge_primary();
        }
        Ok(has_more)
    }

    pub(super) fn acknowledge_primary(&mut self) {
        self.replication.acknowledge(self.aof.durable_offset());
    }

    /// Whether anything that changes no data is to go to replicas.
    pub(super) fn has_audience(&self) -> bool {
        self.replication.is_primary()
            && self.replication.replica_count() > 0
            && self.cluster.as_ref().is_none_or(Cluster::may_write)
    }

    /// Asks the replicas to acknowledge at once.
    pub(super) fn request_acks(&mut self) {
        if self.has_audience() {
            self.replication.tell_replicas(&["REPLCONF", "GETACK", "*"]);
        }
    }

    /// Follows a replica's acknowledgement or departure, or a change in which of them count.
    pub(super) fn heed_replicas(&mut self) {
        if self
            .cluster
            .as_mut()
            .is_some_and(|cluster| cluster.note_acknowledgements(&self.replication))
        {
            self.sessions.wake_held();
        }
        self.answer_waits();
        self.changed.notify(usize::MAX);
    }

    pub(super) fn tend_replication(&mut self) {
        let may_ping = self.has_audience() && !self.pause.is_on();
        self.replication.tend_replicas(&mut self.sessions, &self.config, may_ping);
        self.replication.tend_link(&mut self.sessions, &self.config, self.aof.durable_offset());
    }
}
