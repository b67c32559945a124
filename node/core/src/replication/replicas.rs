//! Feeding replicas. A replica is a session whose output is the stream.

use slotwise_topology::Process;

use super::Replication;
use super::replica::{Framing, Replica, ReplicaAddress, ReplicaState};
use crate::config::Config;
use crate::offset::Offset;

use crate::session::{Closing, SessionId, Sessions};

impl Replication {
    /// Hands what has been added to the stream to the backlog and to the replicas' sockets.
    pub fn publish(&mut self, sessions: &mut Sessions) {
        let bytes = &self.unpublished[..];
        self.published = self.published + bytes.len();
        if let Some(backlog) = self.backlog.as_mut().filter(|_| !bytes.is_empty()) {
            backlog.push(bytes, self.backlog_size);
            self.replicas.iter_mut().for_each(|replica| replica.feed(sessions, bytes));
        }
        self.unpublished.clear();
        self.unpublished.shrink_to(1 << 20);
        self.flush(sessions);
    }

    pub(super) fn flush(&self, sessions: &mut Sessions) {
        for replica in &self.replicas {
            let collected = match &replica.state {
                ReplicaState::Receiving(Framing::Length(collected)) => collected.len(),
                _ => 0,
            };
            sessions.flush(replica.session, replica.withheld.len() + collected);
        }
    }

    /// Replicas must come back to learn of a new history.
    pub(super) fn disconnect_replicas(&mut self, sessions: &mut Sessions) {
        self.publish(sessions);
        for replica in std::mem::take(&mut self.replicas) {
            sessions.deliver(replica.session, |session| session.close(Closing::Now));
        }
    }

    pub fn forget_session(&mut self, id: SessionId) {
        self.waiting.remove(&id);
        if self.replicas.extract_if(.., |replica| replica.session == id).next().is_some() {
            tracing::info!("a replica has disconnected");
        }
    }

    pub fn replica_count(&self) -> usize {
        self.replicas.len()
    }

    pub fn wants_snapshot(&self) -> bool {
        self.replicas.iter().any(Replica::awaits_snapshot)
    }

    /// Whether all who wait for a snapshot want it for a backup.
    pub fn syncs_only_copiers(&self) -> bool {
        let mut waiting = self.replicas.iter().filter(|replica| replica.awaits_snapshot());
        waiting.all(|replica| replica.handshake.snapshot_only || replica.is_legacy)
    }

    /// The memory of what waits to be sent to replicas.
    pub fn buffered(&self, sessions: &Sessions) -> usize {
        let output = |replica: &Replica| {
            sessions.get(replica.session).map_or(0, |it| it.reply.bytes.capacity())
        };
        self.replicas.iter().map(|replica| replica.withheld.capacity() + output(replica)).sum()
    }

    pub fn unpublished_capacity(&self) -> usize {
        self.unpublished.capacity()
    }

    pub fn backlog_len(&self) -> usize {
        self.backlog.as_ref().map_or(0, |backlog| backlog.len())
    }

    /// The members of a cluster that have finished their sync, and what they have acknowledged. One
    /// that has reconnected may still have its old link too.
    pub fn acknowledgements(&self) -> impl Iterator<Item = (Process, Offset)> {
        self.replicas
            .iter()
            .filter_map(|replica| replica.handshake.process.zip(replica.acknowledged))
    }

    pub fn acknowledged_by(&self, process: Process) -> Option<Offset> {
        self.acknowledgements().filter(|(from, _)| *from == process).map(|(_, offset)| offset).max()
    }

    pub fn replicas_are_caught_up(&self) -> bool {
        let mut acknowledged = self.replicas.iter().filter_map(|replica| replica.acknowledged);
        !self.is_primary() || acknowledged.all(|offset| offset >= self.offset())
    }

    /// The address of each replica, and whether it has everything.
    pub fn successors(&self) -> impl Iterator<Item = (ReplicaAddress, bool)> {
        self.replicas
            .iter()
            .map(|replica| (replica.address(), replica.acknowledged == Some(self.offset())))
    }

    /// The replicas that have acknowledged within `min-replicas-max-lag`.
    pub(super) fn good_replicas(&self, config: &Config) -> usize {
        let online = self.replicas.iter().filter(|replica| replica.acknowledged.is_some());
        online
            .filter(|it| self.clock.since(it.last_heard).as_secs() <= config.min_replicas_max_lag)
            .count()
    }

    #[inline]
    pub fn has_enough_replicas(&self, config: &Config) -> bool {
        config.min_replicas_to_write == 0
            || config.min_replicas_max_lag == 0
            || !self.is_primary()
            || self.good_replicas(config) >= config.min_replicas_to_write
    }

    /// Keeps the links to the replicas alive, and closes silent ones. A ping moves the offset.
    pub fn tend_replicas(&mut self, sessions: &mut Sessions, config: &Config, may_ping: bool) {
        let now = self.clock.now();
        if now.since(self.last_ping).as_secs() >= config.repl_ping_replica_period {
            self.last_ping = now;
            if may_ping {
                self.tell_replicas(&["PING"]);
            }
        }
        for replica in &mut self.replicas {
            let Some(session) = sessions.get_mut(replica.session) else { continue };
            // While it loads, a replica sends only newlines.
            replica.last_heard = replica.last_heard.max(session.last_active);
            match replica.state {
                ReplicaState::AwaitingSnapshot => {
                    // Keeps it from timing out.
                    session.reply.raw(b"\n");
                    sessions.flush(replica.session, 0);
                    replica.last_heard = now;
                }
                ReplicaState::Online if replica.is_legacy => {}
                _ if now.since(replica.last_heard).as_secs() > config.repl_timeout => {
                    tracing::warn!(
                        replica = session.address(),
                        "closing a replica after repl-timeout"
                    );
                    session.close(Closing::Now);
                }
                _ => {}
            }
        }
        self.mark_offset();
    }
}
