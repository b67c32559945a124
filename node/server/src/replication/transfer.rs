//! Sending a snapshot to the replicas that need a full sync.

use slotwise_engine::rdb::Checksum;

use super::{Replica, ReplicaState};
use crate::client::{Client, Clients, Closing};
use crate::clock::Moment;
use crate::node::{Node, random_id};

/// The snapshot waits while a replica has this much output waiting.
const WINDOW: usize = 2 << 20;
pub(super) const INTERLEAVED: &str = "$INTERLEAVED";

/// How a replica can tell where the snapshot ends.
pub enum Framing {
    /// `$INTERLEAVED`, then pieces of the snapshot (`#length`) and commands (`>length`), up to
    /// `#0`. The replica buffers the commands, so heavy writes cannot overflow its output limit.
    Interleaved,
    /// `$EOF:marker`, the snapshot, and the marker again.
    Marker,
    /// `$length` and the snapshot, which must therefore be collected first.
    Length(Vec<u8>),
}

impl Framing {
    pub(super) fn frame(kind: u8, bytes: &[u8]) -> Vec<u8> {
        [&[kind], bytes.len().to_string().as_bytes(), b"\r\n", bytes].concat()
    }
}

pub struct Transfer {
    checksum: Checksum,
    marker: String,
}

/// The replicas that are being sent the snapshot. No client is running while it advances.
fn for_receivers(
    replicas: &mut [Replica],
    clients: &mut Clients,
    mut visit: impl FnMut(&mut Replica, &mut Client),
) {
    for replica in
        replicas.iter_mut().filter(|replica| matches!(replica.state, ReplicaState::Receiving(_)))
    {
        if let Some(client) =
            clients.get_mut(replica.client).filter(|client| client.closing == Closing::No)
        {
            visit(replica, client);
        }
    }
}

impl Node {
    pub fn begin_transfer(&mut self) -> Transfer {
        self.replication.encoder.forget_database();
        let (marker, replication) = (random_id(), &mut self.replication);
        let waiting = replication
            .replicas
            .iter_mut()
            .filter(|replica| matches!(replica.state, ReplicaState::AwaitingSnapshot));
        for replica in waiting {
            let Some(Client { reply, .. }) = self.clients.get_mut(replica.client) else { continue };
            if !replica.is_legacy {
                reply.simple(format!("FULLRESYNC {} {}", replication.id, replication.offset));
            }
            replica.state = ReplicaState::Receiving(if replica.handshake.takes_interleaving {
                reply.raw(format!("{INTERLEAVED}\r\n").as_bytes());
                Framing::Interleaved
            } else if replica.handshake.takes_marker {
                reply.raw(format!("$EOF:{marker}\r\n").as_bytes());
                Framing::Marker
            } else {
                Framing::Length(Vec::new())
            });
        }
        Transfer { checksum: Checksum::default(), marker }
    }

    /// Whether every receiver can take more, or `None` if none is left.
    pub fn transfer_has_room(&mut self, drop_laggards: bool) -> Option<bool> {
        let mut has_room = None;
        for_receivers(&mut self.replication.replicas, &mut self.clients, |_, client| {
            if client.unsent() >= WINDOW && drop_laggards {
                tracing::warn!(
                    replica = client.address(),
                    "closing a replica that holds up writes"
                );
                client.close(Closing::Now);
            }
            *has_room.get_or_insert(true) &= client.unsent() < WINDOW;
        });
        has_room
    }

    pub fn transfer_chunk(&mut self, transfer: &mut Transfer, bytes: &[u8]) {
        transfer.checksum.update(bytes);
        for_receivers(&mut self.replication.replicas, &mut self.clients, |replica, client| {
            replica.last_heard = Moment::now();
            match &mut replica.state {
                _ if bytes.is_empty() => {}
                ReplicaState::Receiving(Framing::Interleaved) => {
                    client.reply.raw(&Framing::frame(b'#', bytes))
                }
                ReplicaState::Receiving(Framing::Length(collected)) => {
                    collected.extend_from_slice(bytes);
                    client.enforce_output_limit(&self.config, collected.len());
                }
                _ => client.reply.raw(bytes),
            }
        });
        self.flush_replicas();
    }

    pub fn end_transfer(&mut self, transfer: &mut Transfer) {
        let trailer = transfer.checksum.trailer();
        self.transfer_chunk(transfer, &trailer);
        for_receivers(&mut self.replication.replicas, &mut self.clients, |replica, client| {
            match std::mem::replace(&mut replica.state, ReplicaState::Online) {
                ReplicaState::Receiving(Framing::Interleaved) => {
                    client.reply.raw(&Framing::frame(b'#', &[]))
                }
                ReplicaState::Receiving(Framing::Length(collected)) => {
                    client.reply.raw(&Framing::frame(b'$', &collected));
                    client.reply.raw(&std::mem::take(&mut replica.withheld));
                }
                _ => {
                    client.reply.raw(transfer.marker.as_bytes());
                    replica.state = ReplicaState::Confirming;
                }
            }
            if replica.handshake.snapshot_only {
                client.close(Closing::AfterReply);
            }
        });
        self.flush_replicas();
    }
}
