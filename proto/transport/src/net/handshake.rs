//! The accepting end of a TLS handshake.

use std::io;
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};

use socket2::SockRef;
use tokio_rustls::{Accept, TlsAcceptor, TlsStream};

use super::socket::Wire;
use super::tls::{PeerNames, note_failed_handshake};

/// Filled in before a client's first bytes are read, if it has shown a valid certificate.
pub type Introduction = Arc<OnceLock<PeerNames>>;

pub(super) struct Handshake {
    pub accept: Accept<Wire>,
    pub introduction: Option<Introduction>,
    peer: Option<SocketAddr>,
    /// One who only probes the port has not failed.
    has_spoken: bool,
}

impl Handshake {
    pub fn new(tls: &TlsAcceptor, wire: Wire) -> Handshake {
        let peer = wire.tcp.peer_addr().ok();
        Handshake { accept: tls.accept(wire), introduction: None, peer, has_spoken: false }
    }

    pub fn poll(&mut self, cx: &mut Context) -> Poll<io::Result<TlsStream<Wire>>> {
        let peek = |wire: &Wire| SockRef::from(&wire.tcp).peek(&mut [MaybeUninit::uninit()]).ok();
        self.has_spoken = self.has_spoken || self.accept.get_ref().and_then(peek) == Some(1);
        let stream = ready!(Pin::new(&mut self.accept).poll(cx)).inspect_err(|error| {
            let has_failed = self.has_spoken || error.kind() == io::ErrorKind::InvalidData;
            if let Some(peer) = self.peer.filter(|_| has_failed) {
                note_failed_handshake(peer, error);
            }
        })?;
        if let Some(introduction) = &self.introduction
            && let Some([certificate, ..]) = stream.get_ref().1.peer_certificates()
        {
            introduction.get_or_init(|| PeerNames::of(certificate).unwrap_or_default());
        }
        Poll::Ready(Ok(stream.into()))
    }
}
