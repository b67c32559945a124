//! Feeding replicas. A replica is a client whose output is the stream.

use slotwise_engine::db::Unit;
use slotwise_topology::Process;
use slotwise_wire::resp::encode_command;

use super::Replication;
use super::transfer::Framing;
use crate::client::{ClientId, Clients, Closing};
use crate::clock::Moment;
use crate::config::Config;
use crate::node::Node;
use crate::snapshot::Purpose;

/// What a client has said with `REPLCONF` before asking for the stream.
#[derive(Clone, Default)]
pub struct Handshake {
    pub ip: Option<String>,
    pub port: u16,
    /// Which process of a cluster it is.
    pub process: Option<Process>,
    /// Understands a snapshot that ends in a marker.
    pub takes_marker: bool,
    /// Understands commands between the pieces of a snapshot.
    pub takes_interleaving: bool,
    /// Wants a snapshot and no commands.
    pub snapshot_only: bool,
}

pub enum ReplicaState {
    AwaitingSnapshot,
    Receiving(Framing),
    /// Has its snapshot. Commands would hide the end marker until it says that it has seen it.
    Confirming,
    Online,
}

pub struct Replica {
    pub client: ClientId,
    pub handshake: Handshake,
    pub state: ReplicaState,
    /// Asked with `SYNC`, so it expects no preamble and never acknowledges.
    pub is_legacy: bool,
    /// Commands that cannot be sent yet.
    pub(super) withheld: Vec<u8>,
    /// `None` until it first acknowledges, which it does once its data is loaded.
    pub acknowledged: Option<u64>,
    /// How much it has in its own append-only file.
    pub durable: u64,
    pub last_heard: Moment,
}

impl Replication {
    #[inline]
    pub fn append(&mut self, unit: Unit) {
        if self.is_primary() {
            self.encoder.write(unit, &mut self.unpublished);
        }
    }

    pub fn publish(&mut self, clients: &mut Clients, config: &Config) {
        let mut bytes = std::mem::take(&mut self.unpublished);
        self.feed(&bytes, clients, config);
        bytes.clear();
        bytes.shrink_to(1 << 20);
        self.unpublished = bytes;
    }

    /// Adds to the stream.
    pub fn feed(&mut self, bytes: &[u8], clients: &mut Clients, config: &Config) {
        self.offset += bytes.len() as u64;
        let Some(backlog) = self.backlog.as_mut().filter(|_| !bytes.is_empty()) else { return };
        backlog.push(bytes, config.repl_backlog_size);
        for replica in self.replicas.iter_mut().filter(|replica| !replica.handshake.snapshot_only) {
            match (&replica.state, clients.get_mut(replica.client)) {
                (ReplicaState::AwaitingSnapshot, _) => {}
                (ReplicaState::Online, Some(client)) => client.reply.raw(bytes),
                (ReplicaState::Online, None) => {
                    let bytes = bytes.to_vec();
                    clients.deliver(replica.client, move |client| client.reply.raw(&bytes));
                }
                (ReplicaState::Receiving(Framing::Interleaved), _) => {
                    let framed = Framing::frame(b'>', bytes);
                    clients.deliver(replica.client, move |client| client.reply.raw(&framed));
                }
                (ReplicaState::Receiving(_) | ReplicaState::Confirming, _) => {
                    replica.withheld.extend_from_slice(bytes)
                }
            }
        }
    }

    /// Whether all who wait for a snapshot want it for a backup.
    pub fn syncs_only_copiers(&self) -> bool {
        let mut waiting =
            self.replicas.iter().filter(|it| matches!(it.state, ReplicaState::AwaitingSnapshot));
        waiting.all(|replica| replica.handshake.snapshot_only || replica.is_legacy)
    }

    pub fn forget_client(&mut self, id: ClientId) {
        self.waiting.remove(&id);
        if self.replicas.extract_if(.., |replica| replica.client == id).next().is_some() {
            tracing::info!("a replica has disconnected");
            self.changed.notify_one();
        }
    }

