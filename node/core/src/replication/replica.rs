//! What a primary knows about one replica.

use crate::offset::Offset;
use crate::platform::Moment;
use crate::session::{Handshake, SessionId, Sessions};

/// Where a replica takes clients.
pub type ReplicaAddress = (String, u16);

pub enum ReplicaState {
    AwaitingSnapshot,
    Receiving(Framing),
    /// Has its snapshot. Commands would hide the end marker until it says that it has seen it.
    Confirming,
    Online,
}

pub struct Replica {
    pub session: SessionId,
    pub handshake: Handshake,
    pub state: ReplicaState,
    /// Asked with `SYNC`, so it expects no preamble and never acknowledges.
    pub is_legacy: bool,
    /// Commands that cannot be sent yet.
    pub withheld: Vec<u8>,
    /// `None` until it first acknowledges, which it does once its data is loaded.
    pub acknowledged: Option<Offset>,
    /// How much it has in its own append-only file.
    pub durable: Offset,
    pub last_heard: Moment,
}

impl Replica {
    pub fn address(&self) -> ReplicaAddress {
        (self.handshake.ip.clone().unwrap_or_default(), self.handshake.port)
    }

    pub fn awaits_snapshot(&self) -> bool {
        matches!(self.state, ReplicaState::AwaitingSnapshot)
    }

    pub fn feed(&mut self, sessions: &mut Sessions, bytes: &[u8]) {
        match self.state {
            _ if self.handshake.snapshot_only => {}
            ReplicaState::AwaitingSnapshot => {}
            ReplicaState::Online => sessions.forward(self.session, bytes),
            ReplicaState::Receiving(Framing::Interleaved) => {
                let framed = Framing::frame(b'>', bytes);
                sessions.deliver(self.session, move |session| session.reply.raw(&framed));
            }
            ReplicaState::Receiving(_) | ReplicaState::Confirming => {
                self.withheld.extend_from_slice(bytes)
            }
        }
    }
}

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
    pub fn frame(kind: u8, bytes: &[u8]) -> Vec<u8> {
        [&[kind], bytes.len().to_string().as_bytes(), b"\r\n", bytes].concat()
    }
}
