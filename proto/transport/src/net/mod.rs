//! Connections, with or without TLS, for every role.

mod blocking;
pub mod descriptors;
pub(crate) mod dial;
mod handshake;
pub(crate) mod partition;
mod socket;
mod source;
mod tls;

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use socket2::SockRef;
use tokio::net::{TcpListener, TcpStream};

pub use blocking::Blocking;
pub use handshake::Introduction;
pub use partition::Partition;
pub use socket::Socket;
pub use source::{SOURCE_VARIABLE, set_source};
pub use tls::{ClientCertificates, PeerNames, Port, Tls, TlsFiles, TlsOptions};

use crate::security;

/// Connects to another process of the cluster, by TLS if this one uses it.
pub async fn connect(host: &str, port: u16) -> io::Result<Socket> {
    Socket::connect(host, port, security::current().tls.as_ref()).await
}

pub struct Listener {
    tcp: TcpListener,
    tls: Option<(Tls, Port)>,
}

impl Listener {
    /// Speaks TLS if this process uses it.
    pub fn new(tcp: TcpListener, port: Port) -> Listener {
        Listener::with(tcp, port, security::current().tls.as_ref())
    }

    pub fn with(tcp: TcpListener, port: Port, tls: Option<&Tls>) -> Listener {
        Listener { tcp, tls: tls.map(|tls| (tls.clone(), port)) }
    }

    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.tcp.local_addr()
    }

    pub async fn accept(&self) -> (Socket, SocketAddr) {
        loop {
            match self.tcp.accept().await {
                Ok((tcp, peer)) => return (self.wrap(tcp), peer),
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    // Usually the process is out of descriptors, and retrying at once would spin.
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    /// Asks the kernel rather than the runtime, which may not have turned for a while.
    pub fn accept_now(&self) -> io::Result<Socket> {
        let (tcp, _) = SockRef::from(&self.tcp).accept()?;
        tcp.set_nonblocking(true)?;
        Ok(self.wrap(TcpStream::from_std(tcp.into())?))
    }

    fn wrap(&self, tcp: TcpStream) -> Socket {
        Socket::accepted(tcp, self.tls.as_ref().map(|(tls, port)| tls.acceptor(*port)))
    }
}