    /// The memory of what waits to be sent to replicas.
    pub fn buffered(&self, clients: &mut Clients) -> usize {
        let buffered = |replica: &Replica| {
            replica.withheld.capacity()
                + clients.get_mut(replica.client).map_or(0, |client| client.reply.bytes.capacity())
        };
        self.replicas.iter().map(buffered).sum()
    }
}

impl Node {
    /// Writes to every replica's socket now.
    pub fn flush_replicas(&mut self) {
        for replica in &self.replication.replicas {
            if let Some(client) = self.clients.get_mut(replica.client) {
                self.stats.output_bytes += client.flush() as u64;
                let exceeded = client.enforce_output_limit(&self.config, replica.withheld.len());
                self.stats.output_limit_disconnections += u64::from(exceeded);
            }
        }
    }

    fn has_audience(&self) -> bool {
        self.replication.is_primary() && !self.replication.replicas.is_empty() && !self.frozen
    }

    /// Journals a command that changes no data, if any replica could want it.
    pub fn replicate_only(&mut self, argv: &[&[u8]]) {
        if self.has_audience() {
            self.db.record_keyless(argv);
        }
    }

    /// Sends a command to the replicas alone.
    fn tell_replicas(&mut self, argv: &[&str]) {
        if self.has_audience() {
            self.publish_journal();
            let mut command = Vec::new();
            encode_command(&mut command, argv);
            self.replication.feed(&command, &mut self.clients, &self.config);
            self.flush_replicas();
        }
    }

    /// Asks the replicas to acknowledge at once.
    pub fn request_acks(&mut self) {
        self.tell_replicas(&["REPLCONF", "GETACK", "*"]);
    }

    pub fn replicas_are_caught_up(&self) -> bool {
        let mut acknowledged =
            self.replication.replicas.iter().filter_map(|replica| replica.acknowledged);
        !self.replication.is_primary() || acknowledged.all(|offset| offset >= self.offset())
    }

    /// The replicas that have acknowledged within `min-replicas-max-lag`.
    pub fn good_replicas(&self) -> usize {
        let lag = |replica: &Replica| self.clock.moment.since(replica.last_heard).as_secs();
        let online =
            self.replication.replicas.iter().filter(|replica| replica.acknowledged.is_some());
        online.filter(|replica| lag(replica) <= self.config.min_replicas_max_lag).count()
    }

    pub fn has_enough_replicas(&self) -> bool {
        !self.replication.is_primary()
            || self.config.min_replicas_max_lag == 0
            || self.good_replicas() >= self.config.min_replicas_to_write
    }

    pub fn start_wanted_sync(&mut self) {
        let waits = |replica: &Replica| matches!(replica.state, ReplicaState::AwaitingSnapshot);
        if self.replication.replicas.iter().any(waits)
            && self.snapshots.running(Purpose::Sync).is_none()
        {
            self.snapshot_to_replicas();
        }
    }

    pub(super) fn tend_replicas(&mut self) {
        let now = self.clock.moment;
        if now.since(self.replication.last_ping).as_secs() >= self.config.repl_ping_replica_period
            && self.pause.is_none()
        {
            self.replication.last_ping = now;
            self.tell_replicas(&["PING"]);
        }
        for replica in &mut self.replication.replicas {
            let Some(client) = self.clients.get_mut(replica.client) else { continue };
            // While it loads, a replica sends only newlines.
            replica.last_heard = replica.last_heard.max(client.last_active);
            match replica.state {
                ReplicaState::AwaitingSnapshot => {
                    // Keeps it from timing out.
                    client.reply.raw(b"\n");
                    client.flush();
                    replica.last_heard = now;
                }
                ReplicaState::Online if replica.is_legacy => {}
                _ if now.since(replica.last_heard).as_secs() > self.config.repl_timeout => {
                    tracing::warn!(
                        replica = client.address(),
                        "closing a replica after repl-timeout"
                    );
                    client.close(Closing::Now);
                }
                _ => {}
            }
        }
    }
}
