//! The accepting end of a TLS handshake.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};

use tokio_rustls::{Accept, TlsAcceptor, TlsStream};

use super::socket::Wire;
use super::tls::{PeerNames, note_failed_handshake};

/// Filled in before a client's first bytes are read, if it has shown a valid certificate.
pub type Introduction = Arc<OnceLock<PeerNames>>;

pub(super) struct Handshake {
    pub accept: Accept<Wire>,
    pub introduction: Option<Introduction>,
    peer: Option<SocketAddr>,
}

impl Handshake {
    pub fn new(tls: &TlsAcceptor, wire: Wire) -> Handshake {
        let peer = wire.tcp.peer_addr().ok();
        Handshake { accept: tls.accept(wire), introduction: None, peer }
    }

    pub fn poll(&mut self, cx: &mut Context) -> Poll<io::Result<TlsStream<Wire>>> {
        let stream = ready!(Pin::new(&mut self.accept).poll(cx)).inspect_err(|error| {
            // Hanging up is no failure: probes do it, and so do members that have reached another address.
            let has_failed = error.kind() == io::ErrorKind::InvalidData;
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
