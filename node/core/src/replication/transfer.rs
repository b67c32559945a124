//! Sending a snapshot to the replicas that need a full sync.

use slotwise_engine::rdb::Checksum;

use super::Replication;
use super::replica::{Framing, Replica, ReplicaState};
use crate::session::{Closing, Session, Sessions};

/// The snapshot waits while a replica has this much output waiting.
const WINDOW: usize = 2 << 20;
pub(super) const INTERLEAVED: &str = "$INTERLEAVED";

pub struct Transfer {
    checksum: Checksum,
    marker: String,
}

/// The replicas that are being sent the snapshot. No client is running while it advances.
fn for_receivers(
    replicas: &mut [Replica],
    sessions: &mut Sessions,
    mut visit: impl FnMut(&mut Replica, &mut Session),
) {
    for replica in
        replicas.iter_mut().filter(|replica| matches!(replica.state, ReplicaState::Receiving(_)))
    {
        if let Some(session) =
            sessions.get_mut(replica.session).filter(|session| session.closing == Closing::No)
        {
            visit(replica, session);
        }
    }
}

impl Replication {
    /// `marker` is random.
    pub fn begin_transfer(&mut self, sessions: &mut Sessions, marker: String) -> Transfer {
        self.publish(sessions);
        self.encoder.forget_database();
        let waiting = self.replicas.iter_mut().filter(|replica| replica.awaits_snapshot());
        for replica in waiting {
            let Some(Session { reply, .. }) = sessions.get_mut(replica.session) else { continue };
            if !replica.is_legacy {
                reply.simple(format!("FULLRESYNC {} {}", self.id, self.published));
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
    pub fn transfer_has_room(
        &mut self,
        sessions: &mut Sessions,
        drop_laggards: bool,
    ) -> Option<bool> {
        let mut has_room = None;
        for_receivers(&mut self.replicas, sessions, |_, session| {
            if session.unsent() >= WINDOW && drop_laggards {
                tracing::warn!(
                    replica = session.address(),
                    "closing a replica that holds up writes"
                );
                session.close(Closing::Now);
            }
            *has_room.get_or_insert(true) &= session.unsent() < WINDOW;
        });
        has_room
    }

    pub fn transfer_chunk(
        &mut self,
        sessions: &mut Sessions,
        transfer: &mut Transfer,
        bytes: &[u8],
    ) {
        transfer.checksum.update(bytes);
        for_receivers(&mut self.replicas, sessions, |replica, session| {
            replica.last_heard = self.clock.now();
            match &mut replica.state {
                _ if bytes.is_empty() => {}
                ReplicaState::Receiving(Framing::Interleaved) => {
                    session.reply.raw(&Framing::frame(b'#', bytes))
                }
                ReplicaState::Receiving(Framing::Length(collected)) => {
                    collected.extend_from_slice(bytes);
                }
                _ => session.reply.raw(bytes),
            }
        });
        self.flush(sessions);
    }

    pub fn end_transfer(&mut self, sessions: &mut Sessions, transfer: &mut Transfer) {
        let trailer = transfer.checksum.trailer();
        self.transfer_chunk(sessions, transfer, &trailer);
        for_receivers(&mut self.replicas, sessions, |replica, session| {
            match std::mem::replace(&mut replica.state, ReplicaState::Online) {
                ReplicaState::Receiving(Framing::Interleaved) => {
                    session.reply.raw(&Framing::frame(b'#', &[]))
                }
                ReplicaState::Receiving(Framing::Length(collected)) => {
                    session.reply.raw(&Framing::frame(b'$', &collected));
                    session.reply.raw(&std::mem::take(&mut replica.withheld));
                }
                _ => {
                    session.reply.raw(transfer.marker.as_bytes());
                    replica.state = ReplicaState::Confirming;
                }
            }
            if replica.handshake.snapshot_only {
                session.close(Closing::AfterReply);
            }
        });
        self.flush(sessions);
    }
}
