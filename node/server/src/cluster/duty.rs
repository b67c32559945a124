//! The engine obeys the control thread's orders, and tells it how things stand.

use std::time::Duration;

use slotwise_topology::{Position, Process, SlotRange};
use tokio::task::yield_now;
use tokio::time::sleep;

use super::control::{Control, Vitals};
use super::member::{Duty, Observation, Orders};
use super::site::Here;
use super::{Cluster, migration};
use crate::node::{Node, Shared, random_id};

const OBSERVATION_INTERVAL: Duration = Duration::from_millis(100);
/// While a handover waits for us.
const URGENT_INTERVAL: Duration = Duration::from_millis(1);

pub async fn run(node: Shared, mut control: Control) {
    loop {
        let orders = control.orders.borrow_and_update().clone();
        let is_obeyed = node.borrow_mut().obey(orders);
        migration::tend(&Here(node.clone()));
        let (observation, vitals, interval) = {
            let node = node.borrow();
            let cluster = node.cluster();
            let is_awaited = !is_obeyed || matches!(cluster.duty, Duty::Lead { paused: true, .. });
            let is_urgent = is_awaited && !node.is_loading();
            let usual = OBSERVATION_INTERVAL.min(cluster.topology.settings.failure_timeout() / 10);
            let (keys, progress) = (node.db.key_count() as u64, cluster.moves.progress.clone());
            (
                node.observe(),
                Vitals { keys, progress },
                if is_urgent { URGENT_INTERVAL } else { usual },
            )
        };
        control.observe(observation, vitals).await;
        tokio::select! {
            _ = control.orders.changed() => {}
            () = control.lease.regained.notified() => {}
            // After a long command, the acknowledgements that came meanwhile are read first.
            () = sleep(interval) => yield_now().await,
        }
    }
}

pub async fn watch_replicas(node: Shared) {
    let changed = node.borrow().replication.changed.clone();
    loop {
        changed.notified().await;
        node.borrow_mut().replica_acknowledged();
    }
}

impl Cluster {
    /// A replication id is 40 hex digits. Ours start with 8 for the shard and 12 for the epoch, so
    /// every copy of the data, in a replica or a file, says which epoch it is from.
    fn history_prefix(&self) -> String {
        format!("{:08x}", self.topology.cluster_id as u32 ^ self.shard.id)
    }

    fn new_replication_id(&self, epoch: u64) -> String {
        format!("{}{epoch:012x}{}", self.history_prefix(), &random_id()[20..])
    }

    fn epoch_of(&self, replication_id: &str) -> Option<u64> {
        u64::from_str_radix(replication_id.strip_prefix(&self.history_prefix())?.get(..12)?, 16)
            .ok()
    }

    fn refresh_plain_slots(&mut self) {
        self.plain.fill(false);
        if self.is_leading() && !self.lacks_replica() {
            let migrating =
                self.topology.migrations.iter().map(|open| SlotRange::single(open.slot));
            let special = migrating.chain(self.moves.held().copied()).map(|range| (range, false));
            let owned = self.shard.slots.iter().map(|&range| (range, true));
            for (range, is_plain) in owned.chain(special).filter(|(range, _)| range.is_valid()) {
                self.plain[range.first as usize..=range.last as usize].fill(is_plain);
            }
        }
    }
}

impl Node {
    /// Brings what is served and what is hidden into line with the topology and the moves.
    pub(super) fn refresh_slots(&mut self) {
        self.cluster_mut().refresh_plain_slots();
        self.db.hide(self.cluster().view().hidden());
    }

    /// To be called once the data on disk is loaded. Until then the node only redirects.
    pub(crate) fn begin_obeying(&mut self) {
        let cluster = self.cluster_mut();
        cluster.has_started = true;
        let orders = cluster.control.orders.borrow().clone();
        self.obey(orders);
    }

    /// Whether a history is that of our primary. A stranger may have taken over its address.
    pub(crate) fn may_follow(&self, replication_id: &str) -> bool {
        self.cluster.as_ref().is_none_or(|cluster| {
            cluster.term.is_some_and(|(_, epoch)| cluster.epoch_of(replication_id) == Some(epoch))
        })
    }

    fn is_loading(&self) -> bool {
        !self.cluster().has_started || self.persistence.is_loading()
    }

    /// Takes the new topology at once, and the new duty if it can. False if that has to wait.
    fn obey(&mut self, Orders { me, serial, duty, topology }: Orders) -> bool {
        self.replication.process = Some(me);
        let cluster = self.cluster_mut();
        if std::mem::replace(&mut cluster.me, me) != me {
            cluster.users_version = 0;
        }
        let is_news =
            serial != cluster.serial || !std::sync::Arc::ptr_eq(&topology, &cluster.topology);
        if is_news {
            let before = std::mem::take(&mut cluster.shard);
            cluster.shard = topology.shard_of(cluster.me().node).cloned().unwrap_or_default();
            cluster.topology = topology;
            if before.id != 0 && cluster.topology.has_removed(me.node) {
                tracing::warn!("removed from the cluster; this node only redirects from now on");
            }
            let is_member =
                |address: &_| cluster.topology.nodes.iter().any(|it| it.address() == address);
            cluster.peers.retain(|address, _| is_member(address));
            let term_ended = before.primary == cluster.me() && before.epoch != cluster.shard.epoch;
            let is_deposed = before.primary == cluster.me() && !cluster.is_primary();
            let may_have_lost_slots =
                (before.id, before.version) != (cluster.shard.id, cluster.shard.version);
            if is_deposed || (term_ended && cluster.lacks_replica()) {
                self.close_unanswered_clients();
            }
            self.refresh_users();
            if is_deposed {
                self.dismiss_sentinel_clients();
            }
            self.take_up(serial, duty);
            let cluster = self.cluster_mut();
            cluster.moves.refresh(&cluster.topology, &cluster.shard, me);
            self.refresh_slots();
            self.refresh_replication();
            if is_deposed || may_have_lost_slots {
                self.redirect_waiting_clients(is_deposed);
                self.answer_waits();
            }
        }
        self.cluster_changed();
        self.cluster().serial == serial
    }

    fn take_up(&mut self, serial: u64, duty: Duty) {
        let cluster_id = self.cluster().topology.cluster_id;
        let term = match duty {
            Duty::Stand => None,
            Duty::Follow { epoch, .. } | Duty::Lead { epoch, .. } => Some((cluster_id, epoch)),
        };
        if term != self.cluster().term {
            (self.cluster_mut().duty, self.cluster_mut().term) = (Duty::Stand, None);
            self.detach();
            if term.is_some() && self.is_loading() {
                return;
            }
            match &duty {
                Duty::Stand => {}
                Duty::Follow { primary, .. } => {
                    self.follow(primary.host.clone(), primary.port as u16)
                }
                Duty::Lead { epoch, .. } => {
                    tracing::info!("primary of shard {} in epoch {epoch}", self.cluster().shard.id);
                    self.promote(self.cluster().new_replication_id(*epoch));
                    let offset = self.offset();
                    let cluster = self.cluster_mut();
                    cluster.safe_offset = if cluster.shard.in_sync.is_empty() { offset } else { 0 };
                    cluster.moves.inherit(&cluster.topology, cluster.shard.id);
                }
            }
        }
        let cluster = self.cluster_mut();
        (cluster.serial, cluster.duty, cluster.term) = (serial, duty, term);
    }

    fn refresh_replication(&mut self) {
        let Cluster { topology, shard, .. } = self.cluster();
        let (is_replicated, is_handing_over) =
            (topology.settings.is_replicated(), shard.handover.is_some());
        let has_replicas = topology.members(shard.id).count() > 1;
        // With no replica to confirm it, even an expiry would keep reads waiting.
        self.frozen = !self.cluster().is_leading() || self.cluster().lacks_replica();
        if !std::mem::replace(&mut self.replication.eager_acks, is_replicated || is_handing_over) {
            self.acknowledge_primary();
        }
        if has_replicas && self.replication.is_primary() {
            self.replication.keep_history();
        }
        self.refresh_role();
        self.replica_acknowledged();
        self.work.notify_one();
    }

    fn replica_acknowledged(&mut self) {
        let cluster = self.cluster();
        cluster.changed.notify_waiters();
        if let Some(offset) =
            self.replicated_offset().filter(|&offset| offset > cluster.safe_offset)
            && !cluster.shard.in_sync.is_empty()
        {
            let cluster = self.cluster_mut();
            cluster.safe_offset = offset;
            if cluster.topology.settings.is_replicated() {
                self.clients.wake_held();
            }
        }
    }

    /// What every awaited replica has; everything, if none is awaited. `None` unless we are primary.
    pub(super) fn replicated_offset(&self) -> Option<u64> {
        let Duty::Lead { awaited, .. } = &self.cluster().duty else { return None };
        let offsets = awaited.iter().map(|&process| self.acknowledged_by(process).unwrap_or(0));
        Some(offsets.min().unwrap_or(self.offset()))
    }

    /// A replica that has reconnected may still have its old link too.
    fn acknowledged_by(&self, process: Process) -> Option<u64> {
        let links =
            self.replication.replicas.iter().filter(|link| link.handshake.process == Some(process));
        links.filter_map(|link| link.acknowledged).max()
    }

    pub(super) fn position(&self) -> Option<Position> {
        let epoch = self.cluster().epoch_of(&self.replication.id);
        let position = match epoch {
            Some(epoch) => Position { epoch, offset: self.offset() },
            // Data without a history still counts for more than none.
            None => Position { epoch: 0, offset: u64::from(self.db.key_count() > 0) },
        };
        (!self.is_loading()).then_some(position)
    }

    fn observe(&self) -> Observation {
        let processes = self.replication.replicas.iter().filter_map(|link| link.handshake.process);
        let acknowledged = processes
            .filter_map(|process| Some((process, self.acknowledged_by(process)?)))
            .collect();
        Observation {
            serial: self.cluster().serial,
            position: self.position(),
            acknowledged,
            disk_is_failing: self.persistence.check_disk(&self.config).is_err(),
        }
    }
}
